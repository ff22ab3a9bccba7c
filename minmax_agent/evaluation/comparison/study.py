"""Comparing agents fairly: the same batches, and the same starts, for all."""

import copy
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from numpy.typing import ArrayLike

from minmax_agent.arguments import check_count
from minmax_agent.data.batch import Batch
from minmax_agent.data.collecting import checked_spaces, collect
from minmax_agent.data.policies import Policy
from minmax_agent.evaluation.comparison.agents import (
    Agents,
    baseline_agents,
    for_seed,
    measured_objective,
    named,
)
from minmax_agent.evaluation.comparison.checkpoints import (
    Checkpoint,
    describe_environment,
    fingerprint,
    load_run,
    save_run,
)
from minmax_agent.evaluation.comparison.environments import Environments, EnvSource
from minmax_agent.evaluation.comparison.episodes import Trial
from minmax_agent.evaluation.comparison.jobs import run_jobs
from minmax_agent.evaluation.comparison.results import Comparison, Run
from minmax_agent.runtime.files import PathLike
from minmax_agent.runtime.progress import track


@dataclass(frozen=True)
class _Job:
    """Fit `agent` on `batch` and play it; with no agent, play the behaviour policy."""

    empty: Run
    agent: Any
    batch: Batch
    trial: Trial
    behaviour: tuple[Policy | None, float] | None
    keep: bool

    def __call__(self) -> Run:
        try:
            agent = copy.deepcopy(self.agent)  # or every fitted agent would outlive its run
            start = time.perf_counter()
            if agent is not None:
                agent.fit(self.batch)
            fitted = time.perf_counter()
            policy, epsilon = self.behaviour or (agent, 0.0)
            played = self.trial.play(policy, self.empty.seed, epsilon, self.keep)
        except Exception as error:
            return _failed(self.empty, error)
        return replace(
            self.empty,
            returns=played.returns,
            lower=played.lower,
            confidence=played.confidence,
            trajectories=played.trajectories,
            fit_seconds=fitted - start,
            play_seconds=time.perf_counter() - fitted,
        )


def compare(
    agents: Agents,
    env: EnvSource,
    batch_sizes: int | Iterable[int],
    seeds: int | Iterable[int] = 5,
    *,
    policy: Policy | None = None,
    epsilon: float = 0.0,
    batches: Callable[[int, int], Batch] | None = None,
    baselines: Sequence[str] | None = None,
    episodes: int | None = None,
    starts: ArrayLike | None = None,
    horizon: int | None = None,
    gamma: float | None = None,
    keep_trajectories: bool = False,
    checkpoint: PathLike | None = None,
    n_jobs: int = -1,
) -> Comparison:
    """Fit every agent on a batch of each size and seed, and play it in `env`.

    Args:
        agents: a mapping of names to agents, or a list. An agent is anything with `fit` and
            `predict`, and is copied for each run; a function from a seed to an agent also serves.
        env: a Gymnasium environment, its id, or a function that makes it. An environment that
            cannot be copied whole is played itself, one run after another.
        seeds: how many, or which.
        policy, epsilon: the behaviour that logs the batches, as in `collect`.
        batches: a function from a size and a seed to a batch, in place of `collect`.
        baselines: any of "behaviour", "fqi" and "dqn". By default, all that `agents` lacks:
            "behaviour" if it is known, and "dqn" if Stable-Baselines3 is installed and the actions
            are finitely many.
        episodes: per run; 20, or one from each of `starts`.
        starts: (n, d), for an environment that obeys `reset(options={"state": x})`.
        horizon, gamma: of the returns that are measured. By default those of the agents that
            prove bounds, so that `lower` applies; without such agents, plain sums over episodes.
        checkpoint: a folder that names the study and keeps each finished run.
            The same call resumes from it.
        n_jobs: joblib's workers; -1 is all cores, or the whole of an active Dask back end.
    """
    sizes = _distinct(
        "batch_sizes", [batch_sizes] if isinstance(batch_sizes, Integral) else batch_sizes, 1
    )
    if isinstance(seeds, Integral):
        seeds = range(check_count("seeds", seeds))
    seeds = _distinct("seeds", seeds, 0)
    if n_jobs != -1:
        check_count("n_jobs", n_jobs)
    by_name = named(agents)
    envs = Environments.of(env)
    with envs.opened() as (sample,):
        actions = checked_spaces(sample)[1]
    by_name |= baseline_agents(baselines, by_name, batches is None or policy is not None, actions)
    if not by_name:
        raise ValueError("agents and baselines are both empty; pass at least one agent.")
    examples = [for_seed(source, 0) for source in by_name.values()]
    trial = Trial.of(envs, episodes, starts, *measured_objective(examples, horizon, gamma))
    store = None if checkpoint is None else Checkpoint(checkpoint)

    # Batches are made here, in order, so that a policy's own randomness cannot vary with n_jobs.
    cells = [(size, seed) for size in sizes for seed in seeds]
    logs = {
        cell: _batch(*cell, batches, trial, policy, epsilon) for cell in track(cells, "Batches")
    }
    jobs = [
        _Job(
            Run(name, size, seed),
            for_seed(source, seed),
            logs[size, seed],
            trial,
            (policy, epsilon) if source is None else None,
            keep_trajectories,
        )
        for size in sizes
        for name, source in by_name.items()
        for seed in seeds
    ]
    runs = _run_all(jobs, store, 1 if envs.shared else n_jobs)
    return Comparison(runs, trial.horizon, trial.gamma)


