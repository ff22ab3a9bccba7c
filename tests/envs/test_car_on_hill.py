import gymnasium as gym
import numpy as np
import pytest
from scipy.integrate import solve_ivp

ENV = gym.make("minmax_envs:minmax/CarOnHill-v0").unwrapped


def height(p):
    return p * p + p if p < 0 else p / np.sqrt(1 + 5 * p * p)


@pytest.mark.parametrize("state", [(-0.5, 0.0), (-0.8, 1.0), (0.2, 1.5), (0.7, -1.0)])
@pytest.mark.parametrize(("action", "force"), [(0, -4), (1, 4)])
def test_a_step_follows_the_papers_equation(state, action, force):
    def rates(_, x, h=1e-4):
        p, s = x
        slope = (height(p + h) - height(p - h)) / (2 * h)
        bend = (height(p + h) - 2 * height(p) + height(p - h)) / h**2
        return s, (force - 9.81 * slope - s * s * slope * bend) / (1 + slope**2)

    exact = solve_ivp(rates, (0, 0.1), state, rtol=1e-8).y[:, -1]
    assert ENV.transition(state, action)[0][0] == pytest.approx(exact, abs=5e-3)  # Euler's error


def test_episodes_end_past_the_edges_and_speeding_over_the_top_loses():
    _, rewards, ended = ENV.transition([(-0.99, -1), (0.99, 1), (0.99, 2.99), (-0.5, 0)], 1)
    assert rewards.tolist() == [-1, 1, -1, 0]
    assert ended.tolist() == [True, True, True, False]
