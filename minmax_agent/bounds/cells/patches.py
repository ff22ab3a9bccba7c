"""What `curvature` or `reward_curvature` proves over cells, in the user's units.

An enclosure costs far more than a cell, so a block of cells shares the one about its centre.
"""

from collections.abc import Sequence

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.curvature import ROUNDING, UNKNOWN, Enclosure, Samples, symmetric
from minmax_agent.claims.noise.means import Means
from minmax_agent.claims.premises import Premises
from minmax_agent.claims.step import StepLimits
from minmax_agent.errors import OptionError
from minmax_agent.geometry.grid import Grid

_PER_ROW = 2  # blocks; past this, the gaps in the data cost more than the blocks
_FEWEST, _MOST = 1000, 8000
_CELLS_EACH = 16  # at least, on average
_NEIGHBOURS = 8  # per unknown of an affine function


class Patches:
    """Enclosures of k functions on the blocks of a grid."""

    def __init__(self, grid: Grid, samples: Samples, means: Sequence[Means] = ()) -> None:
        wanted = min(
            np.clip(_PER_ROW * len(samples.inputs), _FEWEST, _MOST), grid.size / _CELLS_EACH
        )
        self._side = 1  # cells
        while np.ceil(grid.counts / self._side).prod() > max(wanted, 1):
            self._side += 1
        self._blocks = Grid([np.append(axis[: -1 : self._side], axis[-1]) for axis in grid.edges])
        low, high = self._blocks.corners(self._blocks.unravel(np.arange(self._blocks.size)))
        self.centres, self._curvature = (low + high) / 2, samples.curvature
        self.enclosure = samples.enclose(self.centres, _NEIGHBOURS * (len(grid.shape) + 1))
        for i, own in enumerate(means):
            for other in (e for fits in own.curvature for e in fits.enclosures(self.centres)):
                self._adopt(i, other, (high - low) / 2)

    def _adopt(self, function: int, other: Enclosure, halves: Floats) -> None:
        """Take `other` for one function, in the blocks where its error is less."""
        own = Enclosure._make(part[:, function : function + 1] for part in self.enclosure)
        ours, theirs = (e.error(self._curvature[[function]], halves)[:, 0] for e in (own, other))
        for part, better in zip(own[:-1], other, strict=False):
            part[theirs < ours] = better[theirs < ours]

    def ranges(self, places: Ints, centres: Floats, halves: Floats) -> tuple[Floats, Floats]:
        """(n, k) floors and ceilings over a box about each of the cells at (n, d) places."""
        blocks = places // self._side @ self._blocks.strides
        near = Enclosure(*(part.take(blocks, axis=0) for part in self.enclosure))
        offsets, slopes = centres - self.centres[blocks], np.abs(near.gradient)
        reach = np.abs(offsets) + halves
        middles = near.value + np.einsum("nkj,nj->nk", near.gradient, offsets)
        bends = np.einsum("nkj,nj->nk", np.tensordot(reach, self._curvature, (1, 1)), reach) / 2
        errors = near.value_error + np.einsum("nkj,nj->nk", near.gradient_error, reach) + bends
        errors += np.einsum("nkj,nj->nk", slopes, halves + ROUNDING * (reach + np.abs(centres)))
        errors += ROUNDING * (errors + np.abs(near.value))
        errors[errors > UNKNOWN**0.5] = np.inf
        return middles - errors, middles + errors


def dynamics_patches(
    premises: Premises, action: int, grid: Grid, step: StepLimits, means: Sequence[Means]
) -> Patches | None:
    """Of f, before any disturbance. None without the claim, or without a next state."""
    claim, group, scale = premises.lipschitz.curvature, premises.groups[action], premises.scale
    known = ~np.isnan(group.next_states.sum(axis=1))
    if claim is None or not known.any():
        return None
    errors = step.dynamics.state_error * scale
    slopes = None if step.slopes is None else (np.eye(len(scale)), step.slopes)
    logged = group.states[known] * scale, group.next_states[known] * scale
    samples = Samples(*logged, symmetric(claim), errors, errors + step.noise, slopes)
    return _unrefuted(Patches(grid, samples, means), "curvature", premises, action)


def reward_patches(premises: Premises, action: int, grid: Grid, step: StepLimits) -> Patches | None:
    """Of ρ, before its error at run time. None without the claim."""
    claim, group = premises.lipschitz.reward_curvature, premises.groups[action]
    if claim is None:
        return None
    logged = group.states * premises.scale, group.rewards[:, None]
    errors = step.reward.state_error * premises.scale, step.reward.error
    samples = Samples(*logged, symmetric([claim]), *errors)
    return _unrefuted(Patches(grid, samples), "reward_curvature", premises, action)


def _unrefuted(patches: Patches, claim: str, premises: Premises, action: int) -> Patches:
    if not patches.enclosure.refuted.any():
        return patches
    block, function = np.argwhere(patches.enclosure.refuted)[0]
    entry, error = (f"[{function}]", "state") if claim == "curvature" else ("", "reward")
    raise OptionError(
        f"The data contradict {claim}{entry}: no function that bends so little fits the "
        f"transitions near {patches.centres[block].tolist()} under the action "
        f"{premises.labels[action].tolist()!r}. Raise it, or {error}_error if the log is noisy.",
        claim,
        f"{error}_error",
    )
