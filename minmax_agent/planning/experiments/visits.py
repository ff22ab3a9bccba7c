"""The pairs that a policy's return depends on: where it goes, and where it may be driven."""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.protocol import Model, Outcome
from minmax_agent.models.rollout import Actor, Advance, roll_out
from minmax_agent.planning.experiments.coverage import Coverage, Pairs
from minmax_agent.planning.protocol import ClosedLoop, Problem

_OVERSHOOT = 0.1  # of the batch's extent, beyond which a random roll-out counts as lost
_PUSH = 1.5  # times the proof's error; a weaker one finds no way out of the sampled tube
_TRIES = 6  # pushes, of which the worst is taken
_PERSISTENCE = 0.7  # of a push's direction, so that pushes add up where the floors are flat
_SCATTER = 0.5  # of the gap, at most
_OTHER_ACTIONS = 0.3  # the share of the candidates that try any action, in case it is better
_OTHER_WEIGHT = 0.5
_NEIGHBOURS = 8  # that measure how often a place is visited


def visits(problem: Problem, advance: Advance, actor: Actor, starts: Floats, steps: int) -> Pairs:
    """The steps of a roll-out from each start, weighted by their discount."""
    return Pairs.joined(
        Pairs(step.states, step.actions, problem.gamma**step.time * step.alive)
        for step in roll_out(advance, actor, starts, steps)
    )


def within(advance: Advance, low: Floats, high: Floats) -> Advance:
    """End each roll-out that leaves a box."""

    def step(time: int, rows: Ints, states: Floats, choices: Array) -> Outcome:
        outcome = advance(time, rows, states, choices)
        inside = ((low <= outcome.next_states) & (outcome.next_states <= high)).all(axis=1)
        return outcome._replace(ends=np.where(inside, outcome.ends, 1.0))

    return step


def surroundings(coverage: Coverage, starts: Floats) -> tuple[Floats, Floats]:
    """The box of the logged states and the starts, and a little more."""
    states = np.vstack([coverage.batch.observations, starts])
    low, high = states.min(axis=0), states.max(axis=0)
    room = _OVERSHOOT * np.where(high > low, high - low, coverage.scale[: len(low)])
    return low - room, high + room


def adversary(
    problem: Problem,
    planner: ClosedLoop,
    model: Model,
    coverage: Coverage,
    count: int,
    rng: np.random.Generator,
) -> Advance:
    """Step `count` roll-outs as a proof must fear: off the model, to where the floor is least.

    The proof's error along each axis is about the gap, plus the radius of a cell if it has those.
    Each roll-out is pushed by its own multiple of that, since the gaps are about to shrink.
    """
    width, grid = problem.batch.width, getattr(planner, "grid", None)
    scale, noise = coverage.scale[:width], np.asarray(problem.premises().lipschitz.noise or 0.0)
    strengths, directions = _PUSH * rng.random(count), rng.normal(size=(count, width))

    def step(time: int, rows: Ints, states: Floats, choices: Array) -> Outcome:
        outcome = model.step(states, choices)
        errors = coverage.gaps(states, choices)
        if grid is not None:
            low, high = grid.corners(grid.places(states))
            errors += np.linalg.norm((high - low) / 2 / scale, axis=1)
        fresh = rng.normal(size=(_TRIES + 1, *states.shape))
        tried = _PERSISTENCE * directions[rows] + (1 - _PERSISTENCE**2) ** 0.5 * fresh[1:]
        ends = outcome.next_states + np.sign(tried) * np.outer(strengths[rows] * errors, scale)
        floors = planner.lower(ends.reshape(-1, width)).reshape(_TRIES, -1)
        worst = floors.argmin(axis=0), np.arange(len(rows))
        directions[rows] = tried[worst]
        return outcome._replace(next_states=ends[worst] + noise * fresh[0])

    return step


def scattered(coverage: Coverage, visited: Pairs, count: int, rng: np.random.Generator) -> Pairs:
    """`count` pairs around those visited, each moved by a part of its gap, some to other actions.

    In p dimensions, samples as dense as visits^(p/(p+1)) make the mean visited gap least. So the
    weights are visits^(1/(p+1)).
    """
    batch, inputs = coverage.batch, len(coverage.scale)
    gaps = coverage.gaps(*visited[:2])
    # Around a pair that is logged already, look as far as the data's own spacing.
    logged = gaps <= coverage.resolution
    gaps[logged] = coverage.gaps(*visited.take(logged)[:2], rank=4)
    rows = rng.choice(len(gaps), count, p=visited.weights / visited.weights.sum())
    states, choices, _ = visited.take(rows)
    lengths = _SCATTER * gaps[rows] * rng.random(count) / inputs**0.5
    moves = rng.normal(size=(count, inputs)) * np.outer(lengths, coverage.scale)
    states = states + np.where(batch.discrete_coordinates, 0.0, moves[:, : batch.width])
    if batch.continuous:
        choices = choices + moves[:, batch.width :]

    points = coverage.points(Pairs(states, choices, lengths))
    radii = nearest(build_tree(points), points, _NEIGHBOURS + 1)[0][:, -1]
    typical = max(gaps.mean(), 1e-100)
    weights = np.clip(radii / typical, 1e-3, 1e2) ** (-inputs / (inputs + 1))
    if not batch.continuous:
        others = np.flatnonzero(rng.random(count) < _OTHER_ACTIONS)
        choices[others] = coverage.any_actions(states[others], rng)
        weights[others] *= _OTHER_WEIGHT
    return Pairs(states, choices, weights)
