"""The policy whose proved return is greatest from every cell at once."""

from collections.abc import Callable, Mapping
from typing import Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.cells.returns import CellReturns, Lasting
from minmax_agent.bounds.cells.steps import cell_steps
from minmax_agent.claims.horizon import discounted_steps
from minmax_agent.geometry.grid import Grid
from minmax_agent.planning.feedback.nominal import Nominal
from minmax_agent.planning.feedback.policy import CellPolicy, stored_cells
from minmax_agent.planning.feedback.refinement import focused_grid
from minmax_agent.planning.feedback.resolution import Resolution, choose_resolution, table_type
from minmax_agent.planning.feedback.survival import Survival
from minmax_agent.planning.protocol import Problem, stored

_ROUGH_STEPS = 40  # the horizon of the first, rough solution


class Feedback(CellPolicy):
    """With N steps left it plays row N − 1 of `tables`, or the last row if there are fewer.

    Outside the region any action earns the trivial floor, so it plays the nominal policy.
    A way into the invariant set of `survival` comes before both.
    """

    def __init__(
        self,
        problem: Problem,
        cells: tuple[Grid, Floats, Nominal],
        tables: Array,
        nominal_policy: Array,
        survival: Survival | None,
        lasting: Lasting | None,
    ) -> None:
        super().__init__(problem, *cells)
        self._lasting = lasting
        self._tables, self._nominal_policy, self.survival = tables, nominal_policy, survival
        self._continues_in = (
            np.array(box) if (box := self._premises.lipschitz.continues_in) else None
        )

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        resolution = choose_resolution(problem)
        premises, (grid, survival) = problem.premises(), _survey(problem, resolution)
        steps = cell_steps(premises, grid, confidence=problem.confidence)
        nominal = Nominal(problem, grid, steps.nearest)
        nominal_policy = nominal.policy()
        returns = CellReturns(grid, steps, premises.lipschitz, problem.gamma)
        tables, floors = returns.best(problem.horizon, nominal_policy, resolution.tables)
        lasting = returns.lasting(tables, problem.horizon) if _ends_by_chance(problem) else None
        return cls(problem, (grid, floors, nominal), tables, nominal_policy, survival, lasting)

    def arrays(self) -> dict[str, Array]:
        own = {"tables": self._tables, "favourites": self._nominal_policy}
        if self._lasting:
            own |= {"lasting": self._lasting.chances, "lasting_rate": np.array(self._lasting[1:])}
        return super().arrays() | own | (self.survival.arrays() if self.survival else {})

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        actions = len(problem.batch.labels)
        cells = stored_cells(problem, arrays, actions)
        tables = stored(arrays, "tables", (None, cells[0].size), below=actions)
        if len(tables) == 0:
            raise ValueError("its array 'tables' is empty")
        nominal_policy = stored(arrays, "favourites", (cells[0].size,), below=actions)
        survival, lasting = Survival.restore(problem, arrays), None
        if _ends_by_chance(problem):
            steps, hazard = stored(arrays, "lasting_rate", (2,)).tolist()
            lasting = Lasting(stored(arrays, "lasting", (cells[0].size,)), int(steps), hazard)
        planner = cls(problem, cells, tables, nominal_policy, survival, lasting)
        return planner.restore_precision(arrays)

    def act(self, states: Floats, steps_left: Ints | None) -> Ints:
        if self.survival is None:
            return self._tabled(states, steps_left)
        ways = self.survival.invariant.actions(states)
        return (
            ways if ways.min() >= 0 else np.where(ways < 0, self._tabled(states, steps_left), ways)
        )

    def optimist(self) -> Callable[[Floats, Ints | None], Floats]:
        """Prefers the nominal policy's action, which fears no gap in the data."""
        scores = np.eye(len(self._premises.labels))
        return lambda states, steps_left: scores[self._nominal_policy[self.grid.locate(states)[0]]]

    def lower(self, states: Floats) -> Floats:
        lower = super().lower(states)
        if self.survival is not None:
            lower[self.survival.invariant.actions(states) >= 0] = self.survival.value
        return lower

    def survival_chance(self, states: Floats, steps: int) -> Floats | None:
        if self._lasting is None:
            return None
        cells, inside = self.grid.locate(states)
        return np.where(inside, self._lasting.at(cells, self._horizon or steps), 0.0)

    def _least_over(self, low: Floats, high: Floats) -> float:
        if self.survival is not None and self.survival.invariant.holds(low, high):
            return self.survival.value
        return super()._least_over(low, high)

    def _tabled(self, states: Floats, steps_left: Ints | None) -> Ints:
        if self._continues_in is not None:  # the true state is in it, or the episode would be over
            states = np.minimum(np.maximum(states, self._continues_in[0]), self._continues_in[1])
        cells, inside = self.grid.locate(states)
        rows = -1 if steps_left is None else np.minimum(steps_left, len(self._tables)) - 1
        actions = np.where(inside, self._tables[rows, cells], self._nominal_policy[cells])
        return actions.astype(np.int64)


def _ends_by_chance(problem: Problem) -> bool:
    claims = problem.premises().lipschitz
    return bool(claims.noise and claims.continues_in)


def _survey(problem: Problem, resolution: Resolution) -> tuple[Grid, Survival | None]:
    """Solve roughly, to choose the grid; and find an invariant set if that leaves much unproved."""
    premises, horizon = problem.premises(), min(problem.horizon or _ROUGH_STEPS, _ROUGH_STEPS)
    rough = resolution.rough
    steps = cell_steps(premises, rough, confidence=problem.confidence)
    returns = CellReturns(rough, steps, premises.lipschitz, problem.gamma)
    tables, floors = returns.best(horizon, np.zeros(rough.size, table_type(problem)), horizon)
    whole = steps.rewards.max() * discounted_steps(horizon, problem.gamma)
    proved = np.isclose(floors, whole).mean()
    settled = proved > 0.5 and horizon == problem.horizon
    survival = None if settled else Survival.find(problem, resolution, steps.rewards)
    if survival and survival.invariant.safe.mean() > 2 * proved:
        return rough, survival  # finer cells would cost much and add little
    return focused_grid(problem, resolution, steps, tables[-1]), survival
