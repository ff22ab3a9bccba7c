"""What every proof starts from: a batch and its constants, scaled and checked together."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from minmax_agent.arguments import check_box, check_finite
from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.claims.declared import Claims, check_lipschitz
from minmax_agent.claims.noise.radii import CHECK_RISK, deviations, row_radius
from minmax_agent.claims.step import DECLARED, Allowance, Limit, StepLimits
from minmax_agent.data.batch import Batch
from minmax_agent.errors import OptionError
from minmax_agent.geometry.tree import Tree, build_tree
from minmax_agent.runtime.threads import run_each

_WORTH_THREADS = 5_000  # transitions
_FAR = 1e7  # times their spread from the origin, float64 rounds states by more than 1e-9 of it


class Group(NamedTuple):
    """The transitions of one action, in the order of their tree. States are scaled."""

    tree: Tree
    rows: Ints  # (k,) in the batch
    rewards: Floats  # (k,)
    next_states: Floats  # (k, d); NaN where a terminated transition lacks one

    @property
    def states(self) -> Floats:
        return self.tree.points


class Premises:
    """A batch in scaled float64 units, with its constants. Get one from `checked_premises`.

    `batch` holds the `rows` of the user's that lie in `holds_in`. `state_error` and `reward_error`
    are the declared errors plus the rounding of the log.
    """

    def __init__(self, batch: Batch, lipschitz: Claims) -> None:
        _check_shapes(lipschitz, batch)
        self.lipschitz, self.scale = lipschitz, np.full(batch.width, lipschitz.scale or 1.0)
        self.rows = np.arange(len(batch))
        if lipschitz.confined:
            self.rows = self._evidence(batch)
            batch = batch[self.rows]
        self.batch, self.terminated = batch, batch.terminated
        self.checked_all_pairs = True  # until a check draws a sample
        self.states = self.scaled(batch.observations)
        self.next_states = self.scaled(batch.next_observations)
        self.rewards = np.asarray(batch.rewards, dtype=np.float64)

        # The largest state and reward, which set the size of rounding errors.
        sizes = np.fmax(np.abs(self.states), np.abs(self.next_states))
        self.state_size = math.sqrt(np.vecdot(sizes, sizes).max())
        self.reward_size = float(np.abs(self.rewards).max())
        precision = batch.precision[0]
        if self._far_out():
            precision = max(precision, float(np.finfo(np.float64).eps))
        self.state_error = lipschitz.state_error + precision * self.state_size
        self.state_error += math.hypot(*(batch.rounding.states / self.scale))
        self.reward_error = lipschitz.reward_error + batch.precision[1] * self.reward_size
        self.reward_error += batch.rounding.rewards
        self.step = self.step_with(DECLARED)

    @property
    def labels(self) -> Array:
        return self.batch.labels

    @property
    def actions(self) -> Ints:
        return self.batch.action_indices

    def observation_errors(self, states: Floats, precision: float) -> Floats:
        """(n,) how far the truth can be from scaled observations of that relative rounding."""
        lengths: Floats = np.sqrt(np.vecdot(states, states))
        return self.lipschitz.state_error + precision * lengths

    def step_with(
        self, rounding: Allowance, state_size: float = 0.0, risk: float = CHECK_RISK
    ) -> StepLimits:
        """The claims on one step, for scaled states as long as the batch's or as `state_size`.

        `risk` is the chance that the noise of some logged row exceeds the bound on it.
        """
        claims, steeper = self.lipschitz, 1 + rounding.of_constants
        pad = rounding.of_values * max(self.state_size, state_size)
        error = self.state_error + pad
        reward_error = self.reward_error + rounding.of_values * self.reward_size
        dynamics, reward = (math.inf if k is None else k for k in (claims.dynamics, claims.reward))
        noise = np.zeros(width := len(self.scale))
        if claims.noise:
            noise = deviations(claims, width)[1] * row_radius(risk, len(self.rows), width)
        return StepLimits(
            Limit(dynamics * steeper, error, error, pad, math.hypot(*noise / self.scale)),
            Limit(reward * steeper, error, reward_error, pad),
            None if claims.slopes is None else np.array(claims.slopes) * steeper,
            self.scale,
            noise,
        )

    def scaled(self, states: Floats) -> Floats:
        """(n, d) states in the user's units, in the units of the constants."""
        if self.lipschitz.scale is None:
            return np.asarray(states, dtype=np.float64)
        with np.errstate(over="ignore"):
            result: Floats = states / self.scale
        check_finite("A state over scale", np.where(np.isnan(result), 0, result), "raise scale")
        return result

    @cached_property
    def groups(self) -> list[Group]:
        """One group per action, in the order of `labels`."""
        actions = range(len(self.labels))
        if len(self.rewards) < _WORTH_THREADS:
            return [self._group(action) for action in actions]
        return run_each(self._group, actions)

    def box(self, claim: str) -> tuple[Floats, Floats]:
        """The (d,) corners of the box so named, in the user's units; infinite if there is none."""
        low, high = getattr(self.lipschitz, claim) or (-math.inf, math.inf)
        return np.full(len(self.scale), low), np.full(len(self.scale), high)

    def _evidence(self, batch: Batch) -> Ints:
        """The rows whose true states are sure to lie in `holds_in`."""
        (low, high), states = self.box("holds_in"), batch.observations.astype(np.float64)
        errors = self.lipschitz.state_error * self.scale + batch.rounding.states
        errors = errors + batch.precision[0] * np.abs(states).max(axis=0)
        rows = np.flatnonzero(((low <= states - errors) & (states + errors <= high)).all(axis=1))
        lacking = "" if len(rows) else "the batch"
        if len(rows) and not batch.continuous:
            counts = np.bincount(batch.action_indices[rows], minlength=len(batch.labels))
            lacking = (
                "" if counts.all() else f"the action {batch.labels.tolist()[counts.argmin()]!r}"
            )
        if lacking:
            raise OptionError(
                f"holds_in is {self.lipschitz.holds_in}, which holds no state of {lacking} by more "
                "than the log's errors; widen it, or log transitions inside it.",
                "holds_in",
            )
        return rows

    def _far_out(self) -> bool:
        """Whether the states lie too far from the origin, for their spread, to count as exact."""
        first, near = self.states[0], self.state_size / _FAR
        if abs(self.states[-1, 0] - first[0]) >= near:  # as a rule, one pair settles it
            return False
        moves = np.nan_to_num(self.next_states[0] - first)
        return bool(0 < max(np.abs(self.states - first).max(), np.abs(moves).max()) < near)

    def _group(self, action: int) -> Group:
        rows = np.flatnonzero(self.actions == action)
        tree = build_tree(self.states.take(rows, axis=0))
        rows = rows[tree.order]
        return Group(tree, rows, self.rewards[rows], self.next_states.take(rows, axis=0))


def _check_shapes(lipschitz: Claims, batch: Batch) -> None:
    check_lipschitz(lipschitz)
    width, claims = batch.width, lipschitz.claims()
    for name in claims.keys() & {"continues_in", "holds_in"}:
        check_box(name, claims[name], width)
    inputs = width + (batch.actions.shape[1] if batch.continuous else 0)
    for name, shape in (
        ("curvature", (width, inputs, inputs)),
        ("reward_curvature", (inputs, inputs)),
    ):
        if name in claims and np.shape(claims[name]) != shape:
            raise ValueError(
                f"{name} has shape {np.shape(claims[name])}; pass {shape}, for a state of {width} "
                f"coordinates followed by {inputs - width} of a continuous action."
            )
    scale, slopes = lipschitz.scale, lipschitz.slopes
    if scale is not None and len(scale) not in (1, width):
        raise ValueError(f"scale has {len(scale)} entries; pass one per coordinate, so {width}.")
    if (entries := np.size(lipschitz.noise or 0.0)) not in (1, width):
        raise ValueError(f"noise has {entries} entries; pass one per coordinate, so {width}.")
    if slopes is not None and len(slopes) != width:
        raise ValueError(f"slopes has {len(slopes)} rows; pass one per coordinate, so {width}.")
