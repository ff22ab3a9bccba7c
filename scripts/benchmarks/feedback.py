"""Feedback proofs: how much they prove, how fast, and whether any rollout breaks one."""

import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import gymnasium as gym
import numpy as np

from benchmarks.feedback_systems import CartPole, Swaying, true_returns, uniform_batch
from benchmarks.measuring import seconds, table
from minmax_agent import Batch, Lipschitz, MinMaxAgent, collect
from minmax_agent.bounds.digits import rounded_down
from minmax_agent.bounds.horizon import return_range
from minmax_agent.planning.feedback import Feedback
from minmax_envs.balance import Balance

SEEDS = range(100, 105)
Rows = Iterator[Sequence[object]]


def run() -> None:
    warm_up()
    table(
        "Feedback proofs over 100 steps, where no return exceeds 100",
        [
            "System",
            "Transitions",
            "Seed",
            "Cells",
            "Proved",
            "True return",
            "Fit, s",
            "predict, µs",
        ],
        unstable_rows(),
    )
    table(
        "CartPole-v1: survival for 500 steps",
        ["Batch", "Proved from every reset", "Share of the region", "Least of the true returns "
         "from there", "Fit, s", "predict, µs"],
        cartpole_rows(),
    )  # fmt: skip
    table(
        "Rollouts against the policy, on random systems",
        ["Systems", "Rollouts", "With a proof above the trivial floor", "Violations"],
        attack_rows(),
    )


def warm_up() -> None:
    """Compile the kernels, so that no row pays for it."""
    system = CartPole()
    batch = uniform_batch(system, (1, 1, 0.2, 1), 2, 5000, 0)
    fitted(batch, system.lipschitz(0.21, 1), 100, memory_budget=1e6)


def fitted(
    batch: Batch, lipschitz: Lipschitz, horizon: int, **options: float
) -> tuple[MinMaxAgent, float]:
    began = time.perf_counter()
    agent = MinMaxAgent(horizon, lipschitz, method="feedback", **options).fit(batch)
    return agent, time.perf_counter() - began


def predict_microseconds(agent: MinMaxAgent, start: np.ndarray) -> float:
    _, plan = agent.predict(start)
    return 1e3 * seconds(lambda: [agent.predict(start, plan) for _ in range(1000)])


def unstable_rows() -> Rows:
    cases = [(Balance(), (1.5, 1.5), 10_000, seed) for seed in SEEDS]
    cases += [(Swaying(), (1, 1, 1), 100_000, seed) for seed in SEEDS[:2]]
    for system, reach, count, seed in cases:
        agent, took = fitted(uniform_batch(system, reach, 3, count, seed), system.lipschitz, 100)
        yield (
            type(system).__name__,
            count,
            seed,
            agent.fitted.planner.grid.size,
            rounded_down(agent.plan(system.start).lower),
            f"{true_returns(system, agent, system.start[None])[0]:.2f}",
            took,
            predict_microseconds(agent, system.start),
        )


def cartpole_rows() -> Rows:
    system, reach = CartPole(), (2.4, 2, 0.21, 2)
    batches = {
        f"{count:,} uniform states": uniform_batch(system, reach, 2, count, SEEDS[0])
        for count in (10_000, 1_000_000)
    }
    batches["200,000 random steps"] = collect(gym.make("CartPole-v1"), 200_000, seed=SEEDS[0])
    for name, batch in batches.items():
        rate = float(np.abs(batch.observations[:, 3]).max())
        agent, took = fitted(batch, system.lipschitz(0.21, rate), 500)
        planner = agent.fitted.planner
        starts = np.random.default_rng(0).uniform(planner.grid.low, planner.grid.high, (5000, 4))
        proved = planner.lower(starts) == 500
        yield (
            name,
            rounded_down(agent.lower_over(-0.05, 0.05)),
            f"{proved.mean():.0%}",
            true_returns(system, agent, starts[proved]).min() if proved.any() else "",
            took,
            predict_microseconds(agent, np.zeros(4)),
        )


def attack_rows(systems: int = 200, each: int = 500) -> Rows:
    sys.path.append(str(Path(__file__).parents[2]))  # the tests run a smaller version
    from tests.adversary import attacked_returns, awkward_starts, random_task, violations

    informative = broken = 0
    for seed in range(1000, 1000 + systems):
        task = random_task(seed, transitions=1500, memory_budget=4e6)
        problem, planner = task.problem, Feedback.fit(task.problem)
        starts = awkward_starts(planner.grid, each, np.random.default_rng(seed))
        lower = planner.lower(starts)
        broken += violations(lower, attacked_returns(task, planner, starts, planner.lower))
        floor, _ = return_range(problem.lipschitz, problem.horizon, problem.gamma)
        informative += int((lower > floor).sum())
    yield systems, systems * each, informative, broken
