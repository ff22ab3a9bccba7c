"""The time and memory of each kind of work on ten times the rows. Each run has its own process."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait

import numpy as np
import psutil

from benchmarks.feedback import uniform_batch
from benchmarks.measuring import table
from benchmarks.noise import SIGMA, NoisyBalance, claims
from minmax_agent import Batch, Lipschitz, MinMaxAgent, evaluate_offline
from minmax_envs.balance import Balance
from minmax_envs.cart import Cart

COUNTS = 100_000, 1_000_000
Work = Callable[[], object]


def cart_batch(count: int) -> Batch:
    rng, cart = np.random.default_rng(0), Cart()
    states = rng.uniform(*cart.lipschitz.holds_in, (count, 4))
    forces = rng.uniform(-10, 10, (count, 1))
    following, rewards, _ = cart.transition(states, forces)
    return Batch(states, forces, rewards, following, action_space=cart.action_space)


def balance_batch(count: int, sigma: float = 0.0) -> Batch:
    return uniform_batch(NoisyBalance(sigma, 0), (1.5, 1.5), 3, count, 0)


def default_with_noise(count: int) -> Work:
    batch = balance_batch(count, 0.1)
    return lambda: MinMaxAgent().fit(batch)


def default_with_box_actions(count: int) -> Work:
    batch = cart_batch(count)
    return lambda: MinMaxAgent().fit(batch)


def tube(count: int) -> Work:
    batch, cart = cart_batch(count), Cart()
    return lambda: MinMaxAgent(200, cart.lipschitz).fit(batch).plan(cart.start).lower


def feedback_with_noise(count: int) -> Work:
    batch = balance_batch(count, SIGMA)
    return lambda: MinMaxAgent(100, claims("curvature", SIGMA)).fit(batch)


def estimate(count: int) -> Work:
    batch = cart_batch(count)
    return lambda: Lipschitz.estimate(batch)


def suggest(count: int) -> Work:
    agent = MinMaxAgent(25, Balance().lipschitz, method="cgrl").fit(balance_batch(count))
    return lambda: agent.suggest(Balance().start, 1000)


def evaluation(count: int) -> Work:
    batch = balance_batch(count)
    return lambda: evaluate_offline(lambda x: int(x @ (3, 2) < 0) * 2, batch, [0.5, 0], horizon=100)


KINDS = (
    default_with_noise,
    default_with_box_actions,
    tube,
    feedback_with_noise,
    estimate,
    suggest,
    evaluation,
)


def cost(kind: Callable[[int], Work], count: int) -> tuple[float, float]:
    """Seconds, compilation included, and the process's peak in MB, which is sampled."""
    work, process, peak = kind(count), psutil.Process(), 0
    with ThreadPoolExecutor(1) as pool:
        began, running = time.perf_counter(), pool.submit(work)
        while wait([running], timeout=0.01).not_done:
            peak = max(peak, process.memory_info().rss)
    running.result()
    return time.perf_counter() - began, max(peak, process.memory_info().rss) / 1e6


def rows() -> Iterator[Sequence[object]]:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for kind in KINDS:
            small, large = (np.array(pool.submit(cost, kind, n).result()) for n in COUNTS)
            ratios = large / small
            yield kind.__name__.replace("_", " "), large[0], ratios[0], large[1], ratios[1]


def run() -> None:
    header = ["Work", "Time, s", "Time ratio", "Peak, MB", "Memory ratio"]
    table(f"{COUNTS[1]:,} rows, and the ratios to {COUNTS[0]:,}", header, rows())
