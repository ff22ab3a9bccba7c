"""The default agent on noisy logs and small ones."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, MinMaxAgent, collect, load_agent
from minmax_agent.models.choice import choose_model

NOISE = np.array([0.01, 0.055, 0.01, 0.085])


def mean_return(agent, env, episodes=5):
    total = 0.0
    for seed in range(episodes):
        (observation, _), over = env.reset(seed=seed), False
        while not over:
            observation, reward, ended, cut, _ = env.step(agent.predict(observation)[0])
            total, over = total + reward, ended or cut
    return total / episodes


def shaky_pole():
    """CartPole with sensor noise, and a fifth column of junk."""
    rng = np.random.default_rng(0)
    return gym.wrappers.TransformObservation(
        gym.make("CartPole-v1"),
        lambda x: np.append(x + NOISE * rng.normal(size=4), rng.normal()),
        gym.spaces.Box(-np.inf, np.inf, (5,), np.float64),
    )


@pytest.fixture(scope="module")
def shaky():
    return MinMaxAgent().fit(collect(shaky_pole(), 4000, seed=7))


def test_it_balances_the_pole_through_sensor_noise_and_junk(shaky):
    assert mean_return(shaky, shaky_pole(), 3) >= 450
    lines = dict(shaky.fitted.planner.describe())
    assert "ensemble" in lines["model"]
    assert (lines["ignored columns"], lines["sensor noise"]) == ("4", "in columns 0, 1, 2, 3")


def test_a_loaded_ensemble_answers_the_same_without_jax(shaky, tmp_path):
    shaky.save(tmp_path / "agent.npz")
    code = """
import sys, minmax_agent
agent, state = minmax_agent.load_agent(sys.argv[1]), [0.0, 0.1, 0.0, 0.2, 1.0]
print(agent.q_values(state).tolist(), agent.plan(state, 9).actions.tolist(), "jax" in sys.modules)
"""
    command, state = [sys.executable, "-c", code, tmp_path / "agent.npz"], [0, 0.1, 0, 0.2, 1]
    expected = shaky.q_values(state).tolist(), shaky.plan(state, 9).actions.tolist()
    assert subprocess.check_output(command, text=True) == "{} {} False\n".format(*expected)
    assert str(load_agent(tmp_path / "agent.npz")).split("\n")[1:] == str(shaky).split("\n")[1:]


def test_a_missing_or_short_array_of_an_ensemble_is_refused(shaky):
    planner, problem = shaky.fitted.planner, shaky.fitted.problem
    arrays = planner.arrays()
    for name in ("columns", "explained", "ensemble", "dynamics", "dynamics1", "outcomes2"):
        without = {key: array for key, array in arrays.items() if key != name}
        for damaged in without, without | {name: arrays[name][..., 1:]}:
            with pytest.raises(ValueError, match="damaged"):
                planner.restore(problem, damaged)


def stock_log(count, rng):
    """Orders of 4u against a demand of Poisson(6). Random orders seldom leave the shelf empty."""
    rows = []
    for step, order in enumerate(rng.integers(6, size=count)):
        stock = rows[-1][3] if step % 100 else rng.integers(21)
        held = min(stock + 4 * order, 40)
        left = max(held - rng.poisson(6), 0)
        rows.append(
            (stock, order, 4 * (held - left) - 8 * order - 8 * (order > 0) - left / 5, left)
        )
    return Batch(*zip(*rows, strict=True))


def test_ordered_labels_share_their_rows_and_shuffled_ones_do_not():
    rng = np.random.default_rng(0)
    log, names = stock_log(5000, rng), rng.permutation(41)
    orders = MinMaxAgent().fit(log).predict(np.arange(41))[0]
    assert orders[:3].min() >= 3  # the best policy orders 5 up to a stock of 3, and nothing from 6
    assert not orders[12:].any()
    states, after = (names[x[:, 0].astype(int)] for x in (log.observations, log.next_observations))
    assert choose_model(Batch(states, log.actions, log.rewards, after)).model.kind == "counts"


@pytest.mark.parametrize("seed", range(3))
def test_an_episode_and_a_half_gives_no_worse_than_the_log(seed):
    env = gym.make("MountainCar-v0")
    agent = MinMaxAgent().fit(collect(env, 300, lambda x: 2 * int(x[1] >= 0), seed, epsilon=0.4))
    assert mean_return(agent, env) > -170  # the log earns -181


def test_clean_logs_load_no_jax_and_networks_train_around_forks():
    code = """
import multiprocessing, sys
import gymnasium as gym, numpy as np
from minmax_agent import MinMaxAgent, collect
from minmax_agent.models.ensemble import fit_ensemble
from minmax_agent.models.units import Transitions

log = collect(gym.make("MountainCar-v0"), 600, lambda x: 2 * int(x[1] > 0), epsilon=0.3)
MinMaxAgent().fit(log)
assert "jax" not in sys.modules

def fit(seed):
    x = np.random.default_rng(0).normal(size=(50, 1))
    logged = Transitions(x, x**2, x[:, 0], np.sin(x), x[:, 0] > 9)
    return fit_ensemble(logged, x[:, 0] > 1, seed, steps=100).dynamics.layers[0].sum()

before = fit(0)
envs = gym.make_vec("CartPole-v1", 2, "async", {"context": "fork"})
envs.reset()
envs.close()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(before == fit(0) == pool.apply(fit, [0]) != fit(1))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=300) == "True\n"
