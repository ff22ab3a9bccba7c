"""What one step can do from anywhere in a cell, for each action: proofs.

With errors e and e_r, a cell's centre c and its half-widths h, all scaled:

    the reward is within L_ρ·(δ_k + e) + 2e_r of r_k, where δ_k is the cell's farthest from x_k;
    f(c) is within L_f·(‖c − x_k‖ + e) + e of each y_k, and within the bounds of `drift.py`;
    coordinate i of the next state is within min(L_f·‖h‖, h_i + Σ_j slopes_ij·h_j) + e of f(c)'s.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.consistency import ROUNDING, TOLERANCE
from minmax_agent.bounds.drift import drift_bounds, padded_error, padded_slopes
from minmax_agent.bounds.premises import Premises
from minmax_agent.geometry.balls import shared_boxes
from minmax_agent.geometry.envelope import Sweep, raise_cones
from minmax_agent.geometry.grid import Grid
from minmax_agent.runtime.progress import track
from minmax_agent.runtime.threads import run_chunks

# What a step may do, as bits.
STAYS, ENDS, LEAVES = 1, 2, 4  # reach a cell; end the episode; go on outside the region

_CHUNK = 4096  # cells


class CellSteps(NamedTuple):
    """Each array has a row per cell, and a column per action or one for the cell's given action."""

    rewards: Floats  # (signs, cells, columns) floors on sign × the reward
    fates: Array  # (cells, columns) uint8: STAYS, ENDS and LEAVES
    boxes: Array  # (cells, columns, 2, d) uint16: the first and last places that a step may reach
    nearest: Array  # (cells, columns) int32: a batch row near the cell, for estimates


def cell_steps(premises: Premises, grid: Grid, table: Array | None = None) -> CellSteps:
    """The steps of every action, with the sign 1; or of a table's action, with the signs 1, −1."""
    signs = (1.0,) if table is None else (1.0, -1.0)
    shape = (grid.size, len(premises.labels) if table is None else 1)
    steps = CellSteps(
        np.empty((len(signs), *shape)),
        np.empty(shape, dtype=np.uint8),
        np.empty((*shape, 2, len(grid.shape)), dtype=np.uint16),
        np.empty(shape, dtype=np.int32),
    )

    def work(prover: _Prover, cells: Ints, column: int, first: int, last: int) -> None:
        some = cells[first:last]
        places = grid.unravel(some)
        low, high = grid.corners(places)
        centres, halves = (low + high) / 2 / premises.scale, (high - low) / 2 / premises.scale
        for row, sign in enumerate(signs):
            steps.rewards[row, some, column] = prover.least_rewards(centres, halves, sign)
        low, high, steps.nearest[some, column] = prover.successors(places, centres, halves)
        steps.fates[some, column], steps.boxes[some, column] = _landing(premises, grid, low, high)

    for action in track(range(len(premises.labels)), "Bounding each cell's step"):
        cells = np.arange(grid.size) if table is None else np.flatnonzero(table == action)
        if len(cells):
            prover = _Prover(premises, grid, action, signs)
            column = action if table is None else 0
            run_chunks(partial(work, prover, cells, column), len(cells), _CHUNK)
    return steps


def continuing_box(premises: Premises) -> tuple[Floats, Floats]:
    """The (d,) corners of `continues_in`, infinite if there is none."""
    low, high = premises.lipschitz.continues_in or (-math.inf, math.inf)
    return np.full(len(premises.scale), low), np.full(len(premises.scale), high)


def contradiction(premises: Premises, action: int, state: Floats) -> ValueError:
    claims = "dynamics" if premises.lipschitz.slopes is None else "dynamics and slopes"
    return ValueError(
        f"The data contradict the declared {claims}: no next state of {state.tolist()} under the "
        f"action {premises.labels[action].item()!r} fits all the transitions near it. "
        f"Raise {claims}, or state_error if the log is noisy or rounded."
    )


