"""Choosing the region, and how many cells to cut it into."""

import math
from typing import Any, NamedTuple

import numpy as np

from minmax_agent.arguments import check_box, check_finite
from minmax_agent.arrays import Floats, Ints
from minmax_agent.bounds.cells.cubes import LEVELS, strips
from minmax_agent.bounds.cells.drift import padded_step
from minmax_agent.bounds.cells.steps import CLAIMS
from minmax_agent.claims.noise.radii import deviations
from minmax_agent.errors import OptionError
from minmax_agent.geometry.grid import Grid
from minmax_agent.planning.feedback.crowding import crowded_grid, crowding
from minmax_agent.planning.protocol import Problem
from minmax_agent.runtime.memory import require_memory

MOST_DIMENSIONS = 5
MEMORY_BUDGET = 1e9  # bytes, by default
MOST_PER_AXIS = 4096

_MOST_TABLES = 128
_CELLS_PER_TRANSITION = 20  # past this, the gaps in the data cost far more than the cells
_WITH_SLOPES = 8  # times as many, since slopes and curvature bridge those gaps
_PER_DEVIATION = 3  # cells along an axis; the noise blurs finer ones
_NEVER_BLURRED = 128  # cells along an axis, which are cheap to smooth
_FEWEST_CELLS = 10_000
_ROUGHER = 10  # times fewer cells
_STEPS_PER_BYTE = 0.004  # pairs of a cell and an action: the budget also sets a fit's time


class Resolution(NamedTuple):
    rough: Grid  # for a first look at where the policy goes
    counts: Ints  # (d,) the cells along each axis in the proof itself
    tables: int  # how many tables of actions may be kept
    crowded: Grid | None  # those cells, if the batch itself shows where they should be finest


def check_dimensions(width: int) -> None:
    if width > MOST_DIMENSIONS:
        raise OptionError(
            f"The batch has {width} state coordinates, past the limit of {MOST_DIMENSIONS} for a "
            'proof over cells. Keep fewer coordinates, use method="cgrl" or "trust-region" for an '
            'open-loop proof, or method="local-model" for a feedback policy with no proof.',
            "method",
        )


def table_type(problem: Problem) -> np.dtype[Any]:
    return np.min_scalar_type(len(problem.batch.labels) - 1)


