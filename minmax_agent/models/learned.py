"""The ensemble as a `Model`: its mean and spread, with noise shaped as in the log nearby.

A random step adds the standardised error of a neighbouring transition. A Gaussian in its place
would miss skew, resets and rare jumps. Noise carries no risk: only distance from the data and
the members' disagreement do.
"""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.ensemble import Ensemble, Prediction
from minmax_agent.models.kriging.walls import find_walls
from minmax_agent.models.neighbourhoods import Neighbourhoods, pair_keys
from minmax_agent.models.protocol import Outcome
from minmax_agent.models.sensors import noisy_sensors
from minmax_agent.models.support import Support, lattice_values, novelty_risk, overshoot_risk
from minmax_agent.models.units import Transitions

# Successors of each state and action in planning, once noise is half as wide as the gaps between
# logged states. Finer noise changes values by its variance, so it gets that much fewer.
_BRANCHES = 16
_LENDERS = 8  # of errors to a random step: more are less noisy, but leave the networks' bias in
_NEIGHBOURS = 32  # whose rewards are set against the networks'
_SENSOR_SHARE = 0.5  # of a sensor's noise that stays: it upsets actions, but never adds up
_FEWEST = 4  # neighbours whose rewards can overrule the networks,
_PLAIN = -3.0, 4.5  # at these z-scores: a false rise would be exploited, and a false fall is cheap
_SLACK = 0.1  # standard deviations by which a mean may pass a wall without risk
_FAINTEST = 0.01  # standard deviations of noise, below which rewards are not taken to follow it
_DROWNED = 0.5  # gaps in the data and disagreements below this share of the noise carry no risk
_CHUNK = 512


class Expectation(NamedTuple):
    """The members' mean prediction for n steps, and how much they differ."""

    arrivals: Floats  # (n, d)
    spreads: Floats  # (n, d)
    rewards: Floats
    ends: Floats
    disagreements: Floats
    reward_errors: Floats


