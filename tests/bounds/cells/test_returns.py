import numpy as np
import pytest

from minmax_agent.bounds.cells.returns import CellReturns
from minmax_agent.bounds.cells.steps import ENDS, LEAVES, STAYS, cell_steps
from minmax_agent.claims.horizon import return_range
from minmax_agent.planning.feedback.resolution import even_grid, region
from tests.adversary import random_task


class PlainGame:
    """The recursion with a dense table of which cell reaches which, and whole boxes."""

    def __init__(self, seed):
        problem = random_task(seed).problem
        width, self.lipschitz = problem.batch.width, problem.lipschitz
        self.grid = even_grid(*region(problem), [(40,), (13, 9), (7, 2, 9)][width - 1])
        steps = cell_steps(problem.premises(), self.grid)
        self.steps = steps._replace(trims=0 * steps.trims)
        places, boxes = self.grid.unravel(np.arange(self.grid.size)), steps.boxes[:, :, :, None]
        self.reaches = ((boxes[:, :, 0] <= places) & (places <= boxes[:, :, 1])).all(axis=-1)
        self.reaches &= (steps.flags & STAYS > 0)[..., None]
        self.zeros = np.zeros(self.grid.size, dtype=np.uint8)

    def returns(self, horizon, gamma, tables=None):
        values, flags = np.zeros(self.grid.size), self.steps.flags
        for done in range(horizon):
            later = np.where(self.reaches, values, np.inf).min(axis=-1)
            later[flags & LEAVES > 0] = return_range(self.lipschitz, done, gamma)[0]
            later = np.where(flags & ENDS, np.minimum(later, 0), later)
            scores = self.steps.rewards[0] + gamma * later
            chosen = scores.argmax(1) if tables is None else tables[min(done, len(tables) - 1)]
            values = scores[np.arange(len(values)), chosen]
        return values

    def best(self, horizon, gamma, room):
        solver = CellReturns(self.grid, self.steps, self.lipschitz, gamma)
        return solver.best(horizon, self.zeros, room)


@pytest.mark.parametrize("seed", range(12))
def test_a_short_horizon_matches_the_plain_recursion(seed):
    game = PlainGame(seed)
    tables, floors = game.best(7, 0.9, 128)
    np.testing.assert_allclose(floors, game.returns(7, 0.9))
    np.testing.assert_allclose(floors, game.returns(7, 0.9, tables))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("horizon", "gamma"), [(50, 1.0), (611, 1.0), (500, 0.99), (None, 0.95)])
def test_a_long_horizon_is_just_below_what_its_tables_earn(seed, horizon, gamma):
    game = PlainGame(seed)
    tables, floors = game.best(horizon, gamma, 10)
    played = game.returns(horizon or 600, gamma, tables)
    assert len(tables) <= 10
    assert (floors <= played + 1e-9).all()
    np.testing.assert_allclose(floors, played, rtol=0.02, atol=0.5)
