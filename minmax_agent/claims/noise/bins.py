"""Rows gathered into bins that the claims fix in advance. All is in the user's units.

A bin's shape follows the claim: it is endless along a coordinate that the claim says costs nothing.
Its size is one of `LEVELS`, and its lattice is moved by one of `SHIFTS`. Radii that hold for all of
these at once leave the choice among them free to depend on the data.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.curvature import symmetric
from minmax_agent.claims.noise.radii import deviations
from minmax_agent.claims.premises import Premises
from minmax_agent.claims.step import PADDED
from minmax_agent.data.grouping import group_sums

LEVELS = 2.0 ** np.arange(-5, 7)  # about what a claim allows across a bin, over the deviation
SHIFTS = 16
_STRIDES = (1, 7, 5, 3, 9)  # of a shift along each axis, in sixteenths of a bin: spread evenly


class Bins(NamedTuple):
    """The m occupied bins of one lattice, over n rows. A missing value makes its bin's mean NaN."""

    members: Ints  # (n,) the bin of each row
    counts: Ints  # (m,)
    centres: Floats  # (m, d) the mean state
    means: Floats  # (m,)
    offsets: Floats  # (n, d) of each state from its centre
    residuals: Floats  # (n,) of each value from its mean
    allowed: Floats  # (n,) how far the claim lets a value lie from the bin's model, noise aside

    def sums(self, terms: Floats) -> Floats:
        """(m, ...) the sums of (n, ...) terms over each bin."""
        return group_sums(self.members, terms)


class Series(NamedTuple):
    """One noisy coordinate of one action's next states, as one claim sees it.

    Over a bin, "dynamics" takes it to be constant, "slopes" takes its drift to be, and "curvature"
    takes it to be affine.
    """

    claim: str
    action: int
    coordinate: int
    rows: Ints  # (n,) in the premises' batch
    states: Floats  # (n, d)
    values: Floats  # (n,)
    rates: Floats  # (d,) slopes along each axis, or (d, d) second derivatives
    deviations: Floats  # (d,) the greatest, of every coordinate
    errors: Floats  # (d,) of each logged coordinate
    scale: Floats  # (d,)

    @property
    def deviation(self) -> float:
        return float(self.deviations[self.coordinate])

    def densities(self, level: float) -> Floats:
        """(d,) the bins per unit of length, which is 0 along an endless side."""
        if self.claim != "curvature":
            return self.rates / (level * self.deviation)
        bends: Floats = self.rates @ self.scale / self.scale
        return np.sqrt(bends / (4 * level * self.deviation))

    def bins(self, level: float, shift: int = 0) -> Bins | None:
        """None if the lattice is too fine to number."""
        shifts = shift * np.resize(_STRIDES, len(self.scale)) % SHIFTS / SHIFTS
        places = np.floor(self.states * self.densities(level) + shifts)
        places -= places.min(axis=0)
        shape = places.max(axis=0) + 1
        if not math.prod(shape.tolist()) < 2**53:
            return None
        keys = places @ np.append(1, shape[:-1].cumprod())
        _, index, counts = np.unique(keys, return_inverse=True, return_counts=True)
        centres = group_sums(index, self.states) / counts[:, None]
        means, offsets = group_sums(index, self.values) / counts, self.states - centres[index]
        residuals = self.values - means[index]
        return Bins(index, counts, centres, means, offsets, residuals, self._allowed(offsets))

    def _allowed(self, offsets: Floats) -> Floats:
        own, allowed = self.errors[self.coordinate], np.abs(offsets) + self.errors
        if self.claim == "curvature":
            allowed = np.vecdot(allowed @ self.rates, allowed) / 2
        elif self.claim == "slopes":
            allowed = allowed @ self.rates + own
        else:
            allowed = np.sqrt(allowed**2 @ self.rates**2)
        total: Floats = allowed + own
        return total


def noisy_series(premises: Premises, action: int, coordinate: int) -> Iterator[Series]:
    """One series for each claim on f; none if the coordinate has no noise."""
    claims, scale, step = premises.lipschitz, premises.scale, premises.step_with(PADDED)
    greatest, rows = deviations(claims, len(scale))[1], np.flatnonzero(premises.actions == action)
    if not greatest[coordinate]:
        return
    states = premises.batch.observations[rows].astype(np.float64)
    nexts = premises.batch.next_observations[rows, coordinate].astype(np.float64)
    found = {}
    if claims.dynamics is not None:
        found["dynamics"] = nexts, step.dynamics.slope * scale[coordinate] / scale
    if step.slopes is not None:
        found["slopes"] = nexts - states[:, coordinate], step.slopes[coordinate]
    if claims.curvature is not None:
        found["curvature"] = nexts, symmetric(claims.curvature[coordinate])
    rest = greatest, step.dynamics.state_error * scale, scale
    for claim, (values, rates) in found.items():
        yield Series(claim, action, coordinate, rows, states, values, rates, *rest)
