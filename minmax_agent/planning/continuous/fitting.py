"""Training the candidates, and keeping the imitation unless another surely earns more."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.models.effort import Effort
from minmax_agent.models.folds import episode_folds
from minmax_agent.planning.continuous.actor import Actor, fit_actor
from minmax_agent.planning.continuous.caution import cautious_model
from minmax_agent.planning.continuous.iteration import best_actions, can_iterate
from minmax_agent.planning.continuous.judging import sure_gains
from minmax_agent.planning.continuous.model import FOLDS, TEACHERS, BoxModel
from minmax_agent.planning.local_model.values import Objective
from minmax_agent.runtime.forks import fork_safe

CANDIDATES = ("imitation", "policy gradient", "value iteration")

_IMITATORS = 3  # networks whose mean is played


class Choice(NamedTuple):
    actor: Actor
    gains: Floats  # of each of the `CANDIDATES` that was trained, over the imitation

    @property
    def winner(self) -> str:
        return CANDIDATES[self.gains.argmax()]


@fork_safe
def choose_actor(model: BoxModel, objective: Objective, seed: int) -> Choice:
    from minmax_agent.planning.continuous.gradient import climb

    assert model.ensemble is not None
    logged, effort, rng = model.scaled, Effort.of(model.scaled), np.random.default_rng(seed)
    points, actions = logged.points, logged.actions
    held_out = episode_folds(model.episode_starts, FOLDS, rng) == np.arange(_IMITATORS)[:, None]
    size = effort.units, effort.imitation_steps
    imitation = fit_actor(points, np.zeros(len(points)), actions, held_out, *size, seed)

    teachers = cautious_model(model.ensemble.first_members(TEACHERS), imitation, logged)
    first, openings = imitation.first_member(), np.flatnonzero(model.episode_starts)
    challengers = [climb(teachers, first, points, openings, objective, effort.updates, seed)]
    if can_iterate(points, actions, objective):
        lessons = best_actions(teachers, points, objective, rng)
        none = np.zeros((_IMITATORS, len(lessons[0])), dtype=bool)
        challengers.append(fit_actor(*lessons, none, *size, seed))

    judges = cautious_model(model.ensemble, imitation, logged)
    gains = np.append(0, sure_gains(model, judges, objective, imitation, challengers, rng))
    gains = np.nan_to_num(gains, nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
    return Choice([imitation, *challengers][gains.argmax()], gains)
