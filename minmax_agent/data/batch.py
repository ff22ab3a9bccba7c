"""The validated, frozen set of transitions that everything else starts from."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import as_numbers, check_count, check_finite, check_size
from minmax_agent.arrays import Array, Flags, Ints
from minmax_agent.data.labels import as_labels, index_labels

COLUMNS = ("observations", "actions", "rewards", "next_observations", "terminated", "truncated")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Batch:
    """Logged transitions (x, u, r, y), copied, validated once and read-only.

    Attributes:
        observations, next_observations: (n, d), flattened. Only a terminated transition may
            lack its next observation (NaN).
        actions: (n,) labels: integers, floats or strings.
        rewards: (n,).
        terminated, truncated: (n,) flags. Where both were given, terminated wins.
        observation_shape: one observation's shape, by default as given; `()` for whole numbers
            given as (n,), which is how a `Discrete` space is logged.
        precision: the relative rounding of the states and of the rewards, which proofs give
            away. It is 0 for float64; float32 and float16 columns keep their dtype and set it.
            Pass a larger one for numbers that were rounded on their way here.
        labels: (m,) the distinct actions, sorted.
        action_indices: (n,) each action's place in `labels`.
    """

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminated: Flags
    truncated: Flags
    observation_shape: tuple[int, ...]
    precision: tuple[float, float]
    labels: Array
    action_indices: Ints

    def __init__(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_observations: ArrayLike,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        *,
        observation_shape: tuple[int, ...] | None = None,
        precision: tuple[float, float] = (0.0, 0.0),
    ) -> None:
        given = as_numbers("observations", observations)
        following = as_numbers("next_observations", next_observations)
        if given.ndim == 0 or given.size == 0:
            raise ValueError(
                f"observations has shape {given.shape}, so the batch is empty; "
                "pass at least one transition, one per row."
            )
        if following.shape != given.shape:
            raise ValueError(
                f"next_observations has shape {following.shape} and observations {given.shape}; "
                "pass one next observation of the same shape per row."
            )
        count = len(given)
        states = _as_floats(given).reshape(count, -1)
        next_states = _as_floats(following).reshape(count, -1)
        payoffs = _as_floats(_column("rewards", as_numbers("rewards", rewards), count))
        choices = _column("actions", as_labels(actions), count).copy()
        ended = _flags("terminated", terminated, count)

        check_finite("observations", states)
        check_finite("rewards", payoffs)
        check_finite(
            "next_observations",
            np.where(ended[:, None] & np.isnan(next_states), 0, next_states),
            "repair or drop that row (only a terminated transition may lack it, as NaN)",
        )
        labels, action_indices = index_labels(choices)
        self.__setstate__(
            {
                "observations": states,
                "actions": choices,
                "rewards": payoffs,
                "next_observations": next_states,
                "terminated": ended,
                "truncated": _flags("truncated", truncated, count) & ~ended,
                "observation_shape": _shape(given, observation_shape),
                "precision": _precision(precision, states, next_states, payoffs),
                "labels": labels,
                "action_indices": action_indices,
            }
        )

    def __setstate__(self, fields: dict[str, Any]) -> None:
        # Copies pass through here too, since copying an array makes it writable.
        for value in fields.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        self.__dict__.update(fields)

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return (
            f"Batch({len(self):,} transitions, {self.width} state coordinates, "
            f"{len(self.labels)} actions, {self.terminated.sum():,} terminated, "
            f"{self.truncated.sum():,} truncated)"
        )

    @property
    def width(self) -> int:
        """d, the number of coordinates of a state."""
        return int(self.observations.shape[1])

    @cached_property
    def episode_starts(self) -> Flags:
        """(n,) which rows open an episode: those that do not carry on from the row above."""
        jumps = (self.observations[1:] != self.next_observations[:-1]).any(axis=1)
        starts = np.append(True, jumps | self.terminated[:-1] | self.truncated[:-1])
        starts.flags.writeable = False
        return starts


def _as_floats(values: Array) -> Array:
    narrow = values.dtype.kind == "f" and values.dtype.itemsize < 8
    return np.array(values, dtype=values.dtype.newbyteorder("=") if narrow else float, order="C")


def _shape(given: Array, declared: tuple[int, ...] | None) -> tuple[int, ...]:
    if declared is None:
        return given.shape[1:] or (() if given.dtype.kind in "iu" else (1,))
    shape = tuple(check_count("observation_shape", size) for size in np.atleast_1d(declared))
    if math.prod(shape) != given[0].size:
        raise ValueError(
            f"observation_shape is {declared}, but an observation has {given[0].size} "
            "coordinates; pass a shape of that size."
        )
    return shape


def _precision(
    declared: tuple[float, float], states: Array, next_states: Array, rewards: Array
) -> tuple[float, float]:
    if np.shape(declared) != (2,):
        raise ValueError(f"precision is {declared!r}; pass a pair, for states and for rewards.")
    of_states, of_rewards = (check_size("precision", share) for share in declared)
    return (
        max(of_states, _rounding(states), _rounding(next_states)),
        max(of_rewards, _rounding(rewards)),
    )


def _rounding(values: Array) -> float:
    return 0.0 if values.dtype == np.float64 else float(np.finfo(values.dtype).eps)


def _column(name: str, values: Array, count: int) -> Array:
    if values.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} has shape {values.shape}, but observations has {count} rows; "
            "pass one value per row."
        )
    return values.reshape(count)


def _flags(name: str, values: ArrayLike | None, count: int) -> Flags:
    if values is None:
        return np.zeros(count, dtype=bool)
    column = _column(name, as_numbers(name, values), count)
    odd = np.flatnonzero((column != 0) & (column != 1))
    if odd.size:
        raise ValueError(f"{name} holds {column[odd[0]]} in row {odd[0]}; pass True or False.")
    return column.astype(bool)
