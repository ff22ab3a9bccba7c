"""Tubes: how much they prove, and how fast."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np

from benchmarks.measuring import table
from benchmarks.tubes.systems import SpatialQuadrotor, SwingUp
from minmax_agent import Batch, MinMaxAgent, collect, uniform_states
from minmax_agent.bounds.tubes.policy import AffinePolicy
from minmax_envs.cart import Cart
from minmax_envs.quadrotor import Quadrotor
from minmax_envs.system import System

SEEDS = range(100, 105)
SYSTEMS = ("Swing-up", SwingUp, 100), ("Cart", Cart, 200), ("Planar quadrotor", Quadrotor, 100)
COLUMNS = "Proved", "Earned", "Gap, % of the horizon", "Lost at step", "Fit and plan, s"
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


def logged_batch(system: System, count: int, seed: int, pilot: AffinePolicy | None = None) -> Batch:
    """Episodes that stop on leaving `holds_in`.

    Without a `pilot` they start anywhere in that box, and take 50 random actions. With one they
    start within 10% of its half-width from the start, with noise of up to half the largest action.
    """
    rng, rows, space = np.random.default_rng(seed), [], system.action_space
    low, high = np.array(system.lipschitz.holds_in)
    while len(rows) < count:
        state = rng.uniform(low, high)
        state = state if pilot is None else system.start + (state - (low + high) / 2) / 10
        for t in range(50 if pilot is None else len(pilot.actions)):
            action = rng.uniform(space.low, space.high)
            if pilot is not None:
                action = np.clip(pilot.act(t, state) + action / 2, space.low, space.high)
            (following,), (reward,), _ = system.transition(state, action)
            rows.append((state, action, reward, following))
            if ((state := following) != np.clip(following, low, high)).any():
                break
    return Batch(*map(np.array, zip(*rows[:count], strict=True)), action_space=space)


def measure(system: System, horizon: int, batches: Iterable[Batch]) -> Sequence[object]:
    """The ranges of the bounds, of the true returns and of the gaps, and the longest time."""
    found, losses = [], []
    for batch in batches:
        start = time.perf_counter()
        agent = MinMaxAgent(horizon, system.lipschitz).fit(batch)
        plan = agent.plan(system.start)
        seconds, truth = time.perf_counter() - start, true_return(system, agent)
        assert plan.lower <= truth, "a proof failed"
        found.append((plan.lower, truth, 100 * (truth - plan.lower) / horizon, seconds))
        losses += [plan.tube.held] if plan.lost else []
    ends = np.min(found, axis=0), np.max(found, axis=0)
    ranges = (" to ".join(dict.fromkeys(f"{end[j]:.2f}" for end in ends)) for j in range(3))
    return *ranges, losses or "never", ends[1][3]


def uniform() -> None:
    for _, make, _ in SYSTEMS:  # compiles
        measure(make(), 5, [uniform_batch(make(), 200, 0)])
    rows = (
        (name, *measure(make(), steps, (uniform_batch(make(), 2_000, seed) for seed in SEEDS)))
        for name, make, steps in SYSTEMS
    )
    table("Tubes from 2,000 uniform transitions", ("System", *COLUMNS), rows)


def logged() -> None:
    def rows() -> Rows:
        for name, make, steps in SYSTEMS:
            system = make()
            expert = MinMaxAgent(steps, system.lipschitz).fit(uniform_batch(system, 2_000, 0))
            pilots = {"random": None, "noisy controller": expert.plan(system.start).tube.policy}
            for log, pilot in pilots.items():
                batches = (logged_batch(system, 2_000, seed, pilot) for seed in SEEDS)
                yield name, log, *measure(system, steps, batches)

    table("Tubes from 2,000 transitions in episodes", ("System", "Log", *COLUMNS), rows())


def spatial() -> None:
    def rows() -> Rows:
        for torques, shrink in product((False, True), (1.0, 0.5, 0.25)):
            system = SpatialQuadrotor(shrink, torques)
            found = measure(system, 100, [uniform_batch(system, 30_000, SEEDS[0])])
            yield "thrust and torques" if torques else "four rotors", 0.8 * shrink, *found

    table("A quadrotor in space, from 30,000 transitions", ("Actions", "Angles", *COLUMNS), rows())


def run() -> None:
    uniform()
    logged()
    spatial()
