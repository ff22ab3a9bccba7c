"""Standard units, in which nothing depends on how the user measured states and rewards."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data.batch import Batch

MAX_WIDTH = 64  # coordinates that vary
_MAX_BOX_WIDTH = 128  # the same with `Box` actions, whose policies search no neighbours

_GRID = 2.0**24  # rounding to it erases the last bits, in which a change of units shows
_FARTHEST = 1e19  # beyond any integer label, and with powers that stay finite
# How much likelier, in nats a row, a coordinate must be as log-normal than as normal to count as
# logarithmic. Uniform values score −0.24, exponential ones 0.33.
_SKEWED = 0.4


class Transitions(NamedTuple):
    """A batch in standard units."""

    points: Floats  # (n, d)
    actions: Array  # (n,) indices, or (n, k) of a `Box`
    rewards: Floats  # (n,)
    arrivals: Floats  # (n, d) the next points; the point itself where the episode terminated
    ended: Flags  # (n,)

    @property
    def known(self) -> Flags:
        """(n,) the rows whose arrivals were logged, or all if there are none."""
        return np.asarray(~self.ended | self.ended.all())

    def take(self, rows: Flags | Ints) -> "Transitions":
        return Transitions._make([field[rows] for field in self])


class Units(NamedTuple):
    """A *point* is a state's varying coordinates, centred and divided by their spread.

    A positive coordinate that spans decades, as populations do, is first replaced by
    asinh(x / knee): its logarithm, carried on smoothly through 0.
    """

    columns: Ints
    centre: Floats
    spread: Floats
    reward: float  # one standard unit of reward
    knees: Floats | None = None  # 0 for a coordinate that stays linear; None if all do

    def points(self, states: Array) -> Floats:
        values = _warped(states.take(self.columns, axis=1), self.knees)
        steps = np.rint((values - self.centre) / self.spread * _GRID)
        points: Floats = np.minimum(np.maximum(steps / _GRID, -_FARTHEST), _FARTHEST)
        return points

    def states(self, points: Floats) -> Floats:
        """The inverse of `points`: the user's values in `columns`."""
        values = self.centre + self.spread * points
        if self.knees is None:
            return values
        return np.where(self.knees > 0, self.knees * np.sinh(np.clip(values, -200, 200)), values)

    def rewards(self, rewards: Array) -> Floats:
        """Rounded as points are, but relatively: one great reward must not erase the rest."""
        return (rewards.astype(np.float64) / self.reward).astype(np.float32).astype(np.float64)

    def transitions(self, batch: Batch) -> Transitions:
        points, ended = self.points(batch.observations), batch.terminated
        # Logs often lack the state after an end, or hold the next episode's start there.
        arrivals = np.where(ended[:, None], points, self.points(batch.next_observations))
        rewards = self.rewards(batch.rewards)
        return Transitions(points, batch.choices, rewards, arrivals, ended)


def is_discrete(batch: Batch) -> bool:
    """Whether states are the labels of a `Discrete` space, between which distance means nothing."""
    return batch.width == 1 and bool(batch.discrete_coordinates[0])


def standard_units(
    batch: Batch, columns: Ints | None = None, ordered: bool = False, linear: bool = False
) -> Units:
    """The units of `batch`, over the coordinates that vary, or over those of them in `columns`.

    The labels of a `Discrete` state are scaled as numbers only if they are `ordered`. With
    `linear`, no coordinate is logarithmic.
    """
    reward = float(np.abs(batch.rewards).mean(dtype=np.float64)) or 1.0
    varying = np.flatnonzero(_varies(batch.observations))
    columns = varying if columns is None else np.intersect1d(varying, columns)
    most = _MAX_BOX_WIDTH if batch.continuous else MAX_WIDTH
    if len(columns) > most:
        raise ValueError(
            f"The observations have {len(columns):,} coordinates that vary, past the limit of "
            f"{most} for a learned model; pass a few features instead, such as "
            "positions and speeds, principal components or an encoder's output."
        )
    if (is_discrete(batch) and not ordered) or len(columns) == 0:
        # Labels stay apart, and a state that never varies is the point 0.
        centre = batch.observations[0, :1].astype(np.float64)
        return Units(np.array([0]), centre, np.ones(1), reward)
    states = batch.observations[:, columns]
    knees = None if linear else _knees(states, ~batch.discrete_coordinates[columns])
    states = _warped(states, knees)
    # A few wild values must not squeeze all the others together.
    tame = np.clip(states, *np.quantile(states, [0.001, 0.999], axis=0, method="nearest"))
    states = np.where(_varies(tame), tame, states).astype(np.float64)
    extent = np.ptp(states, axis=0)
    spread = (states / extent).std(axis=0) * extent
    return Units(columns, states.mean(axis=0), spread, reward, knees)


def _knees(states: Array, quantities: Flags) -> Floats | None:
    """(d,) about the least value of each coordinate that is logarithmic, and 0 for the others."""
    knees = np.zeros(states.shape[1])
    for column in np.flatnonzero(quantities & (states.min(axis=0) >= 0)):
        values = states[:, column].astype(np.float64)
        low, high = np.quantile(values, [0.001, 0.999], method="nearest")
        if 0 < low < high:
            logs = np.log(values := np.clip(values, low, high) / high)
            knees[column] = low * (np.log(values.std() / logs.std()) - logs.mean() > _SKEWED)
    return knees if knees.any() else None


def _warped(states: Array, knees: Floats | None) -> Array:
    if knees is None:
        return states
    return np.where(knees > 0, np.arcsinh(states / np.where(knees > 0, knees, 1.0)), states)


def _varies(states: Array) -> Flags:
    """(d,) which coordinates differ by more than the rounding of their dtype."""
    low, high = states.min(axis=0).astype(np.float64), states.max(axis=0).astype(np.float64)
    varies: Flags = high - low > 4 * np.finfo(states.dtype).eps * np.maximum(-low, high)
    return varies
