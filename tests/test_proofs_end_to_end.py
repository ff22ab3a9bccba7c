"""Proofs as users meet them: a file, a fit, a saved agent, float32 sensors, a vector of systems.

The system is the worst that fits the log: its reward is the lowest that the constants allow, its
dynamics stretch by exactly their constant, and every error is as large as declared.
"""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, MinMaxAgent, load_agent, read_batch
from tests.dense import distances

FORMAT_1 = Path(__file__).parent / "agents" / "format_1"
HORIZON, COUNT = 6, 40
AGENTS = {
    "cgrl": {},
    "replanned": {"replan": True},
    "trust-region": {"method": "trust-region", "search_budget": 30},
    "endless": {"horizon": None, "gamma": 0.3},
    "feedback": {"method": "feedback", "memory_budget": 3e5},
}


class WorstCase:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.width, self.stretch = 1 + seed % 2, rng.choice([0.6, 1.0, 1.3])
        self.error, self.decimals = rng.choice([0.0, 0.0, 0.02]), int(rng.choice([2, 4, 17]))
        self.turns = np.linalg.qr(rng.normal(size=(2, self.width, self.width)))[0]
        self.shifts, self.offset = rng.uniform(-0.2, 0.2, (2, self.width)), rng.choice([0, 30])
        # Logged episodes, from whose very starts the plans lean on the data hardest.
        self.starts = rng.uniform(-0.3, 0.3, (COUNT, self.width))
        self.actions, path = rng.integers(2, size=(HORIZON, COUNT)), [self.starts]
        for actions in self.actions:
            path.append(self.move(path[-1], actions))
        self.states, self.reached = np.vstack(path[:-1]), np.vstack(path[1:])
        self.actions, self.heights = self.actions.ravel(), np.sin(self.states[:, 0])

    def move(self, states, actions):
        turned = np.einsum("nij,nj->ni", self.turns[actions], states)
        return self.stretch * turned + self.shifts[actions]

    def reward(self, states, actions):
        cones = self.heights - distances(states, self.states)
        return np.where(self.actions == actions[:, None], cones, -np.inf).max(axis=1)

    def errors(self, count):
        directions = self.rng.normal(size=(count, self.width))
        return self.error * directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def write(self, path):
        seen = [x + self.offset + self.errors(len(x)) for x in (self.states, self.reached)]
        names = [f"{kind}_{j}" for kind in ("obs", "next_obs") for j in range(self.width)]
        rows = np.column_stack([*seen, self.actions, self.heights])
        header = ",".join([*names, "action", "reward"])
        np.savetxt(path, rows, f"%.{self.decimals}f", ",", header=header, comments="")


class Sensed(gym.Env):
    action_space = gym.spaces.Discrete(2)

    def __init__(self, system, steps):
        self.system, self.steps = system, steps
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (system.width,), np.float32)

    def reset(self, *, seed=None, options=None):
        self.state, self.time = self.system.starts[self.system.rng.integers(COUNT)][None], 0
        return self.observe(), {}

    def step(self, action):
        system, actions = self.system, np.array([action])
        reward, self.time = system.reward(self.state, actions)[0], self.time + 1
        self.state = system.move(self.state, actions) + system.errors(1)
        return self.observe(), reward, False, self.time == self.steps, {}

    def observe(self):
        return (self.state + self.system.offset + self.system.errors(1))[0].astype(np.float32)


@pytest.mark.parametrize("kind", AGENTS)
def test_no_episode_earns_less_than_was_proved(kind, tmp_path):
    gaps = []
    for seed in range(12):
        system = WorstCase(seed)
        system.write(tmp_path / "log.csv")
        claims = Lipschitz(system.stretch, 1, state_error=system.error)
        settings = {"horizon": HORIZON, "lipschitz": claims} | AGENTS[kind]
        MinMaxAgent(**settings).fit(read_batch(tmp_path / "log.csv")).save(tmp_path / "agent.npz")
        agent = load_agent(tmp_path / "agent.npz")
        steps = agent.horizon or 30
        envs = gym.vector.SyncVectorEnv([lambda s=system, n=steps: Sensed(s, n)] * 5)
        control, ended = agent.controller(envs), False
        observations, _ = envs.reset()
        for _ in range(2):
            (lower, upper), earned = agent.bounds(observations), 0.0
            for step in range(steps + 1):  # the last one only resets
                observations, rewards, _, ended, _ = envs.step(control(observations, ended))
                earned += agent.gamma**step * rewards
            assert (lower <= earned + 1e-9).all(), seed
            assert (earned <= upper + 1e-9).all(), seed
            gaps += list(earned - lower)
    assert np.quantile(gaps, 0.1) < (1 if kind == "feedback" else 0.05)


def test_float32_costs_what_its_rounding_can_hide():
    batch = Batch([[1000.0]], [0], [0.0], [[1000.0]])
    agent = MinMaxAgent(20, Lipschitz(2, 1)).fit(batch)
    truth = 1000 - 3e-5  # observed as 1000, and 2^t times farther off at step t
    assert np.float32(truth) == 1000
    assert agent.plan([1000.0]).lower == 0
    assert -200 < agent.plan(np.float32([truth])).lower <= -3e-5 * (2**20 - 1)


def test_a_feedback_proof_is_withdrawn_for_observations_that_it_did_not_allow_for():
    old, start = load_agent(FORMAT_1 / "feedback.npz"), np.array([0.1, -0.3])
    assert old.plan(start).lower > -12
    for agent, dtype in ((old, np.float32), (old.clone().fit(old.batch), np.float16)):
        plan = agent.plan(start.astype(dtype))
        assert plan.lower == -12
        assert "fit again" in plan.lost
    assert agent.plan(start.astype(np.float32)).lower > -12
