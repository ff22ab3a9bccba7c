"""The default agent's returns, beside the logging policy's and FQI's.

The default agent takes about two minutes in all. FQI takes about fifteen, although it is fitted to
the first batch alone, except for the car on the hill, which has a published score to match.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from benchmarks.measuring import seconds, table
from benchmarks.tasks import ACROBOT, CAR_ON_HILL, EXPERT_TASKS, TASKS, Task
from minmax_agent import FQIAgent, MinMaxAgent, compare
from minmax_agent.evaluation.comparison.results import Run

SEEDS = range(100, 105)
STACK = 1000


@cache
def runs(task: Task, name: str) -> Sequence[Run]:
    """The runs of "default", "fqi" or "behaviour", each on its seed's batch and episodes."""
    agents = {"default": MinMaxAgent(gamma=task.gamma), "fqi": FQIAgent(gamma=task.gamma)}
    result = compare(
        {name: agents[name]} if name in agents else {},
        task.make,
        task.size,
        SEEDS if name != "fqi" or task is CAR_ON_HILL else SEEDS[:1],
        policy=task.policy,
        epsilon=task.epsilon,
        batches=lambda _, seed: cached_batch(task, seed),
        baselines=() if name in agents else [name],
        n_jobs=1,
        **task.scoring(),
    )
    if result.failures:
        raise RuntimeError(result.failures[0].error)
    return result.runs


cached_batch = cache(Task.batch)


def score(task: Task, name: str) -> str:
    """The mean return and its standard error, over batches or over the episodes of a lone one."""
    found = runs(task, name)
    means = np.array([run.returns.mean() for run in found]) if len(found) > 1 else found[0].returns
    digits = 3 if task.starts else 0
    return f"{means.mean():.{digits}f} ± {means.std(ddof=1) / np.sqrt(len(means)):.{digits}f}"


def fit_seconds(task: Task, name: str) -> float:
    return float(np.median([run.fit_seconds for run in runs(task, name)]))


def returns() -> Iterator[Sequence[object]]:
    for task in TASKS:
        scores = [score(task, name) for name in ("behaviour", "fqi", "default")]
        yield task.name, *scores, fit_seconds(task, "fqi"), fit_seconds(task, "default")


def expert_returns() -> Iterator[Sequence[object]]:
    for task in EXPERT_TASKS:
        yield task.name, score(task, "behaviour"), score(task, "default")


def predicting() -> Sequence[object]:
    batch = cached_batch(ACROBOT, SEEDS[0])
    agent, stack = MinMaxAgent().fit(batch), cached_batch(ACROBOT, SEEDS[1]).observations[:STACK]
    alone = seconds(lambda: [agent.predict(observation) for observation in stack])
    return 1e6 * alone / STACK, 1e6 * seconds(lambda: agent.predict(stack), 10) / STACK


def run() -> None:
    one, stacked = predicting()  # also compiles, so that no fit below pays for it
    table(
        "Mean return ± standard error, and median fit time",
        ["Batch", "Behaviour", "FQI", "Default", "FQI fit, s", "Default fit, s"],
        returns(),
    )
    table(
        "Batches from a good policy alone",
        ["Batch", "Behaviour", "Default"],
        expert_returns(),
    )
    table(
        "Speed on Acrobot",
        ["FQI's fit over the default's", "`predict`, µs", f"µs per row of {STACK:,}"],
        [[fit_seconds(ACROBOT, "fqi") / fit_seconds(ACROBOT, "default"), one, stacked]],
    )
