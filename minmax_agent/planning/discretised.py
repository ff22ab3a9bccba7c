"""Fitted Q iteration for `Box` actions, over a few actions that stand for the logged ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.planning.fqi import FittedQ
from minmax_agent.planning.protocol import ClosedLoop, Problem, stored

# More clusters give finer actions, and leave each one's regressor fewer transitions.
_CLUSTERS_PER_COORDINATE, _MOST_CLUSTERS = 5, 25


class DiscretisedQ(ClosedLoop):
    """Each logged action counts as the mean of its k-means cluster, and those means are played."""

    def __init__(self, means: Floats, clusters: Ints, inner: FittedQ) -> None:
        self._means, self._clusters, self._inner = means, clusters, inner

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        actions = problem.batch.actions
        usual = min(_CLUSTERS_PER_COORDINATE * actions.shape[1], _MOST_CLUSTERS)
        clusters = _cluster(actions, problem.options["action_clusters"] or usual, problem.seed)
        means = np.array([actions[clusters == c].mean(axis=0) for c in range(clusters.max() + 1)])
        return cls(means, clusters, FittedQ.fit(_relabelled(problem, clusters)))

    def arrays(self) -> dict[str, Array]:
        return {"means": self._means, "clusters": self._clusters, **self._inner.arrays()}

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        count, width = problem.batch.actions.shape
        clusters = stored(arrays, "clusters", (count,), below=count)
        means = stored(arrays, "means", (len(np.unique(clusters)), width))
        return cls(means, clusters, FittedQ.restore(_relabelled(problem, clusters), arrays))

    def describe(self) -> list[tuple[str, str]]:
        return [("actions", f"the means of {len(self._means)} clusters of the logged ones")]

    def act(self, states: Floats, steps_left: Ints | None) -> Array:
        return self._means[self._inner.act(states, steps_left)]

    def estimate(self, states: Floats) -> Floats:
        return self._inner.estimate(states)

    def forecast(self, states: Floats, steps: int) -> Array:
        return self._means[self._inner.forecast(states, steps)]


def _cluster(actions: Floats, count: int, seed: int) -> Ints:
    """(n,) each action's cluster, of up to `count`, with each coordinate scaled to its range."""
    from scipy.cluster.vq import kmeans, vq

    ranges = np.ptp(actions, axis=0)
    points = (actions - actions.min(axis=0)) / np.where(ranges > 0, ranges, 1)
    first = np.random.default_rng(seed).permutation(np.unique(points, axis=0))[:count]
    # A column of zeros keeps SciPy from reading a single centre as a number of clusters.
    points, first = (np.pad(x, ((0, 0), (0, 1))) for x in (points, first))
    return np.unique(vq(points, kmeans(points, first)[0])[0], return_inverse=True)[1]


def _relabelled(problem: Problem, clusters: Ints) -> Problem:
    log = problem.batch
    batch = Batch(log.observations, clusters, log.rewards, log.next_observations, log.terminated)
    return replace(problem, batch=batch)
