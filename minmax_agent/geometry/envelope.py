"""The cone envelope E(q) = max_k [ v_k − L·‖q − x_k‖ ], answered exactly.

Cone k has its apex at the tree's position k and the height v_k. Eight near queries walk the tree
together, and skip a node when its greatest height, less L times the distance to its box, helps
none of them. Of equal cones the lowest position wins, so a result never depends on the walk.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry import lanes
from minmax_agent.geometry.lanes import LANES
from minmax_agent.geometry.tree import DEPTH, Tree, build_tree
from minmax_agent.runtime.compilation import kernel
from minmax_agent.runtime.threads import run_chunks

_STEEP = 1e100  # past this slope, a distance whose square underflows can matter


class Cones(NamedTuple):
    """Cones on a tree's points. Heights may be -inf."""

    tree: Tree
    heights: Floats  # (n,) by position
    tops: Floats  # (nodes,) the greatest height under each node


def raise_cones(tree: Tree, heights: Floats) -> Cones:
    """Give the tree's points their (n,) heights, listed by position."""
    cones = Cones(tree, np.require(heights, np.float64, "CW"), np.empty(len(tree.nodes)))
    _fill_tops(tree.nodes, cones.heights, cones.tops)
    return cones


def envelope(cones: Cones, slope: float, queries: Floats) -> tuple[Floats, Ints]:
    """Return E at each of (q, d) queries, and the position of the cone that attains it."""
    return Sweep(queries).over(cones, slope)


