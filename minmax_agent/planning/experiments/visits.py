"""The pairs that a policy's floor depends on: where it goes, and where it may be driven."""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.protocol import Model, Outcome
from minmax_agent.models.rollout import Actor, roll_out
from minmax_agent.planning.experiments.coverage import Coverage, Pairs
from minmax_agent.planning.protocol import Problem

_OVERSHOOT = 0.25  # of the batch's extent, beyond which a disturbed roll-out counts as lost
_OTHER_ACTIONS = 0.3  # the share of the candidates that try another action
_OTHER_WEIGHT = 0.5
_NEIGHBOURS = 8  # that measure how often a place is visited
_PUSH = 1.0
_TRIES = 1
_PERSIST = 0.7
_SCATTER = 0.5
_POWER = 1.0


def visits(
    problem: Problem,
    model: Model,
    coverage: Coverage,
    actor: Actor,
    starts: Floats,
    steps: int,
    rng: np.random.Generator | None = None,
    floors=None,
) -> Pairs:
    """Roll `actor` out from each start, and weight its steps by their discount.

    With `rng` the model's steps are random. A proof must also allow for errors as great as the
    gap, so with claims each step is pushed by a part of that, in a direction that drifts.
    """
    claims, (count, width) = problem.lipschitz, starts.shape
    low, high = problem.premises().box("continues_in") if claims else (-np.inf, np.inf)
    if rng is not None:
        logged = coverage.batch.observations
        least, most = (
            np.vstack([logged.min(axis=0), starts]).min(axis=0),
            np.vstack([logged.max(axis=0), starts]).max(axis=0),
        )
        room = _OVERSHOOT * np.maximum(most - least, coverage.scale[:width])
        low, high = np.maximum(low, least - room), np.minimum(high, most + room)
        strengths, directions = _PUSH * rng.random((count, 1)), rng.normal(size=starts.shape)

    def advance(time: int, rows: Ints, states: Floats, choices: Array) -> Outcome:
        outcome = model.step(states, choices, rng and rng.random(len(rows)))
        moved = outcome.next_states
        if rng is not None and claims:
            fresh = rng.normal(size=(_TRIES, *states.shape))
            tried = _PERSIST * directions[rows] + (1 - _PERSIST**2) ** 0.5 * fresh
            lengths = strengths[rows] * coverage.gaps(states, choices)[:, None]
            ends = moved + lengths * tried / np.linalg.norm(tried, axis=2, keepdims=True) * coverage.scale[:width]
            worst = floors(ends.reshape(-1, width)).reshape(_TRIES, -1).argmin(axis=0), np.arange(len(rows))
            moved, directions[rows] = ends[worst], tried[worst]
        inside = ((low <= moved) & (moved <= high)).all(axis=1)
        return outcome._replace(next_states=moved, ends=np.where(inside, outcome.ends, 1.0))

    return Pairs.joined(
        Pairs(step.states, step.actions, problem.gamma**step.time * step.alive)
        for step in roll_out(advance, actor, starts, steps)
    )


def scattered(coverage: Coverage, visited: Pairs, count: int, rng: np.random.Generator) -> Pairs:
    """`count` pairs around those visited, each moved by a part of its gap, some to other actions.

    Samples as dense as visits^(p/(p+1)), in p dimensions, make the mean visited gap least. So the
    weights are visits^(1/(p+1)).
    """
    batch, inputs = coverage.batch, len(coverage.scale)
    rows = rng.choice(len(visited.states), count, p=visited.weights / visited.weights.sum())
    states, choices, _ = visited.take(rows)
    gaps = coverage.gaps(*visited[:2])
    # Around what is logged already, look as far as the data's own spacing.
    gaps = np.where(gaps > coverage.resolution, gaps, coverage.gaps(*visited[:2], rank=4))[rows]
    moves = rng.normal(size=(count, inputs)) * coverage.scale
    moves *= (_SCATTER * gaps * rng.random(count) / inputs**0.5)[:, None]
    states = states + np.where(batch.discrete_coordinates, 0.0, moves[:, : batch.width])
    if batch.continuous:
        choices = choices + moves[:, batch.width :]
    pairs = Pairs(states, choices, np.ones(count))
    points = coverage.points(pairs)
    radii = nearest(build_tree(points), points, _NEIGHBOURS + 1)[0][:, -1]
    radii = np.clip(
        radii, coverage.resolution + 1e-3 * gaps.mean() + 1e-100, 10 * gaps.max() + 1e-100
    )
    weights = (radii / radii.min()) ** (-_POWER * inputs / (inputs + 1))
    if not batch.continuous:
        others = np.flatnonzero(rng.random(count) < _OTHER_ACTIONS)
        allowed = coverage.allowed(states[others])
        choices[others] = (allowed * rng.random(allowed.shape)).argmax(axis=1)
        weights[others] *= _OTHER_WEIGHT
    return pairs._replace(weights=weights)
