"""What `slopes` proves of the drift g(x) = f(x) − x, in the user's units. The claim is

|g_i(x) − g_i(x′)| ≤ Σ_j slopes[i][j]·|x_j − x′_j|        for each action and coordinate i.
"""

from collections.abc import Sequence

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.bounds.cells.pyramids import least_pyramids
from minmax_agent.claims.consistency import ROUNDING, TOLERANCE
from minmax_agent.claims.premises import Premises
from minmax_agent.geometry.grid import Grid


def rounding(premises: Premises, grid: Grid) -> float:
    """More than the rounding of a few operations on the batch's or the grid's states, scaled."""
    corner = premises.scaled(np.maximum(np.abs(grid.low), np.abs(grid.high))[None])
    size = max(premises.state_size, float(np.linalg.norm(corner)))
    return 4 * ROUNDING * size


def padded_error(premises: Premises, grid: Grid) -> float:
    return premises.state_error + rounding(premises, grid)


def padded_slopes(premises: Premises) -> Floats:
    """(d, d) the declared slopes, with the tolerance that their check allows."""
    return np.array(premises.lipschitz.slopes, dtype=np.float64) * (1 + TOLERANCE)


def drift_bounds(
    premises: Premises, action: int, coordinate: int, axes: Sequence[Floats], error: float
) -> Floats:
    """(2, *nodes) proved ceilings on −g_i and on g_i at a lattice's nodes, disturbances aside.

    An axis that g_i does not depend on has length 1.
    """
    group, slopes = premises.groups[action], padded_slopes(premises)[coordinate]
    known = ~np.isnan(group.next_states[:, coordinate])
    states = group.states[known] * premises.scale
    drifts = group.next_states[known, coordinate] * premises.scale[coordinate]
    drifts -= states[:, coordinate]
    bounds = least_pyramids(axes, slopes, states, np.column_stack([-drifts, drifts]))
    bounds += error * (2 * premises.scale[coordinate] + slopes @ premises.scale)
    return bounds
