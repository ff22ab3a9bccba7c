"""The compiled searches of a `Tree`, a query at a time.

Each scores the sixteen children of a node at once, looks into the most promising first, and skips
those that cannot matter.
"""

from typing import Any

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry import lanes
from minmax_agent.geometry.lanes import LANES
from minmax_agent.geometry.traversal import push, squares_to
from minmax_agent.geometry.tree import STACK
from minmax_agent.runtime.compilation import inlined, kernel

_SPARE = 4  # times as many points as are wanted may be gathered
_ONE = np.uint64(1)  # unsigned indices spare Numba's check for negative ones


@kernel
def raise_tops(links: Ints, tops: Floats) -> None:
    for node in range(len(links) - 1, 0, -1):
        top, parent = -np.inf, links[node, 0]
        for lane in range(LANES):
            top = tops[node, lane] if tops[node, lane] > top else top
        tops[parent, node - links[parent, 1]] = top


@inlined
def _squares(leaves: Floats, boxes: Floats, node: int, queries: Floats, q: int) -> Any:
    """Squared distances from query q to a leaf's points, or to the boxes of a branch's children."""
    width, total = queries.shape[1], lanes.spread(0.0)
    if node >= len(boxes):
        return squares_to(leaves, node - len(boxes), queries, q * width, 1)
    for j in range(width):
        x, at = lanes.spread_from(queries, q * width + j), (node * width + j) * 2 * LANES
        inside = lanes.greatest(lanes.load(boxes, at), x)
        inside = lanes.least(lanes.load(boxes, at + LANES), inside)
        total = lanes.add_square(total, lanes.subtract(x, inside))
    return total


@kernel
def highest_cones(
    cones: tuple[Floats, Floats, Ints, Floats],
    slope: float,
    queries: Floats,
    values: Floats,
    winners: Ints,
) -> None:
    """A child matters if its top, less slope × the distance to its box, can beat the best cone."""
    leaves, boxes, links, tops = cones
    stack, priorities, scores = np.empty(STACK, dtype=np.int64), np.empty(STACK), np.empty(LANES)
    branches, steepness = len(boxes), lanes.spread(slope)
    for q in range(len(queries)):
        node, depth, best, winner = 0, 0, -np.inf, 0
        while True:
            falls = lanes.multiply(steepness, lanes.root(_squares(leaves, boxes, node, queries, q)))
            bounds = lanes.subtract(lanes.load(tops, node * LANES), falls)
            lanes.store(scores, 0, bounds)
            found = lanes.at_least(bounds, lanes.spread(best))
            if found and node < branches:
                depth = push(stack, priorities, depth, links[node, 1], found, scores)
            while found and node >= branches:
                lane = lanes.first_lane(found)
                found &= found - 1
                value, k = scores[lane], int((node - branches) * LANES + np.int64(lane))
                wins = (value > best) | ((value == best) & (k < winner))
                best, winner = (value, k) if wins else (best, winner)
            while depth:
                depth -= 1
                node, priority = stack[np.uint64(depth)], priorities[np.uint64(depth)]
                if priority > best or (priority == best and links[node, 2] < winner):
                    break
            else:
                break
        values[q], winners[q] = best, winner


