"""Spending cells where a policy goes, as a rough solution shows it. No proof rests on this."""

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.bounds.cells.steps import STAYS, CellSteps
from minmax_agent.geometry.grid import Grid
from minmax_agent.planning.feedback.crowding import spaced
from minmax_agent.planning.feedback.resolution import Resolution
from minmax_agent.planning.protocol import Problem

_WALKS = 20_000
_LONGEST = 100  # steps
_SPARSEST = 0.5  # of the mean density of edges


def focused_grid(problem: Problem, resolution: Resolution, steps: CellSteps, table: Array) -> Grid:
    """The fine grid, given the steps and a table of their columns on its rough one.

    Along each axis the edges are as dense as √visits, which makes the mean visited cell narrowest.
    Where samples were aimed, the cells follow those: walks would starve the path from the start.
    """
    if resolution.crowded is not None:
        return resolution.crowded
    rough, edges = resolution.rough, []
    visits = _visits(problem, rough, steps, table).reshape(rough.shape)
    for j, (axis, count) in enumerate(zip(rough.edges, resolution.counts, strict=True)):
        density = np.sqrt(np.moveaxis(visits, j, 0).reshape(rough.shape[j], -1).sum(axis=1))
        edges.append(spaced(axis, np.maximum(density, _SPARSEST * density.mean()), count))
    return Grid(edges)


def _visits(problem: Problem, grid: Grid, steps: CellSteps, table: Array) -> Floats:
    """(cells,) the discounted visits of walks from all over the region, to random successors."""
    rng = np.random.default_rng(problem.seed)
    cells = rng.permutation(grid.size)[:_WALKS]
    visits = np.zeros(grid.size)
    for step in range(min(problem.horizon or _LONGEST, _LONGEST)):
        np.add.at(visits, cells, problem.gamma**step)
        cells = cells[steps.flags[cells, table[cells]] & STAYS > 0]
        boxes = steps.boxes[cells, table[cells]]
        places = rng.integers(boxes[:, 0], boxes[:, 1], endpoint=True)
        if steps.smoothing:
            cells, inside = grid.locate(steps.smoothing.draw(places, rng))
            cells = cells[inside]
        else:
            cells = places @ grid.strides
    return visits
