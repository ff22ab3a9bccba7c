"""The cone envelope for many queries: sixteen near ones, a *packet*, share each walk of the tree.

Heights are divided by the slope, so that every cone has the slope 1. A query's *threshold* is the
value of its best cone so far. A node's sixteen children are first tested together, against the
packet's box and lowest threshold. Each one left is then tested alone, against the sixteen queries.
"""

from typing import Any, NamedTuple

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.geometry import lanes
from minmax_agent.geometry.envelope import Cones
from minmax_agent.geometry.lanes import LANES
from minmax_agent.geometry.planes import PLANE_ROUNDING, cover_with_planes
from minmax_agent.geometry.traversal import exceeds, push, squares_to, threshold
from minmax_agent.geometry.tree import STACK, searches_in_a_chunk
from minmax_agent.runtime.compilation import inlined, kernel
from minmax_agent.runtime.threads import run_chunks

# Planes double the cost of a visit, so a packet uses them only in a long walk, or if they pruned
# more than that in its last search.
_NARROW = 4  # coordinates, up to which planes are tried
_LONG_WALK = 3  # a walk is long after _LONG_WALK·d² visits
_CHUNK = 512  # packets
_LOW, _HIGH, _CENTRE, _RADIUS, _TILT = range(5)  # the rows of a packet's frame


class Packets(NamedTuple):
    """p packets of queries. The last is filled up with copies of its last query."""

    blocks: Floats  # (p, d, 16)
    rows: Ints  # (16·p,) each one's place among the queries
    hints: Ints  # (16·p,) its last winner, from which its next search starts
    steep: Flags  # (p,) whether planes repaid their cost in its last search


