"""`suggest` in the user's terms: the allowed box, and pairs as `collect` takes them."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.agents.plan import Fit
from minmax_agent.arguments import check_box, check_count
from minmax_agent.arrays import Array, Floats
from minmax_agent.data import spaces
from minmax_agent.data.batch import Batch
from minmax_agent.errors import OptionError
from minmax_agent.planning.experiments.suggestions import suggest
from minmax_agent.planning.protocol import Problem
from minmax_agent.runtime.memory import require_memory

MAX_COUNT = 1_000_000
_BYTES = 600  # for each suggestion and each coordinate of its candidates


def suggestions(
    fit: Fit, start: ArrayLike, count: int, allowed: tuple[ArrayLike, ArrayLike] | None
) -> tuple[Array, Array]:
    problem, batch = fit.problem, fit.problem.batch
    starts = batch.to_states(start, "start")[0]
    count, box = check_count("count", count, most=MAX_COUNT), _box(problem, allowed)
    require_memory(count * _BYTES * (box.shape[1] + 3), f"{count:,} suggestions", "ask for fewer")
    states, choices, _ = suggest(problem, fit.planner, starts, count, box, problem.seed)
    return _as_given(batch, states), batch.to_actions(choices)


def _as_given(batch: Batch, states: Floats) -> Array:
    """Labels are whole numbers or words. Quantities stay float64, so that none is rounded."""
    labelled = batch.discrete_coordinates
    states = np.where(labelled, np.rint(states), states)
    space: Any = batch.observation_space
    if space is not None and space.shape is None:
        return states
    if batch.words or labelled.all():
        return np.asarray(batch.to_observations(states))
    return states.reshape(len(states), *batch.observation_shape)


def _box(problem: Problem, allowed: tuple[ArrayLike, ArrayLike] | None) -> Floats:
    """(2, d + k) the allowed states and `Box` actions that exist, and would count as evidence."""
    batch, width = problem.batch, problem.batch.width
    possible = np.array([np.full(width, -math.inf), np.full(width, math.inf)])
    if batch.observation_space is not None:
        possible = np.array(spaces.limits(batch.observation_space))
    if problem.lipschitz is not None:
        premises = problem.premises()
        # A row on the very edge of `holds_in` may lie outside it, by the log's errors.
        margins = 2 * premises.state_error * premises.scale * np.array([[1], [-1]])
        for low, high in premises.box("holds_in") + margins, premises.box("continues_in"):
            possible = np.array([np.maximum(possible[0], low), np.minimum(possible[1], high)])
        possible[1] = np.maximum(*possible)
    if batch.continuous:
        possible = np.hstack([possible, batch.action_bounds])
    if allowed is None:
        return possible
    size = len(check_box("allowed", allowed)[0])
    size = size if size == possible.shape[1] else width
    low, high = check_box("allowed", allowed, size)
    box = possible.copy()
    box[:, :size] = np.maximum(box[0, :size], low), np.minimum(box[1, :size], high)
    labelled = np.flatnonzero(batch.discrete_coordinates)
    box[:, labelled] = np.ceil(box[0, labelled]), np.floor(box[1, labelled])
    if batch.continuous:  # so that the cast to the actions' dtype keeps them inside
        given = box[:, width:]
        cast = box[:, width:].astype(np.result_type(batch.to_actions(box[:, width:])))
        outside = np.array([cast[0] < given[0], cast[1] > given[1]])
        box[:, width:] = np.where(outside, np.nextafter(cast, cast[::-1]), cast)
    if (box[0] > box[1]).any() or np.isposinf(box[0]).any() or np.isneginf(box[1]).any():
        raise OptionError(
            f"allowed is {allowed!r}, which holds nothing that the spaces and the claims admit: "
            f"{possible[0].tolist()} to {possible[1].tolist()}. Pass a box that overlaps that.",
            "allowed",
        )
    return box
