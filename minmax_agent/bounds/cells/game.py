"""One stage of the game on cells, in which the policy picks an action and the system a next cell:

    V_N(C) = max_u [ least reward + γ·min of V_{N−1} over all that the step may reach ].

An ended episode is worth 0, and a state outside the region has a value of its own. Under noise
the system picks a mean next state, and V_{N−1} gives way to its expectation about that mean.
"""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.cells.cubes import EMPTY, cube_sides, fill_cubes, stretches
from minmax_agent.bounds.cells.steps import ENDS, LEAVES, STAYS, CellSteps
from minmax_agent.geometry.grid import Grid
from minmax_agent.runtime.compilation import kernel
from minmax_agent.runtime.threads import run_chunks

_CHUNK = 16_384  # cells


class CellGame:
    """Holds scratch space, so it serves one thread."""

    def __init__(self, grid: Grid, steps: CellSteps) -> None:
        grid = steps.smoothing.means if steps.smoothing else grid
        self._grid, self._steps, self._scratch = grid, steps, np.zeros(grid.size)
        self._cubes = np.zeros((steps.levels.max() + 1, stretches(len(grid.shape)), grid.size))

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
        moves = (rewards, steps.flags, steps.boxes, steps.levels, steps.trims)
        cubes = (self._cubes, cube_sides(grid), grid.strides)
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
    moves: tuple[Floats, Array, Array, Array, Array],
    tables: tuple[Floats, Ints, Ints],
    choice: tuple[Array, Array, bool],
    gamma: float,
    outside: float,
    values: Floats,
    span: tuple[int, int],
) -> None:
    rewards, flags, boxes, levels, trims = moves
    cubes, sides, strides = tables
    table, nominal_policy, free = choice
    inner, columns, longest = len(strides) - 1, rewards.shape[1], cubes.shape[1] - 1
    moved = np.zeros(len(strides), dtype=np.int64)
    for cell in range(span[0], span[1]):
        best, held = -np.inf, np.int64(table[cell])
        chosen = held
        # The last stage's choice goes first, so that the others are soon seen to lose.
        for turn in range(columns if free else 1):
            u = held + turn - (columns if held + turn >= columns else 0)
            reward, flag = rewards[cell, u], flags[cell, u]
            later = 0.0 if flag & ENDS else np.inf
            if flag & LEAVES:
                later = outside if outside < later else later
            if flag & STAYS:
                level, at, strip = levels[cell, u], 0, 0
                for j in range(inner + 1):
                    at += boxes[cell, u, 0, j] * strides[j]
                    moved[j] = 0
                side = sides[level, inner]
                length = np.int64(boxes[cell, u, 1, inner]) - np.int64(boxes[cell, u, 0, inner])
                j = 0
                while j >= 0:
                    start, stop, empty = at, at + length + 1, False
                    if strip < trims.shape[2]:
                        start += trims[cell, u, strip, 0]
                        stop -= trims[cell, u, strip, 1]
                        empty, strip = trims[cell, u, strip, 0] == EMPTY, strip + 1
                    if not empty:
                        run = stop - start
                        stretch = (run >= 2 * side) + (run >= 4 * side) + (run >= 8 * side)
                        stretch = stretch if stretch < longest else longest
                        stop -= side << stretch
                        found = cubes[level, stretch, np.uint64(stop)]
                        while True:
                            later = found if found < later else later
                            found = cubes[level, stretch, np.uint64(start)]
                            start += side << stretch
                            if start >= stop:
                                break
                        later = found if found < later else later
                        if reward + gamma * later < best:
                            break
                    j = inner - 1
                    while j >= 0:
                        room = np.int64(boxes[cell, u, 1, j]) - np.int64(boxes[cell, u, 0, j])
                        room += 1 - sides[level, j] - moved[j]
                        if room > 0:
                            step = room if room < sides[level, j] else sides[level, j]
                            moved[j] += step
                            at += step * strides[j]
                            break
                        at -= moved[j] * strides[j]
                        moved[j] = 0
                        j -= 1
            value = reward + gamma * later
            if value > best or (value == best and u == nominal_policy[cell]):
                best, chosen = value, u
        values[cell] = best
        table[cell] = chosen
