"""The logged rows around a query, to draw one of or to average over.

A query's *neighbourhood* is its nearest distinct keys, as many as it takes to hold enough rows. A
key that recurs brings all of its rows, so it may be the only neighbour. Taking only some of them
would waste the data just where episodes keep returning.
"""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.data.grouping import distinct, group_sums
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree

APART = 1e3  # a distance between finitely many actions that no two points have


class Neighbourhoods:
    """Of at least `size` rows, among those with (n, d) `keys` and (n, c) `values`.

    A draw is a quantile of the values' sums. So equal draws give like values from unlike rows,
    which keeps common random numbers common across policies and models.
    """

    def __init__(self, keys: Floats, values: Array, size: int) -> None:
        firsts, places = distinct(keys)
        self._tree, self._size = build_tree(keys[firsts]), size
        self._counts = np.bincount(places)
        self._firsts = np.cumsum(self._counts) - self._counts
        self._sums = group_sums(places, values)
        self._scores = self._sums.sum(axis=1) / self._counts
        self._values = values[np.lexsort([values.sum(axis=1), places])]

    def around(self, queries: Floats) -> tuple[Ints, Ints]:
        """(n, k) the keys of each neighbourhood and their counts of rows, padded with 0."""
        near = nearest(self._tree, queries, self._size)[1]
        counts = self._counts[near]
        return near, counts * (np.cumsum(counts, axis=1) - counts < self._size)

    def mean(self, near: Ints, counts: Ints) -> Floats:
        """(n, c)"""
        shares = (counts > 0) / counts.sum(axis=1, keepdims=True)
        return np.asarray(np.einsum("nk,nkc->nc", shares, self._sums[near]))

    def draw(self, near: Ints, counts: Ints, draws: Floats) -> Array:
        """(n, c) the values of one row each, for (n,) `draws` that are uniform on [0, 1)."""
        each, order = np.arange(len(near)), np.argsort(self._scores[near], axis=1)
        counts = np.take_along_axis(counts, order, axis=1)
        totals = np.cumsum(counts, axis=1)
        ranks = (draws * totals[:, -1]).astype(np.int64)
        picks = each, (totals <= ranks[:, None]).sum(axis=1)
        firsts = self._firsts[near[each, order[picks]]]
        return np.asarray(self._values[firsts + ranks - totals[picks] + counts[picks]])


def pair_keys(points: Floats, actions: Array) -> Floats:
    """Keys that keep (n,) action indices apart, or that hold (n, a) features of `Box` actions."""
    return np.column_stack([points, APART * actions if actions.ndim == 1 else actions])
