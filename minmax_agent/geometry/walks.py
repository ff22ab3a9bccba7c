"""The compiled searches of a `Tree`.

Each scores the sixteen children of a node at once, looks into the most promising first, and skips
those that cannot matter.
"""

from typing import Any

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry import lanes
from minmax_agent.geometry.lanes import LANES
from minmax_agent.geometry.tree import STACK
from minmax_agent.runtime.compilation import inlined, kernel

_ALL = -1  # every lane's bit
_ROUNDING = 1e-13  # relative; a plane that misses by less may hide a tie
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
        for j in range(width):
            x = lanes.spread_from(queries, q * width + j)
            points = lanes.load(leaves, ((node - len(boxes)) * width + j) * LANES)
            total = lanes.add_square(total, lanes.subtract(x, points))
    else:
        for j in range(width):
            x, at = lanes.spread_from(queries, q * width + j), (node * width + j) * 2 * LANES
            inside = lanes.greatest(lanes.load(boxes, at), x)
            inside = lanes.least(lanes.load(boxes, at + LANES), inside)
            total = lanes.add_square(total, lanes.subtract(x, inside))
    return total


@inlined
def _tilted(boxes: Floats, planes: Floats, node: int, queries: Floats, q: int, slope: float) -> Any:
    """What the cones under each child's plane can reach at query q, or NaN.

    The distance to a point is at least its part along the line from the query to the box's centre.
    That leaves a linear function, which is greatest at a corner.
    """
    width, half, steepness = queries.shape[1], lanes.spread(0.5), lanes.spread(slope)

    def side(j: int) -> Any:
        """The centres' offsets from the query, and the boxes' half-widths."""
        at = (node * width + j) * 2 * LANES
        low, high = lanes.load(boxes, at), lanes.load(boxes, at + LANES)
        centres = lanes.multiply(lanes.add(low, high), half)
        radii = lanes.greatest(lanes.subtract(centres, low), lanes.subtract(high, centres))
        return lanes.subtract(centres, lanes.spread_from(queries, q * width + j)), radii

    squares, base = lanes.spread(0.0), node * (width + 1) * LANES
    for j in range(width):
        squares = lanes.add_square(squares, side(j)[0])
    distances = lanes.root(squares)
    pull, falls = lanes.divide(steepness, distances), lanes.multiply(steepness, distances)
    reach = lanes.subtract(lanes.load(planes, base + width * LANES), falls)
    for j in range(width):
        offsets, radii = side(j)
        net = lanes.subtract(lanes.load(planes, base + j * LANES), lanes.multiply(pull, offsets))
        reach = lanes.add(reach, lanes.multiply(lanes.absolute(net), radii))
    return reach


@inlined
def _push(
    waiting: Ints, promises: Floats, depth: int, child: int, found: int, scores: Floats
) -> int:
    """Stack the children whose bits are in `found`, the first of the highest scores on top."""
    top, best = depth, -np.inf
    while found:
        lane = lanes.first_lane(found)
        found &= found - 1
        top, best = (depth, scores[lane]) if scores[lane] > best else (top, best)
        waiting[np.uint64(depth)], promises[np.uint64(depth)] = child + np.int64(lane), scores[lane]
        depth += 1
    a, b = np.uint64(top), np.uint64(depth - 1)
    waiting[a], waiting[b], promises[a], promises[b] = waiting[b], waiting[a], promises[b], best
    return depth


