"""d3rlpy's policies, trained by another Python and played here."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from minmax_agent import Batch

_SCRIPT = Path(__file__).parents[2] / "d3rlpy_baseline.py"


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
        command = [python, _SCRIPT, algorithm, log, policy, f"--steps={steps}", f"--seed={seed}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        network = torch.jit.load(policy)
    return lambda x: network(torch.tensor(x[None], dtype=torch.float32))[0].detach().numpy()
