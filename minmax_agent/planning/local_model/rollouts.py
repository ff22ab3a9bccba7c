"""Playing policies in the model, in standard units."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.data.grouping import by_action
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.imitation import Imitation
from minmax_agent.models.protocol import Outcome
from minmax_agent.models.rollout import (
    closed_loop,
    in_model,
    roll_out,
    rollout_length,
    step_weights,
)
from minmax_agent.planning.local_model.values import Objective

Act: TypeAlias = Callable[[Floats, Ints | None], Ints]  # from points and the steps left

_UNTRIED = 0.03  # an action's chance, as a share of a random choice's, that is next to never
_EPSILON = 0.2  # the share of random actions while exploring
_EXPLORED_STEPS = 100
_ROLLOUTS = 48
_MOST_STEPS = 1000


class Scores(NamedTuple):
    """Each is (policies, starts)."""

    returns: Floats  # in which each step's risk earns the floor
    errors: Floats  # how much of that could be the model's error
    risks: Floats  # the discounted chance of leaving the data


def sample_starts(model: FittedModel, count: int, rng: np.random.Generator) -> Floats:
    """Mostly where episodes start, and a quarter anywhere in the batch."""
    points = model.logged.points
    openings = rng.choice(np.flatnonzero(model.episode_starts), count - count // 4)
    return points[np.append(openings, rng.choice(len(points), count // 4))]


def score_policies(
    model: FittedModel,
    objective: Objective,
    policies: Sequence[Act],
    rng: np.random.Generator,
    imitation: Imitation | None = None,
) -> Scores:
    """`cautious_scores` from a sample of starts."""
    steps = rollout_length(objective.horizon, objective.gamma, 0.02, _MOST_STEPS)
    draws, starts = rng.random((steps, _ROLLOUTS)), sample_starts(model, _ROLLOUTS, rng)
    return cautious_scores(model, objective, policies, starts, draws, imitation)


def cautious_scores(
    model: FittedModel,
    objective: Objective,
    policies: Sequence[Act],
    starts: Floats,
    draws: Floats,
    imitation: Imitation | None = None,
) -> Scores:
    """Play each policy from each start, on common `draws`, for as many steps as those have rows.

    Errors add up those in the rewards and, given an `imitation` of the logging policy, one unit
    for each action that it never plays there, since no held-out transition can test those.
    """
    count, actors = len(starts), [closed_loop(act, objective.horizon) for act in policies]
    advance = in_model(model.standard, draws)

    def act(time: int, rows: Ints, points: Floats) -> Ints:
        parts = by_action(rows // count)
        return np.concatenate([actors[i](time, rows[own], points[own]) for i, own in parts])

    def cautious(time: int, rows: Ints, points: Floats, actions: Ints) -> Outcome:
        """A step's risk ends the episode, and earns the floor."""
        outcome = advance(time, rows % count, points, actions)
        rewards, risks = outcome.rewards - outcome.penalties, outcome.risks
        rewards += risks * (objective.floor(time) - rewards)
        return outcome._replace(rewards=rewards, ends=1 - (1 - risks) * (1 - outcome.ends))

    discounts = step_weights(objective.horizon, objective.gamma, len(draws))
    returns, errors, risks = np.zeros((3, len(policies) * count))
    for step in roll_out(cautious, act, np.tile(starts, (len(policies), 1)), len(draws)):
        weights = discounts[step.time] * step.alive
        returns[step.rows] += weights * step.outcome.rewards
        errors[step.rows] += weights * step.outcome.reward_errors
        risks[step.rows] += weights * step.outcome.risks
        if imitation is not None:
            chances = imitation.chances(step.states)[np.arange(len(weights)), step.actions]
            errors[step.rows] += weights * np.exp(-chances * model.action_count / _UNTRIED)
    return Scores(*(sums.reshape(-1, count) for sums in (returns, errors, risks)))


def explore(
    model: FittedModel, objective: Objective, act: Act, starts: Floats, rng: np.random.Generator
) -> Floats:
    """The points that a policy visits with some random actions, starting over after each end."""
    steps = min(objective.horizon or _EXPLORED_STEPS, _EXPLORED_STEPS)
    actor = closed_loop(act, objective.horizon)
    draws = np.empty((3, len(starts)))  # for the action, the step and the end

    def epsilon_greedy(time: int, rows: Ints, points: Floats) -> Ints:
        rng.random(out=draws)
        others = rng.integers(model.action_count, size=len(rows))
        return np.where(draws[0] < _EPSILON, others, actor(time, rows, points))

    def restarting(time: int, rows: Ints, points: Floats, actions: Ints) -> Outcome:
        outcome = model.standard.step(points, actions, draws[1])
        over = draws[2] > (1 - outcome.ends) * (1 - outcome.risks)
        return Outcome.certain(
            np.where(over[:, None], starts, outcome.next_states), outcome.rewards
        )

    visited = [
        step.outcome.next_states for step in roll_out(restarting, epsilon_greedy, starts, steps)
    ]
    return np.stack(visited, axis=1).reshape(-1, starts.shape[1])
