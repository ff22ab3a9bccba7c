"""Kriging of the move y − x and the reward from an action's nearest transitions."""

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.data.grouping import by_action, distinct, group_sums
from minmax_agent.models.kriging.endings import Endings, fit_endings
from minmax_agent.models.kriging.regression import Regression, fit_regression
from minmax_agent.models.kriging.walls import find_walls
from minmax_agent.models.protocol import Outcome
from minmax_agent.models.support import Support, overshoot_risk
from minmax_agent.models.units import Transitions

_SLOPE = 4  # penalty = _SLOPE · (distance beyond the data's spacing) · (range of nearby rewards)
_RESIDUALS = 8  # a random step adds the leave-one-out error of one of so many neighbours


class KrigingModel:
    """A `Model` in standard units, for finitely many actions."""

    def __init__(self, logged: Transitions, support: Support) -> None:
        points, actions, rewards, arrivals, ended = logged
        firsts, pairs = distinct(np.column_stack([actions, points]))
        self._support, self._walls = support, find_walls(arrivals[~ended])

        moves = _means(np.column_stack([arrivals - points, rewards]), pairs, ~ended)
        shares = np.bincount(pairs, ended) / np.bincount(pairs)
        points, actions = points[firsts], actions[firsts]
        hit = np.bincount(pairs, self._walls.impacts(arrivals) & ~ended) > 0
        _free_moves(points, actions, moves, hit, (shares < 1) & ~hit)
        expected = self._fit_moves(points, actions, moves, (shares < 1) & (not support.discrete))
        misses = [np.abs(residuals[:, -1]) for _, residuals in self._moves.values()]
        self._reward_noise = 2 * np.median(np.concatenate(misses)) if misses else 0.0
        self._expected_range = expected.min(axis=0), expected.max(axis=0)
        self._endings: Endings | None = None
        if ended.any() and len(firsts) > 1:
            payoffs = _means(rewards[:, None], pairs, ended)[:, 0]
            self._endings = fit_endings(expected, actions, shares, payoffs)

    def step(self, states: Floats, actions: Ints, draws: Floats | None = None) -> Outcome:
        risks, excesses = self._support.risks(states, actions)
        moves, errors = np.zeros((len(states), states.shape[1] + 1)), np.zeros(states.shape)
        reward_errors, penalties, ends = np.zeros((3, len(states)))
        for action, rows in by_action(actions):
            if action in self._moves:
                fit, residuals = self._moves[action]
                near = fit.neighbours(states[rows])
                moves[rows] = fit.predict(states[rows], near)
                reward_errors[rows] = np.abs(residuals[:, -1][near[:, :_RESIDUALS]]).mean(axis=1)
                seen = fit.targets[:, -1][near]
                # Errors that are the same everywhere are noise, which evens out.
                doubts = np.maximum(reward_errors[rows] - self._reward_noise, 0)
                penalties[rows] = np.minimum(doubts, moves[rows, -1] - seen.min(axis=1))
                penalties[rows] += _SLOPE * excesses[rows] * np.ptp(seen, axis=1)
                if draws is not None:
                    picks = (draws[rows] * min(near.shape[1], _RESIDUALS)).astype(np.int64)
                    errors[rows] = residuals[near[np.arange(len(rows)), picks], :-1]

        expected, rewards = states + moves[:, :-1], moves[:, -1].copy()
        if self._endings is not None:
            ends, payoffs = self._endings.predict(expected, actions)
            rewards += ends * (payoffs - rewards)
        arrivals = self._walls.hold(expected + errors)
        going_on = overshoot_risk(arrivals, self._support.low, self._support.high)
        ending = overshoot_risk(expected, *self._expected_range)
        risks += (1 - risks) * (going_on + ends * (ending - going_on))
        return Outcome(arrivals, rewards, ends, risks, reward_errors, penalties * (1 - ends))

    def _fit_moves(self, points: Floats, actions: Ints, moves: Floats, goes_on: Flags) -> Floats:
        """Fit each action, and return each pair's leave-one-out prediction of the next point."""
        self._moves: dict[int, tuple[Regression, Floats]] = {}
        expected = points.copy()
        for action in np.unique(actions[goes_on]).tolist():
            rows = actions == action
            fit = fit_regression(points[rows & goes_on], moves[rows & goes_on])
            guesses = fit.predict(points[rows], fit.neighbours(points[rows], leave_out=True))
            self._moves[action] = fit, fit.targets - guesses[goes_on[rows]]
            expected[rows] += guesses[:, :-1]
        return expected


def _free_moves(points: Floats, actions: Ints, moves: Floats, hit: Flags, free: Flags) -> None:
    """Replace each move that `hit` a stop by what it would have been: kriging smears a jump."""
    for action in np.intersect1d(actions[hit], actions[free]).tolist():
        known, rows = free & (actions == action), hit & (actions == action)
        fit = fit_regression(points[known], moves[known])
        moves[rows, :-1] = fit.predict(points[rows], fit.neighbours(points[rows]))[:, :-1]


def _means(values: Floats, groups: Ints, chosen: Flags) -> Floats:
    """The mean of each group's chosen rows, or 0 where it has none."""
    counts = np.maximum(group_sums(groups, chosen), 1)
    return np.asarray(group_sums(groups, values * chosen[:, None]) / counts[:, None])
