"""The sequences that might beat a proved bound: those whose ceiling is above it.

No floor on a return exceeds a ceiling on it. A prefix's ceiling is the trust region's for its own
stages, plus that of `upper_bound.py` for whatever follows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.bounds.sequences.cgrl import stages
from minmax_agent.bounds.sequences.trust_region import Balls, next_balls, reach, reward_floors
from minmax_agent.claims.premises import Premises
from minmax_agent.geometry.envelope import drop
from minmax_agent.planning.search.branching import Actions, cost

_BALLS = 64  # any of them give a ceiling; the smallest give nearly the best


class Candidate(NamedTuple):
    floor: float
    ceiling: float
    actions: Actions


def find_candidates(
    premises: Premises,
    start: Floats,
    weights: Floats,
    incumbent: float,
    tail: Callable[[int, Floats], Floats],
    budget: int,
) -> list[Candidate] | None:
    """The sequences with a ceiling above `incumbent`, best floor first; None past `budget`.

    `weights` is (T,) γ^t, and `tail(N, states)` a ceiling on N steps from each scaled state.
    """
    slopes = [stage.slope for stage in stages(premises, len(weights), weights[1:2].sum())]
    found, waiting = [], [(Candidate(0.0, 0.0, ()), Balls.at(start))]
    while waiting:
        prefix, balls = waiting.pop()
        stage = len(prefix.actions)
        for action, group in enumerate(premises.groups):
            region = reach(balls, group)
            if (budget := budget - cost(region)) < 0:
                return None
            low, high = (s * reward_floors(premises, region, s).max() for s in (1, -1))
            longer = Candidate(
                prefix.floor + weights[stage] * low,
                prefix.ceiling + weights[stage] * high,
                (*prefix.actions, action),
            )
            if not (left := len(weights) - stage - 1):
                found += [longer] if not longer.ceiling <= incumbent else []
                continue
            after = next_balls(premises, region.select(np.argsort(region.distances)[:_BALLS]))
            rest = (tail(left, after.centres) + drop(slopes[left - 1], after.radii)).min()
            if not longer.ceiling + weights[stage + 1] * rest <= incumbent:
                waiting.append((longer, after))
    return sorted(found, reverse=True)
