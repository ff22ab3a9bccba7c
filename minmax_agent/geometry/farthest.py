"""Weighted farthest-point sampling, in a binary tree over the points."""

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry.tree import build_tree
from minmax_agent.runtime.compilation import kernel

_CHUNK = 2048  # picks between two looks at Ctrl-C


def farthest_points(
    points: Floats, gaps: Floats, weights: Floats, count: int, least: float = 0.0
) -> Ints:
    """The rows of up to `count` of (n, d) points, each with the greatest weight × gap in its turn.

    A point's gap starts at `gaps`, and falls to its distance from each point that is picked.
    No point is picked whose gap is `least` or less.
    """
    tree, size = build_tree(points), 1 << (len(points) - 1).bit_length()
    # Node i has the children 2i and 2i + 1, and the point at position k is the leaf size + k.
    nodes = np.zeros((2 * size, 3))  # the greatest gap and score below, and a leaf's weight
    boxes = np.tile([[np.inf], [-np.inf]], (2 * size, 1, points.shape[1]))
    leaves = slice(size, size + len(points))
    gaps, weights = np.where(gaps > least, gaps, 0.0)[tree.order], weights[tree.order]
    nodes[leaves], boxes[leaves] = np.array([gaps, gaps * weights, weights]).T, tree.points[:, None]
    _gather(nodes, boxes)
    picks = np.full(min(count, len(points)), -1)
    for first in range(0, len(picks), _CHUNK):
        _pick(nodes, boxes, least, picks[first : first + _CHUNK])
    rows: Ints = tree.order[picks[picks >= 0]]
    return rows


@kernel
def _gather(nodes: Floats, boxes: Floats) -> None:
    for node in range(len(nodes) // 2 - 1, 0, -1):
        for j in range(2):
            nodes[node, j] = max(nodes[2 * node, j], nodes[2 * node + 1, j])
        for j in range(boxes.shape[2]):
            boxes[node, 0, j] = min(boxes[2 * node, 0, j], boxes[2 * node + 1, 0, j])
            boxes[node, 1, j] = max(boxes[2 * node, 1, j], boxes[2 * node + 1, 1, j])


@kernel
def _pick(nodes: Floats, boxes: Floats, least: float, picks: Ints) -> None:
    size = len(nodes) // 2
    for turn in range(len(picks)):
        if not nodes[1, 1] > 0:
            return
        leaf = 1
        while leaf < size:
            leaf = 2 * leaf + (nodes[2 * leaf + 1, 1] > nodes[2 * leaf, 1])
        picks[turn], node = leaf - size, 1
        while node:  # depth first, into the nodes that are nearer than their greatest gap
            square = 0.0
            for j in range(boxes.shape[2]):
                x = boxes[leaf, 0, j]
                square += max(boxes[node, 0, j] - x, x - boxes[node, 1, j], 0.0) ** 2
            if np.sqrt(square) < nodes[node, 0]:
                if node < size:
                    node *= 2
                    continue
                nodes[node, 0] = np.sqrt(square) if np.sqrt(square) > least else 0.0
                nodes[node, 1] = nodes[node, 0] * nodes[node, 2]
            while node > 1 and node % 2:
                node //= 2
                for j in range(2):
                    nodes[node, j] = max(nodes[2 * node, j], nodes[2 * node + 1, j])
            node = node + 1 if node > 1 else 0
