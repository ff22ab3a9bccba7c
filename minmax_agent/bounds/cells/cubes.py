"""Covering a box of cells with overlapping cubes, so that its least value takes few look-ups.

The cubes of level l have 2^l cells a side, or fewer along a short axis. A *strip* holds all the
cubes of a box along the last axis, which lie together in memory. Along the other axes strips start
one side apart, and the last is moved back to end with the box. In the plane, each strip is
trimmed to the balls that bound the box.
"""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.cells.balls import BallSets
from minmax_agent.geometry.grid import Grid
from minmax_agent.runtime.compilation import kernel

LEVELS = 7
EMPTY = 255  # the trim of a strip that misses a ball


def strips(width: int) -> int:
    """How many strips of a box can be trimmed. In more dimensions a box has too many."""
    return 16 if width == 2 else 0


def cube_sides(grid: Grid) -> Ints:
    """(LEVELS, d) the cells along each axis of each level's cubes."""
    sides: Ints = 2 ** np.minimum(np.arange(LEVELS)[:, None], np.log2(grid.counts).astype(np.int64))
    return sides


def fill_cubes(grid: Grid, values: Floats, cubes: Floats, scratch: Floats) -> None:
    """Set `cubes[l, C]` to the least value in the cube of level l from cell C.

    Entries whose cube would overhang the grid mean nothing.
    """
    sides = cube_sides(grid)
    cubes[0, : grid.size] = values
    for level in range(1, len(cubes)):
        source, shifts = cubes[level - 1], (sides[level] - sides[level - 1]) * grid.strides
        for left, shift in enumerate(shifts, 1 - len(shifts)):
            target, count = scratch if left % 2 else cubes[level], max(grid.size - shift, 0)
            np.minimum(source[:count], source[shift : shift + count], out=target[:count])
            source = target


def cover(grid: Grid, boxes: Ints, most: int) -> Array:
    """(n,) the level for each of (n, 2, d) boxes of first and last places.

    It is the highest whose cubes fit, or the lowest with at `most` strips, all to be trimmed.
    """
    lengths = (boxes[:, 1] - boxes[:, 0] + 1).T
    levels, higher = np.zeros(len(boxes), dtype=np.uint8), np.ones(len(boxes), dtype=bool)
    sides = cube_sides(grid)
    for level in range(1, LEVELS):
        higher &= lengths[0] > most * sides[level - 1, 0]
        for length, side in zip(lengths, sides[level], strict=True):
            higher &= length >= side
        levels += higher
    return levels


def trim(grid: Grid, scale: Floats, boxes: Ints, levels: Array, balls: BallSets) -> Array:
    """(n, strips, 2) the cells at the start and the end of each strip that miss one of its balls.

    The grid is a plane, and the balls are in its units over `scale`.
    """
    trims = np.zeros((len(boxes), strips(2), 2), dtype=np.uint8)
    _trim(grid.table / scale[:, None], cube_sides(grid)[levels], boxes, balls, trims)
    return trims


@kernel
def _trim(edges: Floats, sides: Ints, boxes: Ints, balls: BallSets, trims: Array) -> None:
    centres, chosen, radii = balls
    count = chosen.shape[1]
    across, along, halves = np.empty(count), np.empty(count), np.empty(count)
    for row in range(len(boxes)):
        top, bottom, thick = boxes[row, 0, 0], boxes[row, 1, 0], sides[row, 0]
        first, last, side = boxes[row, 0, 1], boxes[row, 1, 1], sides[row, 1]
        needed = (bottom - top) // thick + 1
        if needed > trims.shape[1] or first == last:
            continue
        for k in range(count):
            across[k], along[k] = centres[chosen[row, k], 0], centres[chosen[row, k], 1]
        start, stop, empties = first, last, 0
        for strip in range(needed):
            at = min(top + strip * thick, bottom + 1 - thick)
            before, after = edges[0, at], edges[0, at + thick]
            for k in range(count):  # half of each ball's longest chord in the strip, or -inf
                gap = before - across[k] if across[k] < before else across[k] - after
                gap = gap if gap > 0 else 0.0
                square = (radii[row, k] - gap) * (radii[row, k] + gap)
                halves[k] = -np.inf if square < 0 else np.sqrt(square)
            low, high = -np.inf, np.inf
            for k in range(count):
                low = along[k] - halves[k] if along[k] - halves[k] > low else low
                high = along[k] + halves[k] if along[k] + halves[k] < high else high
            if low > high:
                trims[row, strip, 0] = EMPTY
                empties += 1
                continue
            while start > first and edges[1, start] >= low:
                start -= 1
            while start < last and edges[1, start + 1] < low:
                start += 1
            while stop < last and edges[1, stop + 1] <= high:
                stop += 1
            while stop > first and edges[1, stop] > high:
                stop -= 1
            begin = min(start, last + 1 - side)  # what is left must hold a cube
            trims[row, strip, 0] = min(begin - first, EMPTY - 1)
            trims[row, strip, 1] = min(last - max(stop, begin + side - 1), EMPTY - 1)
        if empties == needed:  # then the episode ends, and any cell is a safe stand-in
            trims[row, 0, 0] = 0
