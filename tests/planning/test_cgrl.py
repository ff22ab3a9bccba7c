import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, MinMaxAgent, collect, grid_states
from minmax_envs.puddle_world import sample_states
from tests import dense
from tests.systems import RandomSystem


@pytest.mark.parametrize("dynamics", [0.0, 0.6, 1.0, 1.7])
@pytest.mark.parametrize("width", [*range(1, 17), 32])
def test_bounds_equal_the_dense_reference(width, dynamics):
    system = RandomSystem(width, width, 3, dynamics)
    batch, starts, gamma = system.batch(250), system.states(9), (1.0, 0.9)[width % 2]
    agent = MinMaxAgent(6, system.lipschitz(), gamma=gamma).fit(batch)
    reference = (batch, system.lipschitz(), starts, 6, gamma)
    plan = agent.plan(starts)
    np.testing.assert_allclose(plan.lower, dense.best_cgrl(*reference), rtol=1e-9)
    np.testing.assert_allclose(agent.upper_bound(starts), dense.ceiling(*reference), rtol=1e-9)
    assert np.array_equal(plan.actions, batch.actions[plan.transitions])
    for start, rows, lower in zip(starts, plan.transitions, plan.lower, strict=True):
        assert dense.chain_bound(batch, system.lipschitz(), start, rows, gamma) == pytest.approx(
            lower
        )


@pytest.mark.parametrize("count", [1, 2, 400])
def test_ties_duplicates_and_single_transitions_equal_the_dense_reference(count):
    rng = np.random.default_rng(count)
    states, actions = rng.integers(0, 3, (count, 2)) * 1.0, rng.integers(0, 2, count)
    batch = Batch(states, actions, states[:, 0] % 2, states + actions[:, None])
    lipschitz, starts = Lipschitz(1, 1), grid_states((0, 0), (2, 2), 5)
    agent = MinMaxAgent(5, lipschitz).fit(batch)
    plan = agent.plan(starts)
    np.testing.assert_allclose(plan.lower, dense.best_cgrl(batch, lipschitz, starts, 5), rtol=1e-9)
    assert np.array_equal(plan.actions, [agent.plan(start).actions for start in starts])


@pytest.mark.parametrize("seed", range(12))
def test_every_return_lies_below_the_ceiling_and_the_plans_above_its_floor(seed):
    system = RandomSystem(seed, 1 + seed % 3, 2, dynamics=0.4 + seed / 8)
    agent = MinMaxAgent(4, system.lipschitz(), gamma=0.9).fit(system.batch(600))
    for start in 1.5 * system.states(4):
        plan = agent.plan(start)
        best = max(system.true_return(start, actions, 0.9) for actions in system.sequences(4))
        assert plan.lower <= system.true_return(start, plan.actions, 0.9) <= best
        assert best <= agent.upper_bound(start)


def test_the_gap_shrinks_with_the_dispersion_and_the_plan_becomes_optimal():
    system, start = RandomSystem(3, 1, 2, dynamics=0.8), np.array([0.1234])
    best = max(system.true_return(start, actions) for actions in system.sequences(4))
    constant = 2 * dense.slopes(system.lipschitz(), 4, 1.0).sum()
    for points in (10, 100, 1000, 10_000):
        states, actions = np.tile(grid_states(-2, 2, points), (2, 1)), np.repeat([0, 1], points)
        next_states, rewards = system.transition(states, actions)
        agent = MinMaxAgent(4, system.lipschitz()).fit(Batch(states, actions, rewards, next_states))
        plan, dispersion = agent.plan(start), 2 / (points - 1)
        assert 0 <= best - plan.lower <= constant * dispersion
        assert 0 <= agent.upper_bound(start) - best <= constant * dispersion
    assert system.true_return(start, plan.actions) == best


