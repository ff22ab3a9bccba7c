"""Choosing among actors, in members of the ensemble that none of them was trained in."""

from collections.abc import Sequence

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
_SLIGHT = 0.03  # of the imitation's return: a gain that is not worth leaving the log for
_NEGLIGIBLE = 0.05  # a discount at which the tail rule takes over


def _earnings(
    model: CautiousModel,
    player: Player,
    starts: Floats,
    draws: Floats,
    floors: Floats | None = None,
) -> Floats:
    """(steps, n) expected rewards. Given `floors`, a risk ends the episode and earns those."""
    earned, trusted = np.zeros((len(draws), len(starts))), np.ones(len(starts))
    for step in roll_out(in_model(model, draws), player, starts, len(draws)):
        outcome, rows = step.outcome, step.rows
        rewards = outcome.rewards
        if floors is not None:
            rewards = rewards - outcome.penalties
            rewards = trusted[rows] * (
                rewards + outcome.risks * (floors[step.time, rows] - rewards)
            )
            trusted[rows] *= 1 - outcome.risks
        earned[step.time, rows] = step.alive * rewards
    return earned


def _floors(objective: Objective, incumbent: Floats) -> Floats:
    """(steps, n) below what the incumbent has yet to earn, so that no risk ever pays."""
    floors, later = np.empty_like(incumbent), np.zeros(incumbent.shape[1])
    for time in reversed(range(len(floors))):
        later = incumbent[time] + objective.gamma * later
        floors[time] = np.minimum(objective.floor(time), objective.worst_reward + later)
    return floors


def sure_gains(
    model: BoxModel,
    cautious: CautiousModel,
    objective: Objective,
    imitation: Actor,
    challengers: Sequence[Actor],
    rng: np.random.Generator,
) -> Floats:
    """What each challenger gains over the `imitation`, less all that could be error.

    The challenger alone pays for its risks, and is believed up to the best logged reward. It also
    pays two standard errors, and the judges' own error on the logging policy.
    """
    steps = rollout_length(objective.horizon, objective.gamma, _NEGLIGIBLE, _MOST_STEPS)
    weights = step_weights(objective.horizon, objective.gamma, steps)

    def logging(time: int, rows: Ints, points: Floats) -> Floats:
        usual, errors = imitation.predict(points, np.zeros(len(points)))
        actions: Floats = np.clip(usual + 1.25 * errors * rng.standard_normal(usual.shape), -1, 1)
        return actions

    players = [closed_loop(actor.act, objective.horizon) for actor in (imitation, *challengers)]
    gains, misses, stakes = [], [], []
    for shares in np.eye(len(cautious.shares), dtype=np.float32)[-JUDGES:]:
        judge, draws = cautious._replace(shares=shares), rng.random((steps, _STARTS))
        rows = rng.choice(np.flatnonzero(model.episode_starts), _STARTS)
        starts = model.logged.points[rows]
        simulated, incumbent = (_earnings(judge, p, starts, draws) for p in (logging, players[0]))
        floors, best = _floors(objective, incumbent), max(model.logged.rewards.max(), 0)
        others = (_earnings(judge, player, starts, draws, floors) for player in players[1:])
        gains.append([weights @ (np.minimum(other, best) - incumbent) for other in others])
        stakes.append(weights @ np.abs(incumbent))
        logged, known = _logged_rewards(model, rows, steps)
        misses.append(weights @ (known * (simulated - logged)))
    pooled = np.hstack(gains)
    margins = 2 * pooled.std(axis=1) / np.sqrt(pooled.shape[1]) + abs(np.mean(misses))
    sure: Floats = np.mean(gains, axis=2).min(axis=0) - margins - _SLIGHT * np.mean(stakes)
    return np.where(np.isfinite(sure), sure, -np.inf)


def _logged_rewards(model: BoxModel, starts: Ints, steps: int) -> tuple[Floats, Floats]:
    """(steps, n) the rewards that followed those rows, and whether the log tells."""
    firsts = np.append(np.flatnonzero(model.episode_starts), len(model.episode_starts))
    lasts = firsts[np.searchsorted(firsts, starts, side="right")] - 1
    rows = starts + np.arange(steps)[:, None]
    inside = rows <= lasts
    return inside * model.logged.rewards[np.minimum(rows, lasts)], inside | model.logged.ended[
        lasts
    ]
