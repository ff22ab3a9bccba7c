"""The cone envelope E(q) = max_k [ v_k − L·‖q − x_k‖ ], answered exactly.

Cone k has its apex at the tree's position k and the height v_k.
"""

import sys
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry import walks
from minmax_agent.geometry.lanes import LANES
from minmax_agent.geometry.tree import Tree, searches_in_a_chunk
from minmax_agent.runtime.threads import run_chunks

STEEP = 1e100  # past this slope, a distance whose square underflows can matter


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
    """Return E at each of (q, d) queries, and the position of the cone that attains it.

    Of equal cones the lowest position wins, whatever else is asked. `slope` may be inf.
    """
    tree, queries = cones.tree, np.ascontiguousarray(queries, dtype=np.float64)
    values, winners = np.empty(len(queries)), np.empty(len(queries), dtype=np.int64)
    arrays = tree.leaves, tree.boxes, tree.links, cones.tops
    finite = min(float(slope), sys.float_info.max)

    def search(a: int, b: int) -> None:
        walks.highest_cones(arrays, finite, queries[a:b], values[a:b], winners[a:b])

    # In a large tree, a few hundred scattered queries are already worth a thread.
    chunk = min(searches_in_a_chunk(tree), max(2**25 // len(tree.order), 512))
    run_chunks(search, len(queries), chunk)
    if slope > STEEP:
        distances = np.hypot.reduce(np.abs(queries - tree.points[winners]), axis=1)
        with np.errstate(over="ignore"):
            values = cones.heights[winners] - drop(slope, distances)
    return values, winners


def drop(slope: float, distances: Floats | float) -> Floats:
    """slope × distances, where a zero on either side costs nothing even against inf."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where((distances == 0) | (slope == 0), 0.0, np.multiply(slope, distances))
