"""Zonotopes around the origin, {G·ξ : |ξ| ≤ 1}, held as their (d, n) generators G."""

import numpy as np

from minmax_agent.arrays import Floats

_ORDER = 384  # generators per coordinate: fewer are quicker, and forget the past less tightly


def radius(generators: Floats) -> Floats:
    """(d,) the half-widths of the smallest box around the zonotope."""
    widths: Floats = np.abs(generators).sum(axis=1)
    return widths


def plus_box(generators: Floats, half_widths: Floats) -> Floats:
    """A zonotope that holds the sum of this one and a box. The oldest generators join the box."""
    excess = generators.shape[1] - _ORDER * len(generators)
    if excess > 0:
        # A third at once, since a box that is turned and boxed again at every step keeps growing.
        excess += _ORDER * len(generators) // 3
        half_widths = half_widths + radius(generators[:, :excess])
        generators = generators[:, excess:]
    return np.concatenate([generators, np.diag(half_widths)], axis=1)
