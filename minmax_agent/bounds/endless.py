"""Fixed points of a discounted recursion, approached so that any stop leaves a proof."""

from collections.abc import Callable

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.runtime.progress import track

_SETTLED = 1e-12  # relative
_MOST_LEAPS = 200
_MOST_SWEEPS = 2000


def settle(improve: Callable[[Floats], tuple[Floats, Ints]], count: int, gamma: float) -> Floats:
    """Return (count,) values v ≤ T(v), just below the fixed point of T.

    `improve(v)` gives T(v), and for each entry the entry of v that it used. T is monotone, and
    T(v + c) = T(v) + γ·c for a constant c. So if T adds at least g to every entry of any values,
    its result plus γ·g/(1 − γ) is such a v (MacQueen's bound), however those values were found.
    """
    values = np.zeros(count)
    for sweep in track(iter(range(_MOST_SWEEPS)), "Settling an endless return"):
        improved, successors = improve(values)
        if not np.isfinite(improved).all():
            return np.full(count, -np.inf)
        gains = improved - values
        proved: Floats = improved + gamma * gains.min() / (1 - gamma)
        if np.ptp(gains) <= _SETTLED * np.abs(improved).max():
            break
        # Policy iteration leaps in tens of sweeps to where plain ones take thousands.
        values = (
            values + _chain_returns(gains, successors, gamma) if sweep < _MOST_LEAPS else proved
        )
    return proved


def _chain_returns(rewards: Floats, successors: Ints, gamma: float) -> Floats:
    """Σ_t γ^t·rewards along each endless chain of successors, by doubling its length."""
    while gamma > 1e-17:
        rewards = rewards + gamma * rewards[successors]
        successors, gamma = successors[successors], gamma * gamma
    return rewards
