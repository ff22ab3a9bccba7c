"""Tubes: how much they prove, how fast, and whether any roll-out breaks one."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.measuring import table
from benchmarks.tubes.systems import SwingUp
from minmax_agent import Batch, MinMaxAgent, collect, uniform_states
from minmax_envs.cart import Cart
from minmax_envs.quadrotor import Quadrotor
from minmax_envs.system import System

SEEDS = range(100, 105)
SYSTEMS = ("Swing-up", SwingUp, 100), ("Cart", Cart, 200), ("Planar quadrotor", Quadrotor, 100)
Rows = Iterator[Sequence[object]]


def uniform_batch(system: System, count: int, seed: int) -> Batch:
    states = uniform_states(*system.lipschitz.holds_in, count, seed=seed)
    return collect(system, states=states, seed=seed)


def true_return(system: System, agent: MinMaxAgent) -> float:
    (observation, _), state, total = system.reset(), None, 0.0
    for _ in range(agent.horizon):
        action, state = agent.predict(observation, state)
        observation, reward, *_ = system.step(action)
        total += reward
    return total


def measure(system: System, horizon: int, batches: Iterator[Batch]) -> Sequence[object]:
    """The ranges of the bounds, of the true returns and of the gaps, and the longest time."""
    found = []
    for batch in batches:
        start = time.perf_counter()
        agent = MinMaxAgent(horizon, system.lipschitz).fit(batch)
        lower = agent.plan(system.start).lower
        seconds = time.perf_counter() - start
        truth = true_return(system, agent)
        assert lower <= truth, "a proof failed"
        found.append((lower, truth, 100 * (truth - lower) / horizon, seconds))
    least, most = np.min(found, axis=0), np.max(found, axis=0)
    return *(f"{a:.2f} to {b:.2f}" for a, b in zip(least[:3], most[:3], strict=True)), most[3]


HEADER = "System", "Proved", "Earned", "Gap, % of the horizon", "Fit and plan, s"


def uniform() -> None:
    MinMaxAgent(5, Cart().lipschitz).fit(uniform_batch(Cart(), 200, 0)).plan(Cart().start)
    rows = (
        (name, *measure(make(), steps, (uniform_batch(make(), 2_000, seed) for seed in SEEDS)))
        for name, make, steps in SYSTEMS
    )
    table("Tubes from 2,000 uniform transitions", HEADER, rows)


def run() -> None:
    uniform()
