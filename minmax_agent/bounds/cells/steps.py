"""Which cells one step can reach from each cell, and what it earns, for each action: proofs.

`outcomes.py` bounds the next state, and the next observation is off by its own error. Under noise
the bound is on the mean next state, and its cells are those of `smoothing.py`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.cells.cubes import cover, strips, trim
from minmax_agent.bounds.cells.drift import padded_step
from minmax_agent.bounds.cells.outcomes import Outcomes
from minmax_agent.bounds.cells.smoothing import Smoothing
from minmax_agent.claims.declared import Requirements
from minmax_agent.claims.noise.means import ROW_SHARE, proved_means
from minmax_agent.claims.noise.radii import CONFIDENCE
from minmax_agent.claims.premises import Premises
from minmax_agent.geometry.grid import Grid
from minmax_agent.runtime.progress import track
from minmax_agent.runtime.threads import run_chunks

CLAIMS = Requirements(
    ("dynamics", "reward"),
    (
        "reward_range",
        "continues_in",
        "slopes",
        "holds_in",
        "curvature",
        "reward_curvature",
        "noise",
    ),
    (("dynamics", "slopes"), ("dynamics", "curvature"), ("reward", "reward_curvature")),
)

# What a step may do, as bits: reach a cell, end the episode, go on outside the region.
STAYS, ENDS, LEAVES = 1, 2, 4

_CHUNK = 4096  # cells


class CellSteps(NamedTuple):
    """Each array has a row per cell, and a column per action or one for the cell's given action."""

    rewards: Floats  # (signs, cells, columns) floors on sign × the reward
    flags: Array  # (cells, columns) uint8: STAYS, ENDS and LEAVES
    boxes: Array  # (cells, columns, 2, d) uint16: the first and last places that a step may reach
    levels: Array  # (cells, columns) uint8: of the cubes that cover that box, as in `cubes.py`
    trims: Array  # (cells, columns, strips, 2) uint8: the ends of its strips that are out of reach
    nearest: Array  # (cells, columns) int32: a batch row near the cell, for estimates
    smoothing: Smoothing | None  # under noise; the places are then in its grid of means


def cell_steps(
    premises: Premises, grid: Grid, table: Array | None = None, confidence: float = CONFIDENCE
) -> CellSteps:
    """The steps of every action, with the sign 1; or of a table's action, with the signs 1, −1.

    Under noise they hold with that `confidence`, on one event for all grids and tables.
    """
    signs, claims = (1.0,) if table is None else (1.0, -1.0), premises.lipschitz
    shape, width = (grid.size, len(premises.labels) if table is None else 1), len(grid.shape)
    risk = 1 - confidence
    step = padded_step(premises, grid.low, grid.high, ROW_SHARE * risk)
    trimmed = claims.dynamics is not None and not claims.noise
    steps = CellSteps(
        np.empty((len(signs), *shape)),
        np.empty(shape, dtype=np.uint8),
        np.empty((*shape, 2, width), dtype=np.uint16),
        np.empty(shape, dtype=np.uint8),
        np.empty((*shape, strips(width) * trimmed, 2), dtype=np.uint8),
        np.empty(shape, dtype=np.int32),
        Smoothing(premises, grid, step) if claims.noise else None,
    )

    def work(bounds: Outcomes, cells: Ints, column: int, first: int, last: int) -> None:
        some = cells[first:last]
        with np.errstate(over="ignore"):  # a bound that overflows says nothing, rightly
            found = bounds.over(grid.unravel(some))
            steps.rewards[:, some, column] = found.rewards
            steps.nearest[some, column] = found.nearest
            if steps.smoothing:
                means, widening = steps.smoothing.means, steps.smoothing.widening
                flags = np.array(STAYS)
                boxes = _boxes(means, found.low - widening, found.high + widening)
            else:
                means, errors = grid, step.observation_error * premises.scale
                flags, boxes = _landing(premises, grid, found.low, found.high, errors)
            levels = cover(means, boxes, steps.trims.shape[2])
            steps.flags[some, column], steps.boxes[some, column] = flags, boxes
            steps.levels[some, column] = levels
            if steps.trims.shape[2]:
                balls = bounds.observed_balls(found)
                steps.trims[some, column] = trim(grid, premises.scale, boxes, levels, balls)

    chunk = min(_CHUNK, max(grid.size // 32, 256))
    for action in track(range(len(premises.labels)), "Bounding each cell's step"):
        cells = np.arange(grid.size) if table is None else np.flatnonzero(table == action)
        if len(cells):
            means = proved_means(premises, risk)[action] if claims.noise else []
            bounds = Outcomes(premises, grid, action, signs, step, means)
            run_chunks(partial(work, bounds, cells, action * (table is None)), len(cells), chunk)
    return steps


def _boxes(grid: Grid, low: Floats, high: Floats) -> Ints:
    return np.stack([grid.places(low), grid.places(high)], axis=1)


def _landing(
    premises: Premises, grid: Grid, low: Floats, high: Floats, errors: Floats
) -> tuple[Array, Ints]:
    """The flags of the next states from `low` to `high`, and where they may be observed.

    A step that may leave the region is given no cells, since none is worth less than the outside.
    """
    first, last = premises.box("continues_in")
    ends = ((low < first) | (high > last)).any(axis=1)
    low, high = np.maximum(low, first), np.minimum(high, last)
    goes_on = ~(low > high).any(axis=1)
    # The policy moves an observation back into the box in which the episode went on.
    low, high = np.maximum(low - errors, first), np.minimum(high + errors, last)
    stays = goes_on & ((low >= grid.low) & (high <= grid.high)).all(axis=1)
    flags = np.asarray(STAYS * stays + ENDS * ends + LEAVES * (goes_on & ~stays))
    boxes = _boxes(grid, low, high)
    boxes[~stays] = 0
    return flags, boxes
