import re

import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import (
    Batch,
    Lipschitz,
    MinMaxAgent,
    bound_return,
    collect,
    evaluate_offline,
    load_agent,
    uniform_states,
)
from minmax_agent.agents.methods import chosen_method
from minmax_agent.claims.polynomial import fit_polynomial
from minmax_envs.balance import Balance
from minmax_envs.cart import Cart

SAID = "estimated from a log, with margin 3"


def sampled(step, reward=lambda x: x[:, 0], count=1_500, width=2):
    x = np.random.default_rng(0).uniform(-1, 1, (count, width))
    return Batch(x, np.zeros(count, dtype=int), reward(x), step(x))


def balance(process=0.0, sensors=0.0, length=1, law="standard_normal"):
    rng, steps = np.random.default_rng(1), []

    def draw():
        return getattr(rng, law)(size=state.shape)

    state = rng.uniform(-1.5, 1.5, (3_000 // length, 2)) / length**0.3
    seen = state + sensors * draw()
    for _ in range(length):
        actions = rng.integers(3, size=len(state))
        state, rewards, _ = Balance().transition(state, actions)
        state = state + process * draw()
        steps.append((seen, actions, rewards, seen := state + sensors * draw()))
    parts = zip(*steps, strict=True)
    return Batch(*(np.stack(part, 1).reshape(-1, *part[0].shape[1:]) for part in parts))


@pytest.fixture(scope="module")
def cart():
    system = Cart()
    batch = collect(system, states=uniform_states(*system.lipschitz.holds_in, 2_000))
    return system, batch, Lipschitz.estimate(batch, margin=3)


def test_a_polynomial_finds_the_derivatives_and_their_zeros():
    z = np.random.default_rng(0).uniform(2, 5, (600, 4))
    fit = fit_polynomial(z, np.sin(z[:, 0]) * z[:, 2] + z[:, 3], np.arange(500), 1e-12)
    gradients, hessians = fit.derivatives(z[500:])
    x, y = z[500:, 0], z[500:, 2]
    assert gradients == pytest.approx(np.c_[np.cos(x) * y, 0 * x, np.sin(x), 1 + 0 * x], abs=1e-6)
    assert hessians[:, 0, 0] == pytest.approx(-np.sin(x) * y, abs=1e-5)
    assert hessians[:, 2, 0] == pytest.approx(np.cos(x), abs=1e-5)
    assert not hessians[:, 1].any()


def test_curvature_is_the_margin_times_the_truth_with_its_zeros(cart):
    system, _, claims = cart
    for name in ("curvature", "reward_curvature"):
        true = np.array(getattr(system.lipschitz, name))
        assert np.array(getattr(claims, name)) == pytest.approx(3 * true, rel=0.1, abs=0)
    assert np.array(claims.holds_in) == pytest.approx(np.array(system.lipschitz.holds_in), rel=0.01)
    assert (claims.state_error, claims.reward_error, claims.reward_range) == (0, 0, None)


def test_a_plan_holds_and_every_result_says_what_it_rests_on(cart, tmp_path):
    system, batch, claims = cart
    MinMaxAgent(20, claims).fit(batch).save(tmp_path / "agent.npz")
    agent = load_agent(tmp_path / "agent.npz")
    assert agent.lipschitz == claims
    state, plan, earned = system.reset()[0], None, 0.0
    for _ in range(20):
        action, plan = agent.predict(state, plan)
        state, reward, *_ = system.step(action)
        earned += reward
    assert earned - 0.2 < plan.lower <= earned
    bounds = bound_return(batch, system.start, plan.actions[:5], claims)
    assert plan.margin == bounds.margin == agent.sensitivity(system.start, [3]).claimed == 3
    for result in (plan, bounds, agent, claims):
        assert SAID in str(result)


def test_an_evaluation_says_so_too():
    batch = sampled(lambda x: 0.9 * x, count=200)
    claims = Lipschitz.estimate(batch, 3)
    found = evaluate_offline([0, 0], batch, [[0.5, 0.0]], lipschitz=claims, method="monte-carlo")
    assert found.lower <= 0.95 <= found.upper < 1.5
    assert SAID in str(found)


@pytest.mark.parametrize("length", [1, 10])
@pytest.mark.parametrize("margin", [1, 2])
def test_the_constants_cover_the_true_ones(length, margin):
    claims = Lipschitz.estimate(balance(length=length), margin)
    scale = np.array(claims.scale)
    stretch = np.linalg.norm(np.array([[1.04, 0.2], [0.2, 1]]) * scale / scale[:, None], 2)
    assert stretch - 1e-3 <= claims.dynamics <= 1 + margin * 0.25
    assert claims.slopes == pytest.approx(margin * np.array([[0.04, 0.2], [0.2, 0]]), rel=0.02)
    assert claims.reward >= 0.99 * scale[0]


def test_units_do_not_matter():
    batch, units = balance(), np.array([1e-6, 1e5])
    moved = [batch.observations * units, batch.actions, batch.rewards * 1e8]
    theirs = Lipschitz.estimate(Batch(*moved, batch.next_observations * units))
    ours = Lipschitz.estimate(batch)
    assert theirs.dynamics == pytest.approx(ours.dynamics, rel=0.01)
    assert theirs.curvature[1][0][0] == pytest.approx(ours.curvature[1][0][0] * 1e17, rel=0.02)


@pytest.mark.parametrize(
    ("rough", "word", "of_states", "of_rewards"),
    [
        (lambda x: np.abs(x - 0.3), "kink", {"curvature"}, {"reward_curvature"}),
        (
            lambda x: x > 0.3,
            "jump",
            {"curvature", "dynamics", "slopes"},
            {"reward_curvature", "reward"},
        ),
    ],
)
def test_a_rough_place_costs_just_the_claims_that_it_breaks(rough, word, of_states, of_rewards):
    every = {"dynamics", "reward", "slopes", "curvature", "reward_curvature"}
    for batch, broken in (
        (sampled(lambda x: np.sin(x) + 0.5 * rough(x[:, [1]]) * [1, 0]), of_states),
        (sampled(np.sin, lambda x: rough(x[:, 1]) + x[:, 0] ** 2), of_rewards),
    ):
        claims = Lipschitz.estimate(batch)
        assert every - claims.claims().keys() == broken
        row = re.search(rf"has a {word}.* near row (\d+)", str(claims))[1]
        assert batch.observations[int(row), 1] == pytest.approx(0.3, abs=0.05)


def test_a_sharp_smooth_bump_is_no_kink():
    claims = Lipschitz.estimate(sampled(np.sin, lambda x: np.exp(-20 * (x**2).sum(axis=1))))
    assert np.diag(claims.reward_curvature) == pytest.approx([80, 80], rel=0.1)


@pytest.mark.parametrize("length", [1, 10])
def test_gaussian_noise_in_the_process_is_told_from_other_noise(length):
    claims = Lipschitz.estimate(balance(process=[0.0, 0.02], length=length))
    assert claims.noise == pytest.approx((0, 0.02), rel=claims.noise_tolerance)
    assert claims.noise_tolerance < 0.1
    assert claims.state_error == 0
    assert claims.curvature[1][0][0] >= 0.2
    assert length > 1 or claims.curvature[1][1][1] == 0  # runs tie the two coordinates together
    for batch, cause in (
        (balance(sensors=0.02, length=length), "sensors"),
        (balance(process=0.02, length=length, law="laplace"), "not Gaussian"),
    ):
        claims = Lipschitz.estimate(batch)
        assert claims.noise is None
        assert claims.state_error * min(claims.scale) > 4 * 0.02
        assert cause in str(claims)


@pytest.mark.parametrize("blank", [False, True])
def test_the_box_that_episodes_end_on_leaving_is_found(blank):
    batch = collect(gym.make("CartPole-v1"), 3_000)
    following = np.where(blank & batch.terminated[:, None], np.nan, batch.next_observations)
    given = batch.observations, batch.actions, batch.rewards, following, batch.terminated
    edge = np.array([np.inf, np.inf, 12 * np.pi / 180, np.inf])
    found = Lipschitz.estimate(Batch(*given)).continues_in
    assert np.array(found) == pytest.approx(np.array([-edge, edge]), abs=2e-3)


def test_claims_that_prove_nothing_still_give_a_policy(tmp_path):
    plain = sampled(lambda x: 0.9 * x, count=300)
    ends = np.abs(plain.next_observations).max(axis=1) < 0.2  # on entering a box
    batch = Batch(plain.observations, plain.actions, plain.rewards, plain.next_observations, ends)
    MinMaxAgent(5, Lipschitz.estimate(batch)).fit(batch).save(tmp_path / "agent.npz")
    agent = load_agent(tmp_path / "agent.npz")
    assert agent.plan([0.5, 0.5]).lower == -np.inf
    assert "no box describes the ends" in str(agent)


@pytest.mark.parametrize(
    ("claims", "width", "horizon", "method"),
    [
        ((), 2, 5, "cgrl"),
        (("holds_in",), 2, 5, "trust-region"),
        (("slopes",), 2, 5, "feedback"),
        (("slopes",), 5, 5, "feedback"),
        (("slopes",), 6, 5, "cgrl"),
        (("noise",), 2, 5, "feedback"),
        (("curvature", "reward_curvature"), 4, 5, "feedback"),
        (("curvature", "reward_curvature"), 5, 5, "tube"),
        (("curvature", "reward_curvature"), 5, None, "feedback"),
        (("curvature", "reward_curvature", "continues_in"), 6, 5, "tube"),
        (("curvature", "holds_in"), 6, 5, "trust-region"),
    ],
)
def test_auto_ignores_no_claim_that_a_method_could_use(claims, width, horizon, method):
    box, square = (-np.ones(width), np.ones(width)), np.ones((width, width))
    values = {"holds_in": box, "continues_in": box, "slopes": square, "noise": 0.1}
    values |= {"curvature": [square] * width, "reward_curvature": square}
    lipschitz = Lipschitz(1, 1, **{name: values[name] for name in claims})
    assert (
        chosen_method("auto", horizon, lipschitz, sampled(np.sin, count=9, width=width)) == method
    )


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match=r"margin is 0\.5"):
        Lipschitz.estimate(sampled(np.sin), 0.5)
    with pytest.raises(ValueError, match="20 distinct transitions of the action 0"):
        Lipschitz.estimate(Batch.concatenate([sampled(np.sin, count=20)] * 5))
    with pytest.raises(ValueError, match="at most 32"):
        Lipschitz.estimate(sampled(np.sin, width=40))


def test_a_kink_under_box_actions_leaves_the_method_that_needs_no_claims():
    x, u = np.random.default_rng(0).uniform(-1, 1, (2, 500, 1))
    batch = Batch(x, u, -np.abs(x[:, 0]), 0.9 * x + 0.1 * u)
    claims = Lipschitz.estimate(batch)
    assert chosen_method("auto", 5, claims, batch) == chosen_method("auto", 5, None, batch)
