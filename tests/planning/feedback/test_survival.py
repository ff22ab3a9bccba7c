import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, MinMaxAgent, load_agent
from minmax_agent.planning.feedback import Feedback
from tests.adversary import awkward_starts

STEP, HORIZON = 0.02, 300


def fall(states, actions):
    """A pendulum in steps too short for a coarse cell to notice."""
    angles, rates = states.T
    pull = 4 * np.sin(angles) + 2 * (2 * actions - 1)
    return np.column_stack([angles + STEP * rates, rates + STEP * pull])


def fit(error=0.0, bonus=0.0):
    rng = np.random.default_rng(0)
    states, actions = rng.uniform(-1, 1, (2000, 2)) * [0.3, 1], np.arange(2000) % 2
    moved = fall(states, actions)
    batch = Batch(states, actions, 1 + bonus * actions, moved, np.abs(moved[:, 0]) > 0.3)
    lipschitz = Lipschitz(
        1.06,
        0,
        state_error=error,
        continues_in=([-0.3, -np.inf], [0.3, np.inf]),
        slopes=[[0, STEP], [4 * STEP, 0]],
    )
    return MinMaxAgent(HORIZON, lipschitz, memory_budget=6e5).fit(batch)


@pytest.mark.parametrize("error", [0.0, 0.0005])
def test_every_proved_start_survives_pushes_towards_a_fall(error):
    agent, rng = fit(error), np.random.default_rng(1)
    planner = agent.fitted.planner
    assert planner.floors.max() < HORIZON, "the game on cells should fall short here"
    assert agent.lower_over(-0.05, 0.05) == HORIZON

    states = awkward_starts(planner.survival.invariant.grid, 1500, rng)
    lower, totals, plan = planner.lower(states), 0, None
    alive = np.ones(len(states), dtype=bool)
    for _ in range(HORIZON):
        actions, plan = agent.predict(states, plan)
        totals += alive
        states = fall(states, actions)
        states += error * np.sign(states @ [2, 1])[:, None] * np.array([2, 1]) / np.sqrt(5)
        alive &= np.abs(states[:, 0]) <= 0.3
    assert (lower == HORIZON).mean() > 0.3
    assert (totals < HORIZON).any()
    assert (lower <= totals).all()


def test_a_way_in_is_followed_by_another():
    invariant = fit().fitted.planner.survival.invariant
    states = awkward_starts(invariant.grid, 20_000, np.random.default_rng(2))
    actions = invariant.actions(states)
    cells, inside = invariant.grid.locate(states)
    assert (actions[inside & invariant.safe[cells]] >= 0).all()
    assert (invariant.actions(fall(states, actions)[actions >= 0]) >= 0).all()


def test_no_invariant_is_used_when_actions_pay_differently():
    assert fit(bonus=0.5).fitted.planner.survival is None


def test_a_saved_invariant_acts_and_proves_the_same(tmp_path):
    agent = fit()
    agent.save(tmp_path / "agent.npz")
    starts = np.random.default_rng(3).uniform(-1, 1, (200, 2)) * [0.35, 1.1]
    ours, theirs = agent.plan(starts), load_agent(tmp_path / "agent.npz").plan(starts)
    assert np.array_equal(ours.actions, theirs.actions)
    assert np.array_equal(ours.lower, theirs.lower)
    problem, planner = agent.fitted.problem, agent.fitted.planner
    with pytest.raises(ValueError, match="damaged"):
        Feedback.restore(problem, planner.arrays() | {"drift_gaps": np.array([3, 3])})
