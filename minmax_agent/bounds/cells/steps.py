"""What one step can do from anywhere in a cell, for each action: proofs.

A cell holds an observation, and δ_k is the greatest distance of the true state from x_k. By
`claims/step.py`, the reward and the next state lie within their radii at δ_k. Besides, f at the
cell's centre lies in the box that the nearest transitions and `drift.py` leave, and the next state
within the cell's spread of that box. The next observation is off by its own error.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.cells.balls import BallSets, shared_boxes
from minmax_agent.bounds.cells.cubes import cover, strips, trim
from minmax_agent.bounds.cells.drift import drift_bounds, padded_step
from minmax_agent.claims.declared import Requirements
from minmax_agent.claims.premises import Premises
from minmax_agent.errors import OptionError
from minmax_agent.geometry.envelope import raise_cones
from minmax_agent.geometry.grid import Grid
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.sweep import Sweep
from minmax_agent.geometry.tree import build_tree
from minmax_agent.runtime.progress import track
from minmax_agent.runtime.threads import run_chunks

CLAIMS = Requirements(
    ("dynamics", "reward"), ("reward_range", "continues_in", "slopes", "holds_in")
)

# What a step may do, as bits: reach a cell, end the episode, go on outside the region.
STAYS, ENDS, LEAVES = 1, 2, 4

_CHUNK = 4096  # cells
_NEIGHBOURS = 24  # far ones still help, along a direction that f stretches by nearly L_f


class CellSteps(NamedTuple):
    """Each array has a row per cell, and a column per action or one for the cell's given action."""

    rewards: Floats  # (signs, cells, columns) floors on sign × the reward
    flags: Array  # (cells, columns) uint8: STAYS, ENDS and LEAVES
    boxes: Array  # (cells, columns, 2, d) uint16: the first and last places that a step may reach
    levels: Array  # (cells, columns) uint8: of the cubes that cover that box, as in `cubes.py`
    trims: Array  # (cells, columns, strips, 2) uint8: the ends of its strips that are out of reach
    nearest: Array  # (cells, columns) int32: a batch row near the cell, for estimates


