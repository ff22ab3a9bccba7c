"""All batches here have two coordinates and one action, so the networks compile once."""

import copy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, MinMaxAgent, collect, load_agent

STARTS = np.array([[0.8, 0.0], [-0.5, 0.3], [0.0, -0.4]])


class Slider(gym.Env):
    """A damped mass to be held at 0. The force is `offset` + `unit`·(−1 to 1)."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, unit=1.0, offset=0.0):
        self.unit, self.offset = unit, offset
        self.action_space = gym.spaces.Box(offset - unit, offset + unit, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = self.np_random.uniform(-1, 1, 2) * (1, 0.5), 0
        return self.state, {}

    def step(self, action):
        assert self.action_space.contains(action)
        (place, speed), force = self.state, (action[0] - self.offset) / self.unit
        self.state, self.time = (
            np.array([place + 0.2 * speed, 0.9 * speed + 0.3 * force]),
            self.time + 1,
        )
        return self.state, -abs(place), False, self.time == 20, {}


def controller(state):
    return np.clip([-0.9 * state[0] - 0.8 * state[1]], -1, 1)


def earned(policy, env=None):
    return collect(env or Slider(), 600, policy, seed=99).episode_returns.mean()


@pytest.fixture(scope="module")
def agent():
    return MinMaxAgent().fit(collect(Slider(), 600))


def test_random_steps_teach_more_than_a_good_controller_knows(agent):
    assert agent.method == "ensemble"
    assert not agent.imitates
    assert "gain on imitation" in str(agent)
    assert earned(agent) > earned(controller) > 0.3 * earned(None)


def test_the_estimate_and_the_forecast_are_near_the_truth_and_nothing_is_proved(agent):
    env, plan = Slider(), agent.plan(STARTS[0], steps=3)
    env.state, env.time, total, played = STARTS[0], 0, 0.0, []
    for step in range(400):
        played.append(agent.predict(env.state)[0])
        total += 0.99**step * env.step(played[-1])[1]
    assert plan.estimate == pytest.approx(total, abs=2)
    np.testing.assert_allclose(plan.actions, played[:3], atol=0.1)
    assert plan.lower == -np.inf


def test_units_of_actions_do_not_matter_and_a_second_fit_compiles_nothing(agent, caplog):
    import jax

    env = Slider(unit=4096, offset=1000)
    with jax.log_compiles():
        other = agent.clone().fit(collect(env, 600))
    assert "Compiling" not in caplog.text
    scaled = (other.predict(STARTS)[0] - 1000) / 4096
    np.testing.assert_allclose(scaled, agent.predict(STARTS)[0], atol=1e-6)


def test_the_log_of_one_controller_is_not_made_worse():
    # The action is a linear function of the state, so the log cannot show what it does.
    narrow = MinMaxAgent(20).fit(collect(Slider(), 600, controller))
    assert earned(narrow) > 1.03 * earned(controller)


def test_wild_observations_give_actions_in_the_space(agent):
    actions = agent.predict(np.array([[1e99, -1e99], [0, 1e9], [0, 0]]))[0]
    assert all(Slider().action_space.contains(action) for action in actions)


def test_copies_and_files_act_alike_without_jax(agent, tmp_path):
    agent.save(path := tmp_path / "agent.npz")
    actions = agent.predict(STARTS)[0].tolist()
    assert copy.deepcopy(agent).predict(STARTS)[0].tolist() == actions
    assert load_agent(path).plan(STARTS[0]).estimate == agent.plan(STARTS[0]).estimate
    program = (
        f"import sys, minmax_agent; agent = minmax_agent.load_agent({str(path)!r})\n"
        f"assert agent.predict({STARTS.tolist()})[0].tolist() == {actions}\n"
        "assert not {'jax', 'optax', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("name", ["actor0", "actor2", "gains", "dynamics", "columns"])
def test_a_damaged_file_is_refused(agent, tmp_path, name):
    agent.save(path := tmp_path / "agent.npz")
    arrays = dict(np.load(path))
    arrays[f"planner.{name}"] = arrays[f"planner.{name}"][..., :0]
    np.savez(path, **arrays)
    with pytest.raises(ValueError, match="no usable agent"):
        load_agent(path)


def test_stable_baselines_plays_it(agent):
    evaluation = pytest.importorskip("stable_baselines3.common.evaluation")
    from stable_baselines3.common.monitor import Monitor

    assert evaluation.evaluate_policy(agent, Monitor(Slider()), 5)[0] > 0.6 * earned(None)


def test_labels_are_refused_and_a_clone_chooses_anew(agent):
    labelled = Batch([[0.0], [1.0]], [0, 1], [0.0, 1.0], [[1.0], [0.0]])
    with pytest.raises(ValueError, match=r"needs Box actions.*local-model"):
        MinMaxAgent(method="ensemble").fit(labelled)
    assert agent.clone().fit(labelled).method == "local-model"


def test_three_rows_are_enough_to_act_in_their_range():
    tiny = Batch(STARTS, [[0.1], [0.3], [0.2]], [0.0, 0.0, 0.0], STARTS[::-1], [False, False, True])
    actions = MinMaxAgent(1).fit(tiny).predict(STARTS)[0]
    assert ((actions >= 0.1) & (actions <= 0.3)).all()
