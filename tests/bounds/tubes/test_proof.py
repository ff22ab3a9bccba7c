import numpy as np
import pytest
from gymnasium.spaces import Box

from minmax_agent import Batch, Lipschitz, bound_return
from minmax_agent.bounds.tubes import zonotope
from minmax_agent.bounds.tubes.policy import AffinePolicy
from minmax_agent.bounds.tubes.proof import prove_tube
from minmax_agent.claims.smooth import SmoothSystem
from tests.bending import attack, line

FLAT = {"curvature": np.zeros((1, 2, 2)), "reward_curvature": np.zeros((2, 2))}


def regulated(gain, starts, steps=4, precision=0.0, **claims):
    system = SmoothSystem(line(), Lipschitz(**FLAT, **claims), precision=precision)
    gains = np.full((steps, 1, 1), gain)
    policy = AffinePolicy(np.zeros((steps + 1, 1)), np.zeros((steps, 1)), gains, system.action_box)
    return prove_tube(system, policy, np.array(starts, dtype=float)[:, None], 1.0)


@pytest.mark.parametrize("seed", range(25, 37))
def test_no_adversary_breaks_a_tube(seed):
    assert attack(seed, 150).violations == 0


def test_the_adversary_breaks_claims_that_are_too_weak():
    assert all(attack(seed, 150, understated=0.7).violations for seed in (27, 30, 34))


def test_a_linear_loop_is_bounded_exactly():
    tube = regulated(-0.5, [0.2, 0.4])
    assert (tube.lower, tube.upper) == pytest.approx((0.2 * 1.875, 0.4 * 1.875), abs=1e-4)
    assert tube.high[:, 0] == pytest.approx(0.4 * 0.5 ** np.arange(5), abs=1e-4)


def test_the_gains_act_on_a_wrong_observation():
    blind, deadbeat = (regulated(gain, [0, 0], 1, state_error=0.01) for gain in (0.0, -1.0))
    # One carries the start's error on, and the other cancels it but acts on the observation's.
    assert deadbeat.high[1] == pytest.approx(blind.high[1], rel=0.1)
    assert deadbeat.high[1] > 0.02


def test_clipped_actions_stay_in_the_tube():
    tube, states = regulated(-1.0, [-0.5, 2.5]), np.linspace(-0.5, 2.5, 61)
    for t in range(5):
        assert tube.low[t] <= states.min() <= states.max() <= tube.high[t]
        states = states + np.clip(-states, -1, 1)
    assert tube.high[4] < 2


def test_coarse_observations_are_paid_for():
    fine, coarse = (regulated(0.0, [0.5, 0.5], precision=eps) for eps in (0.0, 1e-3))
    assert fine.lower - coarse.lower == pytest.approx(4 * 0.5e-3, rel=0.01)


def test_a_sequence_is_discounted_and_pays_for_errors_in_rewards():
    claims, actions = Lipschitz(**FLAT, reward_error=0.01), [[0.25]] * 3
    bounds = bound_return(line(), [0.1], actions, claims, "tube", gamma=0.5)
    truth = 0.1 + 0.35 / 2 + 0.6 / 4
    assert truth - 0.1 < bounds.lower <= truth - 0.0175 < truth + 0.0175 <= bounds.upper
    assert (bounds.proved_by, bounds.lost) == ("tube", None)


@pytest.mark.parametrize(
    ("limits", "lower", "name"), [((-5, 5), -8.8, "tube"), (None, -np.inf, "nothing")]
)
def test_outside_holds_in_only_the_reward_range_counts(limits, lower, name):
    claims = Lipschitz(**FLAT, holds_in=(-1, 1), reward_range=limits)
    bounds = bound_return(line(), [0.0], [[0.4]] * 5, claims, "tube")
    assert (bounds.lower, bounds.proved_by) == (pytest.approx(lower, abs=1e-4), name)
    assert "at step 3, coordinate 0" in bounds.lost


@pytest.mark.parametrize(("push", "ends"), [(0.6, (0.6, 0.6)), (0.5, (0.5, 1.5))])
def test_an_episode_that_ends_or_may_end_stops_earning(push, ends):
    claims = Lipschitz(**FLAT, continues_in=(-1, 1))
    bounds = bound_return(line(edge=1), [0.0], [[push]] * 6, claims, "tube")
    assert (bounds.lower, bounds.upper) == pytest.approx(ends, abs=1e-4)


def test_errors_that_explode_lose_the_tube_and_overflow_nothing():
    claims = Lipschitz(curvature=np.ones((1, 2, 2)), reward_curvature=np.ones((2, 2)))
    with np.errstate(all="raise", under="ignore"):
        bounds = bound_return(line(2.0), [0.0], [[0.0]] * 200, claims, "tube")
    assert bounds.lower == -np.inf
    assert "without limit" in bounds.lost


def test_a_log_whose_actions_follow_its_states_proves_nothing():
    states = np.linspace(-1, 1, 50)[:, None]
    batch = Batch(states, -states, states[:, 0], 0 * states, action_space=Box(-1, 1, (1,)))
    assert (
        "does not determine" in bound_return(batch, [0.5], [[0.5]], Lipschitz(**FLAT), "tube").lost
    )


def test_a_constant_coordinate_needs_a_claim_on_its_slopes():
    log, point = line(), np.full((200, 1), 0.3)
    states, following = (np.hstack([x, point]) for x in (log.observations, log.next_observations))
    batch = Batch(states, log.actions, log.rewards, following)
    flat = {"curvature": np.zeros((2, 3, 3)), "reward_curvature": np.zeros((3, 3))}
    bare, sloped = (
        bound_return(batch, [0.1, 0.3], [[0.2]] * 3, Lipschitz(**flat, **more), "tube")
        for more in ({}, {"dynamics": 1.5, "reward": 2})
    )
    assert "is constant" in bare.lost
    assert 0.9 - 1e-4 < sloped.lower <= 0.9 <= sloped.upper


def test_forgetting_generators_only_widens_a_zonotope():
    rng = np.random.default_rng(0)
    generators, directions = rng.normal(size=(2, 900)), rng.normal(size=(50, 2))
    reduced = zonotope.plus_box(generators, np.zeros(2))
    assert reduced.shape[1] < 600
    assert (zonotope.radius(directions @ reduced) >= zonotope.radius(directions @ generators)).all()
