"""A trajectory that the batch and the constants allow, made from a solver's rough states."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.bounds.sequences.lagrangian import solve
from minmax_agent.bounds.sequences.program import Program
from minmax_agent.bounds.sequences.trust_region import lengths

_ALLOWED = 1e-7  # violation, relative to the trust region's size
_PENALTY = 1e4  # per unit of violation, against a unit of distance moved
_MOST_ROUNDS = 20


class Path(NamedTuple):
    states: Floats  # (T, d), scaled
    rewards: Floats  # (T,)
    total: float


def allowed_path(program: Program, wanted: Floats, sign: float) -> Path | None:
    """Move each of the (T, d) states as little as it must, and pay the least sign × reward."""
    dynamics, reward = program.limits
    low, high = program.premises.lipschitz.reward_range or (-np.inf, np.inf)
    states, rewards = wanted.copy(), np.empty(program.steps)
    for stage, (group, *_) in enumerate(program.stages):
        distances = lengths(group.states, states[stage])
        least = (sign * group.rewards - reward.radius(distances)).max()
        rewards[stage] = min(max(sign * least, low), high)
        if stage == program.steps - 1:
            break
        twins = np.array([s for s in range(stage) if program.stages[s].group is group], dtype=int)
        centres = np.concatenate([group.next_states, states[twins + 1]])
        apart = lengths(states[twins], states[stage])
        radii = np.append(
            dynamics.radius(distances), dynamics.slope * apart + dynamics.offset(logged=0)
        )
        state = _project(states[stage + 1], centres, radii, program.state_scales[stage + 1])
        if state is None:
            return None
        states[stage + 1] = state
    return Path(states, rewards, float(program.weights @ rewards))


def _project(wanted: Floats, centres: Floats, radii: Floats, scale: float) -> Floats | None:
    """The point nearest to `wanted` in all the balls, or None if the solver finds none."""
    state, chosen = wanted, np.empty(0, dtype=np.int64)
    allowed = _ALLOWED * scale + 4 * np.spacing(np.abs(wanted).max())
    for _ in range(_MOST_ROUNDS):
        violations = lengths(centres, state) - radii
        if violations.max() <= allowed:
            return state
        worst = np.union1d(chosen, np.argsort(violations)[-2 * len(wanted) - 4 :])
        if len(worst) == len(chosen):
            return state if violations.max() <= 100 * allowed else None
        chosen = worst
        move = _least_move((centres[chosen] - wanted) / scale, radii[chosen] / scale)
        if move is None:
            return None
        state = wanted + scale * move
    return None


def _least_move(centres: Floats, radii: Floats) -> Floats | None:
    move, violation = cp.Variable((1, centres.shape[1])), cp.Variable(nonneg=True)
    offsets = np.ones((len(radii), 1)) @ move - centres
    cost = cp.norm(move[0]) + _PENALTY * violation
    problem = cp.Problem(cp.Minimize(cost), [cp.SOC(radii + violation, offsets, axis=1)])
    return np.asarray(move.value)[0] if solve(problem) else None
