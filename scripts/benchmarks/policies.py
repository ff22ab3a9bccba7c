"""The default agent's returns beside the logging policy's, and what junk columns cost it."""

from collections.abc import Iterator, Sequence

from benchmarks.measuring import table
from benchmarks.tasks import EXPERT_TASKS, JUNK_TASKS, SMALL_TASKS, TASKS
from benchmarks.tasks.returns import means, score


def returns() -> Iterator[Sequence[object]]:
    for task in TASKS:
        log, clean = (means(task, name).mean() for name in ("behaviour", "default"))
        cost = (clean - means(JUNK_TASKS[task], "default").mean()) / (clean - log)
        scores = [score(task, "behaviour"), score(task, "default")]
        yield task.name, *scores, score(JUNK_TASKS[task], "default"), f"{cost:.0%}"


def run() -> None:
    table(
        "Mean return ± standard error",
        ["Batch", "Behaviour", "Default", "With 4 junk columns", "Their share of the gain"],
        returns(),
    )
    for title, tasks in ("Small batches", SMALL_TASKS), ("From a good policy alone", EXPERT_TASKS):
        rows = ((task.name, score(task, "behaviour"), score(task, "default")) for task in tasks)
        table(title, ["Batch", "Behaviour", "Default"], rows)
