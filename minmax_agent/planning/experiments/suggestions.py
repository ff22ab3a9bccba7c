"""Choosing the transitions to log next, from three kinds of candidates in turn.

1. The plan's own path, if its floor rests on a chain of single transitions.
2. The `frontier`, if there is an upper bound to lower.
3. The surroundings of the policy's `visits`.
"""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.models.protocol import Model
from minmax_agent.models.rollout import Actor, closed_loop, rollout_length
from minmax_agent.planning.experiments.coverage import Coverage, Pairs
from minmax_agent.planning.experiments.frontier import can_lower_ceiling, frontier
from minmax_agent.planning.experiments.visits import scattered, visits
from minmax_agent.planning.protocol import Planner, Problem

_LONGEST = 1000  # steps of a roll-out
_CANDIDATES = 8  # for each suggestion; more spread them more evenly, and take longer
_FEWEST_CANDIDATES = 2000
_FEWEST_ROLLOUTS = 32
_MOST_CROSSED = 20_000  # logged pairs that the frontier's search may pass through
_FRONTIER_SHARE = 0.5, 0.75  # of the suggestions, if the floor needs the rest and if it does not


def suggest(
    problem: Problem, planner: Planner, starts: Floats, count: int, box: Floats, seed: int
) -> Pairs:
    """`count` pairs for (n, d) starts, within the (2, d + k) `box` of states and `Box` actions."""
    coverage, rng = Coverage(problem), np.random.default_rng([seed, len(problem.batch)])
    steps = rollout_length(problem.horizon, problem.gamma, 1e-3, _LONGEST)
    wanted = max(_CANDIDATES * count, _FEWEST_CANDIDATES)
    chained = planner.chained
    visited = _visited(problem, planner, coverage, starts, steps, 0 if chained else wanted, rng)
    chosen = visited.take(slice(0))

    def add(candidates: Pairs, share: float = 1.0) -> Pairs:
        room = int(np.ceil(share * (count - len(chosen.states))))
        return coverage.fill(chosen, _inside(coverage, candidates, box), room)

    if chained:
        chosen = add(visited)
    if can_lower_ceiling(problem) and len(chosen.states) < count:
        budget = 2 * (count + min(len(problem.batch), _MOST_CROSSED))
        reachable = frontier(problem, problem.nearest_model, coverage, starts, steps, budget)
        chosen = add(reachable, _FRONTIER_SHARE[chained])
    if len(chosen.states) < count:
        wanted = max(_CANDIDATES * (count - len(chosen.states)), _FEWEST_CANDIDATES)
        around = _inside(coverage, scattered(coverage, visited, wanted, rng), box)
        chosen = add(around)
        # Among finitely many states nothing may be new. Repeats then measure chance.
        chosen = Pairs.joined([chosen, around.take(slice(count - len(chosen.states)))])
    return chosen


def _visited(
    problem: Problem,
    planner: Planner,
    coverage: Coverage,
    starts: Floats,
    steps: int,
    wanted: int,
    rng: np.random.Generator,
) -> Pairs:
    """A plan's nominal path or, for a policy that reacts, about `wanted` steps of roll-outs."""
    plans = planner.plans(problem, starts)
    if hasattr(plans, "proofs"):  # tubes, which hold their paths
        policies = [tube.policy for tube in plans.proofs(0.0)]
        discounts = problem.gamma ** np.arange(len(policies[0].actions), dtype=np.float64)
        return Pairs.joined(Pairs(p.states[:-1], p.actions, discounts) for p in policies)
    model: Model = getattr(planner, "model", None) or problem.nearest_model
    if wanted and hasattr(planner, "act"):
        copies = -(-max(wanted // steps, _FEWEST_ROLLOUTS) // len(starts))
        actor: Actor = closed_loop(planner.act, problem.horizon)
        return visits(problem, model, coverage, actor, starts.repeat(copies, axis=0), steps, rng, planner.lower)

    def play(time: int, rows: Ints, states: Floats) -> Array:
        everywhere = starts.copy()
        everywhere[rows] = states
        return plans.play(everywhere, np.full(len(starts), time))[rows]

    return visits(problem, model, coverage, play, starts, steps)


def _inside(coverage: Coverage, pairs: Pairs, box: Floats) -> Pairs:
    """Each pair at the nearest place in the box, where it says the less the farther it moved."""
    width = coverage.batch.width
    states = np.clip(pairs.states, *box[:, :width])
    choices = np.clip(pairs.choices, *box[:, width:]) if box.shape[1] > width else pairs.choices
    moved = np.linalg.norm((states - pairs.states) / coverage.scale[:width], axis=1)
    weights, outside = pairs.weights.copy(), moved > 0
    gaps = coverage.gaps(states[outside], choices[outside])
    weights[outside] *= gaps / (gaps + moved[outside])
    return Pairs(states, choices, weights)
