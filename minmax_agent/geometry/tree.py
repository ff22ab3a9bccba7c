"""A KD-tree with sixteen children a node, as flat arrays that a kernel reads a node at a time."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry.lanes import LANES
from minmax_agent.runtime.compilation import kernel
from minmax_agent.runtime.threads import run_chunks

STACK = 16 * LANES  # room enough for any walk
_WORTH_A_THREAD = LANES**3  # points


class Tree(NamedTuple):
    """Nodes are numbered level by level: the root is 0, and the leaves come after the branches.

    A point's *position* is its row in `points`, where near points lie together, and those of a
    line in rising order. Leaf i holds the positions from 16·i on. The last node of a level fills
    its spare lanes with inf.
    """

    points: Floats  # (n, d)
    order: Ints  # (n,) the row that each position came from
    leaves: Floats  # (leaves, d, 16) the points again, by column
    boxes: Floats  # (branches, d, 2, 16) the low and high corners around each child
    links: Ints  # (nodes, 3) parent, first child, first position


def build_tree(points: Floats) -> Tree:
    """Halve (n, d) finite points, n ≥ 1, across their widest side, again and again."""
    count, width = points.shape
    levels = [-(-count // LANES)]  # sizes, from the leaves up
    while levels[-1] > 1:
        levels.append(-(-levels[-1] // LANES))
    order = np.argsort(points[:, 0], kind="stable") if width == 1 else np.arange(count)
    tree = Tree(
        np.asarray(points, dtype=np.float64).take(order, axis=0),
        order,
        np.full((levels[0], width, LANES), np.inf),
        np.full((sum(levels[1:]), width, 2, LANES), np.inf),
        np.zeros((sum(levels), 3), dtype=np.int64),
    )
    if width > 1:

        def sort(start: int, stop: int, until: int = LANES) -> None:
            _sort(tree.points[start:stop], order[start:stop], until)

        # One thread cuts down to a few large subtrees, which all threads then share.
        subtree = max(LANES ** ((count // 8).bit_length() // 4), _WORTH_A_THREAD)
        if count > subtree:
            sort(0, count, subtree)
        run_chunks(sort, count, subtree)
    _link(tree.points, tree.leaves, tree.boxes, tree.links, np.array(levels))
    return tree


def searches_in_a_chunk(tree: Tree) -> int:
    """How many searches of the tree take a few milliseconds, at a guess."""
    count, width = tree.points.shape
    return max(LANES, min(8192, 20_000_000 // (min(count, 100 << min(width, 30)) * width)))


@kernel
def _link(points: Floats, leaves: Floats, boxes: Floats, links: Ints, levels: Ints) -> None:
    branches, width = len(boxes), points.shape[1]
    for k in range(len(points)):
        for j in range(width):
            leaves[k // LANES, j, k % LANES] = points[k, j]
    first, span = branches, LANES
    for level in range(len(levels) - 1):
        above = first - levels[level + 1]
        for i in range(levels[level]):
            node, parent, lane = first + i, above + i // LANES, i % LANES
            links[node, 0], links[node, 2], links[parent, 1] = parent, i * span, node - lane
            for j in range(width):
                low, high = np.inf, -np.inf
                for slot in range(LANES):
                    a = leaves[i, j, slot] if level == 0 else boxes[node, j, 0, slot]
                    b = a if level == 0 else boxes[node, j, 1, slot]
                    low, high = a if a < low else low, b if high < b < np.inf else high
                boxes[parent, j, 0, lane], boxes[parent, j, 1, lane] = low, high
        first, span = above, span * LANES


@kernel
def _sort(points: Floats, order: Ints, until: int) -> None:
    count, width = points.shape
    keys, moved = np.empty(count), np.empty((count, width))
    moves, stops = np.empty(count, dtype=np.int64), np.empty(STACK, dtype=np.int64)
    start, depth, stops[0] = 0, 0, count
    while depth >= 0:
        stop = stops[depth]
        if stop - start <= until:
            start, depth = stop, depth - 1
            continue
        rows = range(np.uint64(start), np.uint64(stop))  # unsigned, so no check for negative ones
        axis, widest = 0, 0.0
        for j in range(width):
            low = high = points[start, j]
            for i in rows:
                low = points[i, j] if points[i, j] < low else low
                high = points[i, j] if points[i, j] > high else high
            if high - low > widest:
                axis, widest = j, high - low

        child = LANES  # cut between whole children of the node that holds these points
        while child * LANES < stop - start:
            child *= LANES
        middle = start + (stop - start + child - 1) // child // 2 * child
        depth += 1
        stops[depth] = middle

        for i in rows:
            keys[i], moves[i] = points[i, axis], i
        _select(keys, moves, start, stop, middle)
        for i in rows:
            source = np.uint64(moves[i])
            for j in range(width):
                moved[i, j] = points[source, j]
            moves[i] = order[source]
        for i in rows:
            order[i] = moves[i]
            for j in range(width):
                points[i, j] = moved[i, j]


@kernel
def _select(keys: Floats, moves: Ints, start: int, stop: int, middle: int) -> None:
    """Quickselect: reorder both arrays so that no key before `middle` exceeds one after it."""
    draw = start
    while start < middle < stop:
        draw = (draw * 1103515245 + 12345) & 0x7FFFFFFF  # no order of input is a bad case
        pivot = keys[start + draw % (stop - start)]
        edge = start
        for equal in range(2):  # keys below the pivot; if there are none, those equal to it
            for i in range(start, stop):  # always swapping beats a branch that is mispredicted
                key, move = keys[i], moves[i]
                keys[i], moves[i] = keys[edge], moves[edge]
                keys[edge], moves[edge] = key, move
                edge += (key < pivot) | ((key == pivot) & (equal == 1))
            if edge > start:
                break
        if edge <= middle:
            start = edge
        elif equal:
            return
        else:
            stop = edge
