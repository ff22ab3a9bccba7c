import copy

import numpy as np
import pytest

from minmax_agent import (
    Batch,
    Lipschitz,
    MinMaxAgent,
    bound_return,
    collect,
    load_agent,
    uniform_states,
)
from minmax_agent.plots.tubes import plot_sensitivity, plot_tube
from minmax_envs.cart import Cart
from minmax_envs.quadrotor import Quadrotor


def sampled(env, count=2_000):
    return collect(env, states=uniform_states(*env.lipschitz.holds_in, count, seed=1), seed=1)


def play(env, agent, start, dtype=np.float64):
    """The return, the path and the plan."""
    path, plan, total = [env.reset(options={"state": start})[0]], None, 0.0
    for t in range(agent.horizon):
        action, plan = agent.predict(path[-1].astype(dtype), plan)
        assert env.action_space.contains(action)
        observation, reward, *_ = env.step(action)
        path, total = [*path, observation], total + agent.gamma**t * reward
    return total, np.array(path), plan


@pytest.fixture(scope="module")
def short():
    env = Cart()
    return env, MinMaxAgent(30, env.lipschitz).fit(sampled(env, 1_000))


@pytest.mark.parametrize(("make", "horizon", "target"), [(Cart, 200, 195), (Quadrotor, 100, 91)])
def test_the_bound_is_within_a_hundredth_of_the_horizon(make, horizon, target):
    env = make()
    agent = MinMaxAgent(horizon, env.lipschitz).fit(sampled(env))
    plan, (truth, path, _) = agent.plan(env.start), play(env, agent, env.start)
    assert (agent.method, plan.proved_by, plan.lost) == ("tube", "tube", None)
    assert max(target, truth - horizon / 100) <= plan.lower <= truth <= plan.tube.upper
    assert plan.estimate == pytest.approx(truth, abs=0.05)
    assert ((plan.tube.low <= path) & (path <= plan.tube.high)).all()


def test_a_pendulum_is_swung_up_by_a_detour():
    angles, rates, torques = (
        np.random.default_rng(0).uniform((-1, -8, -2), (7.3, 8, 2), (1000, 3)).T
    )
    faster = rates + 0.75 * np.sin(angles) + 0.15 * torques
    states, following = np.c_[angles, rates], np.c_[angles + 0.05 * faster, faster]
    claims = Lipschitz(
        curvature=[np.diag([0.0375, 0, 0]), np.diag([0.75, 0, 0])],
        reward_curvature=np.diag([1, 0, 0]),
        holds_in=((-1, -8), (7.3, 8)),
    )
    agent = MinMaxAgent(100, claims).fit(Batch(states, torques, np.cos(angles), following))
    assert agent.plan([np.pi, 0]).lower > 25


def test_float32_observations_change_neither_plan_nor_proof(short):
    env, agent = short
    truth, _, plan = play(env, agent, env.start, np.float32)
    assert agent.plan(env.start).lower == plan.lower <= truth


def test_float16_observations_lower_the_proof(short):
    env, agent = short
    start = env.start.astype(np.float16).astype(np.float64)
    truth, _, plan = play(env, agent, start, np.float16)
    assert plan.lower < agent.plan(start).lower
    assert plan.lower <= truth


def test_a_box_is_proved_for_what_is_played_even_after_saving(short, tmp_path):
    env, agent = short[0], copy.deepcopy(short[1])
    before, (low, high) = agent.plan(env.start).lower, (env.start - 0.02, env.start + 0.02)
    lower = agent.lower_over(low, high)
    assert before - 2 < lower < before <= agent.plan(env.start).lower
    agent.save(tmp_path / "agent.npz")
    loaded = load_agent(tmp_path / "agent.npz")
    assert len(loaded.fitted.planner.kept) == 1
    assert loaded.lower_over(low, high) == pytest.approx(lower, abs=1e-9)
    assert np.array_equal(loaded.plan(env.start).actions, agent.plan(env.start).actions)
    for start in (low, high):
        truth, _, plan = play(env, loaded, start, np.float32)
        assert lower - 1e-9 <= plan.lower <= truth


def test_starts_in_a_region_share_its_tube_and_restart_apart(short):
    env, (low, high) = short[0], (short[0].start - 0.02, short[0].start + 0.02)
    agent = MinMaxAgent(30, env.lipschitz, gamma=0.95, region=(low, high)).fit(short[1].batch)
    starts = uniform_states(low, high, 20)
    assert set(agent.plan(starts).lower) == {lower := agent.lower_over(low, high)}
    assert lower <= min(play(env, agent, start)[0] for start in starts) < lower + 1
    first, plan = agent.predict(starts)
    second, plan = agent.predict(starts, plan, np.arange(20) < 5)
    assert plan.step.tolist() == [1] * 5 + [2] * 15
    assert np.array_equal(first[:5], second[:5])


