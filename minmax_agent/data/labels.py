"""Actions as labels: any integers, floats or strings, and their indices."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import as_numbers, check_finite
from minmax_agent.arrays import Array, Ints
from minmax_agent.data.grouping import distinct
from minmax_agent.data.rounding import dtype_rounding
from minmax_agent.errors import OptionError

MAX_ACTIONS = 1024
_FEW_ACTIONS = 64  # more fractional labels than this, hardly repeated, are a continuous log


def as_labels(actions: ArrayLike, name: str = "actions") -> Array:
    """Return `actions` as an array of numbers alone or strings alone."""
    # NumPy would silently turn a list of numbers and strings into strings.
    values = actions if isinstance(actions, np.ndarray) else np.array(actions, dtype=object)
    if values.dtype.kind in "OT":
        items = values.ravel().tolist()
        kind = str if items and isinstance(items[0], str) else (Real, np.bool_)
        if not all(issubclass(found, kind) for found in set(map(type, items))):
            row = next(row for row, item in enumerate(items) if not isinstance(item, kind))
            raise ValueError(
                f"{name} holds {items[row]!r} in row {row // math.prod(values.shape[1:])}; "
                "pass one label per row, all numbers or all strings."
            )
        typed = np.array(items) if kind is str or values is actions else np.asarray(actions)
        values = (np.array(items) if typed.dtype.kind == "O" else typed).reshape(values.shape)
    if values.dtype.kind == "S":
        values = np.char.decode(values)
    if values.dtype.kind not in "biufU":
        raise ValueError(f"{name} has dtype {values.dtype}; pass integers, floats or strings.")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        check_finite(name, np.atleast_1d(values))
    return np.asarray(values)


def looks_continuous(actions: Array) -> bool:
    """Whether (n,) actions are floats with too many distinct values to be labels."""
    if actions.dtype.kind != "f":
        return False
    labels = np.unique(actions)
    few = max(_FEW_ACTIONS, len(actions) / 2) if (labels % 1).any() else MAX_ACTIONS
    return len(labels) > min(few, MAX_ACTIONS)


def index_labels(actions: Array) -> tuple[Array, Ints]:
    """Return the sorted distinct labels, (m,) or (m, k), and each action's place among them."""
    if actions.ndim == 1:
        labels = np.unique(actions)
        places = np.searchsorted(labels, actions)
    else:
        firsts, places = distinct(actions)
        labels = actions[firsts]
    if len(labels) > MAX_ACTIONS:
        raise OptionError(
            f"actions has {len(labels):,} distinct values in {len(actions):,} rows, past the limit "
            f"of {MAX_ACTIONS:,} labels; if they are continuous, pass a Box as action_space.",
            "action_space",
        )
    return labels, places


def find_labels(labels: Array, actions: ArrayLike, name: str = "actions") -> Ints:
    """Return the place in `labels` of each action, refusing any that the batch lacks."""
    if labels.ndim > 1:
        return _find_rows(labels, as_numbers(name, actions), name)
    wanted = as_labels(actions, name)
    if labels.dtype.kind == wanted.dtype.kind == "f":
        wanted = wanted.astype(labels.dtype)  # so that 0.1 finds a float32 log's 0.1
    places = np.zeros(wanted.shape, dtype=np.int64)
    if (labels.dtype.kind == "U") == (wanted.dtype.kind == "U"):
        places = np.minimum(np.searchsorted(labels, wanted), len(labels) - 1)
    lacking = np.flatnonzero(labels[places] != wanted)
    if lacking.size:
        raise _lacking(name, wanted.flat[lacking[0]].item(), labels)
    return places


def _find_rows(labels: Array, wanted: Array, name: str) -> Ints:
    if wanted.shape[-1:] != labels.shape[1:]:
        raise ValueError(f"{name} has shape {wanted.shape}; give each {labels.shape[1]} values.")
    rows = np.vstack([labels, wanted.reshape(-1, labels.shape[1])])
    firsts, codes = distinct(rows)
    places: Ints = firsts[codes[len(labels) :]]
    if (places >= len(labels)).any():
        raise _lacking(name, rows[places.max()].tolist(), labels)
    return places.reshape(wanted.shape[:-1])


def _lacking(name: str, action: object, labels: Array) -> ValueError:
    return ValueError(
        f"{name} holds the action {action!r}, which the batch lacks; "
        f"use only {labels.tolist()}, or log that action too."
    )


def numbered_within(labels: Array, size: int) -> bool:
    """Whether sorted `labels` could be some of the actions 0 to `size` - 1."""
    whole = labels.ndim == 1 and labels.dtype.kind in "iu"
    return whole and bool(labels[0] >= 0 and labels[-1] < size)


def join_labels(parts: list[Array]) -> Array:
    """Concatenate labels, so that a float32 log's 0.1 and a float64 log's 0.1 are one action."""
    if len({part.dtype.kind == "U" for part in parts}) > 1:
        raise ValueError(
            "Some actions are strings and others numbers; label all in one way before joining."
        )
    mixed = len({part.dtype for part in parts}) > 1
    return np.concatenate([_widened(part) if mixed else part for part in parts])


def _widened(actions: Array) -> Array:
    if not dtype_rounding(actions):
        return actions
    labels, places = np.unique(actions, return_inverse=True)
    return labels.astype(str).astype(np.float64)[places]
