"""The checks of a batch's columns, each of which returns what the batch stores."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import as_numbers, check_count, check_finite, check_size
from minmax_agent.arrays import Array, Flags, Floats
from minmax_agent.data import spaces
from minmax_agent.data.rounding import Rounding, dtype_rounding
from minmax_agent.data.spaces import Space


def as_stack(name: str, values: Any, space: "Space | None") -> Array:
    if space is not None:
        return spaces.flatten(space, values, name)[0]
    if isinstance(values[0] if isinstance(values, list) and values else values, Mapping):
        raise ValueError(f"{name} has named parts; pass their Dict as observation_space.")
    return as_numbers(name, values)


def space_shape(space: Space) -> tuple[int, ...]:
    return () if spaces.kind(space) == "Discrete" else space.shape or (spaces.width(space),)


def shared_space(declared: list["Space | None"]) -> "Space | None":
    """The observation space of joined batches. Arrays need none, so theirs may differ."""
    given = [space for space in declared if space is not None]
    if all(space.shape is not None for space in given):
        return given[0] if given and all(space == given[0] for space in declared) else None
    layouts = {str([(k, leaf.shape) for k, leaf in spaces.leaves(space)]) for space in given}
    if len(layouts) > 1:
        raise ValueError(f"batches have the observation spaces {given}; join those of one system.")
    return given[0]


def check_labelled(space: Space, states: Array, next_states: Array) -> None:
    """Only labels are held to their space, since environments often leave their own `Box`."""
    labelled = spaces.discrete_coordinates(space)
    low, high = (corner[labelled] for corner in spaces.limits(space))
    for name, rows in (("observations", states), ("next_observations", next_states)):
        values = rows[:, labelled]
        for row in np.flatnonzero(((values < low) | (values > high) | (values % 1 > 0)).any(1))[:1]:
            raise ValueError(
                f"{name} holds {rows[row].tolist()} in row {row}, which lies outside {space}; "
                "repair that row, or pass the space that it came from."
            )


def as_probabilities(values: ArrayLike | None, count: int, densities: bool) -> Floats | None:
    if values is None:
        return None
    name = "action_probabilities"
    chances = as_column(name, as_numbers(name, values), count).astype(np.float64)
    most = np.finfo(np.float64).max if densities else 1 + 1e-6  # a float32 softmax may pass 1
    for row in np.flatnonzero(~((chances > 0) & (chances <= most)))[:1]:
        raise ValueError(
            f"{name} holds {chances[row]} in row {row}; pass the chance of the logged action, "
            "above 0 and at most 1, and not its logarithm."
        )
    return chances


def as_rounding(declared: Any, states: Array, actions: Array | None) -> Rounding:
    sizes = states.shape[1], 1, 0 if actions is None else actions[0].size
    try:
        errors = [
            np.full(size, error if size and np.size(error) else 0, dtype=np.float64)
            for error, size in zip(declared, sizes, strict=True)
        ]
    except (TypeError, ValueError):
        errors = [np.full(1, np.nan)]
    if not all(((error >= 0) & (error < np.inf)).all() for error in errors):
        raise ValueError(
            f"rounding is {declared!r}; pass the largest errors of states, rewards and actions, "
            "each one number of at least 0, or one per coordinate."
        )
    if actions is not None:  # they are kept as float64, which forgets a narrower dtype
        errors[2] += dtype_rounding(actions) * np.abs(actions).max(axis=0).ravel().astype(float)
    return Rounding(errors[0], float(errors[1][0]), errors[2])


def as_floats(values: Array) -> Array:
    dtype = values.dtype.newbyteorder("=") if dtype_rounding(values) else np.dtype(np.float64)
    return np.array(values, dtype=dtype, order="C")


def check_values(states: Array, rewards: Array, next_states: Array, ended: Flags) -> None:
    check_finite("observations", states)
    check_finite("rewards", rewards)
    fix = "repair or drop that row (only a terminated transition may lack it, as NaN)"
    if not ended.any():
        return check_finite("next_observations", next_states, fix)
    # The permitted NaNs are set aside in place, since a copy of a large batch is slow.
    rows = np.flatnonzero(ended)
    finals = next_states[rows]
    next_states[rows] = np.where(np.isnan(finals), 0, finals)
    check_finite("next_observations", next_states, fix)
    next_states[rows] = finals


def as_shape(given: Array, declared: tuple[int, ...] | None) -> tuple[int, ...]:
    if declared is None:
        return given.shape[1:] or (() if given.dtype.kind in "iu" else (1,))
    shape = tuple(check_count("observation_shape", size) for size in np.atleast_1d(declared))
    if math.prod(shape) != given[0].size:
        raise ValueError(
            f"observation_shape is {declared}, but an observation has {given[0].size} "
            "coordinates; pass a shape of that size."
        )
    return shape


def as_precision(
    declared: tuple[float, float],
    space: "Space | None",
    states: Array,
    next_states: Array,
    rewards: Array,
) -> tuple[float, float]:
    if np.shape(declared) != (2,):
        raise ValueError(f"precision is {declared!r}; pass a pair, for states and for rewards.")
    of_states, of_rewards = (check_size("precision", share) for share in declared)
    if space is not None and space.shape is None:  # parts side by side have lost their dtypes
        parts = (np.empty(0, leaf.dtype) for _, leaf in spaces.leaves(space))
        of_states = max(of_states, *map(dtype_rounding, parts))
    return (
        max(of_states, dtype_rounding(states), dtype_rounding(next_states)),
        max(of_rewards, dtype_rounding(rewards)),
    )


def as_column(name: str, values: Array, count: int) -> Array:
    if values.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} has shape {values.shape}, but observations has {count} rows; "
            "pass one value per row."
        )
    return values.reshape(count)


def as_flags(name: str, values: ArrayLike | None, count: int) -> Flags:
    if values is None:
        return np.zeros(count, dtype=bool)
    column = as_column(name, as_numbers(name, values), count)
    odd = np.flatnonzero((column != 0) & (column != 1))
    if odd.size:
        raise ValueError(f"{name} holds {column[odd[0]]} in row {odd[0]}; pass True or False.")
    return column.astype(bool)
