"""Stable-Baselines3's replay buffer as a log. Its arrays are (rows, n_envs, ...)."""

from typing import Any

import numpy as np

from minmax_agent.arguments import FLOAT32
from minmax_agent.arrays import Array, Flags, Ints
from minmax_agent.data import spaces
from minmax_agent.data.logs.log import Log

# `VecNormalize` rounds a final observation to float32 once or twice, and the buffer cannot tell.
_PRECISION = 2 * FLOAT32


def replay_log(source: Any) -> Log:
    """Return the valid rows of a buffer, or of a model's, one environment after another."""
    buffer = getattr(source, "replay_buffer", source)
    if not hasattr(buffer, "optimize_memory_usage") or not hasattr(buffer, "dones"):
        raise ValueError(
            f"buffer is a {type(source).__name__}; pass a live ReplayBuffer, or the model that "
            "holds it. A saved one is a pickle, which is never loaded here."
        )
    size, shared, space = buffer.buffer_size, buffer.optimize_memory_usage, buffer.observation_space
    # Where observations share one array, the newest next state has overwritten row `pos`.
    rows = (
        (buffer.pos + np.arange(int(shared), size)) % size if buffer.full else np.arange(buffer.pos)
    )
    if not rows.size:
        raise ValueError("buffer holds no steps; fill it first.")

    def column(values: Any, shift: int = 0) -> Array:
        if isinstance(values, dict):
            return np.hstack([column(values[key]).reshape(len(done), -1) for key in space])
        chosen: Array = values[(rows + shift) % size].swapaxes(0, 1).reshape(-1, *values.shape[2:])
        return chosen if chosen.dtype.kind == "f" else chosen.astype(np.float64)

    done = column(buffer.dones) == 1
    following = column(buffer.observations, 1) if shared else column(buffer.next_observations)
    truncated = column(buffer.timeouts) == 1 if buffer.handle_timeout_termination else None
    if shared:
        following[done] = np.nan  # the next episode's first state
    normalised = done.any() and not shared and not spaces.discrete_coordinates(space).all()
    return Log(
        column(buffer.observations),
        _played(column(buffer.actions), buffer.action_space),
        column(buffer.rewards),
        lambda row, role: f"buffer, row {rows[row % len(rows)]}, {role}",
        following,
        done=done,
        truncated=truncated,
        cuts=np.tile(_restarts(source, buffer, rows), buffer.n_envs) if shared else None,
        streams=np.arange(buffer.n_envs).repeat(len(rows)),
        midway=buffer.full and not buffer.handle_timeout_termination,
        source="buffer",
        described={
            "observation_space": space,
            "action_space": buffer.action_space,
            "precision": (_PRECISION * normalised, 0.0),
        },
    )


def _played(stored: Array, space: Any) -> Array:
    """The algorithms store `Box` actions scaled to [-1, 1]; any beyond were stored as they are."""
    low, high = spaces.limits(space)
    if spaces.kind(space) != "Box" or np.abs(stored).max() > 1 or not np.isfinite(high - low).all():
        return stored
    if (low == -1).all() and (high == 1).all():
        return stored
    return np.asarray((low + (stored + 1.0) / 2 * (high - low)).astype(stored.dtype))


def _restarts(source: Any, buffer: Any, rows: Ints) -> Flags:
    """The rows that a later `learn()` flagged as done, in every environment, when it reset them."""
    dones = buffer.dones[rows] == 1
    everywhere: Flags = dones.all(axis=1)
    if 2 * everywhere.sum() > dones.any(axis=1).sum():  # they end together anyway, or there is one
        since = getattr(source, "num_timesteps", -buffer.n_envs) // buffer.n_envs
        everywhere &= np.arange(len(rows))[::-1] == since
    return everywhere
