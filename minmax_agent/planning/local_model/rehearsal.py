"""Playing policies in the model, in standard units."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.planning.local_model.imitation import Imitation
from minmax_agent.planning.local_model.model import StepModel
from minmax_agent.planning.local_model.values import Objective
from minmax_agent.runtime.progress import track

Act: TypeAlias = Callable[[Floats, Ints | None], Ints]  # from points and the steps left

_NEGLIGIBLE = 1e-3  # the discounted chance of still running at which a rollout stops
_UNTRIED = 0.03  # an action's chance, as a share of a random choice's, that is next to never
_WANDERING = 0.2  # the share of random actions while exploring
_EXPLORED_STEPS = 100


class Rehearsal(NamedTuple):
    """Each is (policies, starts)."""

    returns: Floats  # in which each step's risk earns the floor
    doubts: Floats  # how much of that could be the model's error


def rehearse(
    model: StepModel,
    objective: Objective,
    policies: Sequence[Act],
    starts: Floats,
    draws: Floats,
    imitation: Imitation | None = None,
) -> Rehearsal:
    """Play each policy from each start, for as many steps as there are rows of `draws`.

    Start i takes column i of `draws`, cyclically, so that all the policies have the same luck.
    Ends and risks weigh the rest of a rollout down in place of stopping it at random. Doubts
    add up the errors in rewards and, given an `imitation` of the logging policy, one unit for each
    action that it never plays there, since no transition that is left out can test those.
    """
    count = len(starts)
    points = np.tile(starts, (len(policies), 1))
    returns, doubts = np.zeros((2, len(points)))
    running, weights = np.arange(len(points)), np.ones(len(points))
    for step in track(range(len(draws)), "Rehearsing"):
        parts = np.split(points, np.searchsorted(running, count * np.arange(1, len(policies))))
        choices = [
            act(part, objective.steps_left(step, len(part)))
            for act, part in zip(policies, parts, strict=True)
            if len(part)
        ]
        actions, luck = np.concatenate(choices), draws[step, running % count % draws.shape[1]]
        outcome = model.advance(points, actions, luck)
        rewards = outcome.rewards - outcome.penalties
        returns[running] += weights * (rewards + outcome.risks * (objective.floor(step) - rewards))
        doubts[running] += weights * outcome.reward_errors
        if imitation is not None:
            habits = imitation.chances(points)[np.arange(len(points)), actions]
            doubts[running] += weights * np.exp(-habits * model.action_count / _UNTRIED)
        weights *= objective.gamma * (1 - outcome.risks) * (1 - outcome.ends)
        going = weights > _NEGLIGIBLE
        points, running, weights = outcome.next_states[going], running[going], weights[going]
        if len(running) == 0:
            break
    return Rehearsal(returns.reshape(-1, count), doubts.reshape(-1, count))


def explore(
    model: StepModel, objective: Objective, act: Act, starts: Floats, rng: np.random.Generator
) -> Floats:
    """The points that a policy visits with some random actions, starting over after each end."""
    count, points, visited = len(starts), starts, []
    for step in range(min(objective.horizon or _EXPLORED_STEPS, _EXPLORED_STEPS)):
        wanders, luck, fate = rng.random((3, count))
        actions = np.where(
            wanders < _WANDERING,
            rng.integers(model.action_count, size=count),
            act(points, objective.steps_left(step, count)),
        )
        outcome = model.advance(points, actions, luck)
        over = fate > (1 - outcome.ends) * (1 - outcome.risks)
        points = np.where(over[:, None], starts, outcome.next_states)
        visited.append(points)
    return np.stack(visited, axis=1).reshape(-1, starts.shape[1])
