"""Suggested transitions beside as many uniform ones: what they prove, and what they cost."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.feedback import Swaying, uniform_batch
from benchmarks.measuring import table
from minmax_agent import Batch, MinMaxAgent, collect
from minmax_agent.runtime.digits import rounded_down, rounded_up
from minmax_envs.balance import Balance
from minmax_envs.puddle_world import PuddleWorld, sample_states

SEEDS = range(200, 205)
Rows = Iterator[Sequence[object]]
_TIMES = ["Last suggest, s", "The fit before it, s"]


def run() -> None:
    puddle_table()
    feedback_table("Balance", Balance(), (1.5, 1.5), 300, [175] * 4, SEEDS)
    feedback_table("Swaying", Swaying(), (1, 1, 1), 2000, [2000] * 4, SEEDS[:1])


def grown(
    agent: MinMaxAgent, system: Any, batch: Batch, counts: Sequence[int]
) -> tuple[list[str], float, float]:
    """Leave `agent` fitted after all rounds. Returns each fit's floor, and the two `_TIMES`."""
    floors = []
    for count in counts:
        began = time.perf_counter()
        agent.fit(batch)
        fitted = time.perf_counter()
        states, actions = agent.suggest(system.start, count)
        times = time.perf_counter() - fitted, fitted - began
        floors.append(rounded_down(agent.plan(system.start).lower))
        next_states, rewards, terminated = system.transition(states, actions)
        batch += Batch(states, actions, rewards, next_states, terminated)
    return [*floors, rounded_down(agent.fit(batch).plan(system.start).lower)], *times


def puddle_table() -> None:
    world = PuddleWorld()
    agent = MinMaxAgent(25, world.lipschitz)
    cases = [("holed", collect(world, states=sample_states(holed=True)), [100])]
    for seed in SEEDS:
        states = np.random.default_rng(seed).uniform(*world.view, (25, 2))
        cases.append((f"100 uniform, seed {seed}", collect(world, states=states), [1000] * 10))
    cases.append(("100 of a random walk", collect(world, 100, seed=SEEDS[0]), [10_000]))

    def rows() -> Rows:
        grown(agent, world, *cases[-1][1:])  # compiles the kernels
        for name, batch, counts in cases:
            floors, *times = grown(agent, world, batch, counts)
            upper = rounded_up(agent.upper_bound(world.start))
            yield name, f"{len(counts)} × {counts[0]:,}", floors[0], floors[-1], upper, *times

    header = ["First batch", "Suggested", "Lower before", "Lower", "Upper", *_TIMES]
    table("The puddle world, whose best return is 42.45426", header, rows())


def feedback_table(
    name: str,
    system: Any,
    reach: Sequence[float],
    first: int,
    counts: Sequence[int],
    seeds: Sequence[int],
) -> None:
    agent, total = MinMaxAgent(100, system.lipschitz, method="feedback"), first + sum(counts)

    def rows() -> Rows:
        for seed in seeds:
            agent.fit(uniform_batch(system, reach, 3, total, seed))
            uniform = rounded_down(agent.plan(system.start).lower)
            batch = uniform_batch(system, reach, 3, first, seed)
            floors, *times = grown(agent, system, batch, counts)
            yield seed, uniform, ", ".join(floors), *times

    header = ["Seed", f"Lower from {total:,} uniform", "Lower, round by round", *_TIMES]
    table(f"{name}: {first:,} uniform transitions, then {counts} suggested", header, rows())
