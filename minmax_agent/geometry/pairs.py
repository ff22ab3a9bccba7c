"""How far a map stretches pairs of points: all pairs of a small set, and a sample of a large.

The *excess* of a pair is ‖Δimage‖ − slope·‖Δpoint‖. Images that are NaN take no part. With
`taxicab`, ‖Δpoint‖ is the sum of the coordinates' differences.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry import lanes
from minmax_agent.geometry.envelope import raise_cones
from minmax_agent.geometry.lanes import LANES
from minmax_agent.geometry.packets import highest_for_packets, pack
from minmax_agent.geometry.traversal import squares_to
from minmax_agent.geometry.tree import Tree
from minmax_agent.runtime.compilation import kernel

_NEAR_SHIFTS = 3
_RANDOM_SHIFTS = 5


class Stretch(NamedTuple):
    """The greatest excess, or -inf, and the two points that reach it."""

    value: float
    first: int
    second: int


Excess = Callable[[float], Stretch]  # of the slope


def all_pairs(points: Floats, images: Floats, kinds: Ints, taxicab: bool = False) -> Excess:
    """Over every pair of (n, d) points of the same kind. `kinds` count from 0."""
    return lambda slope: Stretch(*_over_all(points, images, kinds, float(slope), taxicab))


def some_pairs(tree: Tree, images: Floats, budget: float, taxicab: bool = False) -> Excess:
    """All pairs if n²·d is within `budget`; else each point's nearest, some near, some random."""
    count, width = tree.points.shape
    if count * count * width <= budget or count <= LANES:
        return all_pairs(tree.points, images, np.zeros(count, dtype=np.int64), taxicab)
    positions, flat = np.arange(count), raise_cones(tree, np.zeros(count))
    _, nearest = highest_for_packets(flat, 1.0, pack(tree.points, positions), count, others=True)
    random = np.random.default_rng(0).integers(1, count, _RANDOM_SHIFTS)
    shifts = np.concatenate([np.arange(1, _NEAR_SHIFTS + 1), random])
    over = partial(_over_some, tree.points, images, nearest, shifts, taxicab)
    return lambda slope: Stretch(*over(float(slope)))


@kernel
def _over_all(
    points: Floats, images: Floats, kinds: Ints, slope: float, taxicab: bool
) -> tuple[float, int, int]:
    width, image_width, blocks = points.shape[1], images.shape[1], -(-len(points) // LANES)
    before, after = np.zeros((blocks, width, LANES)), np.zeros((blocks, image_width, LANES))
    rows, excesses = np.empty(len(points), dtype=np.int64), np.empty(LANES)
    greatest, first, second, kind, left = -np.inf, 0, 0, 0, len(points)
    while left:
        count = 0
        for row in range(len(points)):
            if kinds[row] == kind:
                filling, slot, source = np.uint64(count >> 4), np.uint64(count & 15), np.uint64(row)
                for j in range(width):
                    before[filling, j, slot] = points[source, j]
                for j in range(image_width):
                    after[filling, j, slot] = images[source, j]
                rows[count], count = row, count + 1
        for block in range(-(-count // LANES)):
            for i in range(block * LANES + 1, count):  # against the block's earlier points
                row, distances = rows[i], lanes.spread(0.0)
                if taxicab:
                    for j in range(width):
                        others = lanes.load(before, (block * width + j) * LANES)
                        offsets = lanes.subtract(others, lanes.spread(points[row, j]))
                        distances = lanes.add(distances, lanes.absolute(offsets))
                else:
                    distances = lanes.root(squares_to(before, block, points, row * width, 1))
                image_distances = lanes.root(squares_to(after, block, images, row * image_width, 1))
                excess = lanes.subtract(
                    image_distances, lanes.multiply(lanes.spread(slope), distances)
                )
                found = lanes.above(excess, lanes.spread(greatest))
                found &= (1 << min(i - block * LANES, LANES)) - 1
                lanes.store(excesses, 0, excess)
                while found:
                    lane = np.int64(lanes.first_lane(found))
                    found &= found - 1
                    if excesses[lane] > greatest:
                        greatest, first, second = excesses[lane], rows[block * LANES + lane], row
        kind, left = kind + 1, left - count
    return greatest, first, second


@kernel
def _over_some(
    points: Floats, images: Floats, nearest: Ints, shifts: Ints, taxicab: bool, slope: float
) -> tuple[float, int, int]:
    count = len(points)
    greatest, first, second = -np.inf, 0, 0
    for turn in range(-1, len(shifts)):
        for i in range(count):
            k = nearest[i] if turn < 0 else i + shifts[turn]
            k -= count if k >= count else 0
            before = after = 0.0
            for j in range(points.shape[1]):
                offset = points[i, j] - points[k, j]
                before += abs(offset) if taxicab else offset * offset
            for j in range(images.shape[1]):
                after += (images[i, j] - images[k, j]) ** 2
            excess = np.sqrt(after) - slope * (before if taxicab else np.sqrt(before))
            if excess > greatest:
                greatest, first, second = excess, i, k
    return greatest, first, second
