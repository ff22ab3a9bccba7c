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

    `improve(v)` gives (m, count) offers, of which T(v) is the least, and the entry of v that each
    used. T is monotone, and T(v + c) = T(v) + γ·c for a constant c. So if T adds at least g to
    every entry of any values, its result plus γ·g/(1 − γ) is such a v (MacQueen's bound), however
    those values were found.
    """
    values = np.zeros(count)
    for sweep in track(iter(range(_MOST_SWEEPS)), "Settling an endless return"):
        offers, successors = improve(values)
        improved = offers.min(axis=0)
        if not np.isfinite(offers).all():
            return np.full(count, -np.inf)
        gains, negligible = improved - values, _SETTLED * np.abs(improved).max()
        proved: Floats = improved + gamma * gains.min() / (1 - gamma)
        if np.ptp(gains) <= negligible:
            break
        if sweep < _MOST_LEAPS:  # these reach in tens of sweeps where plain ones take thousands
            values = values + _least_returns(offers - values, successors, gamma, negligible)
        else:
            values = proved
    return proved


def _least_returns(rewards: Floats, successors: Ints, gamma: float, negligible: float) -> Floats:
    """The least endless return of choosing among (m, count) steps, by policy iteration.

    Solving this to the end before the successors change keeps the two from chasing each other.
    """
    entries, chosen = np.arange(rewards.shape[1]), rewards.argmin(axis=0)
    for _ in range(_MOST_LEAPS):
        returns = _chain_returns(rewards[chosen, entries], successors[chosen, entries], gamma)
        offers = rewards + gamma * returns[successors]
        better = np.flatnonzero(offers.min(axis=0) < returns - negligible / 4)
        if not len(better):
            break
        chosen[better] = offers[:, better].argmin(axis=0)
    return returns


def _chain_returns(rewards: Floats, successors: Ints, gamma: float) -> Floats:
    """Σ_t γ^t·rewards along each endless chain of successors, by doubling its length."""
    while gamma > 1e-17:
        rewards = rewards + gamma * rewards[successors]
        successors, gamma = successors[successors], gamma * gamma
    return rewards
