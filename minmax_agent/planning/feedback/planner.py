"""The policy whose proved return is greatest from every cell at once."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.cell_returns import CellReturns
from minmax_agent.bounds.cell_steps import cell_steps
from minmax_agent.geometry.grid import Grid
from minmax_agent.planning.feedback.layout import lay_out
from minmax_agent.planning.feedback.nominal import Nominal
from minmax_agent.planning.feedback.tabled import Tabled, stored_cells
from minmax_agent.planning.protocol import Problem, stored


class Feedback(Tabled):
    """With N steps left it plays row N − 1 of `tables`, or the last row if there are fewer.

    Outside the region any action earns the trivial floor, so it plays the nearest cell's favourite.
    """

    def __init__(
        self,
        problem: Problem,
        cells: tuple[Grid, Floats, Nominal],
        tables: Array,
        favourites: Array,
    ) -> None:
        super().__init__(problem, *cells)
        self._tables, self._favourites = tables, favourites

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        grid, room = lay_out(problem)
        premises = problem.premises()
        steps = cell_steps(premises, grid)
        nominal = Nominal(problem, grid, steps.nearest)
        favourites = nominal.favourites()
        returns = CellReturns(grid, steps, premises.lipschitz, problem.gamma)
        tables, floors = returns.best(problem.horizon, favourites, room)
        return cls(problem, (grid, floors, nominal), tables, favourites)

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"tables": self._tables, "favourites": self._favourites}

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        actions = len(problem.batch.labels)
        cells = stored_cells(problem, arrays, actions)
        tables = stored(arrays, "tables", (None, cells[0].size), below=actions)
        if len(tables) == 0:
            raise ValueError("its array 'tables' is empty")
        favourites = stored(arrays, "favourites", (cells[0].size,), below=actions)
        return cls(problem, cells, tables, favourites)

    def act(self, states: Floats, steps_left: Ints | None) -> Ints:
        cells, inside = self.grid.locate(states)
        rows = -1 if steps_left is None else np.minimum(steps_left, len(self._tables)) - 1
        actions = np.where(inside, self._tables[rows, cells], self._favourites[cells])
        return actions.astype(np.int64)