class _Prover:
    """Bounds the steps of one action. Centres and half-widths are (n, d) and scaled."""

    def __init__(self, premises: Premises, grid: Grid, action: int, signs: tuple[float, ...]):
        from scipy.spatial import cKDTree

        self._premises, self._action = premises, action
        self._group = group = premises.groups[action]
        self._error = padded_error(premises, grid)
        self._cones = {sign: raise_cones(group.tree, sign * group.rewards) for sign in signs}
        known = ~np.isnan(group.next_states).any(axis=1)
        self._rows, self._next_states = group.rows[known], group.next_states[known]
        self._tree = cKDTree(group.states[known], balanced_tree=False)
        self._drifts = [
            np.broadcast_to(
                drift_bounds(premises, action, i, grid.middles(), self._error), (2, *grid.shape)
            )
            for i in range(len(premises.lipschitz.slopes or ()))
        ]

    def least_rewards(self, centres: Floats, halves: Floats, sign: float) -> Floats:
        premises, group = self._premises, self._group
        slope = premises.lipschitz.reward * (1 + TOLERANCE)
        _, best = Sweep(centres, np.arange(len(centres))).over(self._cones[sign], slope)
        farthest = _lengths(np.abs(centres - group.states[best]) + halves)
        least = sign * group.rewards[best] - 2 * premises.reward_error
        least -= slope * (farthest + self._error)
        declared = sign * np.array(premises.lipschitz.reward_range or (-math.inf, math.inf))
        clipped: Floats = np.clip(least, declared.min(), declared.max())
        return clipped

    def successors(
        self, places: Ints, centres: Floats, halves: Floats
    ) -> tuple[Floats, Floats, Ints]:
        """A box around each cell's next states, in the user's units, and a near batch row."""
        premises, scale = self._premises, self._premises.scale
        slope = premises.lipschitz.dynamics * (1 + TOLERANCE)
        low, high, nearest = self._images(centres, slope)
        spread = slope * _lengths(halves)[:, None]
        for i, drift in enumerate(self._drifts):
            fall, rise = drift[(slice(None), *places.T)] / scale[i]
            low[:, i] = np.maximum(low[:, i], centres[:, i] - fall)
            high[:, i] = np.minimum(high[:, i], centres[:, i] + rise)
        if self._drifts:
            slopes = padded_slopes(premises) * scale / scale[:, None]
            spread = np.minimum(spread, halves + np.einsum("nj,ij->ni", halves, slopes))
        if (low > high).any():
            state = centres[(low > high).any(axis=1).argmax()] * scale
            raise contradiction(premises, self._action, state)
        spread = spread * (1 + ROUNDING) + self._error
        return (low - spread) * scale, (high + spread) * scale, nearest

    def _images(self, centres: Floats, slope: float) -> tuple[Floats, Floats, Ints]:
        """A box around f at each centre, from `dynamics` alone."""
        count = min(len(self._rows), 2 + 3 * centres.shape[1])
        if count == 0:  # every transition ended, and none says where
            unknown = np.full(centres.shape, math.inf)
            return -unknown, unknown, np.full(len(centres), self._group.rows[0])
        distances, chosen = self._tree.query(centres, range(1, count + 1))
        radii = slope * (distances + self._error) + self._error
        return *shared_boxes(self._next_states, chosen, radii), self._rows[chosen[:, 0]]


def _lengths(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return lengths


def _landing(premises: Premises, grid: Grid, low: Floats, high: Floats) -> tuple[Array, Ints]:
    """The fates of the next states from `low` to `high`, and the places that they may reach."""
    first, last = continuing_box(premises)
    ends = ((low < first) | (high > last)).any(axis=1)
    low, high = np.maximum(low, first), np.minimum(high, last)
    goes_on = (low <= high).all(axis=1)
    # A NaN, from an overflow, must count as leaving.
    stays = goes_on & ((low >= grid.low) & (high <= grid.high)).all(axis=1)
    leaves = ~stays & ~(low > high).any(axis=1)
    fates = np.asarray(STAYS * stays + ENDS * ends + LEAVES * leaves)
    return fates, np.stack([grid.places(low), grid.places(high)], axis=1)
