import copy
import dataclasses
import tracemalloc

import numba
import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, MinMaxAgent, load_agent
from minmax_agent.planning.feedback import Feedback
from minmax_envs.balance import Balance
from tests.adversary import awkward_starts, random_task
from tests.systems import RandomSystem

SYSTEM = Balance()
BARE = dataclasses.replace(SYSTEM.lipschitz, reward_range=None)


def balance_batch(count=6000):
    states = np.random.default_rng(0).uniform(-1.5, 1.5, (count, 2))
    actions = np.arange(count) % 3
    next_states, rewards, _ = SYSTEM.transition(states, actions)
    return Batch(states, actions, rewards, next_states)


def fit(batch, horizon, lipschitz, memory_budget=4e6, **options):
    return MinMaxAgent(
        horizon, lipschitz, method="feedback", memory_budget=memory_budget, **options
    ).fit(batch)


def played(agent, starts, steps):
    states, plan, totals = np.array(starts, dtype=float), None, 0.0
    for step in range(steps):
        actions, plan = agent.predict(states, plan)
        states, rewards, _ = SYSTEM.transition(states, actions)
        totals += agent.gamma**step * rewards
    return totals


@pytest.fixture(scope="module")
def agent():
    return fit(balance_batch(), 100, SYSTEM.lipschitz)


def test_balance_is_proved_to_stay_up(agent):
    plan, truth = agent.plan(SYSTEM.start), played(agent, [SYSTEM.start], 100)[0]
    assert 92 < plan.lower <= truth
    assert plan.proved_by == "feedback"
    assert plan.estimate == pytest.approx(truth, abs=1)
    assert plan.actions.shape == (100,)
    assert plan.actions[0] == agent.predict(SYSTEM.start)[0]


def test_outside_the_region_it_proves_the_floor_and_still_recovers():
    agent = fit(balance_batch(), 100, SYSTEM.lipschitz, region=(-0.5, 0.5))
    starts = [[0.8, 0.0], [-0.7, -0.2], [0.0, 0.9], [0.9, -0.9]]
    assert agent.plan(starts).lower.tolist() == [-100] * 4
    assert played(agent, starts, 100).min() > 90


def test_a_box_of_starts_gets_the_least_of_its_cells(agent):
    inside = np.random.default_rng(0).uniform([-0.2, 0.0], [0.4, 0.3], (20_000, 2))
    least = agent.fitted.planner.lower(inside).min()
    assert least - 0.2 < agent.lower_over([-0.2, 0.0], [0.4, 0.3]) <= least
    assert agent.lower_over([0, 0], [0, np.inf]) == -100
    assert agent.lower_over([0.5, 0], [0.5, 0]) == agent.plan([0.5, 0]).lower


def test_an_endless_return_needs_no_reward_range_where_cells_are_invariant():
    agent = fit(balance_batch(), None, BARE, gamma=0.98)
    plans = agent.plan([SYSTEM.start, [1.49, 1.49], [9, 9]])
    assert 45 < plans.lower[0] <= played(agent, [SYSTEM.start], 1200)[0]
    assert plans.lower[1:].tolist() == [-np.inf] * 2
    assert np.isfinite(plans.estimate).all()


