"""Where episodes end, and what they pay for it.

Most episodes end on reaching some region, whatever the action. So ends are looked up by the
expected next point, in a metric that stretches across the region's edge, and by the action too
only where that predicts them better.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.data.grouping import evenly
from minmax_agent.geometry.neighbours import nearest, nearest_others
from minmax_agent.geometry.tree import Tree, build_tree
from minmax_agent.models.kriging.metric import refined_metric
from minmax_agent.models.kriging.regression import (
    Regression,
    closeness,
    fit_regression,
    weighted_sums,
)
from minmax_agent.models.neighbourhoods import APART

_ROUNDS = 3
_TRIALS = 500
_COUNTS = (4, 32)  # neighbours: few for a sharp edge, many for ends that come by chance


class Endings(NamedTuple):
    metric: Floats
    separation: float  # between actions
    neighbours: int
    tree: Tree
    shares: Floats  # (n, 1) how often each logged pair of state and action ended
    payoffs: Regression

    def predict(self, arrivals: Floats, actions: Ints) -> tuple[Floats, Floats]:
        """The chance that each step ends its episode, and its reward if so, each (n,)."""
        keys = _keys(arrivals, actions, self.metric, self.separation)
        distances, rows = nearest(self.tree, keys, self.neighbours)
        chances = weighted_sums(closeness(distances**2), rows, self.shares)[:, 0]
        rewards, ends = np.zeros(len(keys)), keys[chances > 0]
        if len(ends):
            rewards[chances > 0] = self.payoffs.predict(ends, self.payoffs.neighbours(ends))[:, 0]
        return np.minimum(chances, 1), rewards


def fit_endings(arrivals: Floats, actions: Ints, shares: Floats, rewards: Floats) -> Endings:
    """Fit n pairs' expected next points, their `shares` of ends, and those ends' mean rewards."""
    ended, others = np.flatnonzero(shares > 0), np.flatnonzero(shares == 0)
    metric = np.eye(arrivals.shape[1])
    for _ in range(_ROUNDS):
        tree = build_tree(arrivals @ metric)
        metric = refined_metric(tree, metric, shares, evenly(ended, _TRIALS))

    # Ends are rare, so they are tried more than their share, and weighed back.
    strata = [(evenly(ended, _TRIALS), len(ended)), (evenly(others, 4 * _TRIALS), len(others))]
    trials = np.concatenate([rows for rows, _ in strata])
    weights = np.concatenate([np.full(len(rows), n / max(len(rows), 1)) for rows, n in strata])
    outcomes = np.column_stack([shares, shares * rewards / (np.abs(rewards).max() or 1)])
    keys = {gap: _keys(arrivals, actions, metric, gap) for gap in (0.0, APART)}
    trees = {gap: build_tree(keys[gap]) for gap in keys}

    def error(choice: tuple[int, float]) -> float:
        count, gap = choice
        distances, rows = nearest_others(trees[gap], keys[gap][trials], count)
        misses = weighted_sums(closeness(distances**2), rows, outcomes) - outcomes[trials]
        return float((weights * (misses**2).sum(axis=1)).sum())

    count, gap = min(product(_COUNTS, keys), key=error)
    payoffs = fit_regression(keys[gap][ended], rewards[ended, None])
    return Endings(metric, gap, count, trees[gap], shares[:, None].copy(), payoffs)


def _keys(arrivals: Floats, actions: Ints, metric: Floats, separation: float) -> Floats:
    return np.column_stack([arrivals @ metric, separation * actions])
