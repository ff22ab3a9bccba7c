"""Standard units, in which nothing depends on how the user measured states and rewards."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data.batch import Batch

MAX_WIDTH = 64  # coordinates that vary

_GRID = 2.0**24  # rounding to it erases the last bits, in which a change of units shows
_FARTHEST = 1e19  # beyond any integer label, and with powers that stay finite


class Transitions(NamedTuple):
    """A batch in standard units."""

    points: Floats  # (n, d)
    actions: Array  # (n,) indices, or (n, k) of a `Box`
    rewards: Floats  # (n,)
    arrivals: Floats  # (n, d) the next points; the point itself where the episode terminated
    ended: Flags  # (n,)

    def take(self, rows: Flags | Ints) -> "Transitions":
        return Transitions._make([field[rows] for field in self])


class Units(NamedTuple):
    """A *point* is a state's varying coordinates, centred and divided by their spread."""

    columns: Ints
    centre: Floats
    spread: Floats
    reward: float  # one standard unit of reward

    def points(self, states: Array) -> Floats:
        steps = np.rint((states.take(self.columns, axis=1) - self.centre) / self.spread * _GRID)
        points: Floats = np.minimum(np.maximum(steps / _GRID, -_FARTHEST), _FARTHEST)
        return points

    def states(self, points: Floats) -> Floats:
        """The inverse of `points`: the user's values in `columns`."""
        return self.centre + self.spread * points

    def rewards(self, rewards: Array) -> Floats:
        """Rounded as points are, but relatively: one great reward must not erase the rest."""
        return (rewards.astype(np.float64) / self.reward).astype(np.float32).astype(np.float64)

    def transitions(self, batch: Batch) -> Transitions:
        points, ended = self.points(batch.observations), batch.terminated
        # Logs often lack the state after an end, or hold the next episode's start there.
        arrivals = np.where(ended[:, None], points, self.points(batch.next_observations))
        rewards = self.rewards(batch.rewards)
        actions = batch.actions if batch.continuous else batch.action_indices
        return Transitions(points, actions, rewards, arrivals, ended)


def is_discrete(batch: Batch) -> bool:
    """Whether states are the labels of a `Discrete` space, between which distance means nothing."""
    return batch.observation_shape == ()


def standard_units(batch: Batch, columns: Ints | None = None, ordered: bool = False) -> Units:
    """The units of `batch`, over the coordinates that vary, or over those of them in `columns`.

    The labels of a `Discrete` state are scaled as numbers only if they are `ordered`.
    """
    reward = float(np.abs(batch.rewards).mean(dtype=np.float64)) or 1.0
    varying = np.flatnonzero(_varies(batch.observations))
    columns = varying if columns is None else np.intersect1d(varying, columns)
    if len(columns) > MAX_WIDTH:
        raise ValueError(
            f"The observations have {len(columns):,} coordinates that vary, past the limit of "
            f'{MAX_WIDTH} for method="local-model"; pass a few features instead, such as '
            "positions and speeds, principal components or an encoder's output."
        )
    if (is_discrete(batch) and not ordered) or len(columns) == 0:
        # Labels stay apart, and a state that never varies is the point 0.
        centre = batch.observations[0, :1].astype(np.float64)
        return Units(np.array([0]), centre, np.ones(1), reward)
    states = batch.observations[:, columns]
    # A few wild values must not squeeze all the others together.
    tame = np.clip(states, *np.quantile(states, [0.001, 0.999], axis=0, method="nearest"))
    states = np.where(_varies(tame), tame, states).astype(np.float64)
    extent = np.ptp(states, axis=0)
    return Units(columns, states.mean(axis=0), (states / extent).std(axis=0) * extent, reward)


def _varies(states: Array) -> Flags:
    """(d,) which coordinates differ by more than the rounding of their dtype."""
    low, high = states.min(axis=0).astype(np.float64), states.max(axis=0).astype(np.float64)
    varies: Flags = high - low > 4 * np.finfo(states.dtype).eps * np.maximum(-low, high)
    return varies
