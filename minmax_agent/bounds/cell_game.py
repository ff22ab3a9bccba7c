"""One stage of the game on cells, in which the policy picks an action and the system a next cell:

    V_N(C) = max_u [ least reward + γ·min of V_{N−1} over all that the step may reach ].

An ended episode is worth 0, and a state outside the region has a value of its own. The least value
in a box of cells is read from a few overlapping cubes, whose sides are powers of two.
"""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.cell_steps import ENDS, LEAVES, STAYS, CellSteps
from minmax_agent.geometry.grid import Grid
from minmax_agent.runtime.compilation import kernel
from minmax_agent.runtime.threads import run_chunks

LEVELS = 7  # the largest cube has 2^6 cells a side
_CHUNK = 32_768  # cells


class CellGame:
    """Holds scratch space, so it serves one thread."""

    def __init__(self, grid: Grid, steps: CellSteps) -> None:
        self._grid, self._steps = grid, steps
        # Row l holds the sides of the cubes of level l, which stop growing with a short axis.
        self._sides = 2 ** np.minimum(np.arange(LEVELS)[:, None], np.log2(grid.counts).astype(int))
        self._levels = np.zeros(steps.fates.shape, dtype=np.uint8)
        for column in range(steps.fates.shape[1]):
            fits = steps.fates[:, column] & STAYS > 0
            lengths = (steps.boxes[:, column, 1] - steps.boxes[:, column, 0]).T
            for sides in self._sides[1:]:
                for length, side in zip(lengths, sides.tolist(), strict=True):
                    fits &= length >= side - 1
                self._levels[:, column] += fits
        self._cubes = np.zeros((int(self._levels.max()) + 1, grid.size))

    def play(
        self,
        rewards: Floats,
        gamma: float,
        later: Floats,
        outside: float,
        table: Array,
        favourites: Array | None = None,
    ) -> Floats:
        """V_N of the columns in `table`, from V_{N−1} on the cells and outside, for γ > 0.

        Given `favourites`, `table` is first changed to the best columns; a favourite wins a tie.
        """
        self._fill_cubes(later)
        values = np.empty(len(later))
        moves = (rewards, self._steps.fates, self._steps.boxes, self._levels)
        cubes = (self._cubes, self._sides, self._grid.strides)
        choice = (table, table if favourites is None else favourites, favourites is not None)
        run_chunks(
            lambda first, last: _play(moves, cubes, choice, gamma, outside, values, (first, last)),
            len(later),
            _CHUNK,
        )
        return values

    def _fill_cubes(self, values: Floats) -> None:
        """Entry C of a level is the least value in the cube from C, where that fits the grid."""
        self._cubes[0] = values
        for level in range(1, len(self._cubes)):
            source = self._cubes[level - 1]
            for shift in (self._sides[level] - self._sides[level - 1]) * self._grid.strides:
                _fold(source[: len(source) - shift], source[shift:], self._cubes[level])
                source = self._cubes[level]


def _fold(first: Floats, second: Floats, least: Floats) -> None:
    np.minimum(first, second, out=least[: len(first)])


@kernel
def _play(
    moves: tuple[Floats, Array, Array, Array],
    tables: tuple[Floats, Ints, Ints],
    choice: tuple[Array, Array, bool],
    gamma: float,
    outside: float,
    values: Floats,
    span: tuple[int, int],
) -> None:
    rewards, fates, boxes, levels = moves
    cubes, sides, strides = tables
    table, favourites, free = choice
    width, columns = len(strides), rewards.shape[1]
    moved = np.zeros(width, dtype=np.int64)
    for cell in range(span[0], span[1]):
        best, held = -np.inf, np.int64(table[cell])
        chosen = held
        # The last stage's choice goes first, so that the others are soon seen to lose.
        for turn in range(columns if free else 1):
            u = held + turn - (columns if held + turn >= columns else 0)
            reward, fate = rewards[cell, u], fates[cell, u]
            later = 0.0 if fate & ENDS else np.inf
            if fate & LEAVES:
                later = outside if outside < later else later
            if fate & STAYS:
                level, at = levels[cell, u], 0
                for j in range(width):
                    at += boxes[cell, u, 0, j] * strides[j]
                    moved[j] = 0
                j = 0
                while j >= 0:
                    later = cubes[level, at] if cubes[level, at] < later else later
                    if reward + gamma * later < best:
                        break
                    j = width - 1
                    while j >= 0:
                        length = np.int64(boxes[cell, u, 1, j]) - np.int64(boxes[cell, u, 0, j])
                        room = length + 1 - sides[level, j] - moved[j]
                        if room > 0:
                            step = room if room < sides[level, j] else sides[level, j]
                            moved[j] += step
                            at += step * strides[j]
                            break
                        at -= moved[j] * strides[j]
                        moved[j] = 0
                        j -= 1
            value = reward + gamma * later
            if value > best or (value == best and u == favourites[cell]):
                best, chosen = value, u
        values[cell] = best
        table[cell] = chosen
