"""The k nearest points of a tree, at a few microseconds a call."""

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry.tree import Tree
from minmax_agent.geometry.walks import nearest_points, nearest_points_along
from minmax_agent.runtime.threads import run_chunks

_CHUNK = 512


def nearest(tree: Tree, queries: Floats, count: int, along: bool = False) -> tuple[Floats, Ints]:
    """Distances and rows of the points nearest to (n, d) finite queries, the nearest first.

    Both are (n, k), where k is `count` or the size of the tree, whichever is less. Where k is
    large and the queries lie `along` a path, each near the last, it is quicker to say so.
    """
    queries = np.ascontiguousarray(queries)
    shape = len(queries), min(count, len(tree.order))
    distances, rows = np.empty(shape), np.empty(shape, dtype=np.int64)

    walk = nearest_points_along if along else nearest_points

    def search(start: int, stop: int) -> None:
        walk(tree[1:], queries[start:stop], distances[start:stop], rows[start:stop])

    run_chunks(search, len(queries), _CHUNK)
    return distances, rows


def nearest_others(tree: Tree, queries: Floats, count: int) -> tuple[Floats, Ints]:
    """`nearest`, less one point that coincides with the query. The tree holds at least two."""
    distances, rows = nearest(tree, queries, count + 1)
    own = distances[:, :1] == 0
    return (
        np.where(own, distances[:, 1:], distances[:, :-1]),
        np.where(own, rows[:, 1:], rows[:, :-1]),
    )
