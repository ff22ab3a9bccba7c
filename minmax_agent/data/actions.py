"""Logged actions, checked against their space: labels from a finite set, or points of a box."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import FLOAT32, as_numbers, check_finite
from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.data import spaces
from minmax_agent.data.labels import MAX_ACTIONS, as_labels, join_labels, looks_continuous
from minmax_agent.data.spaces import Space


def settle_actions(
    actions: ArrayLike, space: "Space | None", count: int, slack: ArrayLike = 0.0
) -> tuple[Array, "Space | None"]:
    """Return `count` actions as a batch holds them, and their space, inferred if none is given.

    Rounding may have moved an action by `slack`, and so out of its box.
    """
    if space is None:
        _check_even(actions)
        values = as_labels(actions)
        if values.shape[:1] != (count,) or not values.size:
            raise ValueError(
                f"actions has shape {values.shape}, but observations has {count} rows; "
                "pass one value per row."
            )
        if values.size == count and not looks_continuous(values.ravel()):
            return values.ravel().copy(), None
        actions, space = values, spanning_space(as_numbers("actions", values))
    rows = action_rows(space, actions, count, slack=slack)
    return (rows.ravel() if spaces.kind(space) == "Discrete" else rows), space


def action_rows(
    space: Space, actions: Any, count: int, name: str = "actions", slack: ArrayLike | None = 0.0
) -> Array:
    """Return (count, k) actions of `space`: floats for a `Box`, else integers.

    They may lie `slack` outside a `Box`, or anywhere if it is None.
    """
    size = spaces.width(space)
    _check_even(actions, name, size)
    given = as_numbers(name, actions)
    if given.shape[:1] != (count,) or given.size != count * size:
        place = " in row 0" if given.shape[:1] == (count,) else ""
        raise ValueError(
            f"{name} has shape {given.shape}, which does not fit {space}{place}; "
            f"pass {count} rows of one such action each."
        )
    rows = np.array(given.reshape(count, size), dtype=np.float64, order="C")
    check_finite(name, rows)
    (low, high), boxed = spaces.limits(space), spaces.kind(space) == "Box"
    if boxed and slack is None:
        return rows
    # A float32 bound of 0.1 and a float64 action of 0.1 differ.
    margin = np.asarray(slack) + FLOAT32 * np.abs(rows) if boxed else 0
    outside = (rows < low - margin) | (rows > high + margin)
    for row in np.flatnonzero((outside if boxed else outside | (rows % 1 != 0)).any(axis=1))[:1]:
        raise ValueError(
            f"{name} holds {given[row].tolist()} in row {row}, which lies outside {space}; "
            "repair that row, or pass the space in which the actions were taken."
        )
    return rows if boxed else rows.astype(np.int64)


def spanning_space(actions: Array) -> Space:
    """The smallest `Box` that holds (n, ...) floats, or `MultiDiscrete` for whole numbers."""
    from gymnasium.spaces import Box, MultiDiscrete

    values = actions[:, None] if actions.ndim == 1 else actions
    low, high = values.min(axis=0), values.max(axis=0)
    if values.dtype.kind != "f":
        return MultiDiscrete(high.astype(np.int64) - low + 1, start=low.astype(np.int64))
    dtype = np.float32 if values.dtype.itemsize < 8 else np.float64
    return Box(low.astype(dtype), high.astype(dtype), dtype=dtype)


def finite_bounds(space: Space, actions: Floats) -> tuple[Floats, Floats]:
    """The corners of a `Box`, with the range of `actions` where it is unbounded."""
    low, high = spaces.limits(space)
    return (
        np.where(np.isfinite(low), low, actions.min(axis=0)),
        np.where(np.isfinite(high), high, actions.max(axis=0)),
    )


def every_action(space: Space) -> Ints | None:
    """All actions of a finite space, sorted as labels are; None if there are too many."""
    low, high = (corner.astype(np.int64) for corner in spaces.limits(space))
    counts = (high - low + 1).tolist()
    if math.prod(counts) > MAX_ACTIONS:
        return None
    rows: Ints = low + np.indices(counts).reshape(len(counts), -1).T
    return rows.ravel() if spaces.kind(space) == "Discrete" else rows


def join_actions(
    parts: Sequence[Array], declared: Sequence["Space | None"]
) -> tuple[Array, "Space | None"]:
    """Concatenate actions, and return a space that holds all the `declared` ones."""
    given: list[Any] = [space for space in declared if space is not None]
    kinds = set(map(spaces.kind, given))
    if kinds <= {"Discrete"} and all(part.ndim == 1 for part in parts):
        agreed = len(given) == len(parts) and all(space == given[0] for space in given)
        return join_labels(list(parts)), given[0] if agreed else None
    if len(kinds) > 1 or len({part[0].size for part in parts}) > 1:
        raise ValueError(f"batches have the action spaces {declared}; join those of one system.")
    joined = np.concatenate([as_numbers("actions", part).reshape(len(part), -1) for part in parts])
    corners = [corner for space in given for corner in spaces.limits(space)]
    corners += [part for part, space in zip(parts, declared, strict=True) if space is None]
    points = np.vstack([np.reshape(corner, (-1, joined.shape[1])) for corner in corners])
    if np.array_equal([points.min(axis=0), points.max(axis=0)], corners[:2]):
        return joined, given[0]
    dtype = np.result_type(*(space.dtype for space in given))
    return joined, spanning_space(points.reshape(-1, *given[0].shape).astype(dtype))


def _check_even(actions: Any, name: str = "actions", size: int | None = None) -> None:
    """Name the first row of a list whose size differs, where NumPy would name none."""
    if not isinstance(actions, list | tuple) or not actions:
        return
    sizes = [np.size(action) if hasattr(action, "__len__") else 1 for action in actions]
    for row in np.flatnonzero(np.array(sizes) != (size or sizes[0]))[:1]:
        raise ValueError(
            f"{name} holds {actions[row]!r} in row {row}; "
            f"pass {size or sizes[0]} values in every row."
        )
