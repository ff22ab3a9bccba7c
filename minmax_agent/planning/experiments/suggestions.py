"""Choosing the transitions to log next, from three kinds of candidates in turn.

1. The plan's own path, if its floor rests on a chain of single transitions. If the path is
   longer than the count, it gets half.
2. The `frontier`, if there is an upper bound to lower.
3. The surroundings of the policy's `visits`.
"""

from typing import cast

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.models.protocol import Model
from minmax_agent.models.rollout import closed_loop, in_model, rollout_length
from minmax_agent.planning.experiments.coverage import Coverage, Pairs
from minmax_agent.planning.experiments.frontier import can_lower_ceiling, frontier
from minmax_agent.planning.experiments.visits import (
    adversary,
    scattered,
    surroundings,
    unproved,
    visits,
    within,
)
from minmax_agent.planning.protocol import ClosedLoop, Planner, Problem

_LONGEST = 1000  # steps of a roll-out
_CANDIDATES = 8  # for each suggestion; more spread them more evenly, and take longer
_FEWEST_CANDIDATES = 2000
_FEWEST_ROLLOUTS = 32
_OPTIMISTS = 0.6  # the share of the roll-outs that an optimist plays, if the method has one
_STRAYING = 0.1  # the chance of a random action, which varies the paths if no adversary does
_MOST_CROSSED = 20_000  # logged pairs that the frontier's search may pass through
_FRONTIER_SHARE = 0.5, 0.75  # of the suggestions, if the floor needs the rest and if it does not


def suggest(
    problem: Problem, planner: Planner, starts: Floats, count: int, box: Floats, seed: int
) -> Pairs:
    """`count` pairs for (n, d) starts, within the (2, d + k) `box` of states and `Box` actions."""
    coverage, rng = Coverage(problem), np.random.default_rng([seed, len(problem.batch)])
    steps = rollout_length(problem.horizon, problem.gamma, 1e-3, _LONGEST)
    if planner.chained or not hasattr(planner, "act"):
        visited, lost = _path(problem, planner, starts, steps), 0.0
    else:
        copies = -(-max(_CANDIDATES * count // steps, _FEWEST_ROLLOUTS) // len(starts))
        policy, origins = cast(ClosedLoop, planner), starts.repeat(copies, axis=0)
        lost = unproved(problem, policy, starts) if problem.lipschitz else 0.0
        visited = _roll_outs(problem, policy, coverage, origins, steps, lost, rng)
    chosen = visited.take(slice(0))

    def add(candidates: Pairs, share: float = 1.0) -> Pairs:
        room = int(np.ceil(share * (count - len(chosen.states))))
        return coverage.fill(chosen, _inside(coverage, candidates, box), room)

    if planner.chained:
        chosen = add(visited, 1.0 if len(visited.states) <= count else 0.5)
    if can_lower_ceiling(problem) and len(chosen.states) < count:
        budget = max(2 * (count + min(len(problem.batch), _MOST_CROSSED)), _FEWEST_CANDIDATES)
        reachable = frontier(problem, problem.nearest_model, coverage, starts, steps, budget)
        chosen = add(reachable, _FRONTIER_SHARE[planner.chained])
    if len(chosen.states) < count:
        wanted = max(_CANDIDATES * (count - len(chosen.states)), _FEWEST_CANDIDATES)
        around = _inside(coverage, scattered(coverage, visited, wanted, lost, rng), box)
        chosen = add(around)
        # Among finitely many states nothing may be new. Repeats then measure chance.
        chosen = Pairs.joined([chosen, around.take(slice(count - len(chosen.states)))])
    return chosen


def _path(problem: Problem, planner: Planner, starts: Floats, steps: int) -> Pairs:
    """The nominal path of the plan from each start."""
    plans = planner.plans(problem, starts)
    if hasattr(plans, "proofs"):  # tubes, which hold their paths
        policies = [tube.policy for tube in plans.proofs(0.0)]
        discounts = problem.gamma ** np.arange(len(policies[0].actions), dtype=np.float64)
        return Pairs.joined(Pairs(p.states[:-1], p.actions, discounts) for p in policies)

    def play(time: int, rows: Ints, states: Floats) -> Array:
        return plans.play(states, np.full(len(starts), time))

    return visits(problem, in_model(problem.nearest_model), play, starts, steps)


def _roll_outs(
    problem: Problem,
    planner: ClosedLoop,
    coverage: Coverage,
    starts: Floats,
    steps: int,
    lost: float,
    rng: np.random.Generator,
) -> Pairs:
    """Random roll-outs: against an adversary if there are claims, and some by an optimist."""
    model: Model = getattr(planner, "model", None) or problem.nearest_model
    if problem.lipschitz is None:
        advance = in_model(model, rng.random((steps, len(starts))))
    else:
        advance = adversary(problem, planner, model, coverage, starts, lost, rng)
        advance = within(advance, *problem.premises().box("continues_in"))
    advance = within(advance, *surroundings(coverage, starts))
    cautious = closed_loop(planner.act, problem.horizon)
    hopes = planner.optimist() if hasattr(planner, "optimist") else None
    if hopes is None:
        return visits(problem, advance, cautious, starts, steps)
    optimistic = closed_loop(lambda states, left: hopes(states, left).argmax(1), problem.horizon)
    bold = rng.random(len(starts)) < _OPTIMISTS
    straying = 0.0 if problem.lipschitz else _STRAYING

    def mixed(time: int, rows: Ints, states: Floats) -> Array:
        choices = np.where(bold[rows], optimistic(time, rows, states), cautious(time, rows, states))
        strays = np.flatnonzero(rng.random(len(rows)) < straying)
        choices[strays] = coverage.any_actions(states[strays], rng)
        return choices

    return visits(problem, advance, mixed, starts, steps)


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
