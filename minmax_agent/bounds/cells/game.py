"""One stage of the game on cells, in which the policy picks an action and the system a next cell:

    V_N(C) = max_u [ least reward + γ·min of V_{N−1} over all that the step may reach ].

An ended episode is worth 0, and a state outside the region has a value of its own. Under noise
the system picks a mean next state, and V_{N−1} gives way to its expectation about that mean.
"""

from typing import Any

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.cells.cubes import EMPTY, cube_sides, fill_cubes
from minmax_agent.bounds.cells.steps import ENDS, LEAVES, STAYS, CellSteps
from minmax_agent.geometry import lanes
from minmax_agent.geometry.grid import Grid
from minmax_agent.geometry.lanes import LANES
from minmax_agent.runtime.compilation import inlined, kernel
from minmax_agent.runtime.threads import run_chunks

_CHUNK = 16_384  # cells


class CellGame:
    """Holds scratch space, so it serves one thread."""

    def __init__(self, grid: Grid, steps: CellSteps) -> None:
        grid = steps.smoothing.means if steps.smoothing else grid
        self._grid, self._steps, self._scratch = grid, steps, np.zeros(grid.size)
        self._cubes = np.zeros((steps.levels.max() + 1, grid.size + LANES))  # a load may overrun
        index = np.result_type(np.uint32, np.min_scalar_type(self._cubes.size)).type
        self._firsts = steps.levels * index(self._cubes.shape[1])  # of each box, in the cubes
        for axis, stride in enumerate(grid.strides.astype(index)):
            self._firsts += steps.boxes[:, :, 0, axis] * stride

    def play(
        self,
        rewards: Floats,
        gamma: float,
        later: Floats,
        outside: float,
        table: Array,
        nominal_policy: Array | None = None,
    ) -> Floats:
        """V_N of the columns in `table`, from V_{N−1} on the cells and outside, for γ > 0.

        Given `nominal_policy`, `table` is first changed to the best columns. Its own wins a tie.
        """
        grid, steps, values = self._grid, self._steps, np.empty(len(table))
        later = steps.smoothing.floors(later, outside) if steps.smoothing else later
        fill_cubes(grid, later, self._cubes, self._scratch)
        arrays = (rewards, steps.flags, self._firsts, steps.levels, steps.boxes, steps.trims)
        moves = tuple(array.ravel() for array in arrays)
        # The strides are a tuple, so that loops over the axes are unrolled.
        cubes = (self._cubes.ravel(), cube_sides(grid), tuple(grid.strides.tolist()))
        choice = (
            table,
            table if nominal_policy is None else nominal_policy,
            nominal_policy is not None,
        )
        run_chunks(
            lambda first, last: _play(moves, cubes, choice, gamma, outside, values, (first, last)),
            len(table),
            _CHUNK,
        )
        return values


@kernel
def _play(
    moves: tuple[Array, ...],
    tables: tuple[Floats, Ints, tuple[int, ...]],
    choice: tuple[Array, Array, bool],
    gamma: float,
    outside: float,
    values: Floats,
    span: tuple[int, int],
) -> None:
    """Each of `moves` is flat, by pairs of a cell and a column. Unsigned indices are faster."""
    rewards, flags, firsts, levels, boxes, trims = moves
    cubes, sides, strides = tables
    table, nominal_policy, free = choice
    columns, cuts = len(flags) // len(table), len(trims) // len(flags)
    moved = np.zeros(len(strides), dtype=np.int64)
    for cell in range(np.uint64(span[0]), np.uint64(span[1])):
        best, held = -np.inf, np.int64(table[cell])
        chosen = held
        # The last stage's choice goes first, so that one cube mostly shows that another loses.
        for turn in range(columns if free else 1):
            u = held + turn - (columns if held + turn >= columns else 0)
            pair = np.uint64(np.int64(cell) * columns + u)
            later = 0.0 if flags[pair] & ENDS else np.inf
            if flags[pair] & LEAVES:
                later = outside if outside < later else later
            if flags[pair] & STAYS:
                at, own = np.int64(firsts[pair]), np.int64(pair) * cuts
                cut = trims[np.uint64(own)] if cuts else np.uint8(0)
                if (
                    turn
                    and cut != EMPTY
                    and rewards[pair] + gamma * cubes[np.uint64(at + cut)] < best
                ):
                    continue
                box = boxes, 2 * len(strides) * np.int64(pair), sides, np.uint64(levels[pair])
                least = _least(cubes, at, box, (trims, own, own + cuts), strides, moved)
                later = least if least < later else later
            value = rewards[pair] + gamma * later
            if value > best or (value == best and u == nominal_policy[cell]):
                best, chosen = value, u
        values[cell] = best
        table[cell] = chosen


@inlined
def _least(
    cubes: Floats,
    at: Any,
    box: tuple[Array, Any, Ints, Any],
    trimmed: tuple[Array, Any, Any],
    strides: tuple[int, ...],
    moved: Ints,
) -> Any:
    """The least cube in the strips of a box, whose first is `at`. `moved` is 0 before and after."""
    (_, _, sides, level), (trims, cut, last_cut), width = box, trimmed, len(strides)
    across = max(width - 2, 0)
    length, last = _room(box, width, width - 1) + 1, _room(box, width, across) * (width > 1)
    least, axis = lanes.spread(np.inf), 0
    while axis >= 0:
        row = 0
        while True:
            start = at + min(row, last) * strides[across]
            stop = start + length
            if width == 2 and cut < last_cut:
                start = stop if trims[np.uint64(cut)] == EMPTY else start + trims[np.uint64(cut)]
                stop, cut = stop - trims[np.uint64(cut + 1)], cut + 2
            while True:
                found = lanes.first(lanes.load(cubes, start), stop - start)
                least, start = lanes.least(found, least), start + LANES
                if start >= stop:
                    break
            if row >= last:
                break
            row += sides[level, across]
        axis = width - 3
        while axis >= 0:  # the other axes count up like the digits of a number
            step = min(_room(box, width, axis) - moved[axis], sides[level, axis])
            at += (step or -moved[axis]) * strides[axis]
            moved[axis] += step or -moved[axis]
            if step:
                break
            axis -= 1
    return lanes.smallest(least)


@inlined
def _room(box: tuple[Array, Any, Ints, Any], width: int, axis: int) -> Any:
    """How far a cube can move along an axis of a box."""
    boxes, at, sides, level = box
    first, last = boxes[np.uint64(at + axis)], boxes[np.uint64(at + width + axis)]
    return np.int64(last) - np.int64(first) + 1 - sides[level, np.uint64(axis)]
