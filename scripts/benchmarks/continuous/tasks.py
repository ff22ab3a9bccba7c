"""Tasks with `Box` actions: how each batch is logged, and where policies are played."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np

from minmax_agent import Batch, collect, read_batch
from minmax_agent.evaluation.comparison.episodes import Trial


@dataclass(frozen=True)
class Task:
    """A batch is a file, or `size` steps at random or of a controller plus Gaussian noise."""

    name: str
    env: str | Callable[[], gym.Env]
    size: int = 0
    controller: Callable[[np.ndarray], np.ndarray] | None = None
    noise: float = 0.0
    episodes: int = 20
    file: str | None = None

    def make(self) -> gym.Env:
        if isinstance(self.env, str):
            return gym.make(self.env, disable_env_checker=True)
        return self.env()

    def logging_policy(self, seed: int) -> Callable[[np.ndarray], np.ndarray] | None:
        if self.controller is None:
            return None
        rng, box = np.random.default_rng(seed), self.make().action_space
        return lambda x: np.clip(
            self.controller(x) + rng.normal(0, self.noise, box.shape), box.low, box.high
        ).astype(box.dtype)

    def batch(self, seed: int, folder: Path | None = None) -> Batch:
        if self.file:
            return read_batch(folder / self.file, action_space=self.make().action_space)
        return collect(self.make(), self.size, self.logging_policy(seed), seed)

    def returns(self, policy: object, seed: int) -> np.ndarray:
        """Plain sums of rewards, from starts that depend on the seed alone."""
        return Trial.of(self.make, self.episodes).play(policy, seed).returns


class DoubleMassSpringDamper(gym.Env):
    """NeoRL-2's DMSD (Gao et al., 2025): hold two coupled masses at targets that may jump once."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (6,))
    action_space = gym.spaces.Box(-1, 1, (2,))
    coupling = np.array([[-2, 1], [1, -2]])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, (3, 2)) * [[0.25], [0.1], [1.5]]
        self.time = 0
        return self.state.ravel().astype(np.float32), {}

    def step(self, action):
        places, speeds, targets = self.state
        self.time += 1
        if self.time == 50 and self.np_random.random() < 0.5:
            targets = self.np_random.uniform(-1.5, 1.5, 2)
        forces = self.coupling @ (2 * places + 4 * speeds) + 30 * np.clip(action, -1, 1)
        self.state = np.array([places + 0.2 * speeds, speeds + 0.01 * forces, targets])
        reward = -np.log(np.abs(self.state[0] - targets) + 0.01).sum()
        return self.state.ravel().astype(np.float32), reward, False, self.time == 100, {}


class SafetyHalfCheetah(gym.Wrapper):
    """NeoRL-2's HalfCheetah, which shows its position and is fined for speeding."""

    def __init__(self):
        super().__init__(
            gym.make("HalfCheetah-v5", exclude_current_positions_from_observation=False)
        )

    def step(self, action):
        observation, reward, *flags, info = self.env.step(action)
        return observation, -100.0 if info["x_velocity"] > 3.2096 else reward, *flags, info


def land(observation: np.ndarray) -> np.ndarray:
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return heuristic(SimpleNamespace(unwrapped=SimpleNamespace(continuous=True)), observation)


def push_along(observation: np.ndarray, force: float) -> np.ndarray:
    return force * np.sign(observation[1:])


def swing_up(observation: np.ndarray) -> np.ndarray:
    """Pump the pendulum's energy to that of the top, and hold it there."""
    cosine, sine, speed = observation
    if cosine > 0.85:
        return np.array([-10 * sine - 2 * speed])
    return np.array([(speed or 1) * (15 * (1 - cosine) - speed**2 / 2)])


def balance(observation: np.ndarray) -> np.ndarray:
    return np.array([observation @ (0.3, 5.0, 0.4, 0.8)])


TASKS = {
    "dmsd": Task("NeoRL-2 DMSD", DoubleMassSpringDamper, episodes=100, file="neorl2_dmsd.npz"),
    "safety": Task(
        "NeoRL-2 SafetyHalfCheetah", SafetyHalfCheetah, file="neorl2_safety_half_cheetah.npz"
    ),
    "pendulum": Task("Pendulum-v1, 5,000 random", "Pendulum-v1", 5_000, episodes=100),
    "reacher": Task("Reacher-v5, 10,000 random", "Reacher-v5", 10_000, episodes=100),
    "double": Task("InvertedDoublePendulum-v5, 10,000 random", "InvertedDoublePendulum-v5", 10_000),
    "cheetah": Task("HalfCheetah-v5, 200,000 random", "HalfCheetah-v5", 200_000, episodes=10),
    "lander": Task(
        "LunarLanderContinuous-v3, 30,000, heuristic + N(0, 0.7²)",
        "LunarLanderContinuous-v3",
        30_000,
        land,
        0.7,
        episodes=50,
    ),
    "car": Task(
        "MountainCarContinuous-v0, 10,000, 0.3·sign(speed) + N(0, 1)",
        "MountainCarContinuous-v0",
        10_000,
        partial(push_along, force=0.3),
        1.0,
    ),
    "hopper": Task("Hopper-v5, 20,000 random", "Hopper-v5", 20_000),
    "ant": Task("Ant-v5, 10,000 random", "Ant-v5", 10_000, episodes=10),
    "narrow-pendulum": Task(
        "Pendulum-v1, 5,000, a swing-up controller", "Pendulum-v1", 5_000, swing_up, episodes=100
    ),
    "narrow-lander": Task(
        "LunarLanderContinuous-v3, 20,000, heuristic",
        "LunarLanderContinuous-v3",
        20_000,
        land,
        episodes=50,
    ),
    "narrow-pole": Task(
        "InvertedPendulum-v5, 5,000, a linear controller", "InvertedPendulum-v5", 5_000, balance
    ),
}
