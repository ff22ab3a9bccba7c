"""Training the candidates, and keeping the imitation unless another surely earns more."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.models.effort import Effort
from minmax_agent.models.folds import episode_folds
from minmax_agent.planning.continuous.actor import Actor, fit_actor
from minmax_agent.planning.continuous.caution import CautiousModel, cautious_model
from minmax_agent.planning.continuous.iteration import best_actions, can_iterate
from minmax_agent.planning.continuous.judging import sure_gains
from minmax_agent.planning.continuous.model import FOLDS, TEACHERS, BoxModel
from minmax_agent.planning.local_model.values import Objective
from minmax_agent.runtime.forks import fork_safe

CANDIDATES = ("imitation", "policy gradient", "value iteration")

# The mean departure from the imitation below which a log is one controller's. It shows neither
# what other actions do, nor the dangers that the controller avoids, so no model can judge them.
_EXPLORED = 0.1
_ROUGH = 0.012  # standard deviations: the error of a step from which a model is rough
_IMITATORS = 3  # networks whose mean is played
_MOST_GAMMA = 0.97  # a longer view tells less about one action


class ChosenActor(NamedTuple):
    actor: Actor
    gains: Floats  # of each of the `CANDIDATES` that was trained, over the imitation

    @property
    def winner(self) -> str:
        return CANDIDATES[self.gains.argmax()]


@fork_safe
def choose_actor(model: BoxModel, objective: Objective, seed: int) -> ChosenActor:
    assert model.ensemble is not None
    logged, effort, rng = model.scaled, Effort.of(model.scaled), np.random.default_rng(seed)
    points, actions = logged.points, logged.actions
    held_out = episode_folds(model.episode_starts, FOLDS, rng) == np.arange(_IMITATORS)[:, None]
    size = effort.units, effort.imitation_steps
    weights = _advantage_weights(model, min(objective.gamma, _MOST_GAMMA))
    imitation = fit_actor(points, actions, held_out, *size, seed, weights=weights)
    if np.abs(actions - imitation.act(points, None)).mean() < _EXPLORED:
        return ChosenActor(imitation, np.zeros(1))

    teachers = cautious_model(model.ensemble.first_members(TEACHERS), imitation, logged)
    challengers = [_climbed(model, teachers, objective, imitation, seed)]
    if can_iterate(points, actions, objective):
        nodes, best, left = best_actions(teachers, points, objective, rng)
        none = np.zeros((_IMITATORS, len(nodes)), dtype=bool)
        challengers.append(fit_actor(nodes, best, none, *size, seed, steps_left=left))

    judges = cautious_model(model.ensemble, imitation, logged)
    gains = np.append(0, sure_gains(model, judges, objective, imitation, challengers, rng))
    return ChosenActor([imitation, *challengers][gains.argmax()], gains)


def _climbed(
    model: BoxModel, teachers: CautiousModel, objective: Objective, imitation: Actor, seed: int
) -> Actor:
    """The policy gradient's actor. Short roll-outs get stuck, so they have several tries."""
    from minmax_agent.planning.continuous.gradient import BRIEF, FAR, NEAR, POLISHING, Reach, climb

    effort, openings = Effort.of(model.scaled), np.flatnonzero(model.episode_starts)
    first, rng = imitation.first_member(), np.random.default_rng([seed, 1])

    def climbing(actor: Actor, reach: Reach, updates: int, seed: int) -> Actor:
        points = model.scaled.points
        return climb(teachers, actor, points, openings, objective, reach, updates, seed)

    def best(actors: list[Actor]) -> Actor:
        return actors[sure_gains(model, teachers, objective, imitation, actors, rng).argmax()]

    seeds = rng.integers(2**31, size=effort.tries).tolist()
    if teachers.typical_error > _ROUGH:
        found = best([climbing(first, NEAR, effort.updates, own) for own in seeds])
        return climbing(found, POLISHING, 2 * effort.updates, seed)
    if model.logged.ended.mean() * 2 * FAR.length < 1:  # most roll-outs meet no end
        return climbing(first, FAR, effort.updates, seed)
    found = best([climbing(first, BRIEF, 2 * effort.updates, own) for own in seeds])
    return best([found, climbing(found, FAR, effort.updates, seed)])


def _advantage_weights(model: BoxModel, gamma: float) -> Floats:
    """(n,) from 0.1 to 1.9, by the rank of each row's return less a linear fit to its state.

    Ranks keep most of the log in play, however its rewards are spread.
    """
    from scipy.stats import rankdata

    points, _, rewards, _, ended = model.logged
    cut = np.append(model.episode_starts[1:], True)
    returns, tails = rewards.copy(), ~ended * rewards.mean() / (1 - gamma)
    for row in reversed(range(len(returns))):
        returns[row] += gamma * (tails[row] if cut[row] else returns[row + 1])
    design = np.column_stack([points, np.ones(len(points))])
    advantages = (returns - design @ np.linalg.lstsq(design, returns)[0]).round(6)
    weights: Floats = 0.1 + 1.8 * (rankdata(advantages) - 0.5) / len(advantages)
    return weights
