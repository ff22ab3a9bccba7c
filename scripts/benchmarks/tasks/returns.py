"""Measuring the returns of the default agent and its baselines on the tasks."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from benchmarks.tasks import CAR_ON_HILL, Task
from minmax_agent import FQIAgent, MinMaxAgent, compare
from minmax_agent.evaluation.comparison.results import Run

SEEDS = range(200, 205)

cached_batch = cache(Task.batch)


def make_agent(task: Task, name: str):
    """The agent called "default", "fqi" or "small fqi", which has 10 trees."""
    if name == "default":
        return MinMaxAgent(gamma=task.gamma)
    return FQIAgent(gamma=task.gamma, regressor=None if name == "fqi" else ExtraTreesRegressor(10))


def seeds_of(task: Task, name: str) -> range:
    """FQI is slow, so it has the first batch alone, unless it has a published score to match."""
    return SEEDS[:1] if "fqi" in name and task is not CAR_ON_HILL else SEEDS


@cache
def runs(task: Task, name: str) -> Sequence[Run]:
    """The runs of an agent or of the "behaviour", each on its seed's batch and episodes."""
    result = compare(
        {} if name == "behaviour" else {name: make_agent(task, name)},
        task.make,
        task.size,
        seeds_of(task, name),
        policy=task.policy,
        epsilon=task.epsilon,
        batches=lambda _, seed: cached_batch(task, seed),
        baselines=[name] if name == "behaviour" else (),
        n_jobs=1,
        **task.scoring(),
    )
    if result.failures:
        raise RuntimeError(result.failures[0].error)
    return result.runs


def means(task: Task, name: str) -> np.ndarray:
    """The mean return of each batch, or the returns of a lone one."""
    found = runs(task, name)
    return np.array([run.returns.mean() for run in found]) if len(found) > 1 else found[0].returns


def with_error(values: np.ndarray, digits: int) -> str:
    error = values.std(ddof=1) / np.sqrt(len(values))
    return f"{values.mean():.{digits}f} ± {error:.{digits}f}"


def score(task: Task, name: str) -> str:
    values = means(task, name)
    return with_error(values, 3 if np.abs(values).max() <= 1 else 0)