class Sweep:
    """Fixed queries, asked again and again as the heights change.

    Each search starts from the winners of the one before, so it is fastest on one tree, and a
    `Sweep` serves one thread.
    """

    def __init__(self, queries: Floats, order: Ints | None = None) -> None:
        """`order` lists the queries with near ones together; by default a tree finds it."""
        count, width = queries.shape
        if order is None:
            order = build_tree(queries).order if count > LANES else np.arange(count)
        self._queries = queries
        self._rows = order.take(np.arange(-(-count // LANES) * LANES), mode="clip")
        packets = queries.take(self._rows, axis=0).reshape(-1, LANES, width).transpose(0, 2, 1)
        self._packets = np.ascontiguousarray(packets, dtype=np.float64)
        self._hints = np.full(len(self._rows), -1.0)

    def over(self, cones: Cones, slope: float, *, others: bool = False) -> tuple[Floats, Ints]:
        """Return E at each query, and the winning positions. `slope` may be inf.

        With `others`, query k may not use cone k, unless there is no other.
        """
        count, width = self._queries.shape
        values, winners = np.empty(count), np.empty(count, dtype=np.int64)
        others = others and len(cones.heights) > 1
        steepness = min(float(slope), sys.float_info.max)

        def work(first: int, last: int) -> None:
            _search(
                (cones.tree.points, cones.tree.boxes, cones.tree.nodes, cones.heights, cones.tops),
                steepness,
                others,
                (self._packets, self._rows, self._hints, values, winners),
                (first, last),
            )

        visited = min(len(cones.heights), 100 << min(width, 30))  # a guess, to size the chunks
        run_chunks(work, len(self._packets), max(4, min(1024, 4_000_000 // (visited * width))))
        if slope > _STEEP:
            offsets = np.abs(self._queries - cones.tree.points[winners])
            with np.errstate(over="ignore"):
                values = cones.heights[winners] - drop(slope, np.hypot.reduce(offsets, axis=1))
        return values, winners


def drop(slope: float, distances: Floats | float) -> Floats:
    """slope × distances, where a zero on either side costs nothing even against inf."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where((distances == 0) | (slope == 0), 0.0, np.multiply(slope, distances))


@kernel
def _fill_tops(nodes: Ints, heights: Floats, tops: Floats) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, 2]:
            left, right = tops[node + 1], tops[nodes[node, 2]]
            tops[node] = left if left > right else right
        else:
            top = -np.inf
            for k in range(nodes[node, 0], nodes[node, 1]):
                top = heights[k] if heights[k] > top else top
            tops[node] = top


@kernel
def _search(
    cones: tuple[Floats, Floats, Ints, Floats, Floats],
    slope: float,
    others: bool,
    queries: tuple[Floats, Ints, Floats, Floats, Ints],
    span: tuple[int, int],
) -> None:
    points, boxes, nodes, heights, tops = cones
    packets, rows, hints, values, winners = queries
    width = points.shape[1]
    waiting, promises = np.empty(DEPTH, dtype=np.int64), np.empty(DEPTH * LANES)
    scratch = np.empty(LANES)
    zero, steepness = lanes.spread(0.0), lanes.spread(slope)

    def beats(value: Any, position: Any, best: Any, winner: Any) -> Any:
        tie = lanes.both(lanes.equal(value, best), lanes.above(winner, position))
        return lanes.either(lanes.above(value, best), tie)

    def promise(node: int, base: int) -> Any:
        """What the node's cones can reach at most."""
        square = zero
        for j in range(width):
            query = lanes.load(packets, base + j * LANES)
            nearest = lanes.greatest(lanes.spread_from(boxes, 2 * node * width + j), query)
            nearest = lanes.least(lanes.spread_from(boxes, (2 * node + 1) * width + j), nearest)
            offset = lanes.subtract(query, nearest)
            square = lanes.add(square, lanes.multiply(offset, offset))
        fall = lanes.multiply(steepness, lanes.root(square))
        return lanes.subtract(lanes.spread_from(tops, node), fall)

    def offer(k: int, base: int, barred: Any, best: Any, winner: Any) -> Any:
        square = zero
        for j in range(width):
            query = lanes.load(packets, base + j * LANES)
            offset = lanes.subtract(query, lanes.spread_from(points, k * width + j))
            square = lanes.add(square, lanes.multiply(offset, offset))
        fall = lanes.multiply(steepness, lanes.root(square))
        value, position = lanes.subtract(lanes.spread_from(heights, k), fall), lanes.spread(k + 0.0)
        wins = lanes.both(beats(value, position, best, winner), lanes.unequal(position, barred))
        return lanes.choose(wins, value, best), lanes.choose(wins, position, winner)

    for packet in range(span[0], span[1]):
        base, first = packet * width * LANES, packet * LANES
        for lane in range(LANES):
            scratch[lane] = rows[first + lane] if others else -1
        barred = lanes.load(scratch, 0)

        best, winner = lanes.spread(-np.inf), lanes.spread(np.inf)
        for lane in range(LANES):
            hint = int(hints[first + lane])
            if (
                not 0 <= hint < len(heights)
            ):  # with no earlier winner, start from the query's own leaf
                node = 0
                while nodes[node, 2]:
                    lanes.store(scratch, 0, promise(node + 1, base))
                    reach = scratch[lane]
                    lanes.store(scratch, 0, promise(nodes[node, 2], base))
                    node = node + 1 if reach >= scratch[lane] else nodes[node, 2]
                hint = nodes[node, 0]
            best, winner = offer(hint, base, barred, best, winner)

        node, reachable, depth = 0, lanes.spread(np.inf), 0
        while True:
            start, right = nodes[node, 0], nodes[node, 2]
            if lanes.count(beats(reachable, lanes.spread(start + 0.0), best, winner)):
                if right:
                    near, far = promise(node + 1, base), promise(right, base)
                    flip = lanes.count(lanes.above(far, near)) > LANES // 2
                    waiting[depth] = node + 1 if flip else right
                    lanes.store(promises, depth * LANES, near if flip else far)
                    node, reachable = (right, far) if flip else (node + 1, near)
                    depth += 1
                    continue
                for k in range(start, nodes[node, 1]):
                    best, winner = offer(k, base, barred, best, winner)
            if depth == 0:
                break
            depth -= 1
            node, reachable = waiting[depth], lanes.load(promises, depth * LANES)

        lanes.store(hints, first, winner)
        lanes.store(scratch, 0, best)
        for lane in range(LANES):
            values[rows[first + lane]] = scratch[lane]
            winners[rows[first + lane]] = int(hints[first + lane])
