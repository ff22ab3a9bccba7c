"""What `slopes` proves of the drift g(x) = f(x) − x, in the user's units. The claim is

|g_i(x) − g_i(x′)| ≤ Σ_j slopes[i][j]·|x_j − x′_j|        for each action and coordinate i.
"""

from collections.abc import Sequence

import numpy as np

from minmax_agent.arguments import FLOAT32, precision_of
from minmax_agent.arrays import Floats
from minmax_agent.bounds.cells.pyramids import least_pyramids
from minmax_agent.claims.noise.means import Averages
from minmax_agent.claims.noise.radii import CHECK_RISK
from minmax_agent.claims.premises import Premises
from minmax_agent.claims.step import PADDED, StepLimits

_NEGLIGIBLE = 1e-4  # of the region's shortest side: rounding that is cheap to allow for


def covered_precision(premises: Premises, low: Floats, high: Floats) -> float:
    """The relative rounding of observations that a proof over this region allows for.

    It is float32's, unless that would loosen the proof of a region far from the origin.
    """
    sides = (high - low) / premises.scale
    cheap = FLOAT32 * _size(premises, low, high) <= _NEGLIGIBLE * sides.min(
        where=sides > 0, initial=np.inf
    )
    logged = premises.batch.precision[0] >= FLOAT32
    return max(FLOAT32 * (cheap or logged), precision_of(premises.batch.observations))


def padded_step(
    premises: Premises, low: Floats, high: Floats, risk: float = CHECK_RISK
) -> StepLimits:
    """The claims over a region, with rounding and the error of its observations allowed for."""
    size = _size(premises, low, high)
    error = premises.lipschitz.state_error + covered_precision(premises, low, high) * size
    return premises.step_with(PADDED, size, risk)._replace(observation_error=error)


def _size(premises: Premises, low: Floats, high: Floats) -> float:
    return float(np.linalg.norm(premises.scaled(np.maximum(np.abs(low), np.abs(high))[None])))


def drift_bounds(
    premises: Premises,
    action: int,
    coordinate: int,
    axes: Sequence[Floats],
    step: StepLimits,
    averages: Averages | None = None,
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
    if averages is not None:
        points, values, errors = averages
        heights = np.column_stack([errors - values, errors + values])
        np.minimum(bounds, least_pyramids(axes, slopes, points, heights), out=bounds)
    return bounds