def _distinct(name: str, values: Any, least: int) -> list[int]:
    counts = [check_count(name, v, least) for v in values] if isinstance(values, Iterable) else []
    if not counts or len(set(counts)) < len(counts):
        raise ValueError(f"{name} is {values!r}; pass one whole number or more, each once.")
    return counts


def _batch(
    size: int,
    seed: int,
    batches: Callable[[int, int], Batch] | None,
    trial: Trial,
    policy: Policy | None,
    epsilon: float,
) -> Batch:
    if batches is None:
        with trial.envs.opened() as (env,):
            return collect(env, size, policy, seed, epsilon=epsilon)
    batch = batches(size, seed) if callable(batches) else None
    if not isinstance(batch, Batch):
        raise ValueError(f"batches is {batches!r}; pass a function from (size, seed) to a Batch.")
    return batch


def _run_all(jobs: list[_Job], store: Checkpoint | None, n_jobs: int) -> tuple[Run, ...]:
    paths = [] if store is None else [store.path(*settings) for settings in _settings(jobs)]
    runs = {i: run for i, path in enumerate(paths) if (run := load_run(path, jobs[i].empty))}
    pending = {i: job for i, job in enumerate(jobs) if i not in runs}
    for i, result in track(run_jobs(pending, n_jobs), "Comparing", len(pending)):
        run = runs[i] = result if isinstance(result, Run) else _failed(jobs[i].empty, result)
        if run.error is not None:
            logging.getLogger("minmax_agent").warning(
                f"{run.agent} failed on batch size {run.batch_size:,}, seed {run.seed}: {run.error}"
            )
        elif paths:
            save_run(paths[i], run)
    return tuple(runs[i] for i in range(len(jobs)))


def _settings(jobs: list[_Job]) -> list[tuple[object, ...]]:
    """All that decides each job's result."""
    trial = jobs[0].trial
    system = fingerprint(describe_environment(trial.envs))
    scoring = (trial.episodes, trial.starts, trial.horizon, trial.gamma)
    digests = {batch: fingerprint(batch.arrays()) for batch in {job.batch for job in jobs}}
    return [
        (job.empty, job.agent, job.behaviour, job.keep, digests[job.batch], system, scoring)
        for job in jobs
    ]


def _failed(empty: Run, error: Exception) -> Run:
    return replace(empty, error=f"{type(error).__name__}: {error}")
