"""Choosing among actors, in members of the ensemble that none of them was trained in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.models.rollout import Actor as Player
from minmax_agent.models.rollout import (
    closed_loop,
    in_model,
    roll_out,
    rollout_length,
    step_weights,
)
from minmax_agent.planning.continuous.actor import Actor
from minmax_agent.planning.continuous.caution import CautiousModel
from minmax_agent.planning.continuous.model import JUDGES, BoxModel
from minmax_agent.planning.local_model.values import Objective

_STARTS = 32  # for each judge
_MOST_STEPS = 300
_NEGLIGIBLE = 0.05  # a discount at which the tail rule takes over


class Earnings(NamedTuple):
    """(steps, n) expected rewards along roll-outs."""

    plain: Floats
    cautious: Floats  # in which each step's risk ends the episode and earns the floor


def earnings(
    model: CautiousModel, objective: Objective, player: Player, starts: Floats, draws: Floats
) -> Earnings:
    plain, cautious = np.zeros((2, len(draws), len(starts)))
    trusted = np.ones(len(starts))
    for step in roll_out(in_model(model, draws), player, starts, len(draws)):
        outcome, rows = step.outcome, step.rows
        plain[step.time, rows] = step.alive * outcome.rewards
        rewards = outcome.rewards - outcome.penalties
        rewards = rewards + outcome.risks * (objective.floor(step.time) - rewards)
        cautious[step.time, rows] = step.alive * trusted[rows] * rewards
        trusted[rows] *= 1 - outcome.risks
    return Earnings(plain, cautious)


def sure_gains(
    model: BoxModel,
    cautious: CautiousModel,
    objective: Objective,
    imitation: Actor,
    challengers: Sequence[Actor],
    rng: np.random.Generator,
) -> Floats:
    """What each challenger gains over the `imitation`, less all that could be error.

    The challenger alone pays for its risks. It also pays two standard errors, and the judges' own
    error on the one policy whose returns are known: the logging policy.
    """
    steps = rollout_length(objective.horizon, objective.gamma, _NEGLIGIBLE, _MOST_STEPS)
    weights = step_weights(objective.horizon, objective.gamma, steps)

    def logging(time: int, rows: Ints, points: Floats) -> Floats:
        usual, errors = imitation.predict(points, np.zeros(len(points)))
        actions: Floats = np.clip(usual + 1.25 * errors * rng.standard_normal(usual.shape), -1, 1)
        return actions

    players = [closed_loop(actor.act, objective.horizon) for actor in (imitation, *challengers)]
    gains, misses = [], []
    for shares in np.eye(len(cautious.shares), dtype=np.float32)[-JUDGES:]:
        judge, draws = cautious._replace(shares=shares), rng.random((steps, _STARTS))
        rows = rng.choice(np.flatnonzero(model.episode_starts), _STARTS)
        simulated, incumbent, *others = (
            earnings(judge, objective, player, model.logged.points[rows], draws)
            for player in (logging, *players)
        )
        bar = np.maximum(weights @ incumbent.plain, weights @ incumbent.cautious)
        gains.append([weights @ other.cautious - bar for other in others])
        logged, known = _logged_rewards(model, rows, steps)
        misses.append(weights @ (known * (simulated.plain - logged)))
    pooled = np.hstack(gains)
    margins = 2 * pooled.std(axis=1) / np.sqrt(pooled.shape[1]) + abs(np.mean(misses))
    sure: Floats = np.mean(gains, axis=2).min(axis=0) - margins
    return sure


def _logged_rewards(model: BoxModel, starts: Ints, steps: int) -> tuple[Floats, Floats]:
    """(steps, n) the rewards that followed those rows, and whether the log tells."""
    firsts = np.append(np.flatnonzero(model.episode_starts), len(model.episode_starts))
    lasts = firsts[np.searchsorted(firsts, starts, side="right")] - 1
    rows = starts + np.arange(steps)[:, None]
    inside = rows <= lasts
    return inside * model.logged.rewards[np.minimum(rows, lasts)], inside | model.logged.ended[
        lasts
    ]
