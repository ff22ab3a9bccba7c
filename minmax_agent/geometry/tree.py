"""A balanced KD-tree as flat arrays, which kernels can walk."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.runtime.compilation import kernel

LEAF = 8  # points in every leaf but the last
DEPTH = 64  # room enough for the stack of any walk


class Tree(NamedTuple):
    """Nodes are in preorder: the root is 0, and a node's left child is the next node.

    A point's *position* is its row in `points`, where near points lie together.
    """

    points: Floats  # (n, d)
    order: Ints  # (n,) the row that each position came from
    boxes: Floats  # (nodes, 2, d) the low and high corners around each node's points
    nodes: Ints  # (nodes, 3) first position, one past the last, right child (0 at a leaf)


def build_tree(points: Floats) -> Tree:
    """Split (n, d) finite points, n ≥ 1, at the median of the widest side, down to leaves."""
    count, width = points.shape
    size = 2 * -(-count // LEAF) - 1
    tree = Tree(
        np.array(points, dtype=np.float64, order="C"),
        np.arange(count),
        np.empty((size, 2, width)),
        np.zeros((size, 3), dtype=np.int64),
    )
    tree.nodes[0, 1] = count
    _split_all(*tree, np.empty(count), np.empty(count, dtype=np.int64))
    return tree


@kernel
def _split_all(
    points: Floats, order: Ints, boxes: Floats, nodes: Ints, keys: Floats, moves: Ints
) -> None:
    width = points.shape[1]
    for node in range(len(nodes)):
        start, stop = nodes[node, 0], nodes[node, 1]
        axis, widest = 0, 0.0
        for j in range(width):
            low = high = points[start, j]
            for i in range(start + 1, stop):
                low = points[i, j] if points[i, j] < low else low
                high = points[i, j] if points[i, j] > high else high
            boxes[node, 0, j], boxes[node, 1, j] = low, high
            if high - low > widest:
                axis, widest = j, high - low
        if stop - start <= LEAF:
            continue

        left_leaves = (stop - start + LEAF - 1) // LEAF // 2
        middle, right = start + left_leaves * LEAF, node + 2 * left_leaves
        nodes[node, 2] = right
        nodes[node + 1, 0], nodes[node + 1, 1] = start, middle
        nodes[right, 0], nodes[right, 1] = middle, stop

        for i in range(start, stop):
            keys[i], moves[i] = points[i, axis], i
        _select(keys, moves, start, stop, middle)
        for j in range(width):
            for i in range(start, stop):
                keys[i] = points[moves[i], j]
            for i in range(start, stop):
                points[i, j] = keys[i]
        for i in range(start, stop):
            moves[i] = order[moves[i]]
        for i in range(start, stop):
            order[i] = moves[i]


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
