"""Covering a box of cells with overlapping cubes, so that its least value takes few look-ups.

The cubes of level l have 2^l cells a side, or fewer along a short axis. Along each axis of a box
they start one side apart, and the last is moved back to end with the box. They are counted in C
order, and bit i of a box's mask says that cube i may be skipped.
"""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.geometry.balls import Balls
from minmax_agent.geometry.grid import Grid
from minmax_agent.runtime.compilation import kernel

LEVELS = 7
MASK_BITS = 64


def cube_sides(grid: Grid) -> Ints:
    """(LEVELS, d) the cells along each axis of each level's cubes."""
    sides: Ints = 2 ** np.minimum(np.arange(LEVELS)[:, None], np.log2(grid.counts).astype(np.int64))
    return sides


def fill_cubes(grid: Grid, cubes: Floats) -> None:
    """Given the values in row 0, set entry C of row l to the least in the cube of level l from C.

    Entries whose cube would overhang the grid mean nothing, and the last row is scratch.
    """
    shifts = np.diff(cube_sides(grid), axis=0) * grid.strides
    for level in range(1, len(cubes) - 1):
        source = cubes[level - 1]
        for left, shift in enumerate(shifts[level - 1], 1 - len(grid.shape)):
            target, count = cubes[-1 if left % 2 else level], grid.size - shift
            np.minimum(source[:count], source[shift:], out=target[:count])
            source = target


def cover(grid: Grid, scale: Floats, boxes: Ints, balls: Balls, most: Ints) -> tuple[Array, Array]:
    """The level and the mask of each of (n, 2, d) boxes of first and last places.

    Box i gets the smallest cubes of which `most[i]` suffice, or else the largest that fit. A cube
    is masked if it misses one of the box's balls, which are in the grid's units over `scale`.
    """
    levels, masks = np.empty(len(boxes), dtype=np.uint8), np.zeros(len(boxes), dtype=np.uint64)
    _cover(grid.table / scale[:, None], cube_sides(grid), boxes, balls, most, levels, masks)
    return levels, masks


@kernel
def _cover(
    edges: Floats,
    sides: Ints,
    boxes: Ints,
    balls: Balls,
    most: Ints,
    levels: Array,
    masks: Array,
) -> None:
    centres, chosen, radii = balls
    width, count = len(edges), chosen.shape[1]
    gaps, counts = np.empty((width, MASK_BITS, count)), np.empty(width, dtype=np.int64)
    place, room = np.empty(width, dtype=np.int64), np.empty(count)
    for row in range(len(boxes)):
        level = cubes = 0
        for trial in range(len(sides)):
            fits, needed = True, 1
            for j in range(width):
                length = boxes[row, 1, j] - boxes[row, 0, j]
                fits &= length + 1 >= sides[trial, j]
                needed *= (length >> trial) + 1 if sides[trial, j] >> trial else 2  # at most
            if not fits:
                break
            level, cubes = trial, needed
            if needed <= most[row]:
                break
        levels[row] = level
        if not 1 < cubes <= most[row]:
            continue

        cubes = 1
        for j in range(width):
            first, last, side = boxes[row, 0, j], boxes[row, 1, j], sides[level, j]
            counts[j], place[j] = (last - first) // side + 1, 0
            cubes *= counts[j]
            for i in range(counts[j]):
                start = first + i * side if i < counts[j] - 1 else last + 1 - side
                for k in range(count):
                    centre = centres[chosen[row, k], j]
                    gap = max(edges[j, start] - centre, centre - edges[j, start + side], 0.0)
                    gaps[j, i, k] = gap * gap
        mask, kept = np.uint64(0), False
        for cube in range(cubes):
            for k in range(count):
                room[k] = radii[row, k] ** 2
            for j in range(width):
                for k in range(count):
                    room[k] -= gaps[j, place[j], k]
            misses = False
            for k in range(count):
                misses |= room[k] < 0
            mask |= np.uint64(misses) << np.uint64(cube)
            kept |= not misses
            for j in range(width - 1, -1, -1):
                place[j] += 1
                if place[j] < counts[j]:
                    break
                place[j] = 0
        if kept:
            masks[row] = mask
