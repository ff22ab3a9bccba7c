import copy

import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, MinMaxAgent, load_agent
from tests.agents.kinds import STARTS, fitted

MODES = ["NextStep", "SameStep", "Disabled"]


class Lock(gym.Env):
    """Pays for the action that matches the step's parity. A time limit cuts it off early."""

    observation_space = gym.spaces.Box(0, 9, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward, self.time = float(action == self.time % 2), self.time + 1
        return np.full(1, self.time, np.float32), reward, False, self.time == self.length, {}


@pytest.fixture(scope="module")
def agent():
    times, actions = np.repeat(np.arange(9.0), 2)[:, None], np.tile([0, 1], 9)
    batch = Batch(times, actions, 1.0 * (actions == times[:, 0] % 2), times + 1)
    return MinMaxAgent(4, Lipschitz(1, 1)).fit(batch)


def test_one_environment(agent):
    env, control, ended = Lock(3), agent.controller(), False
    for _ in range(3):
        observation, _ = env.reset()
        for step in range(3):
            observation, reward, _, ended, _ = env.step(control(observation, ended))
            assert (reward, control.plan.step) == (1, step + 1)
    control.reset()
    assert control.plan is None


@pytest.mark.skipif(not hasattr(gym.vector, "AutoresetMode"), reason="one mode before 1.1")
@pytest.mark.parametrize("mode", MODES)
def test_every_autoreset_mode(agent, mode):
    makers = [lambda length=length: Lock(length) for length in (1, 2, 3, 4)]
    envs = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    control, ended = agent.controller(envs), np.zeros(4, bool)
    observations, _ = envs.reset()
    for _ in range(20):
        swallowed = ended & (mode == "NextStep")
        observations, rewards, _, ended, _ = envs.step(control(observations, ended))
        assert (rewards == ~swallowed).all()
        if mode == "Disabled" and ended.any():
            observations, _ = envs.reset(options={"reset_mask": ended})


def test_a_vector_of_stable_baselines(agent):
    vectors = pytest.importorskip("stable_baselines3.common.vec_env")
    envs = vectors.DummyVecEnv([lambda: Lock(3), lambda: Lock(4)])
    control, observations, ended = agent.controller(envs), envs.reset(), False
    for _ in range(10):
        observations, rewards, ended, _ = envs.step(control(observations, ended))
        assert rewards.all()


def test_a_vector_is_not_guessed_at(agent):
    control = agent.controller()
    control(np.zeros((2, 1)))
    with pytest.raises(ValueError, match=r"controller\(envs\)"):
        control(np.ones((2, 1)), [True, False])


@pytest.mark.parametrize("kind", ["cgrl", "trust-region", "feedback", "fqi"])
def test_a_plan_belongs_to_one_fit(kind, tmp_path):
    agent, other = fitted(kind), fitted(kind, 50)
    plan = agent.predict(STARTS)[1]
    agent.save(tmp_path / "agent.npz")
    other.save(tmp_path / "other.npz")
    expected = agent.predict(STARTS, plan)[0].tolist()
    for same in (load_agent(tmp_path / "agent.npz"), copy.deepcopy(agent)):
        assert same.predict(STARTS, copy.deepcopy(plan))[0].tolist() == expected
    for stranger in (other, load_agent(tmp_path / "other.npz"), agent.fit(agent.batch)):
        with pytest.raises(ValueError, match="another agent's plan"):
            stranger.predict(STARTS, plan)
