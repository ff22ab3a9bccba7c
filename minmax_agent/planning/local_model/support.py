"""What the batch has tried, and the risk of anything else.

A *pair* is a distinct logged point and action. The *reach* is the distance within which 99% of
pairs have their nearest others of the same action.
"""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.geometry.neighbours import nearest, nearest_others
from minmax_agent.geometry.tree import Tree, build_tree
from minmax_agent.planning.local_model.regression import evenly

_NEIGHBOURS = 4
_TRIALS = 2000
_DISTRUST = 0.03  # the risk of a step taken at twice the reach
_OVERSHOOT = 0.1  # standard deviations beyond the logged range at which the risk is 63%


class Support:
    """The logged pairs, sorted by action, and the distinct points among them."""

    def __init__(self, points: Floats, actions: Ints, discrete: bool) -> None:
        self.discrete = discrete
        self.low, self.high = points.min(axis=0), points.max(axis=0)
        self.firsts = np.searchsorted(actions, np.arange(actions[-1] + 2))
        parts = np.split(points, self.firsts[1:-1])
        self.trees = [build_tree(part) for part in parts]
        self.everywhere = build_tree(points[distinct(points)[0]])
        self.spacing = _quantile([_gaps(self.everywhere, len(points), 1)], 0.5)
        self.reach = _quantile([_gaps(tree, len(points), _NEIGHBOURS) for tree in self.trees], 0.99)
        # Where states of every action are sparse, a longer step from them is nothing new.
        around = _spread(nearest(self.everywhere, points, _NEIGHBOURS + 1)[0])
        self.reaches = np.maximum(around, self.reach)

    def distances(self, points: Floats) -> Floats:
        """(n,) distances to the nearest logged point, over the median gap between those."""
        gaps: Floats = nearest(self.everywhere, points, 1)[0][:, 0] / self.spacing
        return np.where(gaps > 0, np.inf, 0.0) if self.discrete else gaps

    def locate(self, points: Floats, action: int) -> tuple[Ints, Floats]:
        """The pair that each point makes with `action`, or −1, and the risk of predicting it."""
        distances, rows = nearest(self.trees[action], points, _NEIGHBOURS)
        rows += self.firsts[action]
        pairs = np.where(distances[:, 0] == 0, rows[:, 0], -1)
        if self.discrete:
            return pairs, np.where(pairs < 0, 1.0, 0.0)
        excess = np.maximum(_spread(distances) / self.reaches[rows].mean(axis=1) - 1, 0)
        return pairs, np.where(pairs < 0, -np.expm1(-_DISTRUST * excess**2), 0.0)

    def overshoot_risk(self, points: Floats) -> Floats:
        """(n,) the risk of going on from beyond the range in which episodes were seen to."""
        beyond = np.maximum(np.maximum(points - self.high, self.low - points), 0).max(axis=1)
        risks: Floats = -np.expm1(-beyond / _OVERSHOOT)
        return risks


def distinct(rows: Array) -> tuple[Ints, Ints]:
    """The first occurrence of each distinct row, in sorted order, and each row's place among them."""
    order = np.lexsort(rows.T[::-1])
    opens = np.append(True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1))
    places = np.empty(len(rows), dtype=np.int64)
    places[order] = np.cumsum(opens) - 1
    return order[opens], places


def _spread(distances: Floats) -> Floats:
    spread: Floats = np.sqrt(np.einsum("nk,nk->n", distances, distances) / distances.shape[1])
    return spread


def _gaps(tree: Tree, total: int, count: int) -> Floats:
    """How far the tree's share of a sample of `total` points lie from their `count` nearest."""
    size = len(tree.points)
    if size == 1:
        return np.empty(0)
    trials = evenly(np.arange(size), 1 + _TRIALS * size // total)
    return _spread(nearest_others(tree, tree.points[trials], count)[0])


def _quantile(gaps: list[Floats], share: float) -> float:
    pooled = np.concatenate(gaps)
    return float(np.quantile(pooled, share)) if len(pooled) else 1.0
