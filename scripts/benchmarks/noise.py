"""Feedback proofs from curvature and under noise: how much they prove, and how often they fail."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.feedback import SEEDS, Outcome, Rows, fitted, true_returns, uniform_batch
from benchmarks.measuring import table
from minmax_agent import Batch, Lipschitz
from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.noise import means, regression
from minmax_agent.errors import OptionError
from minmax_agent.runtime.digits import rounded_down
from minmax_envs.balance import Balance

SIGMA = 0.02
_EPISODES = 1000  # behind each mean return


class NoisyBalance:
    def __init__(self, sigma: float, seed: int) -> None:
        self._system, self._sigma = Balance(), sigma
        self._rng = np.random.default_rng([seed, 1])

    def transition(self, states: Floats, actions: Ints) -> Outcome:
        moved, rewards, ended = self._system.transition(states, actions)
        return moved + self._sigma * self._rng.standard_normal(moved.shape), rewards, ended

    def episodes(self, count: int, length: int = 50) -> Batch:
        """Logged by a linear controller that plays at random in half the steps."""
        states, steps = self._rng.uniform(-0.6, 0.6, (count // length, 2)), []
        for _ in range(length):
            actions = np.rint(1 - states @ [3, 3]).clip(0, 2).astype(np.int64)
            random = self._rng.integers(3, size=len(states))
            actions = np.where(self._rng.random(len(states)) < 0.5, random, actions)
            moved, rewards, _ = self.transition(states, actions)
            steps.append((states, actions, rewards, moved))
            states = moved
        return Batch(*map(np.concatenate, zip(*steps, strict=True)))


def claims(name: str, sigma: float) -> Lipschitz:
    finer = {"curvature": Balance.curvatures, "slopes": {"slopes": Balance.slopes}}
    return replace(Balance().lipschitz, noise=sigma, **finer.get(name, {}))


def run() -> None:
    table(
        f"Balance from (0.5, 0) over 100 steps, on {len(SEEDS)} batches, with 95% confidence",
        ["Claims", "Noise", "Batch", "Proved, least", "Proved, most", "Mean return, least"],
        balance_rows(),
    )
    times()
    table(
        "Bounds above the expected return, on small systems, with 95% confidence",
        ["Radii", "Batches", "Refused", "Failed", "Median of the least gap"],
        coverage_rows(),
    )


def times() -> None:
    table(
        "Seconds for a fit on Balance",
        ["Claims", "Transitions", "Without noise", "With noise", "Time ratio"],
        time_rows(),
    )


def balance_rows() -> Rows:
    cases = [("curvature", 0, 1000, False), ("curvature", SIGMA, 3000, False)]
    cases += [("slopes", SIGMA, 10_000, False), ("curvature", SIGMA, 3000, True)]
    for name, sigma, count, logged in cases:
        proved, earned = [], []
        for seed in SEEDS:
            system, start = NoisyBalance(sigma, seed), Balance().start
            batch = (
                system.episodes(count)
                if logged
                else uniform_batch(system, (1.5, 1.5), 3, count, seed)
            )
            agent, _ = fitted(batch, claims(name, sigma), 100)
            proved.append(agent.plan(start).lower)
            earned.append(true_returns(system, agent, np.tile(start, (_EPISODES, 1))).mean())
        kind = f"{count:,} {'steps of episodes' if logged else 'uniform states'}"
        yield name, sigma, kind, *map(rounded_down, (min(proved), max(proved), min(earned)))


def time_rows() -> Rows:
    def seconds(name: str, sigma: float, count: int) -> float:
        batch = uniform_batch(NoisyBalance(sigma, 0), (1.5, 1.5), 3, count, SEEDS[0])
        return fitted(batch, claims(name, sigma), 100)[1]

    for sigma in (0, SIGMA):  # compile the kernels
        seconds("curvature", sigma, 100)
    for name, count in (("curvature", 3000), ("slopes", 10_000), ("dynamics", 10_000)):
        plain, noisy = (seconds(name, sigma, count) for sigma in (0, SIGMA))
        yield name, count, plain, noisy, noisy / plain


def coverage_rows(batches: int = 500) -> Rows:
    """Expected returns come from quadrature. Half of the batches are one trajectory."""
    sys.path.append(str(Path(__file__).parents[2]))  # the tests run a smaller version
    from tests.noisy import bound_fails

    def trials(count: int) -> Iterator[tuple[bool, float]]:
        for seed in range(1000, 1000 + count):
            try:
                yield bound_fails(seed, 0.95)
            except OptionError:
                continue

    whole = means.sum_radius
    for factor, count in ((1.0, batches), (0.1, batches // 5)):
        with ExitStack() as stack:
            for module in (means, regression):
                shrunk = mock.patch.object(module, "sum_radius", lambda *a, f=factor: f * whole(*a))
                stack.enter_context(shrunk)
            failures, gaps = np.array(list(trials(count))).T
        yield f"× {factor:g}", count, count - len(gaps), int(failures.sum()), np.median(gaps)
