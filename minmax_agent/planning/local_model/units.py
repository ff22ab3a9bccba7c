"""Standard units, in which nothing depends on how the user measured states and rewards."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.data.batch import Batch

MAX_WIDTH = 64  # coordinates that vary

_GRID = 2.0**24  # rounding to it erases the last bits, in which a change of units shows
_FARTHEST = 1e19  # beyond any integer label, and with powers that stay finite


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

    def rewards(self, rewards: Array) -> Floats:
        rounded: Floats = np.rint(rewards.astype(np.float64) / self.reward * _GRID) / _GRID
        return rounded


def is_discrete(batch: Batch) -> bool:
    """Whether states are the labels of a `Discrete` space, between which distance means nothing."""
    return batch.observation_shape == ()


def standard_units(batch: Batch) -> Units:
    """The units of `batch`, which is refused if too many of its coordinates vary."""
    reward = float(np.abs(batch.rewards).mean(dtype=np.float64)) or 1.0
    low, high = batch.observations.min(axis=0), batch.observations.max(axis=0)
    rounding = 4 * np.finfo(low.dtype).eps * np.maximum(np.abs(low), np.abs(high))
    columns = np.flatnonzero(high.astype(np.float64) - low > rounding)
    if len(columns) > MAX_WIDTH:
        raise ValueError(
            f"The observations have {len(columns):,} coordinates that vary, past the limit of "
            f'{MAX_WIDTH} for method="local-model"; pass a few features instead, such as '
            "positions and speeds, principal components or an encoder's output."
        )
    if is_discrete(batch) or len(columns) == 0:
        # Labels stay apart, and a state that never varies is the point 0.
        return Units(np.array([0]), low[:1].astype(np.float64), np.ones(1), reward)
    states = batch.observations[:, columns].astype(np.float64)
    # A few wild values must not squeeze all the others together.
    tame = np.clip(states, *np.quantile(states, [0.001, 0.999], axis=0))
    states = np.where(np.ptp(tame, axis=0) > rounding[columns], tame, states)
    extent = np.ptp(states, axis=0)
    return Units(columns, states.mean(axis=0), (states / extent).std(axis=0) * extent, reward)
