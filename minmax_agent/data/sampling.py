"""States at which to sample a system: a grid or uniform draws, with regions left out."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import check_box, check_count
from minmax_agent.arrays import Floats
from minmax_agent.runtime.memory import require_memory

Boxes: TypeAlias = Sequence[tuple[ArrayLike, ArrayLike]]

_MOST_DRAWS = 1000


def grid_states(low: ArrayLike, high: ArrayLike, points: int, *, leave_out: Boxes = ()) -> Floats:
    """Return the grid of `points` values per axis from `low` to `high`, ends included, as (n, d).

    States in any closed box `(low, high)` of `leave_out` are dropped.
    """
    first, last = _finite_box(low, high)
    points = check_count("points", points)
    count = math.prod([float(points)] * len(first))
    require_memory(24 * count * len(first), f"A grid of {count:.3g} states", "pass fewer points")
    axes = np.meshgrid(*np.linspace(first, last, points).T, indexing="ij")
    return _outside(np.stack(axes, axis=-1).reshape(-1, len(first)), leave_out)


def uniform_states(
    low: ArrayLike, high: ArrayLike, count: int, *, leave_out: Boxes = (), seed: int = 0
) -> Floats:
    """Return `count` states, (count, d), uniform on the box less the boxes of `leave_out`."""
    first, last = _finite_box(low, high)
    count = check_count("count", count)
    require_memory(24 * count * len(first), f"Drawing {count:,} states", "pass a smaller count")
    rng = np.random.default_rng(seed)
    states = np.empty((0, len(first)))
    for _ in range(_MOST_DRAWS):
        drawn = rng.uniform(first, last, (max(count, 1000), len(first)))
        states = np.concatenate([states, _outside(drawn, leave_out)])
        if len(states) >= count:
            return states[:count]
    raise ValueError("leave_out covers nearly all of the box from low to high; leave out less.")


def _finite_box(low: ArrayLike, high: ArrayLike) -> tuple[Floats, Floats]:
    corners = check_box("(low, high)", (low, high))
    if not np.isfinite(corners).all():
        raise ValueError(f"(low, high) is {(low, high)!r}; pass finite corners.")
    return corners


def _outside(states: Floats, boxes: Boxes) -> Floats:
    for box in boxes:
        low, high = check_box("a box of leave_out", box, states.shape[1])
        states = states[((states < low) | (states > high)).any(axis=1)]
    return states
