"""The least reward, and a box around the next state, from anywhere in a cell: proofs.

A cell holds an observation, and δ_k is the greatest distance of the true state from x_k. By
`claims/step.py`, the reward and the next state lie within their radii at δ_k. Besides, f at the
cell's centre lies in the box that the nearest transitions, the averages of noisy ones and
`drift.py` leave, and the next state within the cell's spread of that box. `patches.py` gives a
second box and a second floor. Every claim narrows the result.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.bounds.cells.balls import BallSets, shared_boxes
from minmax_agent.bounds.cells.drift import drift_bounds
from minmax_agent.bounds.cells.patches import dynamics_patches, reward_patches
from minmax_agent.claims.noise.means import Averages, Means
from minmax_agent.claims.premises import Premises
from minmax_agent.claims.step import StepLimits
from minmax_agent.errors import OptionError
from minmax_agent.geometry.envelope import Cones, raise_cones
from minmax_agent.geometry.grid import Grid
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.sweep import Sweep
from minmax_agent.geometry.tree import build_tree

_NEIGHBOURS = 24  # far ones still help, along a direction that f stretches by nearly L_f


class CellOutcomes(NamedTuple):
    """Of n cells. Under noise the box holds the mean next state, before any disturbance."""

    rewards: Floats  # (signs, n) floors on sign × the reward
    low: Floats  # (n, d) in the user's units
    high: Floats  # (n, d)
    nearest: Ints  # (n,) batch rows
    chosen: Ints  # (n, k) the nearest transitions
    centres: Floats  # (n, d) scaled
    halves: Floats  # (n, d) scaled


class Outcomes:
    """Bounds the steps of one action. Centres and half-widths are (n, d) and scaled."""

    def __init__(
        self,
        premises: Premises,
        grid: Grid,
        action: int,
        signs: tuple[float, ...],
        step: StepLimits,
        means: Sequence[Means],
    ) -> None:
        self._premises, self._grid, self._action, self._step = premises, grid, action, step
        self._group = group = premises.groups[action]
        self._cones = {sign: raise_cones(group.tree, sign * group.rewards) for sign in signs}
        self._drifts = []
        for i in range(len(premises.lipschitz.slopes or ())):
            averages = means[i].slopes if means else None
            drift = drift_bounds(premises, action, i, grid.middles(), step, averages)
            self._drifts.append(np.broadcast_to(drift, (2, *grid.shape)))
        self._averaged = {
            i: _floor_cones(own.dynamics, premises.scale, i)
            for i, own in enumerate(means)
            if own.dynamics
        }
        self._patches = dynamics_patches(premises, action, grid, step, means)
        self._reward_patches = reward_patches(premises, action, grid, step)
        known = ~np.isnan(group.next_states.sum(axis=1))
        # If no transition says where it went, one stands in, with a ball that holds everything.
        self._unknown = 0.0 if known.any() else math.inf
        known[0] |= not known.any()
        self._rows, self._states = group.rows[known], group.states[known]
        self._next_states = np.nan_to_num(group.next_states[known])
        self._tree = build_tree(self._states)

    def over(self, places: Ints) -> CellOutcomes:
        """From the cells at (n, d) places."""
        step, scale, claims = self._step, self._premises.scale, self._premises.lipschitz
        low, high = self._grid.corners(places)
        centres, halves = (low + high) / 2 / scale, (high - low) / 2 / scale
        true_states = centres * scale, (halves + step.observation_error) * scale
        rewards = self._least_rewards(places, centres, halves, true_states)

        low, high = np.full((2, *centres.shape), np.inf) * [[[-1]], [[1]]]
        balls = claims.dynamics is not None
        distances, chosen = nearest(self._tree, centres, _NEIGHBOURS if balls else 1, along=balls)
        if balls:
            radii = step.dynamics.mean_radius(distances) + self._unknown
            low, high = shared_boxes(BallSets(self._next_states, chosen, radii))
        self._narrow(places, centres, low, high)
        disturbance = 0.0 if claims.noise else step.dynamics.error
        spread = step.spread(halves) + disturbance
        low, high = (low - spread) * scale, (high + spread) * scale
        if self._patches:
            least, most = self._patches.ranges(places, *true_states)
            low = np.maximum(low, least - disturbance * scale)
            high = np.minimum(high, most + disturbance * scale)
            self._check(centres, low, high)
        return CellOutcomes(rewards, low, high, self._rows[chosen[:, 0]], chosen, centres, halves)

    def observed_balls(self, cells: CellOutcomes) -> BallSets:
        """Balls that each hold the next observation, if there is no noise."""
        squares, error = np.zeros(cells.chosen.shape), self._step.observation_error
        # δ_k an axis at a time, which is far faster than all at once.
        for states, centre, half in zip(
            self._states.T, cells.centres.T, cells.halves.T, strict=True
        ):
            squares += (np.abs(states[cells.chosen] - centre[:, None]) + half[:, None]) ** 2
        radii = self._step.dynamics.radius(np.sqrt(squares) + error)
        return BallSets(self._next_states, cells.chosen, radii + (error + self._unknown))

    def _least_rewards(
        self, places: Ints, centres: Floats, halves: Floats, true_states: tuple[Floats, Floats]
    ) -> Floats:
        premises, group = self._premises, self._group
        # No sets of rewards are intersected, so a constant reward can stay exact.
        limit = self._step.reward._replace(error=premises.reward_error)
        bent = self._reward_patches and self._reward_patches.ranges(places, *true_states)
        rewards = np.full((len(self._cones), len(places)), -np.inf)
        for least, (sign, cones) in zip(rewards, self._cones.items(), strict=True):
            if premises.lipschitz.reward is not None:
                _, best = Sweep(centres, np.arange(len(centres))).over(cones, limit.slope)
                farthest = np.linalg.norm(np.abs(centres - group.states[best]) + halves, axis=1)
                farthest += self._step.observation_error
                least[:] = sign * group.rewards[best] - limit.radius(farthest)
            if bent:
                np.maximum(least, sign * bent[sign < 0][:, 0] - limit.error, out=least)
            declared = sign * np.array(premises.lipschitz.reward_range or (-math.inf, math.inf))
            least.clip(declared.min(), declared.max(), out=least)
        return rewards

    def _narrow(self, places: Ints, centres: Floats, low: Floats, high: Floats) -> None:
        """Narrow a box around f at each centre, by the drifts and the averages."""
        for i, drift in enumerate(self._drifts):
            fall, rise = drift[(slice(None), *places.T)] / self._premises.scale[i]
            low[:, i] = np.maximum(low[:, i], centres[:, i] - fall)
            high[:, i] = np.minimum(high[:, i], centres[:, i] + rise)
        sweep, slope = Sweep(centres, np.arange(len(centres))), self._step.dynamics.slope
        for i, (below, above) in self._averaged.items():
            low[:, i] = np.maximum(low[:, i], sweep.over(below, slope)[0])
            high[:, i] = np.minimum(high[:, i], -sweep.over(above, slope)[0])
        self._check(centres, low, high)

    def _check(self, centres: Floats, low: Floats, high: Floats) -> None:
        if not (low > high).any():
            return
        premises, given = self._premises, self._premises.lipschitz.claims()
        state = centres[(low > high).any(axis=1).argmax()] * premises.scale
        names = [name for name in ("dynamics", "slopes", "curvature", "noise") if name in given]
        claims = " or ".join(names)
        raise OptionError(
            f"The data contradict {claims}: no next state of {state.tolist()} under the action "
            f"{premises.labels[self._action].tolist()!r} fits all the transitions near "
            f"it. Raise {claims}, or state_error if the log is noisy.",
            *names,
            "state_error",
        )


def _floor_cones(averages: Averages, scale: Floats, coordinate: int) -> tuple[Cones, Cones]:
    """Cones whose envelopes are floors on a scaled coordinate of f, and on its negative."""
    tree = build_tree(averages.points / scale)
    values, errors = (part[tree.order] / scale[coordinate] for part in averages[1:])
    return raise_cones(tree, values - errors), raise_cones(tree, -values - errors)
