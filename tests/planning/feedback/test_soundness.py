import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, grid_states
from minmax_agent.claims.horizon import return_range
from minmax_agent.planning.feedback import Feedback, certify
from minmax_agent.planning.protocol import Problem
from tests.adversary import attacked_returns, awkward_starts, random_task, violations


def test_no_rollout_earns_less_than_was_proved():
    informative = 0
    for seed in range(40):
        task = random_task(seed)
        problem, planner = task.problem, Feedback.fit(task.problem)
        starts = awkward_starts(planner.grid, 100, np.random.default_rng(seed))
        lower = planner.lower(starts)
        assert violations(lower, attacked_returns(task, planner, starts, planner.lower)) == 0, seed
        floor, _ = return_range(problem.lipschitz, problem.horizon, problem.gamma)
        informative += (lower > floor + 0.1).mean() > 0.3
    assert informative >= 25


def test_a_certified_table_earns_between_its_bounds():
    informative = 0
    for seed in range(100, 120):
        task = random_task(seed)
        planner = certify(task.problem, stripes(task))
        starts = awkward_starts(planner.grid, 100, np.random.default_rng(seed))
        lower, upper = planner.lower(starts), planner.upper(starts)
        assert violations(lower, attacked_returns(task, planner, starts, planner.lower)) == 0, seed
        best = attacked_returns(task, planner, starts, planner.upper, sign=-1)
        assert violations(-upper, -best) == 0, seed
        informative += np.isfinite(upper - lower).mean() > 0.3
    assert informative >= 12


def stripes(task):
    return lambda states: (2 * states / task.scale).sum(axis=1).astype(int) % task.system.actions


def test_a_certified_table_plays_the_policy_at_the_centres():
    task = random_task(3)
    planner = certify(task.problem, stripes(task))
    centres = planner.grid.centres(np.arange(planner.grid.size))
    assert np.array_equal(planner.act(centres, None), stripes(task)(centres))
    restored = type(planner).restore(task.problem, planner.arrays())
    assert np.array_equal(restored.upper(centres), planner.upper(centres))


@pytest.mark.parametrize("answer", [lambda n: np.full(n, 7), lambda n: np.zeros(n + 1)])
def test_certify_refuses_what_is_no_action_index(answer):
    with pytest.raises(ValueError, match="index of one of the batch's"):
        certify(random_task(3).problem, lambda states: answer(len(states)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("offset", [0.0, 1e4])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_constants_that_are_met_exactly_leave_nothing_to_rounding(width, offset, dtype):
    """A shrunken rotation on a lattice, far from the origin: every ball's rim holds the truth."""
    rng = np.random.default_rng(width)
    turn = 0.7 * np.linalg.qr(rng.normal(size=(width, width)))[0]

    def step(states):
        return (states - offset) @ turn + offset, states[:, 0] - offset

    states = grid_states([offset - 1] * width, [offset + 1] * width, 7)
    moved, rewards = step(states)
    batch = Batch(states.astype(dtype), [0] * len(states), rewards, moved.astype(dtype))
    lipschitz = Lipschitz(0.7, 1, slopes=np.abs(turn.T - np.eye(width)))
    problem = Problem(batch, 5, 1.0, lipschitz, options={"memory_budget": 2e6})
    planner = certify(problem, lambda centres: np.zeros(len(centres), int))
    starts = states = awkward_starts(planner.grid, 3000, rng)
    returns = 0
    for _ in range(5):
        states, rewards = step(states)
        returns += rewards
    lower, upper = planner.lower(starts), planner.upper(starts)
    assert violations(lower, returns) == violations(-upper, -returns) == 0
    assert np.median(upper - lower) < 3
