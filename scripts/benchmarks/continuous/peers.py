"""d3rlpy's policies and its offline evaluation, which another Python runs."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from minmax_agent import Batch

_SCRIPTS = Path(__file__).parents[2]


def fit_d3rlpy(
    python: Path, algorithm: str, steps: int, batch: Batch, seed: int
) -> Callable[[np.ndarray], np.ndarray]:
    import torch

    low, high = batch.action_bounds
    with TemporaryDirectory() as folder:
        log, policy = Path(folder, "log.npz"), Path(folder, "policy.pt")
        np.savez(
            log,
            observations=batch.observations.astype(np.float32),
            actions=batch.actions.astype(np.float32),
            rewards=batch.rewards.astype(np.float32),
            terminals=batch.terminated,
            timeouts=np.append(batch.episode_starts[1:], True) & ~batch.terminated,
            low=low,
            high=high,
        )
        _run(python, "d3rlpy_baseline.py", algorithm, log, policy, steps=steps, seed=seed)
        network = torch.jit.load(policy)
    return lambda x: network(torch.tensor(x[None], dtype=torch.float32))[0].detach().numpy()


def d3rlpy_fqe(
    python: Path, policy: Any, batch: Batch, starts: np.ndarray, horizon: int, seed: int
) -> float:
    """FQE looks a step further every 100 updates. It gets twice what the horizon needs."""
    arrays = {
        "states": batch.observations,
        "actions": batch.actions,
        "rewards": batch.rewards,
        "next_states": batch.next_observations,
        "next_actions": policy.predict(batch.next_observations)[0],
        "terminated": batch.terminated,
        "starts": starts,
        "first_actions": policy.predict(starts)[0],
    }
    with TemporaryDirectory() as folder:
        log = Path(folder, "log.npz")
        np.savez(log, **{name: array.astype(np.float32) for name, array in arrays.items()})
        printed = _run(
            python, "d3rlpy_fqe.py", log, horizon=horizon, steps=200 * horizon, seed=seed
        )
    return float(printed.split()[-1])


def _run(python: Path, script: str, *arguments: object, **options: int) -> str:
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = [python, _SCRIPTS / script, *map(str, arguments), *flags]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
