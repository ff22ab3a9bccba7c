import copy
import math

import numpy as np
import pytest

from minmax_agent import Lipschitz, MinMaxAgent, bound_return, load_agent
from minmax_agent.planning.search import TrustRegionSearch
from tests.systems import RandomSystem

METHODS = ("trust-region", "lagrangian", "exact")


def assert_equals_enumeration(system, batch, lipschitz, method, horizon, gamma, tolerance):
    start = system.states(1)[0]
    plan = MinMaxAgent(horizon, lipschitz, method=method, gamma=gamma).fit(batch).plan(start)
    bounds = {
        actions: bound_return(batch, start, actions, lipschitz, method, gamma=gamma).lower
        for actions in system.sequences(horizon)
    }
    assert plan.optimal
    assert plan.lower == pytest.approx(max(bounds.values()), abs=tolerance)
    assert plan.lower == pytest.approx(bounds[tuple(plan.actions)], abs=tolerance)
    assert (batch.actions[plan.transitions] == plan.actions).all()


@pytest.mark.parametrize("seed", range(40))
def test_trust_region_plans_equal_enumeration(seed):
    dynamics, error = (0.0, 0.6, 1.0, 1.5, 1.0)[seed % 5], 0.02 * (seed % 3 == 0)
    system = RandomSystem(seed, 1 + seed % 3, 2 + seed % 2, dynamics)
    system.bonuses[:] = system.phases[:] = 0  # so that no action is plainly best
    lipschitz = Lipschitz(dynamics, (2, 20)[seed % 7 == 0], state_error=error, reward_error=error)
    batch, gamma = system.batch(30 + 10 * seed, error, error), (1, 0.7, 1, 0)[seed // 10]
    assert_equals_enumeration(
        system, batch, lipschitz, "trust-region", 6 - 2 * (seed % 2), gamma, 1e-9
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("method", "horizon"), [("lagrangian", 3), ("exact", 2)])
def test_solver_plans_equal_enumeration(seed, method, horizon):
    system = RandomSystem(seed, 1 + seed % 2)
    system.bonuses[:] = system.phases[:] = 0
    batch = system.batch((12, 300)[seed // 2])
    assert_equals_enumeration(system, batch, system.lipschitz(), method, horizon, 0.9, 1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("horizon", [5, 14])
def test_a_search_cut_short_says_so_and_is_no_worse_than_cgrl(method, horizon):
    system = RandomSystem(5, actions=3)
    system.bonuses[:] = system.phases[:] = 0
    batch, start = system.batch(60), system.states(1)[0]
    options = {} if method == "trust-region" else {"time_limit": 0.1}
    agent = MinMaxAgent(horizon, system.lipschitz(), method=method, search_budget=2, **options)
    plan = agent.fit(batch).plan(start)
    assert not plan.optimal
    assert "cut short" in repr(plan)
    floor = MinMaxAgent(horizon, system.lipschitz()).fit(batch).plan(start).lower
    assert floor - 1e-9 <= plan.lower <= system.true_return(start, plan.actions)


@pytest.mark.parametrize("search_budget", [1, 200])
def test_replanning_keeps_the_first_bound(search_budget):
    system, error = RandomSystem(2, actions=3), 0.02
    agent = MinMaxAgent(
        5,
        system.lipschitz(state_error=error),
        method="trust-region",
        replan=True,
        search_budget=search_budget,
    ).fit(system.batch(300, error))
    starts = system.states(20)
    assert (system.played_returns(agent, starts, 5, 1, error) >= agent.plan(starts).lower).all()


def test_a_search_is_no_worse_than_the_tail_that_it_is_given():
    system = RandomSystem(5, actions=3)
    system.bonuses[:] = system.phases[:] = 0
    batch, starts = system.batch(60), system.states(20)
    best = MinMaxAgent(5, system.lipschitz(), method="trust-region").fit(batch).plan(starts)
    hasty = MinMaxAgent(5, system.lipschitz(), method="trust-region", search_budget=1).fit(batch)
    assert (hasty.plan(starts).lower < best.lower - 1e-3).any()
    assert hasty.fitted.planner.sequences(starts, 5, best.actions).lower == pytest.approx(
        best.lower
    )


def test_a_start_is_searched_once(monkeypatch):
    system, searches, search = RandomSystem(0), [], TrustRegionSearch._search
    monkeypatch.setattr(
        TrustRegionSearch, "_search", lambda *given: searches.append(1) or search(*given)
    )
    agent = MinMaxAgent(3, system.lipschitz(), method="trust-region").fit(system.batch(40))
    starts = np.tile(system.states(2), (50, 1))
    actions, plan = agent.predict(starts)
    assert (actions == plan.actions[:, 0]).all()
    assert (agent.plan(starts[1]).actions == plan.actions[-1]).all()
    assert len(searches) == 2


@pytest.mark.parametrize("method", METHODS)
def test_saved_and_copied_agents_plan_alike(method, tmp_path):
    system = RandomSystem(1)
    agent = MinMaxAgent(2, system.lipschitz(), method=method).fit(system.batch(40))
    agent.save(tmp_path / "agent.npz")
    twins, start = (load_agent(tmp_path / "agent.npz"), copy.deepcopy(agent)), system.states(1)[0]
    for twin in twins:
        assert repr(twin.plan(start)) == repr(agent.plan(start))
        assert twin.plan(start).lower == agent.plan(start).lower


def test_overflow_gives_no_nan():
    agent = MinMaxAgent(400, Lipschitz(10, 2), method="trust-region").fit(RandomSystem(0).batch(20))
    plan = agent.plan([0, 0])
    assert (plan.lower, plan.proved_by) == (-math.inf, "nothing")
    assert math.isfinite(plan.estimate)


@pytest.mark.parametrize(
    ("horizon", "claims", "method", "message"),
    [
        (None, {}, "trust-region", "needs one"),
        (3, {"continues_in": (-9, 9)}, "trust-region", "continues_in"),
        (100, {}, "lagrangian", "too many"),
    ],
)
def test_what_a_search_cannot_honour_is_refused(horizon, claims, method, message):
    system = RandomSystem(0)
    with pytest.raises(ValueError, match=message):
        MinMaxAgent(horizon, system.lipschitz(**claims), method=method).fit(system.batch(20))
