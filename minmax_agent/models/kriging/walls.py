"""The ends of a coordinate's range that are never passed, such as a speed limit or cos θ = 1."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints

_THICKNESS = 0.02  # standard deviations
_CROWD = 0.003  # the share of arrivals so near to an end that it is a wall
_RARE = 0.1
_LEAST = 3


class Stop(NamedTuple):
    """Hitting this wall sets other coordinates too, as an impact zeroes a speed."""

    column: int
    wall: float
    columns: Ints
    values: Floats


class Walls(NamedTuple):
    low: Floats  # (d,), infinite where there is no wall
    high: Floats
    stops: list[Stop]

    def hold(self, points: Floats) -> Floats:
        """Where (n, d) free moves end, given the walls."""
        held: Floats = np.minimum(np.maximum(points, self.low), self.high)
        for column, wall, columns, values in self.stops:
            held[np.ix_(held[:, column] == wall, columns)] = values
        return held

    def impacts(self, arrivals: Floats) -> Flags:
        """(n,) which arrivals hit a stop, and so do not show the free move."""
        hits = np.zeros(len(arrivals), dtype=bool)
        for stop in self.stops:
            hits |= arrivals[:, stop.column] == stop.wall
        return hits


def find_walls(arrivals: Floats) -> Walls:
    """The walls of the (n, d) points from which episodes went on."""
    count, width = arrivals.shape
    sides, stops = np.array([[-np.inf], [np.inf]]).repeat(width, axis=1), []
    for column in range(width if count else 0):
        values = arrivals[:, column]
        for side, end in zip(sides, (values.min(), values.max()), strict=True):
            stop = _stop(arrivals, column, end)
            crowd = (np.abs(values - end) <= _THICKNESS).sum()
            if stop or crowd >= max(_LEAST + 2, _CROWD * count):
                side[column] = end
                stops += [stop] if stop else []
    return Walls(sides[0], sides[1], stops)


def _stop(arrivals: Floats, column: int, end: float) -> Stop | None:
    hits = arrivals[arrivals[:, column] == end]
    if not _LEAST <= len(hits) <= _RARE * len(arrivals):
        return None
    # Values that other arrivals take as well belong to a lattice, and no impact set them.
    alike = (hits == hits[0]).all(axis=0) & ((arrivals == hits[0]).sum(axis=0) < 2 * len(hits))
    continuous = len(np.unique(arrivals[:, column])) > _RARE * len(arrivals)
    columns = np.flatnonzero(alike)
    return Stop(column, end, columns, hits[0, columns]) if continuous and len(columns) > 1 else None
