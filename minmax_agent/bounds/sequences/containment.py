"""Proofs that states stay inside a box, outside which the constants say nothing.

A state's *depth* is its scaled distance to the nearest face of the box, negative outside.
"""

import math

import numpy as np

from minmax_agent.arrays import Flags, Floats
from minmax_agent.bounds.sequences.trust_region import Region, next_balls
from minmax_agent.claims.premises import Premises
from minmax_agent.claims.step import PADDED
from minmax_agent.geometry.envelope import Cones, drop, raise_cones
from minmax_agent.geometry.sweep import Sweep
from minmax_agent.runtime.progress import track

_MOST_SWEEPS = 1000  # past these, a longer horizon is left unproved
_FLATTEST = 1e-9  # a larger L_f is also true, and can be divided by


def _depths(premises: Premises, box: tuple[Floats, Floats], states: Floats) -> Floats:
    """(n,) of scaled states, in a box in the user's units."""
    low, high = np.array(box) / premises.scale
    return np.asarray(np.minimum(states - low, high - states).min(axis=1))


def steps_inside(premises: Premises, start: Floats, error: float, stages: list[Region]) -> int:
    """How many of a sequence's states are proved to lie in `holds_in`.

    They start within `error` of the scaled (d,) start, and that error grows by L_f a step.
    """
    if _depths(premises, premises.box("holds_in"), start[None])[0] < error:
        return 0
    leaving = (
        t for t, region in enumerate(stages[:-1], 1) if may_leave(premises, region, t, error)
    )
    return next(leaving, len(stages))


def may_leave(premises: Premises, region: Region, step: int, error: float) -> bool:
    """Whether the state at `step`, which follows `region`, may be outside `holds_in`."""
    low, high = np.array(premises.box("holds_in")) / premises.scale
    dynamics, centres = premises.step_with(PADDED).dynamics, next_balls(premises, region).centres
    with np.errstate(over="ignore"):
        grown = drop(error, np.float64(dynamics.slope) ** step)
    radii = (dynamics.radius(region.distances) + grown)[:, None]
    least, most = (centres - radii).max(axis=0), (centres + radii).min(axis=0)
    return not ((low <= least) & (most <= high)).all()


class Containment:
    """The starts from which no policy can leave a box within a horizon, or ever.

    Within M_N(x) of x, every start stays inside for N states. With c the next state's offset,

        M_1 = depth        M_N(x) = min(M_1(x), min_u max_k [ (M_{N−1}(y_k) − c)/L_f − ‖x − x_k‖ ]).
    """

    def __init__(self, premises: Premises, box: tuple[Floats, Floats], horizon: int | None) -> None:
        self._premises, self._box = premises, box
        self._cones: list[Cones] | None = []
        dynamics, reached = premises.step_with(PADDED).dynamics, premises.next_states
        sweeps, margins = [Sweep(reached)] * len(premises.groups), _depths(premises, box, reached)
        left = math.inf if horizon is None else horizon - 1
        for _ in track(iter(range(int(min(left, _MOST_SWEEPS)))), "Keeping inside the claims"):
            room = (margins - dynamics.offset()) / max(dynamics.slope, _FLATTEST)
            room[~(room >= 0)] = -math.inf
            self._cones = [raise_cones(own.tree, room[own.rows]) for own in premises.groups]
            before, margins = margins, self._margins(reached, sweeps)
            if np.array_equal(before, margins):
                return
        if left > _MOST_SWEEPS:
            self._cones = None

    def holds(self, states: Floats, errors: Floats) -> Flags:
        """(n,) whether every start within its error of each scaled state stays inside."""
        if self._cones is None:
            return np.zeros(len(states), dtype=bool)
        return self._margins(states, [Sweep(states)] * len(self._cones)) >= errors

    def _margins(self, states: Floats, sweeps: list[Sweep]) -> Floats:
        margins = _depths(self._premises, self._box, states)
        for sweep, cones in zip(sweeps, self._cones or [], strict=False):
            margins = np.minimum(margins, sweep.over(cones, 1.0)[0])
        return margins
