import itertools

import gymnasium as gym
import numpy as np
import pytest

from minmax_envs.cart import Cart
from minmax_envs.quadrotor import Quadrotor


@pytest.mark.parametrize("make", [Cart, Quadrotor])
def test_the_declared_curvature_is_true_and_nearly_tight(make):
    env, width = make(), len(make().start)
    claims, step = env.lipschitz, 1e-3
    high = np.append(claims.holds_in[1], env.action_space.high) - 2 * step
    points = high * np.random.default_rng(0).choice(np.linspace(-1, 1, 11), (5_000, len(high)))
    declared = np.concatenate([claims.curvature, [claims.reward_curvature]])

    def outputs(shift):
        return np.column_stack(env.transition(*np.split(points + shift, [width], axis=1))[:2])

    for (i, u), (j, v) in itertools.product(enumerate(step * np.eye(len(high))), repeat=2):
        mixed = outputs(u + v) - outputs(u - v) - outputs(v - u) + outputs(-u - v)
        found = np.abs(mixed).max(axis=0) / (2 * step) ** 2
        assert (0.97 * declared[:, i, j] <= found).all()
        assert (found <= declared[:, i, j] + 1e-8).all()


@pytest.mark.parametrize(("action", "force"), [(0, -10), (1, 10), (1, 25)])
def test_the_cart_steps_as_cartpole_does(action, force):
    pole, state = gym.make("CartPole-v1").unwrapped, np.array([0.1, -0.5, 0.1, 0.7])
    pole.reset()
    pole.state = state
    assert Cart().transition(state, [force])[0][0] == pytest.approx(pole.step(action)[0], abs=1e-6)


def test_the_quadrotor_hovers_and_turns():
    env = Quadrotor()
    assert env.step([0, 0])[0] == pytest.approx(env.start)
    assert env.step([2, 1])[0] == pytest.approx([1, -1, 0, 0, 0.15, 0.25])


@pytest.mark.parametrize("action", [0.5, [1, 2, 3], [np.nan, 0]])
def test_a_malformed_action_is_refused(action):
    with pytest.raises(ValueError, match="actions"):
        Quadrotor().step(action)