@pytest.mark.parametrize("horizon", [100, 1_000_000])
def test_a_fit_keeps_to_its_memory_budget_at_any_horizon(agent, horizon):
    tracemalloc.start()
    long = fit(agent.batch, horizon, SYSTEM.lipschitz, memory_budget=8e6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6
    assert 0.92 < long.plan(SYSTEM.start).lower / horizon < 1


@pytest.mark.parametrize("horizon", [None, 5])
def test_with_gamma_zero_only_the_first_reward_counts(horizon):
    agent = fit(balance_batch(), horizon, BARE, gamma=0)
    starts = np.array([[0.5, 0], [1.45, 1.45]])
    gaps = np.cos(starts[:, 0]) - agent.plan(starts).lower
    assert ((gaps >= 0) & (gaps < 0.15)).all()


def test_one_transition_at_a_fixed_point_of_a_contraction():
    agent = fit(Batch([[1.0, 2.0]], ["hold"], [3.0], [[1.0, 2.0]]), 10, Lipschitz(0.5, 1))
    assert 29.9 < agent.plan([1, 2]).lower <= 30
    assert agent.predict([7, 7])[0] == "hold"


@pytest.mark.parametrize("region", [None, ([-1, 5], [1, 5])])
def test_a_constant_coordinate(region):
    states = np.column_stack([np.linspace(-1, 1, 50), np.full(50, 5.0)])
    batch = Batch(states, [0] * 50, states[:, 0], states * [0.5, 1])
    lipschitz = Lipschitz(1, 1, reward_range=(-9, 9))
    lower = fit(batch, 2, lipschitz, region=region).plan([0.8, 5]).lower
    assert (1.1 if region is None else -8.3) < lower <= 0.8 + 0.4


def corridor(missing):
    """Each step costs 1 until the state passes 1. Action 0 stands still; action 1 moves 0.3."""
    states, actions = np.linspace(0, 0.98, 100)[:, None], np.arange(100) % 2
    moved = states + 0.3 * actions[:, None]
    ended = moved[:, 0] > 1
    moved[ended & missing] = np.nan
    lipschitz = Lipschitz(1, 0, reward_range=(-1, -1), continues_in=(-np.inf, 1), slopes=[[0]])
    return Batch(states, actions, -np.ones(100), moved, ended), lipschitz


@pytest.mark.parametrize("missing", [False, True])
def test_an_episode_is_proved_to_end_when_that_pays(missing):
    batch, lipschitz = corridor(missing)
    agent = fit(batch, 20, lipschitz)
    assert agent.plan([[0.05], [0.5], [0.9], [1.5]]).lower.tolist() == [-4, -2, -1, -20]
    assert agent.predict([0.5])[0] == 1


def test_an_action_whose_every_transition_ended_nowhere():
    batch = Batch([[0.0], [1.0]], [0, 0], [2.0, 2.0], [[np.nan]] * 2, [True, True])
    lipschitz = Lipschitz(0, 0, continues_in=(0, 1))
    assert fit(batch, 9, lipschitz).plan([[0.5], [3.0]]).lower.tolist() == [2, -np.inf]


def test_a_huge_constant_proves_the_floor_without_nan():
    agent = fit(balance_batch(30), 3, Lipschitz(1e308, 1e308, reward_range=(-1, 1)), 1e5)
    assert agent.plan(SYSTEM.start).lower == -3


def test_too_many_dimensions_name_the_limit_and_the_alternatives():
    system = RandomSystem(0, width=6)
    with pytest.raises(ValueError, match=r"6 state coordinates.*limit of 5.*cgrl.*local-model"):
        fit(system.batch(20), 5, system.lipschitz())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"memory_budget": 10}, "memory_budget is 10 bytes"),
        ({"region": (2, 3)}, "wholly outside continues_in"),
        ({"region": ([0, 0], [1, 1])}, "region is"),
        ({"region": (-1e200, 1)}, "region holds"),
    ],
)
def test_bad_options_are_refused(options, words):
    batch, lipschitz = corridor(False)
    with pytest.raises(ValueError, match=words):
        fit(batch, 5, lipschitz, **options)


def test_saving_and_copying_keep_actions_and_bounds(agent, tmp_path):
    agent.save(tmp_path / "agent.npz")
    starts = awkward_starts(agent.fitted.planner.grid, 300, np.random.default_rng(0))
    ours = agent.plan(starts)
    for other in (load_agent(tmp_path / "agent.npz"), copy.deepcopy(agent)):
        for name in ("actions", "lower", "estimate"):
            assert np.array_equal(getattr(other.plan(starts), name), getattr(ours, name))


@pytest.mark.parametrize("name", ["edges0", "floors", "nearest", "tables", "favourites"])
def test_a_damaged_array_is_refused(name):
    problem = random_task(1).problem
    arrays = Feedback.fit(problem).arrays()
    with pytest.raises(ValueError, match="damaged"):
        Feedback.restore(problem, arrays | {name: arrays[name][..., :0]})


def test_the_number_of_threads_changes_nothing(monkeypatch):
    fits = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        fits.append(fit(balance_batch(2000), 8, BARE, 1e7).fitted.planner.arrays())
    assert all(np.array_equal(fits[0][name], fits[1][name]) for name in fits[0])
