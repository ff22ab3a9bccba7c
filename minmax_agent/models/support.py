"""Where the batch has data, and the risk of a prediction away from it.

A *pair* is a distinct logged point and action. The *reach* is the distance within which 99% of
pairs have their nearest others of the same action.
"""

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.data.grouping import by_action, distinct, evenly
from minmax_agent.geometry.neighbours import nearest, nearest_others
from minmax_agent.geometry.tree import Tree, build_tree
from minmax_agent.models.kriging.regression import neighbour_count

_NEIGHBOURS = 4
_TRIALS = 2000
_DISTRUST = 0.03  # the risk of a step taken at twice the reach
_FAIR = 1.5  # how much farther than all pairs those of one action may lie
_REPEATS = 10  # how often each value of a lattice comes, on average
_OVERSHOOT = 0.3  # standard deviations beyond the logged range at which the risk is 63%


class Support:
    """The logged pairs, sorted by action, and the distinct points among them."""

    def __init__(self, points: Floats, actions: Ints, action_count: int, discrete: bool) -> None:
        pairs = distinct(np.column_stack([actions, points]))[0]
        points, actions, self.discrete = points[pairs], actions[pairs], discrete
        self.low, self.high = points.min(axis=0), points.max(axis=0)
        firsts = np.searchsorted(actions, np.arange(action_count + 1))
        parts = np.split(points, firsts[1:-1])
        self.trees = {action: build_tree(part) for action, part in enumerate(parts) if len(part)}
        # An action with too few pairs to fit is risky everywhere else, as is any among labels.
        filled = np.diff(firsts) / neighbour_count(points.shape[1])
        self.scarcities = np.ones(len(parts)) if discrete else np.maximum(1 - filled, 0) ** 2
        logged = points[distinct(points)[0]]
        self.everywhere = build_tree(logged)
        self.spacing = _quantile([_gaps(self.everywhere, len(points), 1)], 0.5)
        gaps = [_gaps(tree, len(points), _NEIGHBOURS) for tree in self.trees.values()]
        self.reach = _quantile(gaps, 0.99)
        # The reach is longer where the logged points are sparse.
        around = _spread(nearest(self.everywhere, logged, _NEIGHBOURS + 1)[0])
        self.reaches = np.maximum(around, self.reach)

    def distances(self, points: Floats) -> Floats:
        """(n,) distances to the nearest logged point, over the median gap between those."""
        gaps: Floats = nearest(self.everywhere, points, 1)[0][:, 0] / self.spacing
        return np.where(gaps > 0, np.inf, 0.0) if self.discrete else gaps

    def risks(self, points: Floats, actions: Ints, blur: float = 0.0) -> tuple[Floats, Floats]:
        """(n,) the risk of each pair that was not logged, and its distance past the reach.

        A point far from all data is equally risky under every action, so that the model still
        ranks them. An action adds risk where its own pairs lie much farther off than the others'.
        The reach is at least `blur`.
        """
        spreads, excesses = np.zeros((2, len(points)))
        for action, own in by_action(actions):
            if action in self.trees:
                spreads[own] = _spread(nearest(self.trees[action], points[own], _NEIGHBOURS)[0])
        risks, far = self.scarcities[actions], np.flatnonzero(spreads > max(self.reach, blur))
        if len(far) and not self.discrete:
            distances, rows = nearest(self.everywhere, points[far], _NEIGHBOURS)
            around, reaches = _spread(distances), np.maximum(self.reaches[rows].mean(axis=1), blur)
            novelty = np.maximum(around / reaches - 1, 0)
            rarity = np.maximum(spreads[far] / np.maximum(_FAIR * around, reaches) - 1, 0)
            trust = np.exp(-_DISTRUST * rarity**2) * (1 - novelty_risk(novelty))
            risks[far] = 1 - (1 - risks[far]) * trust
            excesses[far] = novelty + rarity
        return risks, excesses


def lattice_values(column: Floats) -> Floats:
    """The sorted values of a coordinate that repeats a few whole multiples of a step, or none."""
    values = np.unique(column)
    steps = np.diff(values) / np.diff(values).min(initial=np.inf)
    even = (np.abs(steps - np.rint(steps)) < 0.01).all() and steps.sum() < _REPEATS * len(values)
    return values if even and _REPEATS * len(values) <= len(column) else values[:0]


def novelty_risk(excesses: Floats) -> Floats:
    """(n,) the risk of a step that is 1 + `excesses` times as unfamiliar as 99% of the log."""
    risks: Floats = 1 - 1 / (1 + _DISTRUST * np.maximum(excesses, 0) ** 2)
    return risks


def overshoot_risk(points: Floats, low: Floats, high: Floats) -> Floats:
    """(n,) the risk of lying beyond the logged range of a coordinate."""
    beyond = np.maximum(np.maximum(points - high, low - points), 0).max(axis=1)
    risks: Floats = -np.expm1(-((beyond / _OVERSHOOT) ** 2))
    return risks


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
