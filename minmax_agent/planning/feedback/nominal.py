"""The nominal model, in which a state moves and earns as a transition near its cell did. No proofs.

It gives the forecasts and the estimates, and the actions where the proof has no preference.
"""

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.claims.horizon import discounted_steps
from minmax_agent.geometry.grid import Grid
from minmax_agent.models.protocol import Outcome
from minmax_agent.planning.protocol import Problem
from minmax_agent.runtime.compilation import kernel
from minmax_agent.runtime.threads import run_chunks

_LOOK_AHEAD = 40  # steps
_CHUNK = 32_768  # cells


class Nominal:
    """`nearest` is (cells, actions) batch rows, or (cells, 1) where a cell has one action."""

    def __init__(self, problem: Problem, grid: Grid, nearest: Array) -> None:
        premises = problem.premises()
        batch = premises.batch
        self.nearest, self._grid = nearest, grid
        self._horizon, self._gamma = problem.horizon, problem.gamma
        self._rewards = premises.rewards
        self._drifts = batch.next_observations.astype(np.float64) - batch.observations
        self._first, self._last = premises.box("continues_in")

    def policy(self) -> Array:
        """(cells,) the model's best action, with a heavy penalty on leaving the region."""
        grid, (_, actions) = self._grid, self.nearest.shape
        rewards, targets = np.empty(self.nearest.shape), np.empty_like(self.nearest)
        steps = min(self._horizon or _LOOK_AHEAD, _LOOK_AHEAD)
        penalty = (np.ptp(self._rewards) or 1.0) * discounted_steps(steps - 1, self._gamma)
        lengths = np.where(grid.high > grid.low, grid.high - grid.low, 1.0)

        def link(first: int, last: int) -> None:
            centres = grid.centres(np.arange(first, last))
            for action, rows in enumerate(self.nearest[first:last].T):
                moved, going = self._moved(centres, rows)
                beyond = np.abs(moved - np.clip(moved, grid.low, grid.high)) @ (1 / lengths)
                cost = self._gamma * penalty * going * np.sqrt(beyond)
                rewards[first:last, action] = self._rewards[rows] - cost
                targets[first:last, action] = np.where(going, grid.locate(moved)[0], grid.size)

        run_chunks(link, grid.size, _CHUNK // 8)
        table = np.zeros(grid.size, dtype=np.min_scalar_type(actions - 1))
        values = np.zeros((2, grid.size + 1))  # the last cell is the end of the episode

        def improve(first: int, last: int) -> None:
            _improve(rewards, targets, self._gamma, values, table, (step % 2, first, last))

        for step in range(steps):  # noqa: B007
            run_chunks(improve, grid.size, 4 * _CHUNK)
        return table

    def step(self, states: Floats, actions: Ints, draws: Floats | None = None) -> Outcome:
        rows = self.nearest[self._grid.locate(states)[0], actions % self.nearest.shape[1]]
        moved, going = self._moved(states, rows)
        return Outcome.certain(moved, self._rewards[rows], ~going)

    def _moved(self, states: Floats, rows: Array) -> tuple[Floats, Flags]:
        """The next states and whether the episodes go on. An ended one stays where it was."""
        moved = states + self._drifts.take(rows, axis=0)
        going = np.logical_and.reduce((self._first <= moved) & (moved <= self._last), axis=1)
        return np.where(going[:, None], moved, states), going


@kernel
def _improve(
    rewards: Floats,
    targets: Array,
    gamma: float,
    values: Floats,
    table: Array,
    span: tuple[int, int, int],
) -> None:
    source, first, last = span
    for cell in range(first, last):
        best, chosen = -np.inf, 0
        for action in range(rewards.shape[1]):
            value = rewards[cell, action] + gamma * values[source, targets[cell, action]]
            best, chosen = (value, action) if value > best else (best, chosen)
        values[1 - source, cell], table[cell] = best, chosen
