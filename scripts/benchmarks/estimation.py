"""What estimated claims prove, how often their bounds fail, and what estimating costs."""

import time

import gymnasium as gym
import numpy as np

from benchmarks.measuring import table
from benchmarks.tubes import SYSTEMS, logged_batch, true_return, uniform_batch
from minmax_agent import Batch, Lipschitz, MinMaxAgent
from minmax_envs.cart import Cart
from minmax_envs.system import System

SHAPES = (np.sin, np.tanh, lambda s: np.exp(-(s**2)), lambda s: np.logaddexp(0, 2 * s) / 2)


class RandomSystem(System):
    """A linear system, which may be unstable, plus three random ridges.

    It has 1 to 4 coordinates, and 1 or 2 in its action. The reward is a bowl plus the same ridges.
    """

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        d, m = rng.integers(1, 5), rng.integers(1, 3)
        super().__init__(rng.uniform(-0.4, 0.4, d), gym.spaces.Box(-1, 1, (m,), np.float64), None)
        self.linear = np.hstack(
            [0.1 * rng.normal(size=(d, d)) / d**0.5, rng.normal(0, 0.2, (d, m))]
        )
        self.linear[:, :d] += rng.uniform(0.85, 1.0) * np.eye(d)
        self.ridges = rng.normal(0, rng.uniform(0.5, 1.5), (3, d + m)) * (
            rng.random((3, d + m)) < 0.6
        )
        self.phases, self.shapes = rng.normal(size=3), rng.integers(len(SHAPES), size=3)
        self.mixing = rng.normal(0, 0.04, (3, d + 1)) * (rng.random((3, d + 1)) < 0.6)
        self.mixing[:, -1] *= 5

    def _advance(self, states, actions):
        inputs = np.hstack([states, actions])
        sums = inputs @ self.ridges.T + self.phases
        bent = np.column_stack([SHAPES[k](s) for k, s in zip(self.shapes, sums.T, strict=True)])
        bent = bent @ self.mixing
        rewards = 1 - (states**2).mean(axis=1) + bent[:, -1]
        return inputs @ self.linear.T + bent[:, :-1], rewards, np.zeros(len(states), dtype=bool)


def logged(system, count, length, seed):
    """Runs of `length` random actions, from uniform states; longer runs start nearer to 0."""
    rng, space = np.random.default_rng(seed), system.action_space
    states, steps = rng.uniform(-1, 1, (count // length, len(system.start))) / length**0.25, []
    for _ in range(length):
        actions = rng.uniform(space.low, space.high, (len(states), *space.shape))
        following, rewards, _ = system.transition(states, actions)
        steps.append((states, actions, rewards, following))
        states = following
    columns = (np.stack(c, 1).reshape(-1, *c[0].shape[1:]) for c in zip(*steps, strict=True))
    return Batch(*columns, action_space=space)


def fit_and_play(system, horizon, batch):
    """What estimated claims prove, what that policy earns, and the seconds before it can play."""
    start = time.perf_counter()
    claims = Lipschitz.estimate(batch)
    if not (claims.curvature and claims.reward_curvature):
        return -np.inf, 0.0, time.perf_counter() - start
    agent = MinMaxAgent(horizon, claims).fit(batch)
    lower = agent.plan(system.start).lower
    seconds = time.perf_counter() - start
    return lower, true_return(system, agent), seconds


def tasks(seeds=range(100, 102)):
    def rows():
        for name, make, horizon in SYSTEMS:
            for log, draw in (("uniform", uniform_batch), ("random episodes", logged_batch)):
                found = [fit_and_play(make(), horizon, draw(make(), 10_000, k)) for k in seeds]
                least, most = np.min(found, axis=0), np.max(found, axis=0)
                yield name, log, *(f"{least[k]:.2f} to {most[k]:.2f}" for k in (0, 1)), most[2]

    header = "System", "Log", "Proved", "Earned", "Estimate, fit and plan, s"
    table("Estimated claims, from 10,000 transitions", header, rows())


def failures(seeds=range(1_000, 1_200), horizon=10):
    def rows():
        for name, length, own in (
            ("uniform", 1, seeds[::2]),
            ("runs of 10 steps", 10, seeds[1::2]),
        ):
            systems = ((RandomSystem(seed), seed) for seed in own)
            found = [fit_and_play(s, horizon, logged(s, 1_000, length, k)) for s, k in systems]
            lower, earned, _ = np.transpose(found)
            gaps = 100 * (earned - lower) / horizon
            yield (
                name,
                len(own),
                int(np.isfinite(gaps).sum()),
                int((gaps < 0).sum()),
                np.median(gaps),
            )

    header = "Log", "Systems", "Finite bounds", "Failed bounds", "Median gap, % of the horizon"
    table("Estimated claims on random smooth systems, from 1,000 transitions", header, rows())


def run():
    fit_and_play(Cart(), 5, uniform_batch(Cart(), 200, 0))  # compiles
    tasks()
    failures()