class LearnedModel:
    """A `BranchingModel` in standard units. `features` encodes the actions."""

    def __init__(
        self,
        logged: Transitions,
        support: Support,
        ensemble: Ensemble,
        features: Callable[[Array], Floats],
    ) -> None:
        self._support, self._ensemble, self._features = support, ensemble, features
        self._members = slice(None)
        expected = self.moments(logged.points, logged.actions)
        self.noisy_sensors = noisy_sensors(logged, expected.arrivals)
        self._learn_errors(logged, expected)
        points, _, _, arrivals, _ = logged.take(logged.known)
        self._kept = np.where(self.noisy_sensors, _SENSOR_SHARE, 1)
        noise, usual = _DROWNED * np.median(expected.spreads, axis=0), ensemble.usual_disagreement
        width = 2 * np.linalg.norm(expected.spreads, axis=1).mean() / support.spacing
        self._branches = round(float(np.clip(_BRANCHES * width**2, 1, _BRANCHES)))
        self._blur = float(np.linalg.norm(noise))
        self._tolerance = max(
            float(np.sqrt(np.mean((noise / ensemble.dynamics.scales) ** 2)) / usual), 1
        )
        self._walls = find_walls(arrivals)
        self._lattices = [lattice_values(column) for column in np.vstack([points, arrivals]).T]
        self._low = np.minimum(support.low, arrivals.min(axis=0)) - _SLACK * np.isfinite(
            self._walls.low
        )
        self._high = np.maximum(support.high, arrivals.max(axis=0)) + _SLACK * np.isfinite(
            self._walls.high
        )

    def _learn_errors(self, logged: Transitions, expected: Expectation) -> None:
        known, keys = logged.known, _keys(logged.points, logged.actions)
        surprises = logged.arrivals - expected.arrivals
        self._errors = (surprises / expected.spreads)[known]
        self._noise = Neighbourhoods(keys[known], self._errors, _LENDERS)
        surprises *= np.outer(~logged.ended, ~self.noisy_sensors)
        self._slopes = _slopes(surprises, logged.rewards - expected.rewards)
        self._index_errors(logged, logged.rewards - expected.rewards - surprises @ self._slopes)

    def _index_errors(self, logged: Transitions, reward_errors: Floats) -> None:
        keys, known = _keys(logged.points, logged.actions), logged.known
        self._reward_errors, self._all_rows = reward_errors, build_tree(keys)
        self._tree = self._all_rows if known.all() else build_tree(keys[known])

    def members(self) -> list[Self]:
        members = [copy(self) for _ in self._ensemble.dynamics.layers[0]]
        for index, member in enumerate(members):
            member._members = slice(index, index + 1)
        return members

    def moments(self, points: Floats, actions: Array) -> Expectation:
        parts = []
        for start in range(0, len(points), _CHUNK):
            rows = slice(start, start + _CHUNK)
            given = points[rows], self._features(actions[rows])
            arrivals, spreads = self._ensemble.move(*given)
            # Rewards were learnt from the members' mean arrival, and may magnify any other.
            each = Prediction(arrivals, spreads, *self._ensemble.pay(*given, arrivals.mean(axis=0)))
            means = (field[self._members].mean(axis=0) for field in each)
            parts.append((*means, self._ensemble.disagreement(each), each.rewards.std(axis=0)))
        return Expectation(*(np.concatenate(f, dtype=np.float64) for f in zip(*parts, strict=True)))

    def means(self, states: Floats, actions: Array) -> tuple[Floats, Floats, Floats]:
        expected = self.moments(states, actions)
        return self._walls.hold(expected.arrivals), expected.rewards, expected.ends

    def step(self, states: Floats, actions: Array, draws: Floats | None = None) -> Outcome:
        expected = self.moments(states, actions)
        arrivals = expected.arrivals
        if draws is not None:
            near = self._noise.around(_keys(states, actions))
            picks = self._noise.draw(*near, draws)
            if self.noisy_sensors.any():  # their pull is not the system's
                picks -= self.noisy_sensors * self._noise.mean(*near)
            arrivals = arrivals + self._kept * expected.spreads * picks
        return self._outcome(states, actions, expected, arrivals[:, None])

    def branches(
        self, states: Floats, actions: Array, draws: Floats
    ) -> tuple[Ints, Floats, Outcome]:
        """Successors with the predicted mean and spread exactly, so that no action is lucky."""
        expected = self.moments(states, actions)
        errors = self._errors[nearest(self._tree, _keys(states, actions), self._branches)[1]]
        errors -= errors.mean(axis=1, keepdims=True)
        errors /= np.maximum(errors.std(axis=1, keepdims=True), 0.5)  # rare jumps stay rare
        arrivals = expected.arrivals[:, None] + self._kept * expected.spreads[:, None] * errors
        owners = np.arange(len(states)).repeat(errors.shape[1])
        return owners, np.ones(len(owners)), self._outcome(states, actions, expected, arrivals)

    def _outcome(
        self, states: Floats, actions: Array, expected: Expectation, free: Floats
    ) -> Outcome:
        """The n·k outcomes of (n, k, d) arrivals, which may yet pass a wall."""
        risks = self._risks(states, actions, expected)
        rewards = expected.rewards + self._reward_bias(states, actions)
        owners = np.arange(len(states)).repeat(free.shape[1])
        arrivals, ends = self._possible(free.reshape(len(owners), -1)), expected.ends[owners]
        rewards = rewards[owners] + (1 - ends) * (
            (arrivals - expected.arrivals[owners]) @ self._slopes
        )
        errors = expected.reward_errors[owners]
        return Outcome(arrivals, rewards, ends, risks[owners], errors, np.zeros(len(owners)))

    def _risks(self, states: Floats, actions: Array, expected: Expectation) -> Floats:
        indices = actions if actions.ndim == 1 else np.zeros(len(states), dtype=np.int64)
        overshoot = overshoot_risk(expected.arrivals, self._low, self._high)
        return 1 - (
            (1 - self._support.risks(states, indices, self._blur)[0])
            * (1 - (1 - expected.ends) * novelty_risk(expected.disagreements / self._tolerance - 1))
            * (1 - (1 - expected.ends) * overshoot)
        )

    def _reward_bias(self, states: Floats, actions: Array) -> Floats:
        near = nearest(self._all_rows, _keys(states, actions), _NEIGHBOURS)[1]
        return _plain_bias(self._reward_errors[near])

    def _possible(self, arrivals: Floats) -> Floats:
        """Arrivals within the walls, and on the values of each coordinate that takes but a few."""
        held = self._walls.hold(arrivals)
        for column, values in zip(held.T, self._lattices, strict=True):
            if len(values):
                column[:] = values[np.searchsorted((values[1:] + values[:-1]) / 2, column)]
        return held


def _slopes(surprises: Floats, errors: Floats) -> Floats:
    """(d,) how the reward follows the noise in the arrival, as sales follow the stock that left."""
    ridge = _FAINTEST**2 * len(errors) * np.eye(surprises.shape[1])
    slopes = np.linalg.solve(surprises.T @ surprises + ridge, surprises.T @ errors)
    return np.where(np.var(surprises @ slopes) > 0.1 * np.var(errors), slopes, 0.0)


def _plain_bias(errors: Floats) -> Floats:
    """(n,) the mean of the nearest of (n, k) errors, where it is too large for chance, else 0.

    Networks smooth over a corner that few rows reach, and a plan would make its home there.
    """
    counts = np.arange(1, errors.shape[1] + 1)
    means = errors.cumsum(axis=1) / counts
    scores = means * np.sqrt(counts) / (np.sqrt((errors**2).mean(axis=1, keepdims=True)) + 1e-12)
    scores[:, : _FEWEST - 1] = 0
    strengths = np.maximum(scores / _PLAIN[0], scores / _PLAIN[1])
    best = np.arange(len(errors)), strengths.argmax(axis=1)
    return np.where(strengths[best] > 1, means[best], 0)


def _keys(points: Floats, actions: Array) -> Floats:
    """Noise is taken not to depend on a `Box` action."""
    return pair_keys(points, actions) if actions.ndim == 1 else points