def cell_steps(premises: Premises, grid: Grid, table: Array | None = None) -> CellSteps:
    """The steps of every action, with the sign 1; or of a table's action, with the signs 1, −1."""
    signs = (1.0,) if table is None else (1.0, -1.0)
    shape = (grid.size, len(premises.labels) if table is None else 1)
    steps = CellSteps(
        np.empty((len(signs), *shape)),
        np.empty(shape, dtype=np.uint8),
        np.empty((*shape, 2, len(grid.shape)), dtype=np.uint16),
        np.empty(shape, dtype=np.uint8),
        np.empty((*shape, strips(len(grid.shape)), 2), dtype=np.uint8),
        np.empty(shape, dtype=np.int32),
    )

    def work(prover: _ActionSteps, cells: Ints, column: int, first: int, last: int) -> None:
        some = cells[first:last]
        with np.errstate(over="ignore"):  # a bound that overflows says nothing, rightly
            rewards, *others = prover.steps(grid.unravel(some))
        steps.rewards[:, some, column] = rewards
        for array, part in zip(steps[1:], others, strict=True):
            array[some, column] = part

    chunk = min(_CHUNK, max(grid.size // 32, 256))
    for action in track(range(len(premises.labels)), "Bounding each cell's step"):
        cells = np.arange(grid.size) if table is None else np.flatnonzero(table == action)
        if len(cells):
            prover, column = _ActionSteps(premises, grid, action, signs), action * (table is None)
            run_chunks(partial(work, prover, cells, column), len(cells), chunk)
    return steps


class _ActionSteps:
    """Bounds the steps of one action. Centres and half-widths are (n, d) and scaled."""

    def __init__(self, premises: Premises, grid: Grid, action: int, signs: tuple[float, ...]):
        self._premises, self._grid, self._action = premises, grid, action
        self._group = group = premises.groups[action]
        self._step = padded_step(premises, grid.low, grid.high)
        self._cones = {sign: raise_cones(group.tree, sign * group.rewards) for sign in signs}
        self._drifts = [
            np.broadcast_to(
                drift_bounds(premises, action, i, grid.middles(), self._step), (2, *grid.shape)
            )
            for i in range(len(premises.lipschitz.slopes or ()))
        ]
        known = ~np.isnan(group.next_states.sum(axis=1))
        # If no transition says where it went, one stands in, with a ball that holds everything.
        self._unknown = 0.0 if known.any() else math.inf
        known[0] |= not known.any()
        self._rows, self._states = group.rows[known], group.states[known]
        self._next_states = np.nan_to_num(group.next_states[known])
        self._tree = build_tree(self._states)

    def steps(self, places: Ints) -> CellSteps:
        """The steps from the cells at (n, d) places, without the axis of columns."""
        grid, scale, width = self._grid, self._premises.scale, places.shape[1]
        low, high = grid.corners(places)
        centres, halves = (low + high) / 2 / scale, (high - low) / 2 / scale
        rewards = np.array([self._least_rewards(centres, halves, sign) for sign in self._cones])
        distances, chosen = nearest(self._tree, centres, _NEIGHBOURS)
        radii = self._step.dynamics.mean_radius(distances) + self._unknown
        low, high = self._images(places, centres, BallSets(self._next_states, chosen, radii))
        spread, error = self._step.spread(halves), self._step.observation_error
        flags, boxes = _landing(
            self._premises, grid, (low - spread) * scale, (high + spread) * scale, error * scale
        )

        levels, trims = cover(grid, boxes), np.empty((len(places), 0, 2), dtype=np.uint8)
        if strips(width):
            radii = self._step.dynamics.radius(self._farthest(chosen, centres, halves) + error)
            balls = BallSets(self._next_states, chosen, radii + (error + self._unknown))
            trims = trim(grid, scale, boxes, levels, balls)
        return CellSteps(rewards, flags, boxes, levels, trims, self._rows[chosen[:, 0]])

    def _farthest(self, chosen: Ints, centres: Floats, halves: Floats) -> Floats:
        """(n, k) δ_k, an axis at a time, which is far faster than all at once."""
        squares = np.zeros(chosen.shape)
        for states, centre, half in zip(self._states.T, centres.T, halves.T, strict=True):
            squares += (np.abs(states[chosen] - centre[:, None]) + half[:, None]) ** 2
        return np.sqrt(squares)

    def _least_rewards(self, centres: Floats, halves: Floats, sign: float) -> Floats:
        premises, group = self._premises, self._group
        # No sets of rewards are intersected, so a constant reward can stay exact.
        limit = self._step.reward._replace(error=premises.reward_error)
        _, best = Sweep(centres, np.arange(len(centres))).over(self._cones[sign], limit.slope)
        farthest = np.linalg.norm(np.abs(centres - group.states[best]) + halves, axis=1)
        least = sign * group.rewards[best] - limit.radius(farthest + self._step.observation_error)
        declared = sign * np.array(premises.lipschitz.reward_range or (-math.inf, math.inf))
        clipped: Floats = np.clip(least, declared.min(), declared.max())
        return clipped

    def _images(self, places: Ints, centres: Floats, balls: BallSets) -> tuple[Floats, Floats]:
        """A box around f at each centre."""
        scale = self._premises.scale
        low, high = shared_boxes(balls)
        for i, drift in enumerate(self._drifts):
            fall, rise = drift[(slice(None), *places.T)] / scale[i]
            low[:, i] = np.maximum(low[:, i], centres[:, i] - fall)
            high[:, i] = np.minimum(high[:, i], centres[:, i] + rise)
        if (low > high).any():
            state = centres[(low > high).any(axis=1).argmax()] * scale
            claims = "dynamics or slopes" if self._drifts else "dynamics"
            raise OptionError(
                f"The data contradict {claims}: no next state of {state.tolist()} under the action "
                f"{self._premises.labels[self._action].tolist()!r} fits all the transitions near "
                f"it. Raise {claims}, or state_error if the log is noisy.",
                *claims.split(" or "),
                "state_error",
            )
        return low, high


def _landing(
    premises: Premises, grid: Grid, low: Floats, high: Floats, errors: Floats
) -> tuple[Array, Ints]:
    """The flags of the next states from `low` to `high`, and where they may be observed.

    A step that may leave the region is given no cells, since none is worth less than the outside.
    """
    first, last = premises.box("continues_in")
    ends = ((low < first) | (high > last)).any(axis=1)
    low, high = np.maximum(low, first), np.minimum(high, last)
    goes_on = ~(low > high).any(axis=1)
    # The policy moves an observation back into the box in which the episode went on.
    low, high = np.maximum(low - errors, first), np.minimum(high + errors, last)
    stays = goes_on & ((low >= grid.low) & (high <= grid.high)).all(axis=1)
    flags = np.asarray(STAYS * stays + ENDS * ends + LEAVES * (goes_on & ~stays))
    boxes = np.stack([grid.places(low), grid.places(high)], axis=1)
    boxes[~stays] = 0
    return flags, boxes
