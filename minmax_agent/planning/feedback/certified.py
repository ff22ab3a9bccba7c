"""Proofs for a given feedback policy, through its table on cells.

A policy with finitely many actions jumps, so nothing can be proved of the policy itself. The proofs
are of the table, which plays in each cell what the policy plays at the cell's centre.
"""

from collections.abc import Callable, Mapping
from typing import Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.cells.returns import CellReturns
from minmax_agent.bounds.cells.steps import cell_steps
from minmax_agent.geometry.grid import Grid
from minmax_agent.planning.feedback.nominal import Nominal
from minmax_agent.planning.feedback.policy import CellPolicy, stored_cells
from minmax_agent.planning.feedback.refinement import focused_grid
from minmax_agent.planning.feedback.resolution import choose_resolution, table_type
from minmax_agent.planning.protocol import Problem, stored
from minmax_agent.runtime.progress import track

_CHUNK = 16_384  # centres given to the policy at once


class Certified(CellPolicy):
    """Plays one table at every step; outside the region, the action of the nearest cell."""

    def __init__(
        self, problem: Problem, cells: tuple[Grid, Floats, Nominal], table: Array, ceilings: Floats
    ) -> None:
        super().__init__(problem, *cells)
        self._table, self._ceilings = table, ceilings

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        raise ValueError("A certified table is made from a policy; call certify.")

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"table": self._table, "ceilings": self._ceilings}

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        cells = stored_cells(problem, arrays, 1)
        table = stored(arrays, "table", (cells[0].size,), below=len(problem.batch.labels))
        ceilings = stored(arrays, "ceilings", (cells[0].size,))
        return cls(problem, cells, table, ceilings).restore_precision(arrays)

    def act(self, states: Floats, steps_left: Ints | None) -> Ints:
        return self._table[self.grid.locate(states)[0]].astype(np.int64)

    def upper(self, states: Floats, precision: float = 0.0) -> Floats:
        """(n,) proofs: the table earns at most this from each start."""
        cells, inside = self.grid.locate(states)
        return np.where(
            inside & (precision <= self.precision), self._ceilings[cells], self.trivial[1]
        )

    def estimate(self, states: Floats) -> Floats:
        return np.minimum(super().estimate(states), self.upper(states))


def certify(problem: Problem, policy_on_states: Callable[[Floats], Ints]) -> Certified:
    """Tabulate a policy, and prove `lower` and `upper` returns for the table from every start.

    `policy_on_states` maps (n, d) states in the user's units to (n,) indices into the batch's
    labels. `problem.options` may hold "region" and "memory_budget".
    """
    resolution = choose_resolution(problem)
    premises, rough, grid = problem.premises(), resolution.rough, resolution.crowded
    if grid is None:
        table = _tabulate(problem, rough, policy_on_states)
        steps = cell_steps(premises, rough, table, problem.confidence)
        grid = focused_grid(problem, resolution, steps, np.zeros(rough.size, dtype=np.uint8))

    table = _tabulate(problem, grid, policy_on_states)
    steps = cell_steps(premises, grid, table, problem.confidence)
    only = np.zeros(grid.size, dtype=np.uint8)
    floors, negated = (
        CellReturns(grid, steps, premises.lipschitz, problem.gamma, row).of(only, problem.horizon)
        for row in range(2)
    )
    nominal = Nominal(problem, grid, steps.nearest)
    return Certified(problem, (grid, floors, nominal), table, -negated)


def _tabulate(problem: Problem, grid: Grid, policy_on_states: Callable[[Floats], Ints]) -> Array:
    table, actions = np.empty(grid.size, dtype=table_type(problem)), len(problem.batch.labels)
    for first in track(range(0, grid.size, _CHUNK), "Tabulating the policy"):
        cells = np.arange(first, min(first + _CHUNK, grid.size))
        chosen = np.asarray(policy_on_states(grid.centres(cells)))
        if chosen.shape != cells.shape or not np.isin(chosen, np.arange(actions)).all():
            raise ValueError(
                f"The policy gave {chosen!r} for {len(cells)} states; "
                f"it must give each the index of one of the batch's {actions} actions."
            )
        table[cells] = chosen
    return table