def pack(queries: Floats, order: Ints) -> Packets:
    """`order` lists the (q, d) queries with near ones together."""
    rows = order.take(np.arange(-(-len(order) // LANES) * LANES), mode="clip")
    blocks = queries.take(rows, axis=0).reshape(-1, LANES, queries.shape[1]).transpose(0, 2, 1)
    return Packets(
        np.ascontiguousarray(blocks, dtype=np.float64),
        rows,
        rows.copy(),
        np.zeros(len(blocks), dtype=bool),
    )


def highest_for_packets(
    cones: Cones, slope: float, packets: Packets, count: int, others: bool = False
) -> tuple[Floats, Ints]:
    """E and the winners at `count` packed queries. With `others`, query k may not use cone k."""
    tree = cones.tree
    with np.errstate(over="ignore"):
        tops = cones.tops / slope
    walked = tree.leaves, tree.boxes, tree.links, tops, cover_with_planes(tree, tops)
    values, winners = np.empty(count), np.empty(count, dtype=np.int64)

    def search(start: int, stop: int) -> None:
        _walk(walked, packets, cones.heights, slope, others, (values, winners), start, stop)

    run_chunks(search, len(packets.blocks), min(searches_in_a_chunk(tree) // 4, _CHUNK))
    return values, winners


@kernel
def _walk(
    walked: tuple[Floats, Floats, Ints, Floats, Floats],
    packets: Packets,
    heights: Floats,
    slope: float,
    others: bool,
    results: tuple[Floats, Ints],
    start: int,
    stop: int,
) -> None:
    leaves, boxes, links, tops, planes = walked
    blocks, rows, hints, steep = packets
    values, winners = results
    branches, width = len(boxes), blocks.shape[1]
    stack, priorities, scores = np.empty(STACK, dtype=np.int64), np.empty(STACK), np.empty(LANES)
    thresholds, distances, frame = np.empty(LANES), np.empty(LANES), np.empty((5, width))
    long_walk = _LONG_WALK * width * width if width <= _NARROW else len(links)
    for packet in range(start, stop):
        first = packet * LANES
        for i in range(LANES):
            k = hints[first + i] if hints[first + i] < len(heights) else 0
            k = (k + 1) % len(heights) if others and k == rows[first + i] else k
            leaf, lane, square = np.uint64(k >> 4), np.uint64(k & 15), 0.0
            for j in range(width):
                square += (leaves[leaf, j, lane] - blocks[np.uint64(packet), j, i]) ** 2
            hints[first + i], distances[i] = k, np.sqrt(square)
            thresholds[i] = threshold(tops[np.uint64(branches) + leaf, lane] - distances[i])
        _frame(blocks, packet, frame)
        floor, level = lanes.smallest(lanes.load(thresholds, 0)), np.nan
        node = depth = visits = pruned = 0
        while True:
            top, squares = lanes.load(tops, node * LANES), _box_squares(leaves, boxes, node, frame)
            found, visits = exceeds(top, squares, lanes.spread(floor)), visits + 1
            if found and (steep[packet] or visits > long_walk):
                level = _fit_plane(blocks, packet, thresholds, frame) if np.isnan(level) else level
                below = found & _under_plane(leaves, boxes, planes, node, top, frame, level)
                found, pruned = found ^ below, pruned + lanes.count(below)

            if found and node >= branches:
                own = first, blocks, rows, hints, thresholds, distances
                if _try_cones(leaves, tops, node - branches, found, own, others, scores):
                    floor, level = lanes.smallest(lanes.load(thresholds, 0)), np.nan
            elif found:
                if not steep[packet]:  # after planes, boxes would prune few more
                    found = _try_boxes(boxes, tops, node, found, blocks, packet, thresholds)
                if found:
                    lanes.store(scores, 0, lanes.subtract(top, lanes.root(squares)))
                    depth = push(stack, priorities, depth, links[np.uint64(node), 1], found, scores)

            while depth:
                depth -= 1
                node = stack[np.uint64(depth)]
                if priorities[np.uint64(depth)] > floor:
                    break
            else:
                break
        steep[packet] = pruned > visits
        for i in range(LANES):
            row, winner = np.uint64(rows[first + i]), hints[first + i]
            values[row], winners[row] = heights[np.uint64(winner)] - slope * distances[i], winner


@inlined
def _frame(blocks: Floats, packet: int, frame: Floats) -> None:
    """Put the packet's box in `frame`."""
    width = blocks.shape[1]
    for j in range(width):
        x = lanes.load(blocks, (packet * width + j) * LANES)
        frame[_LOW, j] = lanes.smallest(x)
        frame[_HIGH, j] = -lanes.smallest(lanes.subtract(lanes.spread(0.0), x))


@inlined
def _sides(leaves: Floats, boxes: Floats, node: int, j: int) -> Any:
    """Where a node's children begin and end along axis j."""
    width, leaf = leaves.shape[1], node - len(boxes)
    if leaf >= 0:
        points = lanes.load(leaves, (leaf * width + j) * LANES)
        return points, points
    at = (node * width + j) * 2 * LANES
    return lanes.load(boxes, at), lanes.load(boxes, at + LANES)


@inlined
def _box_squares(leaves: Floats, boxes: Floats, node: int, frame: Floats) -> Any:
    """Squared distances from the packet's box to a node's children."""
    squares = zero = lanes.spread(0.0)
    for j in range(leaves.shape[1]):
        low, high = _sides(leaves, boxes, node, j)
        after = lanes.subtract(low, lanes.spread(frame[_HIGH, j]))
        before = lanes.subtract(lanes.spread(frame[_LOW, j]), high)
        squares = lanes.add_square(squares, lanes.greatest(lanes.greatest(after, before), zero))
    return squares


@inlined
def _try_boxes(
    boxes: Floats,
    tops: Floats,
    node: int,
    found: int,
    blocks: Floats,
    packet: int,
    thresholds: Floats,
) -> int:
    """Of a branch's children in `found`, those whose top exceeds some query's threshold."""
    width, kept, needed = blocks.shape[1], 0, lanes.load(thresholds, 0)
    while found:
        child, squares = np.int64(lanes.first_lane(found)), lanes.spread(0.0)
        found &= found - 1
        for j in range(width):
            x = lanes.load(blocks, (packet * width + j) * LANES)
            at = (node * width + j) * 2 * LANES + child
            inside = lanes.greatest(lanes.spread_from(boxes, at), x)
            inside = lanes.least(lanes.spread_from(boxes, at + LANES), inside)
            squares = lanes.add_square(squares, lanes.subtract(x, inside))
        beaten = exceeds(lanes.spread_from(tops, node * LANES + child), squares, needed)
        kept |= int(np.int64(beaten != 0) << child)
    return kept


@inlined
def _try_cones(
    leaves: Floats,
    tops: Floats,
    leaf: int,
    found: int,
    own: tuple[int, Floats, Ints, Ints, Floats, Floats],
    others: bool,
    roots: Floats,
) -> bool:
    """Give each query the cones in `found` that exceed its threshold. Return whether any did."""
    first, blocks, rows, hints, thresholds, distances = own
    width, base, won = leaves.shape[1], (len(tops) - len(leaves)) * LANES, False
    while found:
        lane = np.int64(lanes.first_lane(found))
        found &= found - 1
        k = leaf * LANES + lane
        squares = squares_to(blocks, first >> 4, leaves, leaf * width * LANES + lane, LANES)
        beaten = exceeds(lanes.spread_from(tops, base + k), squares, lanes.load(thresholds, 0))
        if beaten:
            lanes.store(roots, 0, lanes.root(squares))
        while beaten:
            i = lanes.first_lane(beaten)
            beaten &= beaten - 1
            query, value = np.uint64(first) + i, tops.flat[base + k] - roots[i]
            if value > thresholds[i] and not (others and k == rows[query]):
                hints[query], distances[i], thresholds[i], won = k, roots[i], threshold(value), True
    return won


@inlined
def _fit_plane(blocks: Floats, packet: int, thresholds: Floats, frame: Floats) -> float:
    """Fit a plane under the thresholds. Put its slopes in `frame`; return its central height.

    Any slopes give a true bound; two rounds of fitting an axis at a time give good ones.
    """
    width, rest = blocks.shape[1], lanes.load(thresholds, 0)
    for j in range(width):
        centre = (frame[_LOW, j] + frame[_HIGH, j]) / 2
        frame[_CENTRE, j], frame[_TILT, j] = centre, 0.0
        frame[_RADIUS, j] = max(centre - frame[_LOW, j], frame[_HIGH, j] - centre)
    for _ in range(2):
        for j in range(width):
            x = lanes.load(blocks, (packet * width + j) * LANES)
            x = lanes.subtract(x, lanes.spread(frame[_CENTRE, j]))
            centred = lanes.subtract(x, lanes.spread(lanes.total(x) / LANES))
            rise = lanes.total(lanes.multiply(centred, rest))
            tilt = frame[_TILT, j] + rise / lanes.total(lanes.multiply(centred, centred))
            tilt = tilt if abs(tilt) < 1 else 1.0 if tilt > 0 else -1.0
            rest = lanes.subtract(rest, lanes.multiply(x, lanes.spread(tilt - frame[_TILT, j])))
            frame[_TILT, j] = tilt
    level = float(lanes.smallest(rest))
    for j in range(width):
        level -= PLANE_ROUNDING * frame[_RADIUS, j]
    return level


@inlined
def _under_plane(
    leaves: Floats, boxes: Floats, planes: Floats, node: int, top: Any, frame: Floats, level: float
) -> Any:
    """The children whose cones stay under the packet's plane, all over its box.

    The distance between two points is at least its part along the line between their boxes'
    centres. That leaves a linear function, which is greatest at a corner of each box. Both sides
    of the test are multiplied by the line's length, which saves a division.
    """
    width, branch = leaves.shape[1], node < len(boxes)
    squares, base = lanes.spread(0.0), node * (width + 1) * LANES
    for j in range(width):
        squares = lanes.add_square(squares, _offsets(leaves, boxes, node, frame, j))
    lengths, rises = lanes.root(squares), lanes.spread(0.0)
    for j in range(width):
        offsets = _offsets(leaves, boxes, node, frame, j)
        net = lanes.subtract(lanes.multiply(lanes.spread(frame[_TILT, j]), lengths), offsets)
        rises = lanes.add(
            rises, lanes.multiply(lanes.absolute(net), lanes.spread(frame[_RADIUS, j]))
        )
        if branch:
            low, high = _sides(leaves, boxes, node, j)
            centres = lanes.multiply(lanes.add(low, high), lanes.spread(0.5))
            radii = lanes.greatest(lanes.subtract(centres, low), lanes.subtract(high, centres))
            tilts = lanes.load(planes, base + j * LANES)
            net = lanes.subtract(lanes.multiply(tilts, lengths), offsets)
            rises = lanes.add(rises, lanes.multiply(lanes.absolute(net), radii))
    heights = lanes.load(planes, base + width * LANES) if branch else top
    falls = lanes.multiply(lengths, lanes.spread(1 - PLANE_ROUNDING))
    margin = lanes.add(lanes.subtract(lanes.spread(level), heights), falls)
    return lanes.above(lanes.multiply(margin, falls), rises)


@inlined
def _offsets(leaves: Floats, boxes: Floats, node: int, frame: Floats, j: int) -> Any:
    """From the packet's centre to those of a node's children, along axis j."""
    low, high = _sides(leaves, boxes, node, j)
    if node < len(boxes):
        low = lanes.multiply(lanes.add(low, high), lanes.spread(0.5))
    return lanes.subtract(low, lanes.spread(frame[_CENTRE, j]))
