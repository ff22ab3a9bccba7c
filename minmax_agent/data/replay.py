"""Stable-Baselines3's replay buffer as a log. Its arrays are (rows, n_envs, ...)."""

from typing import Any

import numpy as np

from minmax_agent.arrays import Array
from minmax_agent.data.log import Log


def replay_log(buffer: Any) -> Log:
    """Return the valid rows, oldest first, one environment after another."""
    _check(buffer)
    size, shared = buffer.buffer_size, buffer.optimize_memory_usage
    # Where observations share one array, the newest next state has overwritten row `pos`.
    rows = (
        (buffer.pos + np.arange(int(shared), size)) % size if buffer.full else np.arange(buffer.pos)
    )

    def column(values: Array, shift: int = 0) -> Array:
        chosen: Array = values[(rows + shift) % size].swapaxes(0, 1).reshape(-1, *values.shape[2:])
        return chosen if chosen.dtype.kind == "f" else chosen.astype(np.float64)

    done = column(buffer.dones) == 1
    following = column(buffer.observations, 1) if shared else column(buffer.next_observations)
    if shared:
        following[done] = np.nan  # the next episode's first state
    return Log(
        column(buffer.observations),
        column(buffer.actions).ravel(),
        column(buffer.rewards),
        lambda row, role: f"buffer, row {rows[row % len(rows)]}, {role}",
        following,
        done=done,
        truncated=column(buffer.timeouts) == 1 if buffer.handle_timeout_termination else None,
        streams=np.arange(buffer.n_envs).repeat(len(rows)),
        midway=buffer.full and not buffer.handle_timeout_termination,
        observation_shape=buffer.observation_space.shape,
    )


def _check(buffer: Any) -> None:
    if not hasattr(buffer, "optimize_memory_usage") or not hasattr(buffer, "dones"):
        raise ValueError(
            f"buffer is a {type(buffer).__name__}; pass a live ReplayBuffer, such as "
            "model.replay_buffer. A saved one is a pickle, which is never loaded here."
        )
    if type(buffer.action_space).__name__ != "Discrete":
        raise ValueError(
            f"buffer has the action space {buffer.action_space}, and only Discrete is supported; "
            "round its actions to a few levels and pass the arrays to Batch."
        )
    if isinstance(buffer.observations, dict):
        raise ValueError(
            "buffer holds Dict observations, which are no array; fill it from an environment "
            "wrapped in gymnasium.wrappers.FlattenObservation."
        )
