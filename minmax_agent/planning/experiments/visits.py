"""The pairs that a policy's return depends on: where it goes, and where it may be driven."""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.claims.horizon import discounted_steps
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.protocol import Model, Outcome
from minmax_agent.models.rollout import Actor, Advance, roll_out
from minmax_agent.planning.experiments.coverage import Coverage, Pairs
from minmax_agent.planning.protocol import ClosedLoop, Problem

_OVERSHOOT = 0.1  # of the batch's extent, beyond which a random roll-out counts as lost
# The greatest push, in the proof's errors, where the proof holds and where it is lost. Weak pushes
# sharpen a proof; only strong ones sample a tube that is wide enough to hold one.
_PUSHES = 0.6, 2.5
_MOST_ERROR = 2  # times the median, or roll-outs that stray are thrown far past the tube's edge
_TRIES = 6  # pushes, of which the worst is taken
_PERSISTENCE = 0.7, 0.97  # of a push's direction, if it seeks the least floor and if it drifts
_SCATTER = 0.5  # of the gap, at most
_OTHER_ACTIONS = 0.3  # the share of the candidates that try any action, in case it is better
_OTHER_WEIGHT = 0.5
_CORE = 0.7  # the share of the candidates that count as often visited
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
    starts: Floats,
    lost: float,
    rng: np.random.Generator,
) -> Advance:
    """Step roll-outs from `starts` as a proof must fear: to where the floor is least.

    The proof's error along each axis is about the gap, plus the radius of a cell if it has those.
    Each roll-out is pushed by its own multiple of that. Half of them drift in any direction, or
    all would go to the one side that is worst now.
    """
    width, grid = problem.batch.width, getattr(planner, "grid", None)
    scale, noise = coverage.scale[:width], np.asarray(problem.premises().lipschitz.noise or 0.0)
    push = np.interp(lost, (0, 1), _PUSHES)
    strengths, directions = push * rng.random(len(starts)), rng.normal(size=starts.shape)
    drifting = rng.random(len(starts)) < 0.5
    kept = np.take(_PERSISTENCE, drifting)[:, None]

    def step(time: int, rows: Ints, states: Floats, choices: Array) -> Outcome:
        outcome = model.step(states, choices)
        errors = coverage.gaps(states, choices)
        if grid is not None:
            low, high = grid.corners(grid.places(states))
            errors += np.linalg.norm((high - low) / 2 / scale, axis=1)
        errors = np.minimum(errors, _MOST_ERROR * np.median(errors))
        fresh = rng.normal(size=(_TRIES + 1, *states.shape))
        tried = kept[rows] * directions[rows] + np.sqrt(1 - kept[rows] ** 2) * fresh[1:]
        ends = outcome.next_states + np.sign(tried) * np.outer(strengths[rows] * errors, scale)
        floors = planner.lower(ends.reshape(-1, width)).reshape(_TRIES, -1)
        worst = np.where(drifting[rows], 0, floors.argmin(axis=0)), np.arange(len(rows))
        directions[rows] = tried[worst]
        return outcome._replace(next_states=ends[worst] + noise * fresh[0])

    return step


def unproved(problem: Problem, planner: ClosedLoop, starts: Floats) -> float:
    """How far the floors lie below the estimates: 0 if not at all, 1 if by the range of returns."""
    extent = np.ptp(problem.batch.rewards.astype(np.float64)) or np.abs(problem.batch.rewards[0])
    span = extent * discounted_steps(problem.horizon, problem.gamma) or 1.0
    shortfalls = np.nan_to_num(planner.estimate(starts)) - planner.lower(starts)
    return float(np.clip(shortfalls / span, 0, 1).mean())


def scattered(
    coverage: Coverage, visited: Pairs, count: int, lost: float, rng: np.random.Generator
) -> Pairs:
    """`count` pairs around those visited, each moved by a part of its gap, some to other actions.

    In p dimensions, weights of visits^(1/(p+1)) make the mean visited gap least. A proof that is
    `lost` needs a tube without holes: even weights, which fall away where visits are rare.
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
    radii = np.minimum(radii / max(np.quantile(radii, _CORE), 1e-3 * gaps.mean(), 1e-100), 1e3)
    weights = np.maximum(radii, 0.01) ** ((lost - 1) * inputs / (inputs + 1)) / (
        1 + (lost * radii) ** 2
    )
    if not batch.continuous:
        others = np.flatnonzero(rng.random(count) < _OTHER_ACTIONS)
        choices[others] = coverage.any_actions(states[others], rng)
        weights[others] *= _OTHER_WEIGHT
    return Pairs(states, choices, weights)