def choose_resolution(problem: Problem) -> Resolution:
    """As many cells as help and as the memory budget allows."""
    check_dimensions(problem.batch.width)
    CLAIMS.check(problem.premises().lipschitz, "feedback")
    premises, width, actions = problem.premises(), problem.batch.width, len(problem.batch.labels)
    low, high = region(problem)
    claims = premises.lipschitz
    sloped = claims.slopes is not None or claims.curvature is not None
    budget = float(problem.options.get("memory_budget", MEMORY_BUDGET))

    per_table = table_type(problem).itemsize
    per_cell = actions * (4 * width + 2 * strips(width) + 30) + (16 * width if sloped else 0)
    per_cell += 8 * (LEVELS + 10)
    if claims.noise:  # copies of the values, on a grid with margins
        per_cell += 8 * (LEVELS + 4) * (width - 1)
    if budget < per_cell + per_table:
        raise OptionError(
            f"memory_budget is {budget:g} bytes, and one cell takes {per_cell + per_table}; "
            f"pass more, such as {MEMORY_BUDGET:g}.",
            "memory_budget",
        )
    tables = min(problem.horizon or 1, _MOST_TABLES, int(budget - per_cell) // per_table)
    per_cell += tables * per_table
    useful = max(_FEWEST_CELLS, _CELLS_PER_TRANSITION * len(premises.batch))
    fineness = None if claims.noise else crowding(premises, low, high)
    stretch = np.ones(width) if fineness is None else fineness.mean(axis=1)
    cells = min(
        useful * (_WITH_SLOPES if sloped else 1) * stretch.prod(),
        _STEPS_PER_BYTE * max(budget, MEMORY_BUDGET) / actions,
        budget / per_cell,
    )
    # `dynamics` reaches equally far along every scaled axis; `slopes` know no common unit.
    lengths = np.sign(high - low) if sloped else (high - low) / premises.scale
    lengths = lengths * stretch
    counts = cell_counts(lengths, cells)
    if claims.noise:
        noise = deviations(claims, width)[1]
        finest = _PER_DEVIATION * (high - low) / np.maximum(noise, 1e-6 * (high - low) + 1e-300)
        counts = np.minimum(counts, np.maximum(finest, _NEVER_BLURRED)).astype(np.int64)
    size = math.prod(counts.tolist())
    require_memory(size * per_cell, f"A proof over {size:,} cells", "pass a smaller memory_budget")
    rough = even_grid(low, high, cell_counts(lengths, max(size / _ROUGHER, 1)))
    if fineness is None:
        return Resolution(rough, counts, tables, None)
    crowded = crowded_grid(even_grid(low, high, counts), fineness)
    return Resolution(crowded_grid(rough, fineness), counts, tables, crowded)


def even_grid(low: Floats, high: Floats, counts: Ints) -> Grid:
    edges = [np.linspace(low[j], high[j], count + 1) for j, count in enumerate(counts)]
    return Grid([np.minimum(axis, axis[-1]) for axis in edges])


def cell_counts(lengths: Floats, cells: float) -> Ints:
    """(d,) counts in proportion to `lengths`, each at least 1, whose product is within `cells`."""
    counts = np.ones(len(lengths), dtype=np.int64)
    axes = [j for j in np.argsort(lengths, kind="stable") if lengths[j] > 0]
    for done, j in enumerate(axes):
        share = (math.log(cells) - np.log(lengths[axes[done:]]).sum()) / (len(axes) - done)
        count = math.exp(min(share + math.log(lengths[j]) + 1e-12, math.log(2 * MOST_PER_AXIS)))
        counts[j] = min(max(int(count), 1), MOST_PER_AXIS)
        cells = max(cells / counts[j], 1)
    return counts


def region(problem: Problem) -> tuple[Floats, Floats]:
    """The declared region, within the claims' boxes. The batch sets each side left infinite."""
    premises, width = problem.premises(), problem.batch.width
    first, last = premises.box("continues_in")
    declared = problem.options.get("region", (-math.inf, math.inf))
    low, high = check_box("region", declared, width)
    if (np.maximum(low, first) > np.minimum(high, last)).any():
        raise OptionError(
            f"region is {declared!r}, wholly outside continues_in; pass a box that overlaps it.",
            "region",
        )
    least, most = _extent(problem, first, last)
    low = np.where(low == -math.inf, np.minimum(least, high), low)
    high = np.where(high == math.inf, np.maximum(most, low), high)
    corners = np.clip([low, high], first, last)
    check_finite("region", corners, "pass a smaller box")
    # The true state of each observation must lie where the claims hold.
    errors = padded_step(premises, *corners).observation_error * premises.scale
    first, last = premises.box("holds_in")
    low, high = np.maximum(corners[0], first + errors), np.minimum(corners[1], last - errors)
    if (low > high).any():
        raise OptionError(
            f"The region {corners.tolist()} lies outside holds_in; pass one that overlaps it.",
            "region",
        )
    return low, high


def _extent(problem: Problem, first: Floats, last: Floats) -> tuple[Floats, Floats]:
    """The box of the batch's states, out to the edges of `continues_in` that lie just beyond."""
    states, scale = problem.premises().batch.observations, problem.premises().scale
    low, high = states.min(axis=0).astype(np.float64), states.max(axis=0).astype(np.float64)
    # No proof keeps a state on a plane, so a constant coordinate gets some room.
    room = np.where(low == high, (((high - low) / scale).max() or 1.0) * scale / 16, 0.0)
    low, high = low - room, high + room
    near = (high - low) / 4
    return np.where(low - near <= first, first, low), np.where(high + near >= last, last, high)
