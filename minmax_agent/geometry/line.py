"""The cone envelope on a line, in one pass each way.

Where heights rise as steeply as the cones, every cone on one side of a query ties, and no tree can
skip any. But on a line the best cone to one side stays the best for all queries beyond it.
"""

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.runtime.compilation import kernel


def highest_on_line(
    points: Floats, heights: Floats, slope: float, queries: Floats
) -> tuple[Floats, Ints]:
    """E at (q,) queries and the winners, for (n,) points in rising order and a finite slope."""
    left, right = np.empty((2, len(points)), dtype=np.int64)
    _running_best(points, heights, slope, left, right)
    places = np.searchsorted(points, queries)
    pair = np.array([left.take(places - 1, mode="clip"), right.take(places, mode="clip")])
    with np.errstate(over="ignore"):
        values = heights[pair] - slope * np.abs(queries - points[pair])
    return values.max(axis=0), np.where(values[0] >= values[1], pair[0], pair[1])


@kernel
def _running_best(points: Floats, heights: Floats, slope: float, left: Ints, right: Ints) -> None:
    best = 0
    for k in range(len(points)):
        best = k if heights[k] > heights[best] - slope * (points[k] - points[best]) else best
        left[k] = best
    best = len(points) - 1
    for k in range(len(points) - 1, -1, -1):
        best = k if heights[k] >= heights[best] - slope * (points[best] - points[k]) else best
        right[k] = best
