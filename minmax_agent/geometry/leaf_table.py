"""The cone envelope from a table of upper bounds, one for each query and leaf of the tree.

Heights are divided by the slope, so that every cone has the slope 1; call them *levels*. An entry
bounds the leaf's best cone at the query, leaving out the query's winner. From sweep to sweep that
cone rises no more than the leaf's levels do, so entries are stored less the leaf's *rise*, the sum
of its greatest gains so far. A leaf is searched only when entry + rise exceeds the winner's value.

That suits points that are few, or of so high a dimension that boxes prune little.
"""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry import lanes
from minmax_agent.geometry.lanes import LANES
from minmax_agent.geometry.traversal import ROUNDING, squares_to, threshold
from minmax_agent.geometry.tree import Tree
from minmax_agent.runtime.compilation import kernel
from minmax_agent.runtime.threads import run_chunks

_CHUNK = 16_000_000  # lanes that a thread looks at in a few milliseconds
_LOWEST = -1e290  # level, so that gains are finite


class LeafTable(NamedTuple):
    """The bounds of q queries on a tree. Leaves are counted up to a multiple of 16."""

    queries: Floats  # (q, d)
    leaves: Floats  # the tree's
    entries: Floats  # (q, leaves)
    winners: Ints  # (q,)
    distances: Floats  # (q,) to the winners
    levels: Floats  # (16·leaves,) of the last sweep
    rises: Floats  # (leaves,)


def table_size(tree: Tree, count: int) -> int:
    return count * -(-len(tree.leaves) // LANES) * LANES


def build_leaf_table(tree: Tree, queries: Floats) -> LeafTable:
    """The table for levels of 0, at which the nearest point wins."""
    count, columns = len(queries), table_size(tree, 1)
    table = LeafTable(
        np.ascontiguousarray(queries, dtype=np.float64),
        tree.leaves,
        np.empty((count, columns)),
        np.empty(count, dtype=np.int64),
        np.empty(count),
        np.zeros(columns * LANES),
        np.zeros(columns),
    )
    chunk = max(_CHUNK // tree.leaves.size, LANES)
    run_chunks(lambda a, b: _fill(table, a, b), count, chunk)
    return table


def highest_by_table(table: LeafTable, heights: Floats, slope: float) -> tuple[Floats, Ints]:
    """E and the winners, for (n,) heights by position."""
    _update_rises(heights, slope, table.levels, table.rises)
    chunk = max(_CHUNK // (8 * len(table.rises)), 256)
    run_chunks(lambda a, b: _search(table, a, b), len(table.queries), chunk)
    return heights[table.winners] - slope * table.distances, table.winners.copy()


@kernel
def _fill(table: LeafTable, start: int, stop: int) -> None:
    queries, leaves, entries, winners, distances, _, _ = table
    width = queries.shape[1]
    for first in range(start, stop, LANES):  # these queries find each leaf in the cache
        for leaf in range(len(leaves)):
            for q in range(first, min(first + LANES, stop), 2):  # and two share each load
                partner, one, other = min(q + 1, stop - 1), lanes.spread(0.0), lanes.spread(0.0)
                for j in range(width):
                    points = lanes.load(leaves, (leaf * width + j) * LANES)
                    x = lanes.spread_from(queries, q * width + j)
                    y = lanes.spread_from(queries, partner * width + j)
                    one = lanes.add_square(one, lanes.subtract(points, x))
                    other = lanes.add_square(other, lanes.subtract(points, y))
                entries[q, leaf] = lanes.smallest(one)
                entries[partner, leaf] = lanes.smallest(other)
    for q in range(start, stop):
        row, home, least = entries[q], 0, np.inf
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
            bounds = lanes.subtract(lanes.spread(0.0), lanes.root(lanes.load(row, leaf)))
            lanes.store(row, leaf, bounds)


@kernel
def _update_rises(heights: Floats, slope: float, levels: Floats, rises: Floats) -> None:
    """Update levels and rises. Each rise is padded for the rounding of the sums that it enters."""
    for first in range(0, len(heights), LANES):
        gain, size = -np.inf, abs(rises[first >> 4])
        for k in range(np.uint64(first), np.uint64(min(first + LANES, len(heights)))):
            level = max(heights[k] / slope, _LOWEST)
            gain, size = max(gain, level - levels[k]), max(size, abs(level) + abs(levels[k]))
            levels[k] = level
        rises[first >> 4] += gain + ROUNDING * size


@kernel
def _search(table: LeafTable, start: int, stop: int) -> None:
    queries, leaves, entries, winners, distances, levels, rises = table
    width, columns = queries.shape[1], entries.shape[1]
    roots = np.empty(LANES)
    for q in range(start, stop):
        row = np.uint64(q)
        winner = winners[row]
        value = levels[np.uint64(winner)] - distances[row]
        for group in range(0, columns, LANES):
            bounds = lanes.add(lanes.load(entries, q * columns + group), lanes.load(rises, group))
            found = lanes.above(bounds, lanes.spread(threshold(value)))
            while found:
                leaf = group + int(np.int64(lanes.first_lane(found)))
                found &= found - 1
                apart = lanes.root(squares_to(leaves, leaf, queries, q * width, 1))
                own = lanes.subtract(apart, lanes.load(levels, leaf * LANES))  # negated values
                best = -lanes.smallest(own)
                if best > threshold(value):
                    home = np.uint64(winner >> 4)  # the old winner rejoins its leaf's entry
                    entries[row, home] = max(entries[row, home], value - rises[home])
                    lane = lanes.first_lane(lanes.at_least(lanes.spread(-best), own))
                    lanes.store(roots, 0, apart)
                    winner, value = leaf * LANES + np.int64(lane), best
                    winners[row], distances[row] = winner, roots[lane]
                if winner >> 4 == leaf:
                    best = -lanes.smallest(lanes.without(own, winner & 15))
                entries[row, np.uint64(leaf)] = best - rises[np.uint64(leaf)]
