"""Proved bounds on the return of a given action sequence."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import check_choice, check_horizon, check_size, precision_of
from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.sequences.prover import METHODS, TIME_LIMIT, Proof, Prover, check_reach
from minmax_agent.bounds.tubes.sequences import sequence_tube
from minmax_agent.claims.consistency import SAMPLED, checked_premises
from minmax_agent.claims.declared import check_lipschitz
from minmax_agent.claims.horizon import return_range
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.claims.premises import Premises
from minmax_agent.claims.printing import estimated
from minmax_agent.claims.smooth import SmoothSystem
from minmax_agent.data.batch import Batch, check_batch
from minmax_agent.errors import OptionError
from minmax_agent.runtime.digits import rounded_down, rounded_up


@dataclass(frozen=True, eq=False)
class Trajectory:
    """States (T, d) and rewards (T,) that the batch and the constants allow, and their return."""

    states: Floats
    rewards: Floats
    total: float


@dataclass(frozen=True, eq=False, repr=False)
class Bounds:
    """Proofs on the return of one sequence from one start.

    Attributes:
        lower, upper: no system that fits the batch and the constants pays less, or more.
        proved_by, upper_proved_by: the method whose bound each is. It is weaker than the one asked
            for where that gained nothing, "reward_range" for a trivial bound, or "nothing".
        complete: false if a solver failed or ran out of time. The bounds hold all the same.
        worst_case: for "exact", the worst trajectory found, if any.
        lost: at which step and why the proof gives way to `reward_range`, or None.
        checked_all_pairs: false if the claims were tested on a sample of the pairs of rows.
        margin: that of `Lipschitz.estimate`, if the proofs rest on estimated claims.
        confidence: 1, since no method that bounds a sequence takes random `noise`.
    """

    lower: float
    upper: float
    proved_by: str
    upper_proved_by: str
    complete: bool
    worst_case: Trajectory | None
    lost: str | None
    checked_all_pairs: bool
    margin: float | None

    @property
    def confidence(self) -> float:
        return 1.0

    @property
    def gap(self) -> float:
        """How far above `lower` the exact worst case may lie; inf without `worst_case`."""
        return max(self.worst_case.total - self.lower, 0.0) if self.worst_case else math.inf

    def __repr__(self) -> str:
        lines = [
            "Bounds on the return",
            f"  lower       {rounded_down(self.lower)} (proved by {self.proved_by})",
            f"  upper       {rounded_up(self.upper)} (proved by {self.upper_proved_by})",
            f"  holds       with confidence {self.confidence:g}",
        ]
        if self.worst_case:
            lines.append(f"  worst case  {self.worst_case.total:.6g} found, gap {self.gap:.3g}")
        if not self.complete:
            lines.append("  solver      stopped early: the bounds hold, and may be loose")
        if self.lost:
            lines.append(f"  lost        {self.lost}")
        if self.margin is not None:
            lines.append(f"  assuming    {estimated(self.margin)}")
        if not self.checked_all_pairs:
            lines.append(f"  checked     {SAMPLED}")
        return "\n".join(lines)


def bound_return(
    batch: Batch,
    x0: ArrayLike,
    actions: ArrayLike,
    lipschitz: Lipschitz,
    method: str = "auto",
    *,
    gamma: float | None = None,
    time_limit: float | None = None,
) -> Bounds:
    """Prove a floor and a ceiling on the return of `actions`, played from the observation `x0`.

    Args:
        actions: (T,) labels of the batch or, for "tube", (T, k) points of a `Box`.
        method: "cgrl", "trust-region", "lagrangian" or "exact", each as tight as the one before;
            or "tube", which rests on `curvature` and `reward_curvature`. "auto" is "tube" given
            both of those, and otherwise "trust-region".
        gamma: the discount, 1 by default.
        time_limit: the seconds that a solver may spend on each of the two bounds, 20 by default.
    """
    check_lipschitz(lipschitz)
    if check_choice("method", method, ("auto", *METHODS, "tube")) == "auto":
        method = "tube" if lipschitz.curvature and lipschitz.reward_curvature else "trust-region"
    check_batch(batch)
    states, _ = batch.to_states(x0, "x0")
    if len(states) > 1:
        raise ValueError(f"x0 holds {len(states)} states; pass one, or use evaluate_offline.")
    indices = action_indices(batch, actions)
    _, gamma = check_horizon(len(indices), gamma)
    seconds = TIME_LIMIT if time_limit is None else check_size("time_limit", time_limit)
    premises = checked_premises(batch, lipschitz)
    check_reach(premises, method, len(indices))
    return sequence_bounds(premises, states[0], indices, gamma, method, seconds, precision_of(x0))


def action_indices(batch: Batch, actions: ArrayLike, name: str = "actions") -> Ints:
    """(T,) the place of each action of a sequence among the batch's labels."""
    shape = np.shape(np.array(actions, dtype=object))
    if len(shape) not in (1, batch.actions.ndim) or not shape[0]:
        raise ValueError(f"{name} has shape {shape}; pass a sequence of one action or more.")
    return batch.to_choices(actions, name)


