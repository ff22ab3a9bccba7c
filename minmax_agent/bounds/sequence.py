"""Proved bounds on the return of a given action sequence."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import as_states, check_horizon
from minmax_agent.arrays import Floats, Ints
from minmax_agent.bounds.cgrl import cgrl_bound
from minmax_agent.bounds.consistency import checked_premises
from minmax_agent.bounds.horizon import return_range
from minmax_agent.bounds.lipschitz import Lipschitz
from minmax_agent.bounds.premises import Premises
from minmax_agent.bounds.trust_region import discounted, regions, reward_limits
from minmax_agent.data.batch import Batch

METHODS = ("cgrl", "trust-region")


@dataclass(frozen=True)
class Bounds:
    """Proofs on the return of one sequence from one start."""

    lower: float
    upper: float
    proved_by: str
    upper_proved_by: str


def bound_return(
    batch: Batch,
    x0: ArrayLike,
    actions: ArrayLike,
    lipschitz: Lipschitz,
    method: str = "cgrl",
    *,
    gamma: float | None = None,
    time_limit: float | None = None,
) -> Bounds:
    """Prove a floor and a ceiling on the return of `actions`, played from `x0`."""
    if method not in METHODS:
        raise ValueError(f"method is {method!r}; choose one of {list(METHODS)}.")
    premises = checked_premises(batch, lipschitz)
    premises.require_endless(method)
    states, _ = as_states("x0", x0, batch.observation_shape)
    indices: Ints = np.array([batch.labels.tolist().index(a) for a in np.asarray(actions).tolist()])
    _, gamma = check_horizon(len(indices), gamma)
    return _bounds(premises, premises.scaled(states)[0], indices, gamma, method)


def _bounds(premises: Premises, start: Floats, actions: Ints, gamma: float, method: str) -> Bounds:
    lower = upper = math.inf
    if method == "trust-region":
        limits = np.array([reward_limits(premises, r) for r in regions(premises, start, actions)])
        lower, upper = (discounted(side, gamma) for side in limits.T)
    if not math.isfinite(upper - lower):
        lower, upper = (s * cgrl_bound(premises, start, actions, gamma, s) for s in (1, -1))
    floor, ceiling = return_range(premises.lipschitz, len(actions), gamma)
    return Bounds(max(lower, floor), min(upper, ceiling), method, method)
