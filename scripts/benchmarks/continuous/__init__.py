"""The default agent's returns with `Box` actions, beside the log's, FQI's and d3rlpy's.

One seed of all tasks takes about ten minutes. FQI adds minutes to each task, and d3rlpy half an
hour, so they run only on request.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.continuous.peers import fit_d3rlpy
from benchmarks.continuous.tasks import TASKS
from benchmarks.measuring import seconds, table
from minmax_agent import Batch, FQIAgent, MinMaxAgent

Learner = Callable[[Batch, int], object]  # from a batch and a seed to a policy

LEARNERS: dict[str, Learner] = {
    "default": lambda batch, seed: MinMaxAgent(seed=seed).fit(batch),
    "fqi": lambda batch, seed: FQIAgent(seed=seed).fit(batch),
}
PEERS = ("IQL", "TD3+BC")
# Gao, Tu, Qin, Sun, Chen and Yu, "NeoRL-2" (2025): each method's best setting on the simulator.
PUBLISHED = (
    ("Task", "Log", "BC", "CQL", "TD3+BC", "EDAC", "MOPO", "MOBILE"),
    ("DMSD", 494, 564, 606, 522, 675, 589, 558),
    ("SafetyHalfCheetah", 1769, 1675, 1703, 1630, 1199, 378, -41),
)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("continuous").add_argument
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    add("--seeds", nargs="+", type=int, default=[100, 101, 102])
    add("--learners", nargs="+", choices=[*LEARNERS, *PEERS], default=["default"])
    add("--data", type=Path, help="the folder of the NeoRL-2 files, whose tasks need it")
    add("--d3rlpy", type=Path, help="the Python of a venv with d3rlpy, for IQL and TD3+BC")
    add("--d3rlpy-steps", type=int, default=50_000)


def rows(options: argparse.Namespace) -> Iterator[Sequence[object]]:
    learners = LEARNERS | {
        name: partial(fit_d3rlpy, options.d3rlpy, name, options.d3rlpy_steps) for name in PEERS
    }
    for task in (TASKS[key] for key in options.tasks if options.data or not TASKS[key].file):
        for seed in options.seeds:
            batch = task.batch(seed, options.data)
            for name in options.learners:
                wall, cpu = time.perf_counter(), sum(os.times()[:4])
                policy = learners[name](batch, seed)
                times = time.perf_counter() - wall, sum(os.times()[:4]) - cpu
                played = policy.findings().get("policy", "") if name in LEARNERS else ""
                scores = map(score, (batch.episode_returns, task.returns(policy, seed)))
                yield task.name, seed, f"{name} {played}".strip(), *scores, *times


def score(returns: np.ndarray) -> str:
    return f"{returns.mean():.5g} ± {returns.std(ddof=1) / np.sqrt(len(returns)):.2g}"


def predicting() -> Sequence[float]:
    from stable_baselines3 import SAC

    task = TASKS["pendulum"]
    batch = task.batch(0)[:1000]
    agents = MinMaxAgent().fit(batch), SAC("MlpPolicy", task.make(), buffer_size=1)
    return [
        1e3 * seconds(lambda a=a: [a.predict(x, deterministic=True) for x in batch.observations])
        for a in agents
    ]


def run(options: argparse.Namespace) -> None:
    if options.d3rlpy is None and set(options.learners) & set(PEERS):
        raise SystemExit("IQL and TD3+BC need --d3rlpy.")
    table(
        "Mean return ± standard error. A task's first fit includes compiling",
        ["Batch", "Seed", "Learner", "Log", "Return", "Fit, s", "Fit, CPU s"],
        rows(options),
    )
    table("Published NeoRL-2 returns (Gao et al., 2025)", PUBLISHED[0], PUBLISHED[1:])
    if "pendulum" in options.tasks and "default" in options.learners:
        table("`predict` on one observation, µs", ["Default", "SAC"], [predicting()])