def sequence_bounds(
    premises: Premises,
    state: Floats,
    actions: Ints,
    gamma: float,
    method: str,
    seconds: float = TIME_LIMIT,
    precision: float = 0.0,
) -> Bounds:
    """`bound_return` on checked arguments. The (d,) observation is in the user's units."""
    if method == "tube":
        return _tube_bounds(premises, state, actions, gamma, precision)
    start = premises.scaled(state[None])
    error = float(premises.observation_errors(start, precision)[0])
    prover = Prover(premises, start[0], actions, gamma, error)
    floor, ceiling = return_range(premises.lipschitz, len(actions), gamma)
    low = _at_least(prover.prove(method, 1.0, seconds), floor)
    high = _at_least(prover.prove(method, -1.0, seconds), -ceiling)
    lower, upper = _ordered(premises, low.value, 0.0 - high.value, len(actions))
    worst_case = None
    if low.path is not None:
        states = np.vstack([state, low.path.states[1:] * premises.scale])
        worst_case = Trajectory(states, low.path.rewards, low.path.total)
    complete = low.complete and high.complete
    caveats = prover.lost or None, premises.checked_all_pairs, premises.lipschitz.margin
    return Bounds(lower, upper, low.method, high.method, complete, worst_case, *caveats)


def _tube_bounds(
    premises: Premises, state: Floats, actions: Array, gamma: float, precision: float
) -> Bounds:
    system = SmoothSystem(premises.batch, premises.lipschitz, precision=precision)
    tube = sequence_tube(system, np.array([state, state]), actions, gamma)
    floor, ceiling = return_range(premises.lipschitz, len(actions), gamma)
    low, high = (
        "nothing" if math.isinf(bound) else "reward_range" if bound == trivial else "tube"
        for bound, trivial in ((tube.lower, floor), (tube.upper, ceiling))
    )
    caveats = tube.lost, premises.checked_all_pairs, premises.lipschitz.margin
    return Bounds(tube.lower, tube.upper, low, high, True, None, *caveats)


def _at_least(proof: Proof, trivial: float) -> Proof:
    if proof.value < trivial:
        return proof._replace(value=trivial, method="reward_range")
    return proof if proof.value > -math.inf else proof._replace(method="nothing")


def _ordered(premises: Premises, lower: float, upper: float, steps: int) -> tuple[float, float]:
    """Bounds that meet can cross by rounding. If they cross by more, no system fits."""
    if lower <= upper:
        return lower, upper
    size = premises.reward_size + premises.step.reward.slope * premises.state_size
    if lower - upper > 1e-8 * steps * size:
        raise OptionError(
            f"The data contradict {premises.lipschitz.summary}: it would prove a return of at "
            f"least {lower:.6g} and at most {upper:.6g}. Raise dynamics, or declare a state_error.",
            "dynamics",
            "state_error",
        )
    return upper, lower
