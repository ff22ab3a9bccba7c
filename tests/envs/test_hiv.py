import gymnasium as gym
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from minmax_agent import collect
from minmax_agent.models.units import standard_units

ENV = "minmax_envs:minmax/HIV-v0"
HEALTHY = (967839, 621, 76, 6, 415, 353108)


def rates(_, state, first, second):
    t1, t2, i1, i2, v, e = state
    a, b, i = (1 - first) * 8e-7 * v * t1, (1 - 0.34 * first) * 1e-4 * v * t2, i1 + i2
    return (
        1e4 - 0.01 * t1 - a,
        31.98 - 0.01 * t2 - b,
        a - 0.7 * i1 - 1e-5 * e * i1,
        b - 0.7 * i2 - 1e-5 * e * i2,
        70 * (1 - second) * i - 13 * v - a - b,
        1 + 0.3 * i * e / (i + 100) - 0.25 * i * e / (i + 500) - 0.1 * e,
    )


@pytest.fixture(scope="module")
def batch():
    return collect(gym.make(ENV), 600)


def test_a_step_agrees_with_a_stiff_solver(batch):
    for row in (batch[i] for i in range(0, 600, 50)):
        state = row.observations[0]
        drugs = [(0, 0), (0.7, 0), (0, 0.3), (0.7, 0.3)][row.actions[0]]
        truth = solve_ivp(rates, (0, 5), state, "LSODA", args=drugs, rtol=1e-10, atol=1e-10)
        assert row.next_observations[0] == pytest.approx(truth.y[:, -1], rel=1e-4)
        cost = 0.1 * state[4] + 2e4 * drugs[0] ** 2 + 2e3 * drugs[1] ** 2
        assert row.rewards[0] == pytest.approx(1000 * state[5] - cost)


def test_both_steady_states_stay_put_without_drugs():
    env = gym.make(ENV).unwrapped
    states = np.array([env.start, HEALTHY])
    assert env.transition(states, 0)[0] == pytest.approx(states, rel=0.1)


def test_negative_counts_are_refused():
    with pytest.raises(ValueError, match="counts from 0"):
        gym.make(ENV).unwrapped.transition(-np.ones(6), 0)


def test_only_counts_that_span_decades_are_modelled_by_their_logarithm(batch):
    units = standard_units(batch)
    assert units.knees[4] > 0 == units.knees[0]
    states = np.vstack([batch.observations, np.zeros(6)])
    assert units.states(units.points(states)) == pytest.approx(states, rel=1e-6, abs=0.01)
    assert standard_units(batch, linear=True).knees is None
