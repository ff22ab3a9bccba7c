"""What `slopes` proves of the drift g(x) = f(x) − x, in the user's units. The claim is

|g_i(x) − g_i(x′)| ≤ Σ_j slopes[i][j]·|x_j − x′_j|        for each action and coordinate i.
"""

from collections.abc import Sequence

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.bounds.cells.pyramids import least_pyramids
from minmax_agent.claims.premises import Premises
from minmax_agent.claims.step import PADDED, StepLimits
from minmax_agent.geometry.grid import Grid


def padded_step(premises: Premises, grid: Grid) -> StepLimits:
    """The claims, padded for the rounding of the batch's states and the grid's."""
    corner = premises.scaled(np.maximum(np.abs(grid.low), np.abs(grid.high))[None])
    return premises.step_with(PADDED, float(np.linalg.norm(corner)))


def drift_bounds(
    premises: Premises, action: int, coordinate: int, axes: Sequence[Floats], step: StepLimits
) -> Floats:
    """(2, *nodes) proved ceilings on −g_i and on g_i at a lattice's nodes, disturbances aside.

    An axis that g_i does not depend on has length 1.
    """
    assert step.slopes is not None
    group, slopes = premises.groups[action], step.slopes[coordinate]
    known = ~np.isnan(group.next_states[:, coordinate])
    states = group.states[known] * premises.scale
    drifts = group.next_states[known, coordinate] * premises.scale[coordinate]
    drifts -= states[:, coordinate]
    bounds = least_pyramids(axes, slopes, states, np.column_stack([-drifts, drifts]))
    bounds += step.drift_errors[coordinate]
    return bounds
