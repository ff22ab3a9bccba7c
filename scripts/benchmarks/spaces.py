"""Returns with `Tuple` and `Dict` observations and `MultiDiscrete` actions, beside FQI's."""

from benchmarks.measuring import table
from benchmarks.tasks import SPACE_TASKS
from benchmarks.tasks.returns import score


def run() -> None:
    names = "behaviour", "fqi", "default"
    rows = ((task.name, *(score(task, name) for name in names)) for task in SPACE_TASKS)
    table("Mean return ± standard error", ["Batch", "Behaviour", "FQI", "Default"], rows)
