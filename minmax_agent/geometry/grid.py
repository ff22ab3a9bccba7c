"""A box cut into cells by a list of edges along each axis.

Cells are closed, and a point is placed by comparing it with the edges, never by arithmetic. So the
cell found for a point holds it exactly, and a point between two others gets a cell between theirs.
"""

import math
from collections.abc import Sequence

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.runtime.compilation import kernel


class Grid:
    """Cells are numbered in C order. Each axis has two edges or more, which never decrease."""

    def __init__(self, edges: Sequence[Floats]) -> None:
        self.edges = list(edges)
        self.shape = tuple(len(axis) - 1 for axis in edges)
        self.size = math.prod(self.shape)
        self.low = np.array([axis[0] for axis in edges])
        self.high = np.array([axis[-1] for axis in edges])
        self.counts = np.array(self.shape)
        self.strides = self.size // np.cumprod(self.counts)
        self.table = np.array([np.resize(axis, max(self.shape) + 1) for axis in edges])

    def locate(self, points: Floats) -> tuple[Ints, Flags]:
        """The nearest cell of each of (n, d) points, and whether the point is in it."""
        cells, inside = np.empty(len(points), dtype=np.int64), np.empty(len(points), dtype=bool)
        _locate(self.table, self.counts, np.ascontiguousarray(points), cells, inside)
        return cells, inside

    def places(self, points: Floats) -> Ints:
        """(n, d) the place of each point's nearest cell along each axis."""
        return self.unravel(self.locate(points)[0])

    def unravel(self, cells: Ints) -> Ints:
        """(n, d) the place of each cell along each axis."""
        return np.stack(np.unravel_index(cells, self.shape), axis=1)

    def corners(self, places: Ints) -> tuple[Floats, Floats]:
        """The low and high corners of the cells at (n, d) places."""
        flat = places + np.arange(len(self.shape)) * self.table.shape[1]
        return self.table.take(flat), self.table.take(flat + 1)

    def centres(self, cells: Ints) -> Floats:
        low, high = self.corners(self.unravel(cells))
        return (low + high) / 2

    def least_over(self, values: Array, low: Floats, high: Floats, outside: float) -> float:
        """The least of (cells,) `values` over a box, or `outside` if the box leaves the grid."""
        cells, inside = self.locate(np.array([low, high], dtype=np.float64))
        if not inside.all():
            return outside
        first, last = self.unravel(cells)
        return float(values.reshape(self.shape)[tuple(map(slice, first, last + 1))].min())

    def middles(self) -> list[Floats]:
        """The coordinates of the centres, axis by axis."""
        return [(axis[:-1] + axis[1:]) / 2 for axis in self.edges]


@kernel
def _locate(edges: Floats, counts: Ints, points: Floats, cells: Ints, inside: Flags) -> None:
    for row in range(len(points)):
        cell, within = 0, True
        for j in range(len(counts)):
            value, place, span = points[row, j], 0, counts[j]
            while span > 1:
                half = span >> 1
                place += half if edges[j, place + half] <= value else 0
                span -= half
            cell = cell * counts[j] + place
            within &= (edges[j, 0] <= value) & (value <= edges[j, counts[j]])
        cells[row], inside[row] = cell, within
