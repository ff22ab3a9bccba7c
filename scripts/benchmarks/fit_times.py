"""How long the default agent takes to fit and to act."""

import tempfile
from pathlib import Path

from benchmarks.measuring import python, seconds, table
from benchmarks.tasks import ACROBOT, MYOPIC_TASKS, NOISY_TASKS, TASKS, UNTUNED_TASKS, Task
from benchmarks.tasks.returns import SEEDS, cached_batch
from minmax_agent import MinMaxAgent

STACK = 1000
FIT = """
import pathlib, sys, time
from minmax_agent import MinMaxAgent, read_batch
batch, start = read_batch("batch.npz"), time.perf_counter()
MinMaxAgent(gamma={gamma}).fit(batch)
pathlib.Path("result").write_text(f"{{time.perf_counter() - start}} {{'jax' in sys.modules}}")
"""


def fit_times(task: Task) -> tuple[object, ...]:
    """A process's first fit, which loads the kernels and perhaps JAX, and a later one."""
    batch = cached_batch(task, SEEDS[0])
    with tempfile.TemporaryDirectory() as name:
        batch.save(Path(name, "batch.npz"))
        python("-c", FIT.format(gamma=task.gamma), folder=Path(name))
        first, networks = Path(name, "result").read_text().split()
    if networks == "True":
        return task.name, float(first), "", "yes"
    return task.name, float(first), seconds(lambda: MinMaxAgent(gamma=task.gamma).fit(batch), 1), ""


def predicting(task: Task) -> tuple[object, ...]:
    agent = MinMaxAgent().fit(cached_batch(task, SEEDS[0]))
    stack = cached_batch(task, SEEDS[1]).observations[:STACK]
    alone = seconds(lambda: [agent.predict(observation) for observation in stack])
    return task.name, 1e6 * alone / STACK, 1e6 * seconds(lambda: agent.predict(stack), 10) / STACK


def run() -> None:
    header = ["Batch", "`predict`, µs", f"µs per row of {STACK:,}"]
    table("Acting", header, map(predicting, (ACROBOT, NOISY_TASKS[2])))  # also fills the cache
    tasks = TASKS + NOISY_TASKS + MYOPIC_TASKS + UNTUNED_TASKS
    table("Fits", ["Batch", "First, s", "Later, s", "Networks"], map(fit_times, tasks))
