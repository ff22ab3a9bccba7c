"""Environments with chance, sensor noise or irrelevant columns."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def _unbounded(width: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (width,), np.float64)


class Cluttered(gym.ObservationWrapper):
    """Adds Gaussian sensor `noise`, and `junk` columns of N(0, 1) that matter to nothing.

    Junk is fresh at each step, or keeps the share `memory` of its last value.
    """

    def __init__(self, env: gym.Env, junk: int = 0, noise=0.0, memory: float = 0.0) -> None:
        super().__init__(env)
        self.noise, self.memory, self.junk = np.asarray(noise), memory, np.zeros(junk)
        self.observation_space = _unbounded(env.observation_space.shape[0] + junk)
        self.rng = np.random.default_rng()

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng([seed, 2])
        self.junk = self.rng.normal(size=len(self.junk))
        if options is None:
            return super().reset(seed=seed)
        state = np.asarray(options["state"], dtype=np.float64)  # with its junk
        return state, self.env.reset(seed=seed, options={"state": state[: -len(self.junk)]})[1]

    def observation(self, observation):
        fresh = self.rng.normal(size=len(self.junk))
        self.junk = self.memory * self.junk + np.sqrt(1 - self.memory**2) * fresh
        sensed = observation + self.noise * self.rng.normal(size=len(observation))
        return np.append(sensed, self.junk)


class _Episodic(gym.Env):
    """Starts at `start()`, moves by `move(state, action)`, and is cut off after 100 steps."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = self.start(), 0
        return self.state, {}

    def step(self, action):
        self.state, reward, ended = self.move(self.state, np.asarray(action).tolist())
        self.steps += 1
        return self.state, float(reward), bool(ended), self.steps == 100, {}


class WetChicken(_Episodic):
    """A canoe earns more the nearer it stays to a waterfall. The optimum is 258."""

    observation_space = spaces.Box(0, 5, (2,), np.float64)
    action_space = spaces.Discrete(5)
    strokes = np.array([(0, 0), (-1, 0), (-2, 0), (0, -1), (0, 1)])

    def start(self):
        return np.zeros(2)

    def move(self, state, action):
        current = 0.6 * state[1]
        drift = current + (3.5 - current) * self.np_random.uniform(-1, 1)
        moved = state + self.strokes[action] + (drift, 0)
        moved = np.zeros(2) if moved[0] > 5 else moved.clip(0, 5)
        return moved, moved[0], False


class Inventory(_Episodic):
    """Action u orders 4u items, for a stock of at most 40. Demand is Poisson(6)."""

    observation_space = spaces.Discrete(41)

    def __init__(self, orders: int = 6) -> None:
        self.action_space = spaces.Discrete(orders)

    def start(self):
        return int(self.np_random.integers(21))

    def move(self, state, action):
        stock = min(state + 4 * action, 40)
        sold = min(int(self.np_random.poisson(6)), stock)
        return stock - sold, 4 * sold - 8 * action - 8 * (action > 0) - 0.2 * (stock - sold), False


class Bandit(_Episodic):
    """One step: five features, four arms and a click, whose odds are logistic in the features."""

    observation_space = _unbounded(5)
    action_space = spaces.Discrete(4)

    def __init__(self, seed: int = 0) -> None:
        self.weights = np.random.default_rng(seed).normal(0, 0.6, (5, 4))

    def expected_rewards(self, states):
        return 1 / (1 + np.exp(1 - states @ self.weights))

    def start(self):
        return self.np_random.normal(size=5)

    def move(self, state, action):
        return state, self.np_random.random() < self.expected_rewards(state)[action], True


class SignGuess(_Episodic):
    """x′ = 0.6·x + N(0, 1), whatever the action. Action 1 earns x, and action 0 earns −x."""

    observation_space = _unbounded(1)
    action_space = spaces.Discrete(2)

    def expected_rewards(self, states):
        return states * (-1, 1)

    def start(self):
        return self.np_random.normal(0, 1.25, 1)

    def move(self, state, action):
        return 0.6 * state + self.np_random.normal(), self.expected_rewards(state)[action], False


class GustyPuck(_Episodic):
    """A puck on a table is pushed along either axis, in gusts with heavy tails.

    It earns most near (1, 1). A fall from the table, 4 wide, costs 10 and ends the episode.
    """

    observation_space = _unbounded(4)
    action_space = spaces.Discrete(4)
    pushes = 0.05 * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])

    def start(self):
        return np.append(self.np_random.uniform(-1.5, 1.5, 2), [0, 0])

    def move(self, state, action):
        speed = 0.9 * state[2:] + self.pushes[action] + 0.015 * self.np_random.standard_t(4, 2)
        place = state[:2] + speed
        fell = np.abs(place).max() > 2
        return np.append(place, speed), -10 if fell else np.exp(-np.sum((place - 1) ** 2)), fell


class Machine(_Episodic):
    """Wear from 0 to 59 lowers a machine's output and makes it break. Run, service or replace."""

    observation_space = spaces.Discrete(60)
    action_space = spaces.Discrete(3)

    def start(self):
        return int(self.np_random.integers(60))

    def move(self, state, action):
        if action:
            return (max(state - 8, 0), -4, False) if action == 1 else (0, -25, False)
        if self.np_random.random() < 0.3 * (state / 60) ** 2:
            return 0, -60, False
        output = 10 - state / 6 + self.np_random.normal(0, 3)
        return min(state + int(self.np_random.poisson(2)), 59), output, False


def shaky_pendulum() -> gym.Env:
    """Pendulum-v1 with three torques, sensor noise and three slowly drifting junk columns."""
    torques = np.array([[-2.0], [0.0], [2.0]], dtype=np.float32)
    env = gym.wrappers.TransformAction(
        gym.make("Pendulum-v1"), torques.__getitem__, spaces.Discrete(3)
    )
    return Cluttered(env, junk=3, noise=(0.03, 0.03, 0.15), memory=0.95)


class Greenhouse(_Episodic):
    """A heater of three levels and a vent keep the air near 20°, under random spells of sun."""

    observation_space = spaces.Dict(air=_unbounded(2), sunny=spaces.Discrete(2))
    action_space = spaces.MultiDiscrete([3, 2])

    def start(self):
        return {"air": self.np_random.uniform([10, 0], [30, 1]), "sunny": 0}

    def move(self, state, action):
        (warmth, damp), (heater, vent) = state["air"], action
        warmth += 1.2 * heater + 1.5 * state["sunny"] - (0.08 + 0.15 * vent) * (warmth - 8)
        damp += 0.05 - 0.3 * vent * damp
        air = np.array([warmth, damp]) + self.np_random.normal(0, [0.3, 0.01])
        sunny = state["sunny"] ^ int(self.np_random.random() < 0.1)
        reward = 1 - (air[0] - 20) ** 2 / 16 - air[1] ** 2 - 0.1 * heater
        return {"air": air, "sunny": sunny}, reward, False
