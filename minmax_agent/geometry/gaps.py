"""The cone envelope from a table of what each leaf can offer each query.

Heights are divided by the slope, so that every cone has the slope 1; call them *levels*. A leaf's
offer to a query is its best cone there, the query's winner aside. From sweep to sweep an offer
gains no more than the leaf's levels do, so the table keeps it less the leaf's *climb*, the sum of
those greatest gains. A leaf is looked into only once its offer may have caught up with the winner.

That suits points that are few, or so wide that a box says little about them.
"""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry import lanes
from minmax_agent.geometry.lanes import LANES
from minmax_agent.geometry.searching import ROUNDING, bar, squares_to
from minmax_agent.geometry.tree import Tree
from minmax_agent.runtime.compilation import kernel
from minmax_agent.runtime.threads import run_chunks

_CHUNK = 16_000_000  # lanes that a thread looks at in a few milliseconds
_LOWEST = -1e290  # level, so that gains are finite


class Gaps(NamedTuple):
    """How q queries lie to a tree. Leaves are counted up to a multiple of 16."""

    queries: Floats  # (q, d)
    leaves: Floats  # the tree's
    table: Floats  # (q, leaves)
    winners: Ints  # (q,)
    distances: Floats  # (q,) to the winners
    levels: Floats  # (16·leaves,) of the last sweep
    climbs: Floats  # (leaves,)


def table_size(tree: Tree, count: int) -> int:
    return count * -(-len(tree.leaves) // LANES) * LANES


def measure_gaps(tree: Tree, queries: Floats) -> Gaps:
    """The table for levels of 0, at which the nearest point wins."""
    count, columns = len(queries), table_size(tree, 1)
    gaps = Gaps(
        np.ascontiguousarray(queries, dtype=np.float64),
        tree.leaves,
        np.empty((count, columns)),
        np.empty(count, dtype=np.int64),
        np.empty(count),
        np.zeros(columns * LANES),
        np.zeros(columns),
    )
    chunk = max(_CHUNK // tree.leaves.size, LANES)
    run_chunks(lambda a, b: _measure(gaps, a, b), count, chunk)
    return gaps


def highest_by_gaps(gaps: Gaps, heights: Floats, slope: float) -> tuple[Floats, Ints]:
    """E and the winners, for (n,) heights by position."""
    _climb(heights, slope, gaps.levels, gaps.climbs)
    chunk = max(_CHUNK // (8 * len(gaps.climbs)), 256)
    run_chunks(lambda a, b: _search(gaps, a, b), len(gaps.queries), chunk)
    return heights[gaps.winners] - slope * gaps.distances, gaps.winners.copy()


@kernel
def _measure(gaps: Gaps, start: int, stop: int) -> None:
    queries, leaves, table, winners, distances, _, _ = gaps
    width = queries.shape[1]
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
        winners[q], distances[q] = home * LANES + np.int64(lane), np.sqrt(least)
        row[home] = lanes.smallest(lanes.without(own, lane))
        for leaf in range(len(leaves), len(row)):
            row[leaf] = np.inf
        for leaf in range(0, len(row), LANES):
            offers = lanes.subtract(lanes.spread(0.0), lanes.root(lanes.load(row, leaf)))
            lanes.store(row, leaf, offers)


@kernel
def _climb(heights: Floats, slope: float, levels: Floats, climbs: Floats) -> None:
    """Each climb also covers the rounding of all that is added to it."""
    for first in range(0, len(heights), LANES):
        gain, size = -np.inf, abs(climbs[first >> 4])
        for k in range(np.uint64(first), np.uint64(min(first + LANES, len(heights)))):
            level = max(heights[k] / slope, _LOWEST)
            gain, size = max(gain, level - levels[k]), max(size, abs(level) + abs(levels[k]))
            levels[k] = level
        climbs[first >> 4] += gain + ROUNDING * size


@kernel
def _search(gaps: Gaps, start: int, stop: int) -> None:
    queries, leaves, table, winners, distances, levels, climbs = gaps
    width, columns = queries.shape[1], table.shape[1]
    roots = np.empty(LANES)
    for q in range(start, stop):
        row = np.uint64(q)
        winner = winners[row]
        value = levels[np.uint64(winner)] - distances[row]
        for group in range(0, columns, LANES):
            offers = lanes.add(lanes.load(table, q * columns + group), lanes.load(climbs, group))
            found = lanes.above(offers, lanes.spread(bar(value)))
            while found:
                leaf = group + int(np.int64(lanes.first_lane(found)))
                found &= found - 1
                apart = lanes.root(squares_to(leaves, leaf, queries, q * width, 1))
                own = lanes.subtract(apart, lanes.load(levels, leaf * LANES))  # negated values
                best = -lanes.smallest(own)
                if best > bar(value):
                    home = np.uint64(winner >> 4)  # the old winner is an offer like any other
                    table[row, home] = max(table[row, home], value - climbs[home])
                    lane = lanes.first_lane(lanes.at_least(lanes.spread(-best), own))
                    lanes.store(roots, 0, apart)
                    winner, value = leaf * LANES + np.int64(lane), best
                    winners[row], distances[row] = winner, roots[lane]
                if winner >> 4 == leaf:
                    best = -lanes.smallest(lanes.without(own, winner & 15))
                table[row, np.uint64(leaf)] = best - climbs[np.uint64(leaf)]
