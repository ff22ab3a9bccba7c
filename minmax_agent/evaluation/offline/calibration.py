"""Testing the model against episodes that it has not seen. Each half's model takes the other half.

*Replay.* Windows of held-out steps are played again in the model, and their rewards compared with
the log's. Once with the logged actions, which is unfair to the model where those answered to
noise, and once with a clone of the logging policy, which is unfair where the clone is poor. The
closer of the two counts.

*History.* If the observation is the whole state, the step before says nothing of the model's next
error. A regression that predicts those errors shows a hidden state or a noisy sensor.
"""

import math
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import ages, sample
from minmax_agent.evaluation.offline.logging_policy import Clone, rows_left
from minmax_agent.evaluation.offline.resampling import Half, Models
from minmax_agent.evaluation.offline.task import EvaluationTask
from minmax_agent.models.rollout import in_model, roll_out

_WINDOW = 16  # steps; longer ones show slower drift, and blur it with more noise
_FEWEST_STEPS = 10
_REPLAYED = 6_000  # steps of each half
_TOLERATED = 0.2  # the bias, as a share of a typical reward, past which the model has failed
_PAIRS = 800  # of consecutive steps in each half
_DRAWS = (np.arange(4) + 0.5) / 4  # whose mean outcome is the model's expectation
_EXPLAINED = 0.05, 0.02  # the shares of the errors' and of the moves' variance that matter
_SIGNIFICANT = 3  # standard errors


class Gap(NamedTuple):
    """The model's reward less the log's, for each step."""

    mean: float = 0.0
    error: float = 0.0  # its standard error

    @property
    def bias(self) -> float:
        """The part that chance does not explain."""
        return max(abs(self.mean) - 2 * self.error, 0.0)


class Calibration(NamedTuple):
    model: Gap
    clone: Gap  # of the model and the cloned logging policy together
    failure: str | None  # why the model cannot be trusted at all


def calibrate(task: EvaluationTask, models: Models, clone: Clone) -> Calibration:
    logged, cloned = (_gap(task, models, clone, replay) for replay in (True, False))
    gap, failure = min(logged, cloned, key=lambda gap: math.hypot(*gap)), None
    if task.steps > 1 and (share := _explained_by_history(task.batch, models)):
        failure = (
            f"the step before predicts {share:.0%} of the model's error on held-out episodes, so "
            "the observation is not the whole state, or its sensors are noisy"
        )
    elif gap.bias > _TOLERATED * models.fitted.units.reward:
        failure = f"the model misses the rewards of held-out episodes by {gap.mean:.3g} a step"
    return Calibration(gap, cloned, failure)


def _gap(task: EvaluationTask, models: Models, clone: Clone, replay: bool) -> Gap:
    parts = [_replayed(task, half, clone, replay) for half in models.halves]
    misses, lengths = map(np.concatenate, zip(*parts, strict=True))
    if lengths.sum() < _FEWEST_STEPS or len(misses) < 2:
        return Gap()
    return Gap(
        misses.mean() / lengths.mean(), misses.std(ddof=1) * len(misses) ** 0.5 / lengths.sum()
    )


def _replayed(
    task: EvaluationTask, half: Half, clone: Clone, replay: bool
) -> tuple[Floats, Floats]:
    """The model's return less the log's in each held-out window, and the window's length."""
    batch, window = task.batch, min(task.steps, _WINDOW)
    firsts = np.flatnonzero((ages(batch.episode_starts) % window == 0) & ~half.rows)
    lengths = np.minimum(rows_left(batch), window)
    if len(firsts) == 0:
        return np.empty(0), np.empty(0)
    firsts = sample(firsts, int(_REPLAYED / lengths[firsts].mean()))
    lengths, choices = lengths[firsts], batch.choices
    # A terminated episode earns 0 from then on. After any other, the log does not say.
    known = np.where(batch.terminated[firsts + lengths - 1], window, lengths)
    cloned = clone.actor(firsts, task.seed)

    def act(time: int, rows: Ints, states: Floats) -> Array:
        actions, kept = cloned(time, rows, states), replay & (time < lengths[rows])
        actions[kept] = choices[firsts[rows[kept]] + time]
        return actions

    times = np.arange(known.max())[:, None]
    logged = (times < lengths) * batch.rewards[np.minimum(firsts + times, len(batch) - 1)]
    (rewards, risks), starts = np.zeros((2, *logged.shape)), batch.observations[firsts]
    draws = np.random.default_rng(task.seed).random(logged.shape)
    for step in roll_out(in_model(half.model, draws), act, starts.astype(np.float64), len(times)):
        rewards[step.time, step.rows] = step.alive * step.outcome.rewards
        risks[step.time, step.rows] = step.alive * np.minimum(step.outcome.risks, 1)
    # Steps that the model itself knows to be guesses are no test of it.
    weights = (times < known) * np.cumprod(1 - risks, axis=0)
    return (weights * (rewards - logged)).sum(axis=0), (weights * (times < lengths)).sum(axis=0)


def _explained_by_history(batch: Batch, models: Models) -> float:
    """The greatest share of a coordinate's or the reward's error that the step before predicts.

    It is 0 where that share is too small to matter, or may be chance.
    """
    sides = [_history_rows(batch, models, half) for half in models.halves]
    if min(len(side[0]) for side in sides) < 4 * (sides[0][0].shape[1] + sides[0][1].shape[1]):
        return 0.0
    losses = []
    for (present, past, errors, _), (*tests, truths, _) in (sides, sides[::-1]):
        plain = tests[0] @ np.linalg.lstsq(present, errors, 1e-6)[0]
        informed = np.hstack(tests) @ np.linalg.lstsq(np.hstack([present, past]), errors, 1e-6)[0]
        losses.append(np.square([truths - plain, truths - informed]))
    before, after = np.concatenate(losses, axis=1)
    gains, moves = (before - after).mean(axis=0), np.vstack([side[3] for side in sides])
    found = gains > _SIGNIFICANT * (before - after).std(axis=0) / math.sqrt(len(before))
    found &= gains > np.maximum(*np.multiply(_EXPLAINED, np.c_[before.mean(0), moves.var(0)]).T)
    found &= gains > 1e-12  # rounding
    return float((gains[found] / before.mean(axis=0)[found]).max(initial=0))


def _history_rows(batch: Batch, models: Models, half: Half) -> tuple[Floats, ...]:
    """For held-out steps: features of the present and of the step before, errors, and moves."""
    units, choices = models.fitted.units, batch.choices
    usable: Flags = ~(half.rows | batch.episode_starts | batch.terminated)
    rows = sample(np.flatnonzero(usable), _PAIRS)

    def described(rows: Ints) -> tuple[Floats, Floats, Floats]:
        states = batch.observations[rows].astype(np.float64)
        logged = np.c_[
            units.points(batch.next_observations[rows]), batch.rewards[rows] / units.reward
        ]
        errors, points = logged.copy(), units.points(states)
        for draw in _DRAWS if len(rows) else ():
            outcome = half.model.step(states, choices[rows], np.full(len(rows), draw))
            predicted = np.c_[units.points(outcome.next_states), outcome.rewards / units.reward]
            errors -= predicted / len(_DRAWS)
        if batch.continuous:
            actions = choices[rows] / (choices.std(axis=0) + 1e-300)
        else:
            actions = choices[rows, None] == np.arange(min(len(batch.labels), 32))
        logged[:, :-1] -= points
        return np.c_[np.ones(len(rows)), points, actions], errors, logged

    (present, errors, moves), before = described(rows), described(rows - 1)
    return present, np.hstack(before[:2]), errors, moves
