"""The cone envelope E(q) = max_k [ v_k − L·‖q − x_k‖ ], answered exactly.

Cone k has its apex at the tree's position k and the height v_k. Of equal cones the lowest position
wins, so a result never depends on where its search began.
"""

import sys
from functools import partial
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry import walks
from minmax_agent.geometry.lanes import LANES
from minmax_agent.geometry.line import highest_on_line
from minmax_agent.geometry.planes import cover_with_planes
from minmax_agent.geometry.tree import Tree, build_tree
from minmax_agent.runtime.threads import run_chunks

_STEEP = 1e100  # past this slope, a distance whose square underflows can matter
_WORTH_SORTING = 1024  # queries
_WIDE = 8  # coordinates, from which a box says little about the points in it
_MOST_GAPS = 2**26  # 512 MB
_NO_GAPS = np.empty((0, 0))

# Planes cost each visit of a node half as much again, so a probe first shows whether they can pay.
_WORTH_PLANES = 8192  # queries
_PROBE = 12  # runs, and queries in each
_CROWDED = 3  # visits a query, over d²
_NO_PLANES = np.empty((0, 0, 0))


class Cones(NamedTuple):
    """Cones on a tree's points."""

    tree: Tree
    heights: Floats  # (n,) by position; they may be -inf
    tops: Floats  # (nodes, 16) the greatest height under each child; NaN in spare lanes


def raise_cones(tree: Tree, heights: Floats) -> Cones:
    """Give the tree's points their (n,) heights, listed by position."""
    tops = np.full((len(tree.links), LANES), np.nan)
    own = tops[len(tree.boxes) :].reshape(-1)[: len(heights)]
    own[:] = heights
    walks.raise_tops(tree.links, tops)
    return Cones(tree, own, tops)


def envelope(cones: Cones, slope: float, queries: Floats) -> tuple[Floats, Ints]:
    """Return E at each of (q, d) queries, and the position of the cone that attains it."""
    return Sweep(queries).over(cones, slope)


class Sweep:
    """Fixed queries, to be asked again and again as the heights change.

    Each search starts from its last winner, so a `Sweep` serves one thread.
    """

    def __init__(self, queries: Floats, order: Ints | None = None, repeated: bool = False) -> None:
        """`order` lists the queries with near ones together; by default a tree finds it.

        A `repeated` sweep of wide queries remembers how far each is from each leaf.
        """
        if order is None:
            many = len(queries) >= _WORTH_SORTING
            order = build_tree(queries).order if many else np.arange(len(queries))
        self._order = order
        self._queries = np.ascontiguousarray(queries.take(order, axis=0), dtype=np.float64)
        self._hints = np.full(len(queries), -1)
        self._remembers = repeated and queries.shape[1] >= _WIDE
        self._gaps, self._gaps_to = _NO_GAPS, _NO_GAPS

    def over(self, cones: Cones, slope: float, *, others: bool = False) -> tuple[Floats, Ints]:
        """Return E at each query, and the winning positions. `slope` may be inf.

        With `others`, query k may not use cone k, unless there is no other.
        """
        tree, (count, width) = cones.tree, self._queries.shape
        values, winners = np.empty(count), np.empty(count, dtype=np.int64)
        finite = min(float(slope), sys.float_info.max)
        if width == 1 and not others and count >= max(_WORTH_SORTING, len(tree.leaves)):
            found = highest_on_line(tree.points[:, 0], cones.heights, finite, self._queries[:, 0])
            values[self._order], winners[self._order] = found
        else:
            chunk = self._prepare(tree)
            search = partial(
                walks.highest_cones,
                (tree.leaves, tree.boxes, tree.links, cones.tops),
                (self._queries, self._order, self._hints, self._gaps, values, winners),
                finite,
                others and len(tree.order) > 1,
                len(tree.order),
            )
            planes = _NO_PLANES
            if count >= max(_WORTH_PLANES, len(tree.order) / 4) and width < 5 and slope < _STEEP:
                firsts = range(0, count - _PROBE, count // _PROBE)
                visits = np.mean([search(planes, first, first + _PROBE) for first in firsts])
                if visits / _PROBE > _CROWDED * width * width:
                    planes = cover_with_planes(tree, cones.tops, finite)
            run_chunks(partial(search, planes), count, chunk)
        if slope > _STEEP:
            used = winners[self._order]
            gaps = np.hypot.reduce(np.abs(self._queries - tree.points[used]), axis=1)
            with np.errstate(over="ignore"):
                values[self._order] = cones.heights[used] - drop(slope, gaps)
        return values, winners

    def _prepare(self, tree: Tree) -> int:
        """Make room for the gaps to a new tree. Return how many searches take a few ms."""
        count, width = self._queries.shape
        visited = min(len(tree.order), 100 << min(width, 30))  # a guess
        if self._remembers and self._gaps_to is not tree.leaves:
            shape = count, -(-len(tree.leaves) // LANES) * LANES
            self._gaps = np.zeros(shape) if shape[0] * shape[1] <= _MOST_GAPS else _NO_GAPS
            self._gaps_to = tree.leaves
        elif self._gaps.size:
            visited = len(tree.leaves)
        return max(16, min(8192, 20_000_000 // (visited * width)))


def drop(slope: float, distances: Floats | float) -> Floats:
    """slope × distances, where a zero on either side costs nothing even against inf."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where((distances == 0) | (slope == 0), 0.0, np.multiply(slope, distances))