@kernel
def nearest_points(
    tree: tuple[Ints, Floats, Floats, Ints], queries: Floats, distances: Floats, rows: Ints
) -> None:
    """A child matters if its box is nearer than the last of the points kept so far.

    With an empty `order`, `rows` gets positions.
    """
    order, leaves, boxes, links = tree
    stack, priorities, scores = np.empty(STACK, dtype=np.int64), np.empty(STACK), np.empty(LANES)
    branches, last, zero = len(boxes), rows.shape[1] - 1, lanes.spread(0.0)
    for q in range(len(queries)):
        node, depth, kept, worst = 0, 0, 0, -np.inf  # scores are negated squares
        while True:
            nearness = lanes.subtract(zero, _squares(leaves, boxes, node, queries, q))
            lanes.store(scores, 0, nearness)
            found = lanes.above(nearness, lanes.spread(worst))
            if found and node < branches:
                depth = push(stack, priorities, depth, links[node, 1], found, scores)
            while found and node >= branches:
                lane = lanes.first_lane(found)
                found &= found - 1
                if scores[lane] > worst:
                    slot = np.uint64(kept if kept < last else last)
                    while slot and distances[q, slot - _ONE] < scores[lane]:
                        distances[q, slot] = distances[q, slot - _ONE]
                        rows[q, slot] = rows[q, slot - _ONE]
                        slot -= _ONE
                    distances[q, slot] = scores[lane]
                    rows[q, slot] = (node - branches) * LANES + np.int64(lane)
                    kept += 1
                    worst = distances[q, last] if kept > last else worst
            while depth:
                depth -= 1
                node = stack[np.uint64(depth)]
                if priorities[np.uint64(depth)] > worst:
                    break
            else:
                break
        for i in range(last + 1):  # squares that overflow leave places empty
            distances[q, i] = np.sqrt(abs(distances[q, i])) if i < kept else np.inf
            position = rows[q, i] if i < kept else i
            rows[q, i] = order[position] if len(order) else position


@kernel
def nearest_points_along(
    tree: tuple[Ints, Floats, Floats, Ints], queries: Floats, distances: Floats, rows: Ints
) -> None:
    """Gather all points that are as near as the last query's neighbours, and then rank them."""
    order, leaves, boxes, links = tree
    branches, count, room = len(boxes), rows.shape[1], _SPARE * rows.shape[1]
    stack, scores = np.empty(STACK, dtype=np.int64), np.empty(LANES)
    squares, places = np.empty(room + LANES), np.empty(room + LANES, dtype=np.int64)
    kept = np.zeros(count, dtype=np.int64)  # positions
    for q in range(len(queries)):
        reach = 0.0
        for k in kept:
            square = 0.0
            for j in range(queries.shape[1]):
                square += (leaves[np.uint64(k >> 4), j, np.uint64(k & 15)] - queries[q, j]) ** 2
            reach = square if square > reach else reach
        reach *= 1 + 1e-12
        size, depth, stack[0] = 0, int(reach < np.inf), 0  # spare lanes lie at inf
        while depth and size <= room:
            depth -= 1
            node = stack[np.uint64(depth)]
            near = _squares(leaves, boxes, node, queries, q)
            lanes.store(scores, 0, near)
            found = lanes.at_least(lanes.spread(reach), near)
            while found:
                lane = lanes.first_lane(found)
                found &= found - 1
                if node < branches:
                    stack[np.uint64(depth)], depth = links[node, 1] + np.int64(lane), depth + 1
                else:
                    squares[np.uint64(size)] = scores[lane]
                    places[np.uint64(size)] = (node - branches) * LANES + np.int64(lane)
                    size += 1
        if count <= size <= room:
            _rank(squares, places, size, distances[q], kept)
        else:  # the last query is too far off to help
            one = slice(q, q + 1)
            nearest_points(
                (order[:0], leaves, boxes, links), queries[one], distances[one], rows[one]
            )
            for i in range(count):
                kept[i] = rows[q, i]
        for i in range(count):
            rows[q, i] = order[np.uint64(kept[i])]


@inlined
def _rank(squares: Floats, places: Ints, size: int, distances: Floats, kept: Ints) -> None:
    """Keep the nearest of `size` finds, in order. Counting the nearer ones needs no branches."""
    lanes.store(squares, size, lanes.spread(np.inf))
    for i in range(len(kept)):
        kept[i] = -1
    for i in range(size):
        rank, own = 0, lanes.spread_from(squares, i)
        for at in range(0, size, LANES):
            rank += lanes.count(lanes.above(own, lanes.load(squares, at)))
        while rank < len(kept) and kept[np.uint64(rank)] >= 0:  # a tie
            rank += 1
        if rank < len(kept):
            kept[np.uint64(rank)], distances[np.uint64(rank)] = places[i], squares[i]
    for i in range(len(kept)):
        distances[i] = np.sqrt(distances[i])
