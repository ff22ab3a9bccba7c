"""Choosing a batch's model on held-out episodes: the columns that it uses, and its kind."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import distinct, evenly, group_sums
from minmax_agent.models.effects import action_effects, are_many
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.relevance import relevant_columns
from minmax_agent.models.units import Transitions, standard_units

_FEWEST_ROWS = 200  # to train networks on
_TRIALS = 4000
_RARE = 10  # a target that leaves its median in fewer held-out rows is not scored
# Typical errors, as shares of the targets' spread, above which the batch counts as noisy: in any
# one target, and on average. Contacts and other rare jumps stay below them, and noise does not.
_NOISY = 0.3, 0.12
_UNEXPLAINED = 0.75  # the share of the variance of rewards or ends above which they are by chance
_SMOOTH = 0.9  # the explained share of the moves below which their jumps may be to blame for that
_ROUGHEST = 1.1  # the error of adjacent labels' means over a label's own, if labels are ordered


class Choice(NamedTuple):
    model: FittedModel
    # The shares of the variance of held-out moves, rewards and ends that this kind of model
    # explains. NaN where there is none.
    explained: Floats
    tested: FittedModel | None = None  # the same without its first fold, if that has been fitted


class _Errors(NamedTuple):
    """Of each coordinate's move, the reward and the end. NaN for a target that barely varies."""

    squared: Floats  # the mean squared error over the variance
    typical: Floats  # the median absolute error over the mean absolute deviation

    def explained(self) -> Floats:
        moves = self.squared[:-2][np.isfinite(self.squared[:-2])]
        return np.subtract(1, [moves.mean() if len(moves) else np.nan, *self.squared[-2:]])

    def show_noise(self) -> bool:
        typical = self.typical[:-1][np.isfinite(self.typical[:-1])]
        everywhere = (typical > _NOISY[0]).any() or typical.sum() > _NOISY[1] * len(typical)
        by_chance = (self.squared[-2:] > _UNEXPLAINED).any() and not self.explained()[0] < _SMOOTH
        return bool(everywhere or by_chance)


def choose_model(batch: Batch, seed: int = 0) -> Choice:
    """The model that best predicts held-out episodes, fitted to the whole batch.

    The ensemble is trained only where it can win: for `Box` actions, where neighbours leave noise,
    and where adjacent labels of a `Discrete` state behave alike.
    """
    whole = FittedModel(batch)
    features = whole.features(actions := whole.logged.actions)
    if are_many(whole.action_count) and whole.effects is None:
        features = np.hstack([features, action_effects(whole.logged, whole.action_count)[actions]])
    columns = whole.units.columns[relevant_columns(whole.logged._replace(actions=features))]
    plain = FittedModel(batch, standard_units(batch, columns))
    held_out = plain.folds(seed) == 0
    tests = evenly(np.flatnonzero(held_out), _TRIALS)
    if not batch.continuous:
        if not 0 < held_out.sum() < len(batch):
            return Choice(plain, np.full(3, np.nan))
        tested = plain.refit(~held_out)
        errors = _errors(tested, plain.logged.take(tests))
        promising = _ordered(plain.logged) if plain.kind == "counts" else errors.show_noise()
        if len(batch) < _FEWEST_ROWS or not promising:
            return Choice(plain, errors.explained(), tested)

    learned = FittedModel(batch, standard_units(batch, columns, ordered=True)).with_ensemble(seed)
    own = _errors(learned.members()[0], learned.logged.take(tests))  # member 0 held those out
    if batch.continuous or np.nansum(own.squared) < np.nansum(errors.squared):
        if len(sensors := learned.noisy_sensors):
            learned = learned.without_sensor_bias(sensors, seed)
        return Choice(learned, own.explained())
    return Choice(plain, errors.explained(), tested)


def _targets(logged: Transitions) -> Floats:
    return np.column_stack([logged.arrivals - logged.points, logged.rewards, logged.ended])


def _errors(model: FittedModel, tests: Transitions) -> _Errors:
    truths = _targets(tests)
    squared, typical = np.full((2, truths.shape[1]), np.nan)
    if len(truths) == 0:
        return _Errors(squared, typical)
    arrivals, rewards, ends = model.standard.means(tests.points, tests.actions)
    misses = np.column_stack([arrivals - tests.points, rewards, ends]) - truths
    for column, (truth, miss) in enumerate(zip(truths.T, misses.T, strict=True)):
        known = ~tests.ended | (column >= tests.points.shape[1])
        if known.any() and (np.abs(truth - np.median(truth[known]))[known] > 1e-5).sum() >= _RARE:
            deviations = truth[known] - truth[known].mean()
            squared[column] = np.mean(miss[known] ** 2) / np.mean(deviations**2)
            typical[column] = np.median(np.abs(miss[known])) / np.mean(np.abs(deviations))
    return _Errors(squared, typical)


def _ordered(logged: Transitions) -> bool:
    """Whether outcomes are random, and a label's neighbours predict them about as well as it does.

    They must also do clearly better than labels in general, which shuffled labels cannot.
    """
    firsts, pairs = distinct(np.column_stack([logged.actions, logged.points]))
    targets = np.column_stack([np.ones(len(pairs)), _targets(logged), logged.arrivals])
    sums, totals = group_sums(pairs, targets), group_sums(logged.actions, targets)
    adjacent = (np.diff(logged.actions[firsts]) == 0)[:, None]
    around = np.zeros_like(sums)
    around[1:] += adjacent * sums[:-1]
    around[:-1] += adjacent * sums[1:]
    lenders = sums[pairs] - targets, around[pairs], totals[logged.actions]
    rows = (lenders[0][:, 0] > 0) & (lenders[1][:, 0] > 0)
    if rows.sum() < _FEWEST_ROWS:
        return False
    own, near, anywhere = (
        np.mean((part[rows] / part[rows, :1] - targets[rows]) ** 2, axis=0) for part in lenders
    )
    slack = 0.01 * targets.var(axis=0) + 1e-12
    smooth = (near <= _ROUGHEST * own + slack)[:-1].all()
    # A move differs from label to label even if arrivals do not, so it is no sign of order.
    telling = (near < np.minimum(anywhere, (anywhere + own) / 2))[2:].any()
    return bool((own > slack).any() and smooth and telling)
