"""FQI's returns on the default agent's tasks. This takes about twenty minutes."""

from benchmarks.measuring import table
from benchmarks.robustness import share_of_optimum
from benchmarks.tasks import MYOPIC_TASKS, NOISY_TASKS, TASKS, UNTUNED_TASKS
from benchmarks.tasks.returns import runs, score


def run() -> None:
    rows = [(task, score) for task in NOISY_TASKS + UNTUNED_TASKS]
    rows += [(task, share_of_optimum) for task in MYOPIC_TASKS]
    table("10 trees", ["Batch", "FQI"], ((task.name, of(task, "small fqi")) for task, of in rows))
    table(
        "50 trees",
        ["Batch", "FQI", "Its fit, s"],
        ((task.name, score(task, "fqi"), runs(task, "fqi")[0].fit_seconds) for task in TASKS),
    )
