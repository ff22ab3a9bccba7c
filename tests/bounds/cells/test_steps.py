import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz
from minmax_agent.bounds.cells.game import CellGame
from minmax_agent.bounds.cells.steps import ENDS, LEAVES, STAYS, cell_steps
from minmax_agent.claims.premises import Premises
from minmax_agent.geometry.grid import Grid
from minmax_agent.planning.feedback.resolution import even_grid, region
from tests.adversary import random_task


def uneven_grid(problem, rng):
    count = {1: 200, 2: 70, 3: 14}[problem.batch.width]
    cuts = [
        np.sort(np.append(rng.uniform(0, 1, count), [0, 1])) for _ in problem.batch.observations.T
    ]
    return Grid(
        [np.interp(c, [0, 1], ends) for c, *ends in zip(cuts, *region(problem), strict=True)]
    )


@pytest.mark.parametrize("seed", range(30))
def test_no_step_from_a_corner_does_worse_than_the_game_allows(seed):
    """With random values on the cells, missing any reachable cell would show."""
    task, rng = random_task(seed), np.random.default_rng(seed)
    premises, lipschitz = task.problem.premises(), task.problem.lipschitz
    grid = uneven_grid(task.problem, rng)
    steps = cell_steps(premises, grid)
    table = rng.integers(task.system.actions, size=grid.size).astype(np.uint8)
    low, high = grid.corners(grid.unravel(np.arange(grid.size)))
    first, last = premises.box("continues_in")
    for _ in range(6):
        values = rng.uniform(-1, 1, grid.size)
        later = CellGame(grid, steps).play(0 * steps.rewards[0], 1.0, values, -1.0, table)
        moved, rewards = task.transition(np.where(rng.random(low.shape) < 0.5, low, high), table)
        moved += task.system.errors(grid.size, lipschitz.state_error) * task.scale
        cells, inside = grid.locate(moved)
        going = ((first <= moved) & (moved <= last)).all(axis=1)
        assert (later <= going * np.where(inside, values[cells], -1)).all()
        least = steps.rewards[0, np.arange(grid.size), table]
        assert (least <= rewards - lipschitz.reward_error + 1e-12).all()


def one_transition(lipschitz, next_state=0.5):
    premises = Premises(Batch([[0.5]], [0], [1.0], [[next_state]]), lipschitz)
    return cell_steps(premises, even_grid([0.0], [1.0], [100]))


@pytest.mark.parametrize(
    ("claims", "reach"),
    [
        # From [0.6, 0.61], which is up to 0.11 from x; y is 0.5.
        ({}, 0.5 * 0.11),
        ({"state_error": 0.021}, 0.5 * (0.11 + 2 * 0.021) + 3 * 0.021),
    ],
)
def test_one_transition_gives_the_ball_of_the_formula(claims, reach):
    steps = one_transition(Lipschitz(0.5, 2.0, reward_error=0.1, **claims))
    assert steps.boxes[60, 0, :, 0].tolist() == [int(50 - 100 * reach), int(50 + 100 * reach)]
    error = claims.get("state_error", 0)
    assert steps.rewards[0, 60, 0] == pytest.approx(1 - 2 * (0.11 + 2 * error) - 0.2)


def test_slopes_carry_the_drift_to_other_states():
    steps = one_transition(Lipschitz(2.0, 0.0, slopes=[[0.1]], state_error=0.002), 0.6)
    # [0.2, 0.21] moves by 0.1 ± (0.1·(0.3 + 2·0.002) + 5·0.002), to [0.2596, 0.3504].
    assert steps.boxes[20, 0, :, 0].tolist() == [25, 35]


def test_flags_at_the_edges_of_the_region_and_of_the_episode():
    lipschitz = Lipschitz(1.0, 0.0, slopes=[[0.0]], continues_in=(-5, 1))
    assert one_transition(lipschitz, 0.605).flags[[50, 89, 95], 0].tolist() == [
        STAYS,
        STAYS | ENDS,
        ENDS,
    ]
    assert one_transition(lipschitz, 0.395).flags[5, 0] == LEAVES


def test_an_empty_set_of_next_states_is_an_error():
    unchecked = Premises(Batch([[0.0], [1.0]], [0, 0], [0, 0], [[0.0], [3.0]]), Lipschitz(1, 0))
    with pytest.raises(ValueError, match="contradict dynamics: no next state"):
        cell_steps(unchecked, even_grid([0.0], [1.0], [4]))
