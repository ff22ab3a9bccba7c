"""Sums over the steps of a horizon, which may be endless (None)."""

import math

from minmax_agent.claims.declared import Claims


def discounted_steps(steps: int | None, gamma: float) -> float:
    """Σ_{t<steps} γ^t."""
    if steps is None:
        return 1 / (1 - gamma)
    if gamma in (0, 1):
        return float(steps if gamma else min(steps, 1))
    return -math.expm1(steps * math.log(gamma)) / (1 - gamma)


def return_range(lipschitz: Claims, steps: int | None, gamma: float) -> tuple[float, float]:
    """The trivial floor and ceiling on any return, from `reward_range`: proofs."""
    low, high = lipschitz.reward_range or (-math.inf, math.inf)
    total = discounted_steps(steps, gamma)
    if total == 0:
        return 0.0, 0.0
    if lipschitz.continues_in is None:
        return low * total, high * total
    return min(low, low * total), max(high, high * total)  # it may end after one step
