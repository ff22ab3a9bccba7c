"""A model of one step, from the batch alone. It gives estimates and their risk, never proofs.

Where the batch holds the very state and action, the model replays what followed. Elsewhere it
kriges the move y − x and the reward from that action's nearest transitions.
"""

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import by_action, distinct
from minmax_agent.planning.local_model.endings import Endings, fit_endings
from minmax_agent.planning.local_model.outcomes import Outcome, Record
from minmax_agent.planning.local_model.regression import Regression, fit_regression
from minmax_agent.planning.local_model.support import Support, overshoot_risk
from minmax_agent.planning.local_model.units import is_discrete, standard_units
from minmax_agent.planning.local_model.walls import find_walls

_PLUNGE = 4  # how many times their own range rewards may fall, for each reach too far from them
_RESIDUALS = 8  # how many neighbours lend their errors to a random step


class StepModel:
    """`step` speaks in the user's units, and the other methods in standard `units`.

    Actions are indices into `batch.labels`. The model is deterministic and read-only.
    """

    def __init__(self, batch: Batch) -> None:
        self.units = standard_units(batch)
        self.action_count = len(batch.labels)
        points, actions = self.units.points(batch.observations), batch.action_indices
        ended, rewards = batch.terminated, self.units.rewards(batch.rewards)
        # Logs often lack the state after an end, or hold the next episode's start there.
        arrivals = np.where(ended[:, None], points, self.units.points(batch.next_observations))

        firsts, pairs = distinct(np.column_stack([actions, points]))
        self.support = Support(points[firsts], actions[firsts], is_discrete(batch))
        self._record = Record(pairs, arrivals, rewards, ended)
        self._walls = find_walls(arrivals[~ended])

        moves = _means(np.column_stack([arrivals - points, rewards]), pairs, ~ended)
        shares = np.bincount(pairs, ended) / np.bincount(pairs)
        points, actions = points[firsts], actions[firsts]
        hit = np.bincount(pairs, self._walls.impacts(arrivals) & ~ended) > 0
        _free_moves(points, actions, moves, hit, (shares < 1) & ~hit)
        expected = self._fit_moves(points, actions, moves, (shares < 1) & (not is_discrete(batch)))
        misses = [np.abs(residuals[:, -1]) for _, residuals in self._moves.values()]
        self._reward_noise = 2 * np.median(np.concatenate(misses)) if misses else 0.0
        self._expected_range = expected.min(axis=0), expected.max(axis=0)
        self._endings: Endings | None = None
        if ended.any() and len(firsts) > 1:
            payoffs = _means(rewards[:, None], pairs, ended)[:, 0]
            self._endings = fit_endings(expected, actions, shares, payoffs)

    def step(self, states: Floats, actions: Ints, draws: Floats | None = None) -> Outcome:
        """Predict one step from (n, d) states.

        `draws`, (n,) uniform on [0, 1), make it random: they pick among the logged outcomes of a
        repeated state, and elsewhere add the error that the model makes at a neighbour. Without
        them the step is the typical one.
        """
        units = self.units
        arrivals, rewards, ends, risks, *doubts = self.advance(units.points(states), actions, draws)
        next_states = np.array(states, dtype=np.float64)
        next_states[:, units.columns] = units.centre + units.spread * arrivals
        return Outcome(
            next_states, rewards * units.reward, ends, risks, *np.multiply(doubts, units.reward)
        )

    def advance(self, points: Floats, actions: Ints, draws: Floats | None = None) -> Outcome:
        """`step`, in standard units."""
        return self._record.drawn(*self._predict(points, actions, draws), draws)

    def branches(
        self, points: Floats, actions: Ints, draws: Floats | None
    ) -> tuple[Ints, Floats, Outcome]:
        """All logged outcomes of each point and action, or one prediction where there is none.

        Returns the row of `points` that each outcome follows, in order, its count, and itself.
        """
        return self._record.branches(*self._predict(points, actions, draws))

    def _predict(self, points: Floats, actions: Ints, draws: Floats | None) -> tuple[Ints, Outcome]:
        """Each row's logged pair, and a prediction for the rows that have none (−1)."""
        count = len(points)
        pairs, risks, excesses = self.support.locate(points, actions)
        moves = np.zeros((count, points.shape[1] + 1))
        errors, (reward_errors, penalties) = np.zeros(points.shape), np.zeros((2, count))
        for action, own in by_action(actions):
            rows = own[pairs[own] < 0]
            if action in self._moves and len(rows):
                fit, residuals = self._moves[action]
                near = fit.neighbours(points[rows])
                moves[rows] = fit.predict(points[rows], near)
                reward_errors[rows] = np.abs(residuals[:, -1][near[:, :_RESIDUALS]]).mean(axis=1)
                seen = fit.targets[:, -1][near]
                # Errors that are the same everywhere are noise, which evens out.
                doubts = np.maximum(reward_errors[rows] - self._reward_noise, 0)
                penalties[rows] = np.minimum(doubts, moves[rows, -1] - seen.min(axis=1))
                penalties[rows] += _PLUNGE * excesses[rows] * np.ptp(seen, axis=1)
                if draws is not None:
                    lenders = (draws[rows] * min(near.shape[1], _RESIDUALS)).astype(np.int64)
                    errors[rows] = residuals[near[np.arange(len(rows)), lenders], :-1]

        expected, rewards, ends = points + moves[:, :-1], moves[:, -1].copy(), np.zeros(count)
        if self._endings is not None:
            rows = np.flatnonzero(pairs < 0)
            ends[rows], payoffs = self._endings.predict(expected[rows], actions[rows])
            rewards[rows] += ends[rows] * (payoffs - rewards[rows])
        arrivals = self._walls.hold(expected + errors)
        going_on = overshoot_risk(arrivals, self.support.low, self.support.high)
        ending = overshoot_risk(expected, *self._expected_range)
        risks += (1 - risks) * (going_on + ends * (ending - going_on))
        return pairs, Outcome(arrivals, rewards, ends, risks, reward_errors, penalties * (1 - ends))

    def _fit_moves(self, points: Floats, actions: Ints, moves: Floats, goes_on: Flags) -> Floats:
        """Fit each action, and return the next point that the other pairs expect of each pair."""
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
    sums = np.column_stack([np.bincount(groups, column * chosen) for column in values.T])
    means: Floats = sums / np.maximum(np.bincount(groups, chosen), 1)[:, None]
    return means