def test_sensitivity_is_the_same_policy_under_larger_claims(short):
    env, agent = short
    curve = agent.sensitivity(env.start, [4, 1, 2, 1_000])
    assert curve.margins.tolist() == [1, 2, 4, 1_000]
    assert curve.lower[0] == pytest.approx(agent.plan(env.start).lower)
    assert (np.diff(curve.lower) < 0).all()
    assert curve.margin_for(curve.lower[1]) == 2
    assert [bool(reason) for reason in curve.lost] == [False, False, False, True]
    assert "tube lost at step" in repr(curve)
    assert plot_sensitivity(curve).axes[0].lines[0].get_ydata().tolist() == curve.lower[:3].tolist()


def test_the_plot_shows_the_true_path(short):
    env, agent = short
    _, path, plan = play(env, agent, env.start)
    panels = plot_tube(plan, path, names=["x", "v", "θ", "$ω"]).axes
    assert len(panels) == 8
    assert np.array_equal(panels[4].lines[1].get_ydata(), path[:, 2])


def test_a_start_that_cannot_be_held_says_so_and_still_plays(short):
    env, agent = short
    for start, step in (([1.9, 3.0, 0, 0], 0), ([0, 0, 0.45, 2.5], 1), ([1e30, 0, 0, 0], 0)):
        plan = agent.plan(start)
        assert (plan.lower, plan.proved_by) == (-np.inf, "nothing")
        assert f"at step {step}, coordinate" in repr(plan)
        assert env.action_space.contains(agent.predict(start)[0])


def drifting(claims):
    """In 5 dimensions, actions move the first coordinate by ∓0.1, and the rest decay and bend."""
    rng = np.random.default_rng(0)
    states, actions = rng.uniform(-1, 1, (600, 5)), rng.choice(["left", "right"], 600)
    following = np.c_[states[:, 0] + np.where(actions == "left", -0.1, 0.1), np.sin(states[:, 1:])]
    curvature = np.zeros((5, 5, 5))
    curvature[range(1, 5), range(1, 5), range(1, 5)] = 1
    claims = Lipschitz(curvature=curvature, reward_curvature=np.zeros((5, 5)), **claims)
    ended = np.abs(following[:, 0]) > (1 if claims.continues_in else np.inf)
    return states, actions, following, ended, claims


def test_finitely_many_actions_get_the_best_sequence_that_stays_inside():
    states, actions, following, _, claims = drifting({"holds_in": (-1, 1)})
    batch, start = Batch(states, actions, states[:, 0], following), [0.55, 0.5, 0, 0, 0]
    plan = MinMaxAgent(8, claims).fit(batch).plan(start)
    assert plan.actions[:7].tolist() == ["right"] * 4 + ["left", "right", "left"]
    assert plan.lower == pytest.approx(6.4, abs=1e-4)
    assert bound_return(batch, start, plan.actions, claims, "tube").lower == pytest.approx(
        6.4, abs=1e-4
    )


@pytest.mark.parametrize(("reward", "lower"), [(1, 20), (-1, -5)])
def test_an_episode_is_kept_going_or_ended_as_pays_best(reward, lower):
    states, actions, following, ended, claims = drifting({"continues_in": (-1, 1)})
    batch = Batch(states, actions, np.full(600, reward), following, ended)
    assert MinMaxAgent(20, claims).fit(batch).plan([0.55, 0, 0, 0, 0]).lower == pytest.approx(
        lower, abs=1e-4
    )


def test_box_actions_end_a_costly_episode():
    states, actions = np.random.default_rng(0).uniform(-1, 1, (2, 200, 1))
    following, flat = states + 0.2 * actions, np.zeros((2, 2))
    batch = Batch(states, actions, -np.ones(200), following, np.abs(following[:, 0]) > 1)
    claims = Lipschitz(curvature=[flat], reward_curvature=flat, continues_in=(-1, 1))
    assert MinMaxAgent(20, claims).fit(batch).plan([0.5]).lower == pytest.approx(-3, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizon": None}, "needs one"),
        ({"horizon": 10_001}, "past the limit"),
        ({"replan": True}, "replan"),
        ({"memory_budget": 1e6}, "means nothing"),
        ({"region": (-np.inf, 0)}, "finite box"),
        ({"lipschitz": Lipschitz(2, 2)}, "curvature"),
    ],
)
def test_what_cannot_be_honoured_is_refused(short, settings, message):
    env, agent = short
    with pytest.raises(ValueError, match=message):
        MinMaxAgent(**{"horizon": 5, "lipschitz": env.lipschitz, "method": "tube"} | settings).fit(
            agent.batch
        )


@pytest.mark.parametrize("margins", [[], [0], [np.nan], [np.inf], "wide"])
def test_margins_are_positive_numbers(short, margins):
    with pytest.raises(ValueError, match="margins"):
        short[1].sensitivity(short[0].start, margins)
