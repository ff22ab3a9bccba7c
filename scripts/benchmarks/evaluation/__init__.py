"""Offline evaluation beside the truth: error, ranking, coverage and time of each method.

`python -m benchmarks.evaluation --help`, in the scripts folder, has options for a part of it.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.continuous.peers import d3rlpy_fqe
from benchmarks.evaluation.cases import Case, cases
from benchmarks.measuring import table
from minmax_agent import MinMaxAgent, evaluate_offline, rank_offline

FIRST_SEED = 200
HEADER = [
    "Task",
    "Method",
    "Batches",
    "Mean absolute error",
    "Rank correlation",
    "Supported",
    "Of those, covered",
    "Their median width",
    "Near the log: median, widest",
    "Differences covered",
    "CPU seconds a policy",
]


def accuracy(case: Case, method: str, seeds: Sequence[int]) -> Sequence[object]:
    """Coverage is for the default alone, as the other methods have no interval of their own."""
    rules, policies = len(case.policies), [*case.policies, *case.near]
    truths = np.array([case.truth(policy) for policy in policies])
    errors, correlations, covered, widths, near, paired, spent = [], [], [], [], [], [], 0.0
    for seed in seeds:
        batch, starts, began = case.batch(seed), case.starts(), _cpu_seconds()
        ranking = rank_offline(
            policies, batch, starts, horizon=case.horizon, method=method, seed=seed
        )
        spent += _cpu_seconds() - began
        estimates = np.array([ranking[i].estimate for i in range(rules)])
        errors.append(np.abs(estimates - truths[:rules]).mean())
        correlations.append(spearmanr(estimates, truths[:rules]).statistic)
        for i in (i for i in ranking if ranking[i].supported):
            covered.append(_holds(ranking[i].interval, truths[i]))
            (widths if i < rules else near).append(np.ptp(ranking[i].interval) / abs(truths[i]))
            if i != ranking.best and ranking[ranking.best].supported:
                gap = truths[i] - truths[ranking.best]
                paired.append(_holds(ranking.from_best[i].interval, gap))
    count, intervals = len(seeds) * len(truths), [""] * 5
    if method == "auto":
        width = f"{np.median(widths):.1%}" if widths else ""
        widest = f"{np.median(near):.1%}, {max(near):.1%}" if near else ""
        intervals = [f"{len(covered)} of {count}", _share(covered), width, widest, _share(paired)]
    name = "default" if method == "auto" else method
    return (
        case.name,
        name,
        len(seeds),
        np.mean(errors),
        np.mean(correlations),
        *intervals,
        spent / count,
    )


def peer_accuracy(case: Case, python: Path, seed: int) -> Sequence[object]:
    truths = np.array([case.truth(policy) for policy in case.policies])
    batch, starts, began = case.batch(seed), case.starts(), _cpu_seconds()
    starts = batch.observations[batch.episode_starts] if starts is None else starts
    estimates = [d3rlpy_fqe(python, p, batch, starts, case.horizon, seed) for p in case.policies]
    scores = np.abs(estimates - truths).mean(), spearmanr(estimates, truths).statistic
    return case.name, "d3rlpy's FQE", 1, *scores, *[""] * 5, (_cpu_seconds() - began) / len(truths)


def own_batch(case: Case, seeds: Sequence[int]) -> Iterator[Sequence[object]]:
    for seed in seeds:
        batch = case.batch(seed)
        agent = MinMaxAgent(seed=seed).fit(batch)
        plain, crossed = (
            evaluate_offline(agent, batch, horizon=case.horizon, seed=seed, cross_fit=choice)
            for choice in (False, True)
        )
        low, high = crossed.interval
        yield (
            case.name,
            case.truth(agent),
            plain.estimate,
            crossed.estimate,
            f"{low:.3g} to {high:.3g}",
        )


def run(
    names: Iterable[str] = (),
    batches: int = 5,
    methods: Sequence[str] = ("auto", "monte-carlo", "fqe"),
    folder: Path | None = None,
    agents: bool = True,
    d3rlpy: Path | None = None,
) -> None:
    """The slow baselines get the first batch alone, so the default has a row for that one too."""
    every, seeds = cases(folder), range(FIRST_SEED, FIRST_SEED + batches)
    chosen = {name: every[name] for name in names or every}

    def rows(case: Case) -> Iterator[Sequence[object]]:
        if "auto" in methods and batches > 1:
            yield accuracy(case, "auto", seeds)
        for method in methods:
            if method == "auto" or not case.batch(seeds[0]).continuous:
                yield accuracy(replace(case, near=()), method, seeds[:1])
            elif method == "fqe" and d3rlpy is not None:
                yield peer_accuracy(case, d3rlpy, seeds[0])

    table("Eight policies on each batch", HEADER, (r for c in chosen.values() for r in rows(c)))
    if agents:
        table(
            "The default agent on its own batch",
            ["Task", "Truth", "Without cross-fitting", "Estimate", "Interval"],
            (
                r
                for n in chosen
                if n in ("bandit", "inventory")
                for r in own_batch(chosen[n], seeds)
            ),
        )


def _cpu_seconds() -> float:
    """Of this process and its finished children."""
    return sum(os.times()[:4])


def _holds(interval: tuple[float, float], truth: float) -> bool:
    return bool(interval[0] - 1e-9 <= truth <= interval[1] + 1e-9)


def _share(flags: list[bool]) -> str:
    return f"{np.mean(flags):.0%}" if flags else ""
