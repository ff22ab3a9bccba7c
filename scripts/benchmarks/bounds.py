"""The bounds on one sequence, and the searches over sequences: how tight they are, and how fast."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import combinations

import cvxpy as cp
import numpy as np

from benchmarks.measuring import seconds, table
from minmax_agent import Batch, Lipschitz, MinMaxAgent, bound_return, collect, uniform_states
from minmax_envs.balance import Balance
from minmax_envs.puddle_world import PuddleWorld, sample_states

METHODS = ("cgrl", "trust-region", "lagrangian", "exact")


def whole_program(batch: Batch, start: np.ndarray, actions: list, lipschitz: Lipschitz) -> float:
    """The value of the semidefinite relaxation, with every constraint handed to CVXPY at once."""
    steps, width = len(actions), batch.width
    states = cp.Variable((width + steps - 1, width + steps - 1), PSD=True)
    rewards = cp.Variable((1 + steps, 1 + steps), PSD=True)
    constraints = [states[:width, :width] == np.eye(width), rewards[0, 0] == 1]

    def state_gaps(t: int, points: np.ndarray) -> cp.Expression:
        if t == 0:
            return ((points - start) ** 2).sum(axis=1)
        i = width + t - 1
        return states[i, i] - 2 * points @ states[i, :width] + (points**2).sum(axis=1)

    def stage_gap(s: int, t: int) -> cp.Expression:
        i, j = width + s - 1, width + t - 1
        return states[i, i] + states[j, j] - 2 * states[i, j] if s else state_gaps(t, start[None])

    for t, action in enumerate(actions):
        rows = batch.actions == action
        gaps, paid = state_gaps(t, batch.observations[rows]), batch.rewards[rows]
        squares = rewards[t + 1, t + 1] - 2 * paid * rewards[0, t + 1] + paid**2
        constraints.append(squares <= lipschitz.reward**2 * gaps)
        if t < steps - 1:
            reached = state_gaps(t + 1, batch.next_observations[rows])
            constraints.append(reached <= lipschitz.dynamics**2 * gaps)
    for s, t in combinations(range(steps if steps > 2 else 0), 2):
        if actions[s] == actions[t]:
            square = rewards[s + 1, s + 1] + rewards[t + 1, t + 1] - 2 * rewards[s + 1, t + 1]
            constraints.append(square <= lipschitz.reward**2 * stage_gap(s, t))
            if t < steps - 1:
                limit = lipschitz.dynamics**2 * stage_gap(s, t)
                constraints.append(stage_gap(s + 1, t + 1) <= limit)
    with warnings.catch_warnings(action="ignore"):  # the table shows how accurate it was
        return cp.Problem(cp.Minimize(cp.sum(rewards[0, 1:])), constraints).solve(cp.CLARABEL)


def true_return(world: Balance | PuddleWorld, actions: np.ndarray) -> float:
    world.reset()
    return sum(world.step(action)[1] for action in actions)


def timed(work: partial, repeats: int = 3) -> tuple:
    results = []
    time = seconds(lambda: results.append(work()), repeats)
    return results[0], time


def balance_batch(count: int, seed: int) -> Batch:
    return collect(Balance(), states=uniform_states([-1.5] * 2, [1.5] * 2, count // 3, seed=seed))


def against_whole_program() -> Iterator[tuple]:
    world, actions = Balance(), [0, 0, 2, 0]
    for seed in (1, 2):
        batch = balance_batch(30_000, seed)
        task = (world.start, actions, world.lipschitz)
        bounds, ours = timed(partial(bound_return, batch, *task, "lagrangian"))
        fresh = seconds(lambda b=batch, task=task: bound_return(b[:], *task, "lagrangian"))
        value, theirs = timed(partial(whole_program, batch, *task), 1)
        yield seed, f"{bounds.lower:.5f}", f"{value:.5f}", ours, fresh, theirs, theirs / ours


def ladder() -> Iterator[tuple]:
    world, actions, batch = Balance(), [0, 0, 2, 0], balance_batch(300, 1)
    for method in METHODS:
        task = (batch, world.start, actions, world.lipschitz, method)
        bounds, time = timed(partial(bound_return, *task), 2)
        yield method, f"{bounds.lower:.4f}", f"{true_return(world, actions):.4f}", time


def puddle() -> Iterator[tuple]:
    world = PuddleWorld()
    batch = collect(world, states=sample_states())
    actions = MinMaxAgent(25, world.lipschitz).fit(batch).plan(world.start).actions
    for method in METHODS[:3]:
        task = (batch, world.start, actions, world.lipschitz, method)
        bounds, time = timed(partial(bound_return, *task), 2)
        agent = MinMaxAgent(25, world.lipschitz, method=method)
        plan, planning = timed(partial(lambda a: a.fit(batch).plan(world.start), agent), 1)
        earned = true_return(world, plan.actions)
        yield (
            method,
            bounds.lower,
            time,
            plan.lower,
            earned,
            "yes" if plan.optimal else "no",
            planning,
        )


def run() -> None:
    table(
        "The four bounds: balance, 300 transitions, T = 4",
        ["Method", "Lower (proved)", "True return", "Both bounds (s)"],
        ladder(),
    )
    table(
        "The Lagrangian bound beside the whole program: balance, 30,000 transitions, T = 4",
        [
            "Seed",
            "Ours",
            "Whole program",
            "Ours, both bounds (s)",
            "With the check of the data (s)",
            "Whole program, lower only (s)",
            "Ratio",
        ],
        against_whole_program(),
    )
    table(
        "The whole puddle sample: 164,836 transitions, T = 25",
        [
            "Method",
            "Lower on CGRL's plan",
            "Both bounds (s)",
            "Lower on its own plan",
            "Its true return",
            "Search complete",
            "Fit and plan (s)",
        ],
        puddle(),
    )
