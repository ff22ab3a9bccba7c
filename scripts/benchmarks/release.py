"""Fit times beside those of another checkout, such as the last release's."""

import argparse
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.cgrl import HORIZON, LOOSE, transitions
from benchmarks.feedback import Swaying, uniform_batch
from benchmarks.measuring import python, table
from benchmarks.tasks import ACROBOT
from minmax_agent import Batch
from minmax_envs.balance import Balance

SEED = 300
FIELDS = "observations", "actions", "rewards", "next_observations", "terminated", "truncated"
# The second fit is timed, so compilation is left out. Only names of the first release are used.
FIT = """
import pathlib, time
import numpy as np
from minmax_agent import Batch, Lipschitz, MinMaxAgent
batch = Batch(*np.load("batch.npz").values())
for rows in batch[:5000], batch:
    wall, cpu = time.perf_counter(), time.process_time()
    agent = MinMaxAgent({settings}).fit(rows)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
lower = agent.plan(batch.observations[0] / 3).lower
pathlib.Path("result").write_text(f"{{wall}} {{cpu}} {{lower}}")
"""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("release").add_argument
    add("--checkout", type=Path, help="a checkout of another commit, which this section needs")


def random_system(width: int, actions: int) -> Batch:
    """5,000 random steps of x′ = 0.9·tanh(Q·x) + b_u, with Q a rotation. It pays −mean(x²)."""
    rng = np.random.default_rng(SEED)
    turn = np.linalg.qr(rng.normal(size=(width, width)))[0]
    pushes, chosen = rng.normal(0, 0.2, (actions, width)), rng.integers(actions, size=(50, 100))
    states = [rng.normal(size=(100, width))]
    for column in chosen:
        states.append(0.9 * np.tanh(states[-1] @ turn) + pushes[column])
    now, then = (np.stack(part, axis=1).reshape(-1, width) for part in (states[:-1], states[1:]))
    last = np.arange(len(now)) % len(chosen) == len(chosen) - 1
    return Batch(now, chosen.T.ravel(), -(now**2).mean(axis=1), then, truncated=last)


def cases() -> Iterator[tuple[str, Batch, str]]:
    for system, reach, count in (Balance(), (1.5, 1.5), 10_000), (Swaying(), (1, 1, 1), 100_000):
        claims = f"Lipschitz({system.lipschitz.dynamics}, 1.0, reward_range=(-1, 1))"
        name = f"Feedback, {type(system).__name__}, {count:,} rows"
        yield (
            name,
            uniform_batch(system, reach, 3, count, SEED),
            f"100, {claims}, method='feedback'",
        )
    yield "Default, 64 coordinates, 5,000 rows", random_system(64, 4), ""
    yield "Default, 500 actions, 5,000 rows", random_system(4, 500), ""
    yield "Default, Acrobot, 20,000 rows", ACROBOT.batch(SEED), ""
    for count, width in (1_000_000, 2), (100_000, 3), (50_000, 6):
        name, settings = f"CGRL, d = {width}, {count:,} rows", f"{HORIZON}, Lipschitz(1, {LOOSE})"
        yield name, Batch(*transitions(count, width)), settings


def rows(other: Path) -> Iterator[Sequence[object]]:
    for name, batch, settings in cases():
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder, "batch.npz"), *(getattr(batch, field) for field in FIELDS))
            found = []
            for root in other.resolve(), Path(__file__).parents[2]:
                path = os.pathsep.join(map(str, (root, root / "envs")))
                python("-c", FIT.format(settings=settings), folder=Path(folder), PYTHONPATH=path)
                found.append([float(word) for word in Path(folder, "result").read_text().split()])
        (wall, cpu, lower), now = found
        yield name, wall, now[0], wall / now[0], cpu / now[1], f"{lower:.9g}", f"{now[2]:.9g}"


def run(options: argparse.Namespace) -> None:
    if options.checkout is not None:
        header = ["Fit", "There, s", "Here, s", "Ratio", "In CPU time", "`lower` there", "Here"]
        table(f"Beside {options.checkout.name}", header, rows(options.checkout))
