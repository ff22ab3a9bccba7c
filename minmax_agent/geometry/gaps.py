"""The cone envelope from a table of the gap between each query and each leaf.

Where the points are few, or so wide that a box says little about them, the table soon repays its
cost. Heights are divided by the slope, so that every cone has the slope 1.
"""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.geometry import lanes
from minmax_agent.geometry.lanes import LANES
from minmax_agent.geometry.searching import bar, clears, squares_to
from minmax_agent.geometry.tree import Tree
from minmax_agent.runtime.compilation import kernel
from minmax_agent.runtime.threads import run_chunks

_CHUNK = 16_000_000  # lanes that a thread looks at in a few milliseconds


class Gaps(NamedTuple):
    """How q queries lie to a tree."""

    queries: Floats  # (q, d)
    leaves: Floats  # the tree's
    table: Floats  # (q, leaves rounded up to 16) the least distance, without the nearest point's
    seeds: Ints  # (q, 2) the positions of the nearest point and of the last winner
    distances: Floats  # (q, 2) to those


def table_size(tree: Tree, count: int) -> int:
    return count * -(-len(tree.leaves) // LANES) * LANES


def measure_gaps(tree: Tree, queries: Floats) -> Gaps:
    count = len(queries)
    gaps = Gaps(
        np.ascontiguousarray(queries, dtype=np.float64),
        tree.leaves,
        np.empty((count, table_size(tree, 1))),
        np.empty((count, 2), dtype=np.int64),
        np.empty((count, 2)),
    )
    run_chunks(lambda a, b: _measure(*gaps, a, b), count, max(_CHUNK // tree.leaves.size, LANES))
    return gaps


def highest_by_gaps(gaps: Gaps, heights: Floats, slope: float) -> tuple[Floats, Ints]:
    """E and the winners, for (n,) heights by position."""
    values = np.empty(len(gaps.queries))
    chunk = max(_CHUNK // (8 * gaps.table.shape[1]), 256)
    run_chunks(lambda a, b: _search(*gaps, heights, slope, values, a, b), len(values), chunk)
    return values, gaps.seeds[:, 1].copy()


def chain_by_gaps(gaps: Gaps, slopes: Floats, gain: float, heights: Floats, winners: Array) -> None:
    """`Sweep.chain`, with no return to Python between sweeps."""
    _chain(*gaps, slopes, gain, heights, winners)


@kernel
def _measure(
    queries: Floats,
    leaves: Floats,
    table: Floats,
    seeds: Ints,
    distances: Floats,
    start: int,
    stop: int,
) -> None:
    width, squares = queries.shape[1], np.empty(LANES)
    for first in range(start, stop, LANES):  # these queries find each leaf in the cache
        for leaf in range(len(leaves)):
            for q in range(first, min(first + LANES, stop), 2):  # and two share each load
                twin, one, other = min(q + 1, stop - 1), lanes.spread(0.0), lanes.spread(0.0)
                for j in range(width):
                    points = lanes.load(leaves, (leaf * width + j) * LANES)
                    x = lanes.spread_from(queries, q * width + j)
                    y = lanes.spread_from(queries, twin * width + j)
                    one = lanes.add_square(one, lanes.subtract(points, x))
                    other = lanes.add_square(other, lanes.subtract(points, y))
                table[q, leaf], table[twin, leaf] = lanes.smallest(one), lanes.smallest(other)
    for q in range(start, stop):
        row, home, least = table[q], 0, np.inf
        for leaf in range(len(leaves)):
            home, least = (leaf, row[leaf]) if row[leaf] < least else (home, least)
        own = squares_to(leaves, home, queries, q * width, 1)
        least = lanes.smallest(own)
        lane = lanes.first_lane(lanes.at_least(lanes.spread(least), own))
        lanes.store(squares, 0, own)
        squares[lane] = np.inf
        row[home] = lanes.smallest(lanes.load(squares, 0))
        for leaf in range(len(leaves), len(row)):
            row[leaf] = np.inf
        for leaf in range(0, len(row), LANES):
            lanes.store(row, leaf, lanes.root(lanes.load(row, leaf)))
        seeds[q, 0] = seeds[q, 1] = home * LANES + np.int64(lane)
        distances[q, 0] = distances[q, 1] = np.sqrt(least)


@kernel
def _search(
    queries: Floats,
    leaves: Floats,
    table: Floats,
    seeds: Ints,
    distances: Floats,
    heights: Floats,
    slope: float,
    values: Floats,
    start: int,
    stop: int,
) -> None:
    width, columns = queries.shape[1], table.shape[1]
    levels, tops, roots = np.empty(len(leaves) * LANES), np.empty(columns), np.empty(LANES)
    for k in range(len(levels)):
        levels[k] = heights[k] / slope if k < len(heights) else -np.inf
    for leaf in range(columns):
        below = lanes.load(levels, min(leaf, len(leaves) - 1) * LANES)
        tops[leaf] = -lanes.smallest(lanes.subtract(lanes.spread(0.0), below))
    for q in range(np.uint64(start), np.uint64(stop)):
        near = levels[np.uint64(seeds[q, 0])] - distances[q, 0]
        last = levels[np.uint64(seeds[q, 1])] - distances[q, 1]
        seed = np.uint64(last >= near)
        winner, gap, best = seeds[q, seed], distances[q, seed], bar(max(near, last))
        for group in range(0, columns, LANES):
            reach = lanes.load(table, np.int64(q) * columns + group)
            found = lanes.above(lanes.subtract(lanes.load(tops, group), reach), lanes.spread(best))
            while found:
                leaf = group + int(np.int64(lanes.first_lane(found)))
                found &= found - 1
                squares = squares_to(leaves, leaf, queries, np.int64(q) * width, 1)
                rivals = clears(lanes.load(levels, leaf * LANES), squares, lanes.spread(best))
                if rivals:
                    lanes.store(roots, 0, lanes.root(squares))
                while rivals:
                    lane = lanes.first_lane(rivals)
                    rivals &= rivals - 1
                    k = leaf * LANES + int(np.int64(lane))
                    if levels[k] - roots[lane] > best:
                        winner, gap, best = k, roots[lane], bar(levels[k] - roots[lane])
        seeds[q, 1], distances[q, 1] = winner, gap
        values[q] = heights[np.uint64(winner)] - slope * gap


@kernel
def _chain(
    queries: Floats,
    leaves: Floats,
    table: Floats,
    seeds: Ints,
    distances: Floats,
    slopes: Floats,
    gain: float,
    heights: Floats,
    winners: Array,
) -> None:
    values = np.empty(len(queries))
    for s in range(len(winners)):
        arguments = heights[s], slopes[s], values, int(np.int64(0)), len(queries)
        _search(queries, leaves, table, seeds, distances, *arguments)
        for k in range(len(queries)):
            heights[s + 1, k] += gain * values[k]
            winners[s, k] = seeds[k, 1]
