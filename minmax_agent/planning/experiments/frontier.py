"""The pairs that hold up the upper bound: a beam search from the start, in a model.

With N steps left, a pair may earn L_N·gap more than the model says (see `sequences/cgrl.py`). The
beam keeps the states whose return so far is greatest with that bonus. A state is expanded only
when it is first reached, so where paths meet again the search lists all that can be reached.
"""

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.bounds.sequences.cgrl import CLAIMS, stage_table
from minmax_agent.claims.horizon import discounted_steps
from minmax_agent.models.protocol import Model
from minmax_agent.planning.experiments.coverage import Coverage, Pairs
from minmax_agent.planning.protocol import Problem

_MOST_GROWTH = 1e3  # of an error over the horizon, beyond which no batch lowers the upper bound
_SAME = 1e-9  # of the largest coordinate, within which two states are one


def can_lower_ceiling(problem: Problem) -> bool:
    """Whether there is an upper bound that more transitions would lower."""
    claims = problem.lipschitz
    if not claims or problem.batch.continuous or not CLAIMS.met_by(claims):
        return False
    gain = problem.gamma * problem.premises().step.dynamics.slope
    return bool(
        gain < 1 if problem.horizon is None else gain <= _MOST_GROWTH ** (1 / problem.horizon)
    )


def frontier(
    problem: Problem, model: Model, coverage: Coverage, starts: Floats, steps: int, budget: int
) -> Pairs:
    """About `budget` pairs at most, within `steps` of (n, d) starts, weighted by γ^t·L_N."""
    premises, actions = problem.premises(), len(problem.batch.labels)
    slopes = stage_table(premises, steps, problem.gamma)[0, ::-1]
    unit = premises.scale * _SAME * (premises.state_size or 1.0)
    states, returns, layers = starts, np.zeros(len(starts)), []
    seen: set[bytes] = set()
    for time, slope in enumerate(slopes):
        # The half-way shift keeps round numbers off the edges between two keys.
        cells = np.floor(states / unit + 0.382) + 0.0
        keys = cells.view(f"V{cells[0].nbytes}")[:, 0].tolist()
        firsts = {keys[row]: row for row in np.argsort(returns, kind="stable").tolist()}
        rows = np.array([row for key, row in firsts.items() if key not in seen], dtype=np.int64)
        width = max(int(budget / (actions * discounted_steps(steps - time, problem.gamma))), 1)
        rows = rows[np.argsort(-returns[rows], kind="stable")[:width]]
        if not len(rows):
            break
        seen.update(keys[row] for row in rows.tolist())
        states = states[rows].repeat(actions, axis=0)
        choices = np.tile(np.arange(actions), len(rows))
        outcome, discount = model.step(states, choices), problem.gamma**time
        layers.append(Pairs(states, choices, np.full(len(states), discount * (slope or 1.0))))
        gains = outcome.rewards + slope * coverage.gaps(states, choices)
        returns = returns[rows].repeat(actions) + discount * gains
        states, budget = np.ascontiguousarray(outcome.next_states), budget - len(states)
    return Pairs.joined(layers)
