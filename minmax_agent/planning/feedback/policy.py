"""What the policies that are tables on cells share."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from minmax_agent.arguments import FLOAT32
from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.cells.drift import covered_precision
from minmax_agent.bounds.cells.steps import CLAIMS
from minmax_agent.claims.horizon import return_range
from minmax_agent.geometry.grid import Grid
from minmax_agent.models.rollout import (
    closed_loop,
    estimate_returns,
    forecast_actions,
    in_model,
    rollout_length,
    step_weights,
)
from minmax_agent.planning.feedback.nominal import Nominal
from minmax_agent.planning.feedback.resolution import MOST_PER_AXIS
from minmax_agent.planning.protocol import ClosedLoop, Floors, Problem, stored

_LONGEST = 500  # steps of the roll-out behind an estimate
_UNCOVERED = (
    "the fit does not allow for the error of such observations; fit again, and if that is not "
    "enough, pass them as float64 and declare their rounding in state_error"
)


_UNBOUNDED = "noise can carry the state out of any region; declare reward_range to bound the cost"


class CellPolicy(ClosedLoop):
    """A policy with a proved floor on its return from each cell of `grid`: `floors`, (cells,).

    `trivial` holds the floor and the ceiling that `reward_range` alone gives. `precision` is the
    relative rounding of observations that the proofs allow for.
    """

    claims = CLAIMS
    options = ("region", "memory_budget")

    def __init__(self, problem: Problem, grid: Grid, floors: Floats, nominal: Nominal) -> None:
        self.grid, self.floors, self._nominal = grid, floors, nominal
        self._horizon, self._gamma = problem.horizon, problem.gamma
        self.trivial = return_range(problem.premises().lipschitz, problem.horizon, problem.gamma)
        self._premises = problem.premises()
        self.precision = covered_precision(self._premises, grid.low, grid.high)

    @property
    def domain(self) -> tuple[Floats, Floats]:
        """The box within which the constants are used."""
        if self._premises.lipschitz.holds_in is not None:
            return self._premises.box("holds_in")
        states = self._premises.batch.observations
        return np.minimum(states.min(0), self.grid.low), np.maximum(states.max(0), self.grid.high)

    def restore_precision(self, arrays: Mapping[str, Array]) -> Self:
        """Format 1 took observations as exact, so with a `state_error` it covers none."""
        self.precision = -1.0 if self._premises.lipschitz.state_error else 0.0
        if "precision" in arrays:
            self.precision = float(stored(arrays, "precision", (1,))[0])
        return self

    def proofs(self, states: Floats, precision: float) -> Floors:
        if precision > self.precision:
            return Floors.of(np.full(len(states), -np.inf), lost=_UNCOVERED)
        lower = self.lower(states)
        unbounded = self._premises.lipschitz.noise and self.trivial[0] == -np.inf
        return Floors.of(lower, np.where(lower == -np.inf, _UNBOUNDED if unbounded else "", ""))

    def lower(self, states: Floats) -> Floats:
        """(n,) proofs: the policy earns at least this from each start."""
        cells, inside = self.grid.locate(states)
        return np.where(inside, self.floors[cells], self.trivial[0])

    def lower_over(self, low: Floats, high: Floats) -> float:
        """A proof: the policy earns at least this from every start in the box."""
        if self.precision < 0:
            return self.trivial[0]
        errors = self._premises.lipschitz.state_error * self._premises.scale
        corners = np.array([low - errors, high + errors])
        if self.precision >= FLOAT32:  # rounding keeps the order of numbers
            with np.errstate(over="ignore"):
                corners = np.vstack([corners, corners.astype(np.float32)])
        return self._least_over(corners.min(axis=0), corners.max(axis=0))

    def _least_over(self, low: Floats, high: Floats) -> float:
        """The least floor over a box of observations."""
        return self.grid.least_over(self.floors, low, high, self.trivial[0])

    def estimate(self, states: Floats) -> Floats:
        steps = rollout_length(self._horizon, self._gamma, 1e-9, _LONGEST)
        weights = step_weights(self._horizon, self._gamma, steps)
        actor = closed_loop(self.act, self._horizon)
        plain = estimate_returns(in_model(self._nominal), actor, states, weights)
        return np.clip(plain, self.lower(states), self.trivial[1])

    def forecast(self, states: Floats, steps: int) -> Ints:
        return forecast_actions(self._nominal, closed_loop(self.act, self._horizon), states, steps)

    def arrays(self) -> dict[str, Array]:
        return grid_arrays(self.grid, "edges") | {
            "floors": self.floors,
            "precision": np.array([self.precision]),
            "nearest": self._nominal.nearest,
        }


def grid_arrays(grid: Grid, name: str) -> dict[str, Array]:
    return {f"{name}{j}": axis for j, axis in enumerate(grid.edges)}


def stored_grid(arrays: Mapping[str, Array], name: str, width: int) -> Grid:
    edges = [stored(arrays, f"{name}{j}", (None,)) for j in range(width)]
    if not all(
        1 < len(e) <= MOST_PER_AXIS + 1 and np.isfinite(e).all() and (np.diff(e) >= 0).all()
        for e in edges
    ):
        raise ValueError(f"its arrays {name!r} are damaged")
    return Grid(edges)


def stored_cells(
    problem: Problem, arrays: Mapping[str, Array], columns: int
) -> tuple[Grid, Floats, Nominal]:
    """Read back what `CellPolicy.arrays` gave."""
    grid = stored_grid(arrays, "edges", problem.batch.width)
    nearest = stored(arrays, "nearest", (grid.size, columns), below=len(problem.premises().batch))
    return grid, stored(arrays, "floors", (grid.size,)), Nominal(problem, grid, nearest)
