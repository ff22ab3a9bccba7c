"""A model of one step, from the batch alone. It gives estimates and their risk, never proofs.

Where the batch holds the very state and action, the model replays what followed. Elsewhere it
kriges the move y − x and the reward from that action's nearest transitions.
"""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.planning.local_model.endings import Endings, fit_endings
from minmax_agent.planning.local_model.regression import Regression, fit_regression
from minmax_agent.planning.local_model.support import Support, distinct
from minmax_agent.planning.local_model.units import is_discrete, standard_units

_RESIDUALS = 8  # how many neighbours lend their errors to a random step
_WALL = 3  # so many states at the very end of a coordinate's range mean that it stops there


class Outcome(NamedTuple):
    """What follows n states and actions."""

    next_states: Floats  # (n, d) if the episode goes on
    rewards: Floats  # (n,) expected, over ending and going on
    ends: Floats  # (n,) the chance that the episode terminates
    risks: Floats  # (n,) 0 where the batch supports the prediction, up to 1 where it says nothing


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
        self._remember(pairs, arrivals, rewards, ended)
        self._walls = _walls(points[distinct(points)[0]])

        moves = _means(np.column_stack([arrivals - points, rewards]), pairs, ~ended)
        shares = np.bincount(pairs, ended) / np.bincount(pairs)
        points, actions = points[firsts], actions[firsts]
        expected = self._fit_moves(points, actions, moves, shares < 1)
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
        arrivals, rewards, ends, risks = self.advance(units.points(states), actions, draws)
        next_states = np.array(states, dtype=np.float64)
        next_states[:, units.columns] = units.centre + units.spread * arrivals
        return Outcome(next_states, rewards * units.reward, ends, risks)

    def advance(self, points: Floats, actions: Ints, draws: Floats | None = None) -> Outcome:
        """`step`, in standard units."""
        pairs, outcome = self._predict(points, actions, draws)
        logged = np.flatnonzero(pairs >= 0)
        if len(logged):
            luck = 0.5 if draws is None else draws[logged]
            low, high = (self._tally[self._bounds[pairs[logged] + side]] for side in (0, 1))
            picks = np.searchsorted(self._tally, low + (luck * (high - low)) // 1, "right") - 1
            for field, known in zip(outcome, self._logged, strict=True):
                field[logged] = known[picks]
        return outcome

    def branches(
        self, points: Floats, actions: Ints, draws: Floats | None
    ) -> tuple[Ints, Floats, Outcome]:
        """All logged outcomes of each point and action, or one prediction where there is none.

        Returns the row of `points` that each outcome follows, in order, its chance, and itself.
        """
        pairs, predicted = self._predict(points, actions, draws)
        counts = np.where(pairs < 0, 1, np.diff(self._bounds)[pairs])
        owners = np.repeat(np.arange(len(points)), counts)
        outcome = Outcome(*(field[owners] for field in predicted))
        logged = pairs[owners] >= 0
        ranks = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        picks = (self._bounds[pairs[owners]] + ranks)[logged]
        for field, known in zip(outcome, self._logged, strict=True):
            field[logged] = known[picks]
        weights = np.ones(len(owners))
        weights[logged] = np.diff(self._tally)[picks]
        return owners, weights / np.bincount(owners, weights)[owners], outcome

    def _predict(self, points: Floats, actions: Ints, draws: Floats | None) -> tuple[Ints, Outcome]:
        """Each row's logged pair, and a prediction for the rows that have none (−1)."""
        count = len(points)
        pairs, risks = np.empty(count, dtype=np.int64), np.empty(count)
        moves = np.zeros((count, points.shape[1] + 1))
        errors = moves.copy()
        for action in np.flatnonzero(np.bincount(actions)).tolist():
            rows = np.flatnonzero(actions == action)
            pairs[rows], risks[rows] = self.support.locate(points[rows], action)
            rows = rows[pairs[rows] < 0]
            if action in self._moves and len(rows) and not self.support.discrete:
                fit, residuals = self._moves[action]
                near = fit.neighbours(points[rows])
                moves[rows] = fit.predict(points[rows], near)
                if draws is not None:
                    lenders = (draws[rows] * min(near.shape[1], _RESIDUALS)).astype(np.int64)
                    errors[rows] = residuals[near[np.arange(len(rows)), lenders]]

        expected, rewards, ends = points + moves[:, :-1], moves[:, -1].copy(), np.zeros(count)
        if self._endings is not None:
            rows = np.flatnonzero(pairs < 0)
            ends[rows], payoffs = self._endings.predict(expected[rows], actions[rows])
            rewards[rows] += ends[rows] * (payoffs - rewards[rows])
        arrivals = np.minimum(np.maximum(expected + errors[:, :-1], self._walls[0]), self._walls[1])
        risks += (1 - risks) * (1 - ends) * self.support.overshoot_risk(arrivals)
        return pairs, Outcome(arrivals, rewards, ends, risks)

    def _remember(self, pairs: Ints, arrivals: Floats, rewards: Floats, ended: Floats) -> None:
        """Keep each pair's distinct outcomes, from `_bounds[pair]`, and their running `_tally`."""
        firsts, outcomes = distinct(np.column_stack([pairs, ended, arrivals]))
        counts = np.bincount(outcomes)
        self._tally = np.append(0, np.cumsum(counts))
        self._bounds = np.searchsorted(pairs[firsts], np.arange(pairs.max() + 2))
        mean_rewards = np.bincount(outcomes, rewards) / counts
        self._logged = Outcome(arrivals[firsts], mean_rewards, 1.0 * ended[firsts], 0.0 * counts)

    def _fit_moves(self, points: Floats, actions: Ints, moves: Floats, goes_on: Floats) -> Floats:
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


def _means(values: Floats, groups: Ints, chosen: Floats) -> Floats:
    """The mean of each group's chosen rows, or 0 where it has none."""
    sums = np.column_stack([np.bincount(groups, column * chosen) for column in values.T])
    means: Floats = sums / np.maximum(np.bincount(groups, chosen), 1)[:, None]
    return means


def _walls(points: Floats) -> tuple[Floats, Floats]:
    low, high = points.min(axis=0), points.max(axis=0)
    return (
        np.where((points == low).sum(axis=0) >= _WALL, low, -np.inf),
        np.where((points == high).sum(axis=0) >= _WALL, high, np.inf),
    )