@kernel
def highest_cones(
    cones: tuple[Floats, Floats, Ints, Floats],
    sweep: tuple[Floats, Ints, Ints, Floats, Floats, Ints],
    slope: float,
    others: bool,
    count: int,
    planes: Floats,
    start: int,
    stop: int,
) -> int:
    """A child matters if its top, less slope × the distance to its box, can beat the best cone.

    A search starts in the leaf of its last winner, or its neighbour's, and climbs to the root.
    `planes` may be empty. Returns the number of nodes visited.
    """
    leaves, boxes, links, tops = cones
    queries, rows, hints, gaps, values, winners = sweep
    waiting, promises, scores = np.empty(STACK, dtype=np.int64), np.empty(STACK), np.empty(LANES)
    branches, zero, steepness = len(boxes), lanes.spread(0.0), lanes.spread(slope)
    winner = visits = 0
    for q in range(start, stop):
        hint = hints[q] if 0 <= hints[q] < count else winner % count
        barred = rows[q] if others else -1
        node = climbed = branches + hint // LANES
        best, winner, depth, wanted = -np.inf, count, 0, _ALL
        while True:
            child, visits = links[np.uint64(node), 1], visits + 1
            # `gaps` keeps the least square to each leaf: to its box, then to its points.
            noted = len(gaps) > 0 and node < branches <= child
            note = q * gaps.shape[1] + child - branches
            if noted and lanes.above(lanes.load(gaps, note), zero):
                squares = lanes.load(gaps, note)
            else:
                squares = _squares(leaves, boxes, node, queries, q)
                if noted:
                    lanes.store(gaps, note, squares)
                elif len(gaps) > 0 and node >= branches and node != climbed:
                    gaps[q, node - branches] = lanes.smallest(squares)
            falls = lanes.multiply(steepness, lanes.root(squares))
            reach = lanes.subtract(lanes.load(tops, node * LANES), falls)
            lanes.store(scores, 0, reach)
            if winner == count and node == climbed >= branches and hint != barred:
                best, winner, wanted = scores[hint % LANES], hint, ~(1 << hint % LANES)

            found, wanted = lanes.at_least(reach, lanes.spread(best)) & wanted, _ALL
            if found and node < len(planes):
                floor = lanes.spread(best - _ROUNDING * abs(best))
                found &= ~lanes.above(floor, _tilted(boxes, planes, node, queries, q, slope))
            if found and node < branches:
                depth = _push(waiting, promises, depth, child, found, scores)
            while found and node >= branches:
                lane = lanes.first_lane(found)
                found &= found - 1
                value, k = scores[lane], int((node - branches) * LANES + np.int64(lane))
                wins = ((value > best) | ((value == best) & (k < winner))) & (k != barred)
                best, winner = (value, k) if wins else (best, winner)

            while depth:
                depth -= 1
                node, promise = waiting[np.uint64(depth)], promises[np.uint64(depth)]
                if promise > best or (promise == best and links[node, 2] < winner):
                    break
            else:
                if climbed == 0:
                    break
                node = links[np.uint64(climbed), 0]
                wanted, climbed = ~(1 << (climbed - links[np.uint64(node), 1])), node
        values[rows[q]], winners[rows[q]], hints[q] = best, winner, winner
    return visits


@kernel
def nearest_points(
    tree: tuple[Ints, Floats, Floats, Ints], queries: Floats, distances: Floats, rows: Ints
) -> None:
    """A child matters if its box is nearer than the last of the points kept so far."""
    order, leaves, boxes, links = tree
    waiting, promises, scores = np.empty(STACK, dtype=np.int64), np.empty(STACK), np.empty(LANES)
    branches, last, zero = len(boxes), rows.shape[1] - 1, lanes.spread(0.0)
    for q in range(len(queries)):
        node, depth, kept, worst = 0, 0, 0, -np.inf  # scores are negated squares
        while True:
            nearness = lanes.subtract(zero, _squares(leaves, boxes, node, queries, q))
            lanes.store(scores, 0, nearness)
            found = lanes.above(nearness, lanes.spread(worst))
            if found and node < branches:
                depth = _push(waiting, promises, depth, links[node, 1], found, scores)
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
                node = waiting[np.uint64(depth)]
                if promises[np.uint64(depth)] > worst:
                    break
            else:
                break
        for i in range(last + 1):  # squares that overflow leave places empty
            distances[q, i] = np.sqrt(abs(distances[q, i])) if i < kept else np.inf
            rows[q, i] = order[rows[q, i] if i < kept else i]