@pytest.mark.parametrize("seed", range(5))
def test_a_batch_that_holds_an_optimal_trajectory_yields_it(seed):
    system = RandomSystem(seed, 3, 3, dynamics=1.3)
    states = system.states(1)
    optimal = max(system.sequences(4), key=lambda actions: system.true_return(states[0], actions))
    for action in optimal[:-1]:
        states = np.vstack([states, system.transition(states[-1:], np.array([action]))[0]])
    states, actions = np.vstack([states, system.states(30)]), np.append(optimal, np.arange(30) % 3)
    next_states, rewards = system.transition(states, actions)
    agent = MinMaxAgent(4, system.lipschitz()).fit(Batch(states, actions, rewards, next_states))
    plan = agent.plan(states[0])
    assert tuple(plan.actions) == optimal
    assert plan.lower == pytest.approx(system.true_return(states[0], optimal))


@pytest.mark.parametrize("holed", [False, True])
def test_cgrl_earns_the_optimum_of_the_puddle_world(holed):
    env = gym.make("minmax_envs:minmax/PuddleWorld-v0")
    batch = collect(env, states=sample_states(holed))
    plan = MinMaxAgent(25, env.unwrapped.lipschitz).fit(batch).plan(env.reset()[0])
    assert holed or len(batch) == 164_836
    assert sum(env.step(action)[1] for action in plan.actions) == pytest.approx(42.45426, abs=1e-5)
    assert plan.lower == pytest.approx(-8020.82, abs=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gamma", [0.0, 1.0])
def test_an_overflowing_slope_gives_no_nan(gamma):
    states = np.array([[0.0], [0.5], [1.0]])
    batch = Batch(states, [0, 0, 0], 1 - states, 10 * states)
    agent = MinMaxAgent(400, Lipschitz(10, 1), gamma=gamma).fit(batch)
    starts = [[0.0], [0.25]]
    assert agent.plan(starts).lower.tolist() == ([400, -np.inf] if gamma else [1, 0.75])
    assert agent.upper_bound(starts).tolist() == ([400, np.inf] if gamma else [1, 0.75])


def test_scale_is_a_change_of_units():
    system, scale = RandomSystem(0), np.array([1000.0, 0.01])
    batch, start = system.batch(200), system.states(1)[0]
    wide = Batch(
        batch.observations * scale, batch.actions, batch.rewards, batch.next_observations * scale
    )
    plain = MinMaxAgent(5, system.lipschitz()).fit(batch)
    scaled = MinMaxAgent(5, system.lipschitz(scale=scale)).fit(wide)
    assert scaled.plan(start * scale).lower == pytest.approx(plain.plan(start).lower)
    assert scaled.upper_bound(start * scale) == pytest.approx(plain.upper_bound(start))


@pytest.mark.parametrize("replan", [False, True])
@pytest.mark.parametrize("horizon", [1, 5, None])
def test_bounded_errors_are_paid_for_exactly_in_the_worst_case(horizon, replan):
    # f = x/2 and ρ = x, logged at 0 with every error against the truth and so against the bound.
    e, gamma = 0.01, 0.9
    batch = Batch([[-e]], [0], [e], [[e]])
    lipschitz = Lipschitz(0.5, 1, state_error=e, reward_error=e)
    agent = MinMaxAgent(horizon, lipschitz, gamma=gamma, replan=replan).fit(batch)
    state, total = -1.0 - e, 0.0  # it is observed as -1
    for step in range(horizon or 400):
        state, total = state / 2 - e, total + gamma**step * (state - e)
    lower = agent.plan([-1.0]).lower
    # Each later observation may cost 2·L·e more, where L is at most 1.82 and Σγ^t is 9.
    assert (
        lower == pytest.approx(total)
        if horizon == 1
        else total - 1 - 2 * e * 1.82 * 9 < lower < total
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("horizon", "replan"), [(6, False), (6, True), (None, False)])
def test_noisy_runs_stay_between_the_bounds(seed, horizon, replan):
    system, errors = RandomSystem(seed, 1, 2, 0.7), {"state_error": 0.02, "reward_error": 0.05}
    agent = MinMaxAgent(horizon, system.lipschitz(**errors), gamma=0.8, replan=replan)
    agent.fit(system.batch(2000, **errors))
    starts = system.states(100)
    returns = system.played_returns(agent, starts, horizon or 120, 0.8, errors["state_error"])
    assert (agent.plan(starts).lower <= returns).all()
    assert (returns <= agent.upper_bound(starts)).all()


@pytest.mark.parametrize(("gamma", "dynamics"), [(0.0, 1.5), (0.5, 1.5), (0.9, 1.0), (0.97, 0.5)])
def test_endless_bounds_are_the_fixed_points_and_hold(gamma, dynamics):
    system = RandomSystem(1, 2, 3, dynamics)
    batch, starts = system.batch(120), system.states(20)
    agent = MinMaxAgent(None, system.lipschitz(), gamma=gamma).fit(batch)
    reference = (batch, system.lipschitz(), starts, 900, gamma)
    lower = agent.plan(starts).lower
    np.testing.assert_allclose(lower, dense.best_cgrl(*reference), rtol=1e-9)
    np.testing.assert_allclose(agent.upper_bound(starts), dense.ceiling(*reference), rtol=1e-9)
    assert (lower <= system.played_returns(agent, starts, 900, gamma)).all()
    assert agent.predict(starts[0]) == (agent.plan(starts[0], steps=3).actions[0], None)


@pytest.mark.parametrize("dynamics", [1.0, 30.0])
@pytest.mark.parametrize("side", [6, 23])
def test_bounds_on_a_lattice_of_drifting_moves_equal_the_dense_reference(side, dynamics):
    states = grid_states((0, 0), (side - 1, side - 1), side).repeat(3, axis=0) / 16
    actions = np.arange(len(states)) % 3
    moves = np.array([[1, 0], [0, 1], [-1, 1]]) / 16
    rewards = np.sin(3 * states.sum(axis=1) + actions)
    batch = Batch(states, actions, rewards, states + moves[actions])
    lipschitz, starts = Lipschitz(dynamics, 4.25), states[::41]
    agent = MinMaxAgent(14, lipschitz).fit(batch)
    reference = batch, lipschitz, starts, 14
    np.testing.assert_allclose(agent.plan(starts).lower, dense.best_cgrl(*reference), rtol=1e-9)
    np.testing.assert_allclose(agent.upper_bound(starts), dense.ceiling(*reference), rtol=1e-9)


def test_an_endless_ceiling_settles_in_few_sweeps(monkeypatch):
    # Translations tie many chains, among which plain policy iteration goes round in circles.
    rng = np.random.default_rng(0)
    states, actions = rng.random((400, 2)), np.arange(400) % 4
    moved = states + 0.07 * rng.normal(size=(4, 2))[actions]
    batch, lipschitz = Batch(states, actions, np.sin(5 * states[:, 0]), moved), Lipschitz(1, 15)
    agent = MinMaxAgent(None, lipschitz, gamma=0.95).fit(batch)
    monkeypatch.setattr("minmax_agent.bounds.sequences.fixed_point._MOST_SWEEPS", 25)
    expected = dense.ceiling(batch, lipschitz, states[:5], 550, 0.95)
    np.testing.assert_allclose(agent.upper_bound(states[:5]), expected, rtol=1e-9)


def test_an_endless_estimate_is_near_the_true_return():
    system = RandomSystem(1, 1, 2, 0.5)
    agent = MinMaxAgent(None, system.lipschitz(), gamma=0.9).fit(system.batch(2000))
    starts = system.states(5)
    truth = system.played_returns(agent, starts, 300, 0.9)
    np.testing.assert_allclose(agent.plan(starts).estimate, truth, atol=0.1)


def test_an_endless_growing_error_is_refused():
    system = RandomSystem(0, dynamics=1.2)
    with pytest.raises(ValueError, match=r"1\.188.*feedback"):
        MinMaxAgent(None, system.lipschitz()).fit(system.batch(20))


def test_episodes_that_may_end_are_refused():
    system = RandomSystem(0)
    agent = MinMaxAgent(3, system.lipschitz(continues_in=(-9, 9)), method="cgrl")
    with pytest.raises(ValueError, match=r"continues_in.*feedback"):
        agent.fit(system.batch(20))


def test_a_fit_past_the_memory_is_refused():
    states = np.zeros((1_000_000, 1))
    with pytest.raises(ValueError, match=r"GB of memory.*shorten the horizon"):
        MinMaxAgent(1_000_000, Lipschitz(1, 1)).fit(Batch(states, states, states, states))
