"""Undoing the bias that sensor noise gives a regression of the next state on the observed one.

A reading that is too high tends to be followed by a lower one, so the fit sees a pull towards the
mean that the system lacks, and a falling pole looks stable. The cure is two-stage least squares:
fit again, with each reading replaced by what the step before predicted of it.
"""

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.models.units import Transitions

_FEWEST_ROWS = 200
_FAINTEST = 0.01  # standard deviations of noise, below which the bias is negligible
_REBOUND = -0.2  # the correlation of successive errors: −0.5 from sensors alone, 0 without them


def noisy_sensors(logged: Transitions, expected: Floats) -> Flags:
    """(d,) the coordinates in which an error of the `expected` arrivals is undone a step later."""
    rows, errors = continuing(logged), logged.arrivals - expected
    rows = rows[~logged.ended[rows]]
    products = errors[rows] * errors[rows - 1]
    total, squares = products.sum(axis=0), (errors[rows] ** 2).sum(axis=0)
    significant = (total < -4 * np.linalg.norm(products, axis=0)) & (len(rows) >= _FEWEST_ROWS)
    noisy: Flags = significant & (total < _REBOUND * squares) & (squares > _FAINTEST**2 * len(rows))
    return noisy


def continuing(logged: Transitions) -> Ints:
    """The rows that start where the row above arrived."""
    joined = (logged.arrivals[:-1] == logged.points[1:]).all(axis=1) & ~logged.ended[:-1]
    return 1 + np.flatnonzero(joined)


def denoised(logged: Transitions, expected: Floats, noisy: Flags) -> Transitions:
    """With the `noisy` coordinates of each point as the row above `expected` them."""
    rows, points = continuing(logged), logged.points.copy()
    points[rows] = np.where(noisy, expected[rows - 1], points[rows])
    return logged._replace(points=points)
