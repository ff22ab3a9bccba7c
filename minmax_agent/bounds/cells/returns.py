"""Proved returns from every cell, over a horizon of any length, by the game of `game.py`.

A long horizon is not played out. Under one table, if p more steps add at least G(C) to the value of
everything that C can reach, then the next p add at least γ^p·G(C) to C's, and so on for ever.

Noise can reach everything. There, if p steps lower the expectation of the gains G by at most ε,
then the k-th next p steps add at least γ^(k·p)·(G(C) − k·ε).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.cells.game import CellGame
from minmax_agent.bounds.cells.steps import CellSteps
from minmax_agent.claims.declared import Claims
from minmax_agent.claims.horizon import discounted_steps, return_range
from minmax_agent.geometry.grid import Grid
from minmax_agent.runtime.progress import track

_WINDOW = 24  # p; many short periods divide it
_MOST_WINDOWS = 80
_STEADY = 1e-3  # the change from one window's gains to the next's, relative to the first's
_SETTLED = 128  # steps under one table, after which the chance of an end falls at a steady rate


class Lasting(NamedTuple):
    """Floors on the chance that an episode does not end, from each cell."""

    chances: Floats  # (cells,) within `steps`
    steps: int
    hazard: float  # the most that each further step takes from them

    def at(self, cells: Ints, steps: int) -> Floats:
        return np.maximum(self.chances[cells] - self.hazard * max(steps - self.steps, 0), 0.0)


class CellReturns:
    """Floors on the return for row 0 of the rewards, and on the negated return for row 1."""

    def __init__(
        self, grid: Grid, steps: CellSteps, lipschitz: Claims, gamma: float, row: int = 0
    ) -> None:
        self._game, self._rewards = CellGame(grid, steps), steps.rewards[row]
        self._lipschitz, self._gamma, self._row = lipschitz, gamma, row
        self._noisy = steps.smoothing is not None

    def best(self, horizon: int | None, nominal_policy: Array, room: int) -> tuple[Array, Floats]:
        """The best policy found, as at most `room` tables, and its (cells,) floors.

        With N steps left it plays table N − 1, or the last one if there are fewer.
        """
        horizon = horizon if self._gamma else 1
        tables = np.empty(
            (min(horizon or 1, room), len(nominal_policy)), dtype=nominal_policy.dtype
        )
        table, values = nominal_policy.copy(), np.zeros(len(nominal_policy))
        for done in track(range(len(tables)), "Proving returns"):
            before, values = values, self._step(values, done, table, nominal_policy)
            tables[done] = table
            if self._outside(done) == self._outside(horizon) and np.array_equal(before, values):
                return tables[: done + 1], values  # every later stage is this one again
        if horizon == len(tables):
            return tables, values
        done = len(tables)
        for values, done, _ in self._windows(values, done, horizon, table, nominal_policy):  # noqa: B007, B020
            pass
        tables[-1] = table
        if horizon is None:  # the bound on what is left holds from any values
            return tables, self._held(values, done, None, table)
        return tables, self._held(before, len(tables) - 1, horizon, table)

    def of(self, table: Array, horizon: int | None) -> Floats:
        """The (cells,) floors of playing one table of columns at every step."""
        return self._held(np.zeros(len(table)), 0, horizon if self._gamma else 1, table)

    def lasting(self, tables: Array, horizon: int | None) -> Lasting:
        """The chance of no end under tables like `best`'s. To leave the region counts as an end."""
        steps, nothing = len(tables) + _SETTLED, np.zeros_like(self._rewards)
        steps = min(horizon or steps, steps)
        before = chances = np.ones(len(nothing))
        for done in track(range(steps), "Proving the chance of no end"):
            table, before = tables[min(done, len(tables) - 1)], chances
            chances = self._game.play(nothing, 1.0, before, float(done == 0), table)
        return Lasting(chances, steps, float((before - chances).max(initial=0)))

    def _outside(self, steps: int | None) -> float:
        return (1, -1)[self._row] * return_range(self._lipschitz, steps, self._gamma)[self._row]

    def _step(
        self, values: Floats, done: int, table: Array, nominal_policy: Array | None = None
    ) -> Floats:
        gamma = self._gamma if done else 1.0  # every later value is 0, and γ may be
        return self._game.play(
            self._rewards, gamma, values, self._outside(done), table, nominal_policy
        )

    def _windows(
        self,
        values: Floats,
        done: int,
        horizon: int | None,
        table: Array,
        nominal_policy: Array | None = None,
    ) -> Iterator[tuple[Floats, int, Floats]]:
        """Play whole windows while they fit, or until their gains are steady.

        Yields the values, the steps done and the window's gains.
        """
        left = math.inf if horizon is None else (horizon - done) // _WINDOW
        gains: Floats | None = None
        size, last = 0.0, math.inf
        for _ in track(iter(range(int(min(left, _MOST_WINDOWS)))), "Proving a long return"):
            before, earlier = values, gains
            for _ in range(_WINDOW):
                values, done = self._step(values, done, table, nominal_policy), done + 1
            gains = _gains(before, values)
            yield values, done, gains
            proved = np.isfinite(gains)
            size = size or np.abs(gains[proved]).max(initial=0)
            if earlier is not None and (proved == np.isfinite(earlier)).all():
                changes = gains[proved] - self._gamma**_WINDOW * earlier[proved]
                change = np.abs(changes).max(initial=0)
                # Under noise the change is paid for in every window left, so let it fall.
                costly = change * math.prod(self._left(done, horizon)) > _STEADY * size
                falling = self._noisy and nominal_policy is None and costly and change < last / 2
                if change <= _STEADY * size and not falling:
                    return
                last = change

    def _left(self, done: int, horizon: int | None) -> tuple[float, float]:
        """Σ_k γ^(k·p) over the windows left, and a bound on the mean of k under those weights."""
        shrink = self._gamma**_WINDOW
        windows = None if horizon is None else (horizon - done) // _WINDOW
        middle = math.inf if windows is None else (windows + 1) / 2
        lag = min(middle, 1 / (1 - shrink)) if shrink < 1 else middle
        return shrink * discounted_steps(windows, shrink), lag

    def _held(self, values: Floats, done: int, horizon: int | None, table: Array) -> Floats:
        """Carry the values of `done` steps on to the horizon under one table."""
        # A short horizon is played out, since that is exact.
        left = 0 if horizon is None else horizon - done
        for _ in track(range(left if left <= 8 * _WINDOW else left % _WINDOW), "Proving returns"):
            values, done = self._step(values, done, table), done + 1
        for values, done, gains in self._windows(values, done, horizon, table):  # noqa: B007, B020
            pass
        if done == horizon:
            return values
        weight, lag = self._left(done, horizon)
        outside = float(_gains(*np.array([self._outside(done - _WINDOW), self._outside(done)])))
        if self._lipschitz.continues_in is not None:
            outside = min(outside, 0.0)
        if self._noisy:
            least = self._least_expected(gains, outside, table, lag)
        else:
            least = self._least_reachable(gains, outside, table)
        rest = np.multiply(weight, least, out=least, where=np.isfinite(least))
        return np.maximum(values + rest, self._outside(horizon))

    def _least_expected(self, gains: Floats, outside: float, table: Array, lag: float) -> Floats:
        """G − k·ε at the mean k, or the least gain of all if that is more."""
        later, nothing = gains, np.zeros_like(self._rewards)
        for _ in range(_WINDOW):
            later = self._game.play(nothing, 1.0, later, outside, table)
        if not np.isfinite(later).all():
            return np.full(len(gains), -math.inf)
        leak = (gains - later).max(initial=0)
        least: Floats = np.maximum(gains - lag * leak, min(gains.min(), outside))
        return least

    def _least_reachable(self, gains: Floats, outside: float, table: Array) -> Floats:
        """G: the least gain of the last window over all that each cell can reach."""
        nothing = np.zeros_like(self._rewards)
        while True:
            least = np.minimum(gains, self._game.play(nothing, 1.0, gains, outside, table))
            if np.array_equal(least, gains):
                return least
            gains = least


def _gains(before: Floats, after: Floats) -> Floats:
    """after − before, or -inf where either is not finite."""
    with np.errstate(invalid="ignore"):
        gains = after - before
    return np.where(np.isfinite(gains), gains, -math.inf)
