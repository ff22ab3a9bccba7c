"""Whole CGRL fits, from raw arrays and with the check of the constants, beside the alternatives."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numba
import numpy as np
from scipy.spatial import cKDTree

from benchmarks.measuring import seconds, table
from minmax_agent import Batch, Lipschitz, MinMaxAgent
from minmax_agent.arrays import Array, Floats
from minmax_agent.runtime.threads import run_chunks

HORIZON = 25
LOOSE, TIGHT = 15.0, 5.0
SLICE = 2000  # queries on which a large dense sweep is timed
SEED = 2027

Columns = tuple[Floats, Array, Floats, Floats]
Row = tuple[object, ...]

# Everything that lets a maximum be vectorised: the baseline meets no inf or NaN.
dense_kernel = numba.njit(nogil=True, fastmath=True)


def transitions(count: int, width: int, layout: str = "uniform", drift: bool = True) -> Columns:
    """Four translations of length 0.1, and ρ = sin(5·Σx/√d).

    Random ones carry the state out of the data, which makes later stages as steep as their cones.
    Without `drift`, the last two undo the first two.
    """
    rng = np.random.default_rng(SEED)
    moves = rng.normal(size=(4, width))
    moves *= 0.1 / np.linalg.norm(moves, axis=1, keepdims=True)
    moves = moves if drift else np.vstack([moves[:2], -moves[:2]])
    states, actions = rng.random((count, width)), rng.integers(0, 4, count)
    if layout == "trajectories":
        steps = moves[actions].reshape(-1, HORIZON, width)
        states = (states[::HORIZON, None] + steps.cumsum(axis=1) - steps).reshape(count, width)
    elif layout == "clusters":
        states = states[rng.integers(0, 20, count)] + 0.02 * rng.normal(size=states.shape)
    elif layout == "duplicates":
        states = states[rng.integers(0, count // 100, count)]
    return states, actions, np.sin(5 * states.sum(axis=1) / width**0.5), states + moves[actions]


def fit(columns: Columns, reward: float = LOOSE, horizon: int = HORIZON) -> MinMaxAgent:
    return MinMaxAgent(horizon, Lipschitz(1.0, reward)).fit(Batch(*columns))


@dense_kernel
def _highest(heights: Floats, slope: float, distances: Floats) -> float:
    best = -1e300
    for k in range(len(heights)):
        value = heights[k] - slope * distances[k]
        best = value if value > best else best
    return best


@dense_kernel
def _streamed(by_column: Floats, heights: Floats, slope: float, queries: Floats) -> Floats:
    values, squares = np.empty(len(queries)), np.empty(len(heights))
    for q in range(len(queries)):
        squares[:] = 0
        for j in range(len(by_column)):
            for k in range(len(heights)):
                squares[k] += (by_column[j, k] - queries[q, j]) ** 2
        values[q] = _highest(heights, slope, np.sqrt(squares, squares))
    return values


@dense_kernel
def _stored(heights: Floats, slope: float, distances: Floats) -> Floats:
    return np.array([_highest(heights, slope, distances[q]) for q in range(len(distances))])


@dense_kernel
def _in_one_call(by_column: Floats, rewards: Floats, ends: Floats) -> Floats:
    """A whole dense fit that keeps all n² distances and never returns to Python."""
    count = len(rewards)
    distances, heights = np.zeros((count, count)), np.empty((HORIZON, count))
    for q in range(count):
        row = distances[q]
        for j in range(len(by_column)):
            coordinate = ends[q, j]
            for k in range(count):
                row[k] += (by_column[j, k] - coordinate) ** 2
        np.sqrt(row, row)
    heights[0] = rewards
    for steps in range(1, HORIZON):
        for q in range(count):
            later = _highest(heights[steps - 1], LOOSE * steps, distances[q])
            heights[steps, q] = rewards[q] + later
    return heights


def compiled_viterbi(columns: Columns) -> Floats:
    return _in_one_call(columns[0].T.copy(), columns[2], columns[3])


def streamed_viterbi(columns: Columns) -> float:
    """Seconds of a dense fit that works out each distance as it goes, scaled from a slice."""
    states, _, rewards, ends = columns
    sweep, queries = partial(_streamed, states.T.copy(), rewards, LOOSE), ends[:SLICE]
    chunk = max(2_000_000 // states.size, 1)
    once = seconds(lambda: run_chunks(lambda a, b: sweep(queries[a:b]), len(queries), chunk))
    return once * (HORIZON - 1) * len(ends) / len(queries)


def stored_viterbi(columns: Columns) -> Floats:
    """A dense fit that keeps all n² distances, from one matrix product."""
    states, _, rewards, ends = columns
    distances = ends @ (-2 * states.T)
    distances += (states**2).sum(axis=1)
    distances += (ends**2).sum(axis=1)[:, None]
    np.sqrt(np.abs(distances, out=distances), out=distances)

    def sweep(heights: Floats, slope: float, start: int, stop: int) -> Floats:
        return _stored(heights, slope, distances[start:stop])

    heights = rewards
    for steps in range(1, HORIZON):
        work = partial(sweep, heights, LOOSE * steps)
        heights = rewards + np.concatenate(run_chunks(work, len(ends), 2_000_000 // len(ends)))
    return heights


def against_yardstick(drift: bool) -> Iterator[Row]:
    for count, width in [(100_000, 2), (300_000, 2), (100_000, 3), (50_000, 6)]:
        columns = transitions(count, width, drift=drift)
        yardstick = 24 * seconds(partial(cKDTree(columns[0]).query, columns[3], workers=-1), 5)
        loose, tight = (seconds(partial(fit, columns, reward)) for reward in (LOOSE, TIGHT))
        dense = streamed_viterbi(columns)
        yield count, width, loose, tight, loose / yardstick, tight / yardstick, dense / loose


def against_dense() -> Iterator[Row]:
    for count, width in [(1000, 2), (1000, 32), (5000, 32), (20_000, 32)]:
        columns, repeats = transitions(count, width), max(60_000 // count, 2)
        whole = (stored_viterbi, compiled_viterbi) if count <= 1000 else (stored_viterbi,)
        times = [seconds(partial(viterbi, columns), repeats) for viterbi in whole]
        dense = min(*times, streamed_viterbi(columns))
        ours = seconds(partial(fit, columns), repeats)
        yield count, width, 1e3 * ours, 1e3 * dense, ours / dense


def across_layouts() -> Iterator[Row]:
    layouts = ("uniform", "trajectories", "clusters", "duplicates")
    for name, reward in (("loose", LOOSE), ("tight", TIGHT)):
        times = [seconds(partial(fit, transitions(100_000, 2, each), reward)) for each in layouts]
        yield name, times[0], *(time / times[0] for time in times[1:])


def cost(count: int, horizon: int, drift: bool) -> Floats:
    """The seconds of a fit, and the peak megabytes of its arrays."""
    work = partial(fit, transitions(count, 2, drift=drift), LOOSE, horizon)
    elapsed = seconds(work, 2 if count * horizon > 10**7 else 3)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([elapsed, peak / 1e6])


def as_it_grows(drift: bool) -> Iterator[Row]:
    small, middling = cost(100_000, HORIZON, drift), cost(300_000, HORIZON, drift)
    for count, horizon, before in [
        (10**6, HORIZON, small),
        (3 * 10**6, HORIZON, middling),
        (100_000, 10 * HORIZON, small),
    ]:
        after = cost(count, horizon, drift)
        yield count, horizon, *after.tolist(), *(after / before).tolist()


def run() -> None:
    fit(transitions(10_000, 2))
    for drift, moves in ((False, "opposed moves"), (True, "drifting moves")):
        table(
            f"CGRL fits, T = 25, {moves}, beside 24 passes of cKDTree.query",
            ("n", "d", "Loose (s)", "Tight (s)", "Loose / yardstick", "Tight / yardstick",
             "Dense / loose (dense timed on a slice and scaled)"),
            against_yardstick(drift),
        )  # fmt: skip
        header = ("n", "T", "Fit (s)", "Peak of arrays (MB)", "Time ratio", "Memory ratio")
        table(
            f"Ten times the data or the horizon, d = 2, loose, {moves}", header, as_it_grows(drift)
        )
    table(
        "Small or wide batches, beside the fastest of three dense fits",
        ("n", "d", "Fit (ms)", "Dense (ms)", "Fit / dense"),
        against_dense(),
    )
    table(
        "Other layouts of 100,000 states, d = 2, as multiples of the uniform one",
        ("Constant", "Uniform (s)", "Trajectories", "Clusters", "Duplicates"),
        across_layouts(),
    )
