"""Playing policies in the model, in standard units."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.planning.local_model.model import StepModel
from minmax_agent.planning.local_model.values import Objective

Act: TypeAlias = Callable[[Floats, Ints | None], Ints]  # from points and the steps left

_NEGLIGIBLE = 0.01  # the discounted chance of still running at which a rollout stops
_MOST_STEPS = 1000


def rehearse(
    model: StepModel,
    objective: Objective,
    policies: Sequence[Act],
    starts: Floats,
    rng: np.random.Generator,
) -> Floats:
    """(policies, starts) returns, in which each step's risk earns the floor.

    All the policies meet the same random draws. Ends and risks weigh the rest of a rollout down
    in place of stopping it at random.
    """
    horizon, count = objective.horizon, len(starts)
    points = np.tile(starts, (len(policies), 1))
    returns, running = np.zeros(len(points)), np.arange(len(points))
    weights = np.ones(len(points))
    for step in range(min(horizon or math.inf, _MOST_STEPS)):
        left = None if horizon is None else horizon - step
        parts = np.split(points, np.searchsorted(running, count * np.arange(1, len(policies))))
        actions = [
            act(part, None if left is None else np.full(len(part), left))
            for act, part in zip(policies, parts, strict=True)
            if len(part)
        ]
        draws = rng.random(count)[running % count]
        points, rewards, ends, risks = model.advance(points, np.concatenate(actions), draws)
        returns[running] += weights * (rewards + risks * (objective.floor(left) - rewards))
        weights *= objective.gamma * (1 - risks) * (1 - ends)
        going = weights > _NEGLIGIBLE
        points, running, weights = points[going], running[going], weights[going]
        if len(running) == 0:
            break
    return returns.reshape(len(policies), count)
