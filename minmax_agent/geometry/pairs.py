"""How far a map stretches pairs of points: all pairs of a small set, and a sample of a large."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry.envelope import Sweep, raise_cones
from minmax_agent.geometry.tree import Tree
from minmax_agent.runtime.compilation import kernel

_NEAR_SHIFTS = 3
_RANDOM_SHIFTS = 5


class Pairing(NamedTuple):
    """Pairs position i with (partners[i] + shift) mod n, for each shift."""

    partners: Ints
    shifts: Ints


class Stretch(NamedTuple):
    """The greatest value of a measure over pairs, and the two positions that reach it."""

    value: float
    first: int
    second: int


def pairings(tree: Tree, budget: float) -> list[Pairing]:
    """All pairs if n²·d is within `budget`; else each point's nearest, some near, some random."""
    count, width = tree.points.shape
    positions = np.arange(count)
    if count * count * width <= budget or count <= 2 * (_NEAR_SHIFTS + _RANDOM_SHIFTS):
        return [Pairing(positions, np.arange(1, count // 2 + 1))]
    flat = raise_cones(tree, np.zeros(count))
    _, nearest = Sweep(tree.points, positions).over(flat, 1.0, others=True)
    random = np.random.default_rng(0).integers(1, count, _RANDOM_SHIFTS)
    shifts = np.concatenate([np.arange(1, _NEAR_SHIFTS + 1), random])
    return [Pairing(nearest, np.zeros(1, dtype=np.int64)), Pairing(positions, shifts)]


def greatest_excess(
    points: Floats, images: Floats, pairs: list[Pairing], slope: float, taxicab: bool = False
) -> Stretch:
    """The greatest ‖Δimage‖ − slope·‖Δpoint‖, or -inf. Images that are NaN take no part.

    With `taxicab`, ‖Δpoint‖ is the sum of the coordinates' differences.
    """
    return Stretch(*max(_greatest_excess(points, images, *each, slope, taxicab) for each in pairs))


@kernel
def _greatest_excess(
    points: Floats, images: Floats, partners: Ints, shifts: Ints, slope: float, taxicab: bool
) -> tuple[float, int, int]:
    count = len(points)
    greatest, first, second = -np.inf, 0, 0
    for shift in shifts:
        for i in range(count):
            k = partners[i] + shift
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
