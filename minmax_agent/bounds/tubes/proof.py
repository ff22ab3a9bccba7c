"""The tube of a policy, and the bounds on its return.

The deviation δ = x − x_t from the nominal state, and the return so far, lie in one zonotope. Each
step maps it by the enclosure's gradient, and adds the enclosure's error as new generators. Since
the return is a coordinate, errors that gain reward at one step and lose it at another cancel.
"""

import math
from dataclasses import dataclass

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.bounds.tubes.policy import AffinePolicy
from minmax_agent.bounds.tubes.zonotope import plus_box, radius
from minmax_agent.claims.curvature import ROUNDING, UNKNOWN, Enclosure
from minmax_agent.claims.declared import Requirements
from minmax_agent.claims.horizon import return_range
from minmax_agent.claims.smooth import SmoothSystem

CLAIMS = Requirements(
    needs=("curvature", "reward_curvature"),
    uses=("dynamics", "reward", "slopes", "reward_range", "continues_in", "holds_in"),
)
_WIDEST = 1e30  # so that no product of widths and constants overflows


@dataclass(frozen=True, eq=False)
class Tube:
    """A policy, and what is proved of it from every first observation in the box `starts`.

    Attributes:
        lower, upper: proofs on its return.
        low, high: (T + 1, d) proofs: while the episode lasts, the state at step t lies between
            these. They are infinite once the tube is lost.
        held: how many steps' rewards the tube bounds. The others count as `reward_range` allows.
        lost: None, or at which step the tube could not be held, and why.
    """

    policy: AffinePolicy
    starts: Floats  # (2, d)
    lower: float
    upper: float
    low: Floats
    high: Floats
    held: int
    lost: str | None

    def covers(self, box: Floats) -> bool:
        """Whether all of a (2, d) box of first observations lies in `starts`."""
        return bool((self.starts[0] <= box[0]).all() and (box[1] <= self.starts[1]).all())

    def __repr__(self) -> str:
        return f"Tube(lower={self.lower!r}, upper={self.upper!r}, lost={self.lost!r})"


def prove_tube(
    system: SmoothSystem,
    policy: AffinePolicy,
    starts: Floats,
    gamma: float,
    enclosures: Enclosure | None = None,
) -> Tube:
    """Bound the return of `policy`, whose nominal states and actions lie where the claims hold.

    `enclosures` are those of `system` along it, where the caller has them.
    """
    horizon, nominal = len(policy.actions), policy.states
    if enclosures is None:
        enclosures = system.enclose(nominal[:-1], policy.actions)
    hull = np.full((2, *nominal.shape), [[[-np.inf]], [[np.inf]]])
    hull[:, 0] = padded(system, starts)
    centre = np.append(hull[:, 0].mean(axis=0) - nominal[0], 0.0)
    spread = np.ptp(hull[:, 0], axis=0) / 2 + ROUNDING * np.abs([*starts, nominal[0]]).max(axis=0)
    generators = np.diag(np.append(spread, 0.0))
    # Intervals are (lower, −upper), so that both ends tighten upwards.
    earned, ended, box = np.zeros(2), np.full(2, np.inf), hull[:, 0]
    least, most = system.claims.reward_range or (-math.inf, math.inf)
    held, lost, goes_on = 0, None, True

    while goes_on and held < horizon:
        t, step = held, Enclosure(*(part[held] for part in enclosures))
        if lost := _obstacle(system, box, step):
            lost = f"at step {t}, {lost}"
            break
        middle, moves, error = _outcomes(system, policy, t, step, box, centre, generators)
        weight, spread = gamma**t, radius(moves[-1:])[0] + error[-1]
        reward = np.array([max(middle[-1] - spread, least), -min(middle[-1] + spread, most)])

        # The last coordinate turns from this step's reward into the return.
        error[-1] = weight * error[-1] + ROUNDING * (abs(centre[-1]) + radius(generators[-1:])[0])
        moves[-1] *= weight
        moves[-1, : generators.shape[1]] += generators[-1]
        centre = np.append(middle[:-1] - nominal[t + 1], centre[-1] + weight * middle[-1])
        error[:-1] += ROUNDING * np.abs(nominal[t + 1])
        generators = plus_box(moves, error)
        widths = radius(generators) * (1 + ROUNDING)
        summed = earned + weight * reward - ROUNDING * (np.abs(earned) + weight * np.abs(reward))
        earned = np.maximum(summed, [centre[-1] - widths[-1], -centre[-1] - widths[-1]])

        held, box = t + 1, np.array([middle[:-1] - widths[:-1], middle[:-1] + widths[:-1]])
        hull[:, held] = box
        going = np.array(
            [np.maximum(box[0], system.continues_in[0]), np.minimum(box[1], system.continues_in[1])]
        )
        if (going != box).any():
            ended, goes_on, box = np.minimum(ended, earned), (going[0] <= going[1]).all(), going

    if lost and (weight := gamma**held):
        rest = weight * np.multiply(return_range(system.claims, horizon - held, gamma), (1, -1))
        earned = earned + rest - ROUNDING * (np.abs(earned) + np.abs(rest))
    floor, ceiling = return_range(system.claims, horizon, gamma)
    lower, upper = np.maximum(np.minimum(earned, ended), (floor, -ceiling)) * (1, -1)
    return Tube(policy, starts, float(lower), float(upper), hull[0], hull[1], held, lost)


def padded(system: SmoothSystem, box: Floats) -> Floats:
    """A (2, d) box of states or of observations, widened by how far the two can differ."""
    error = system.observation_error(np.abs(box))
    return np.array([box[0] - error[0], box[1] + error[1]])


def _outcomes(
    system: SmoothSystem,
    policy: AffinePolicy,
    t: int,
    step: Enclosure,
    box: Floats,
    centre: Floats,
    generators: Floats,
) -> tuple[Floats, Floats, Floats]:
    """(next state, reward) lies in centre + zonotope + box, which are returned in that order."""
    offset, moves = centre[:-1], generators[:-1]
    sizes = np.abs(offset) + radius(moves)
    reach = np.abs(box - policy.states[t]).max(axis=0)
    if system.continuous:
        gain, action = policy.gains[t], policy.actions[t]
        blur = system.observation_error(np.abs(box).max(axis=0)) + ROUNDING * sizes
        wanted, blur, pushes = action + gain @ offset, np.abs(gain) @ blur, gain @ moves
        slope, shift, slack = _clipping(wanted, radius(pushes) + blur, policy.limits)
        blur, pushes = slope * blur + slack + system.action_error, slope[:, None] * pushes
        offset = np.append(offset, slope * wanted + shift - action)
        extent = np.abs(offset[system.width :]) + radius(pushes) + blur
        sizes, reach = np.append(sizes, extent), np.append(reach, extent)
        moves = np.concatenate([moves, pushes])
        moves = np.concatenate([step.gradient @ moves, step.gradient[:, system.width :] * blur], 1)
    else:
        moves = step.gradient @ moves
    error = step.error(system.curvature, reach) + system.disturbance
    error += ROUNDING * (error + np.abs(step.value) + np.abs(step.gradient) @ sizes)
    return step.value + step.gradient @ offset, moves, error


def _clipping(centre: Floats, spread: Floats, limits: Floats) -> tuple[Floats, Floats, Floats]:
    """(slope, shift, slack) with |clip(v) − slope·v − shift| ≤ slack for |v − centre| ≤ spread."""
    ends = np.array([centre - spread, centre + spread])
    if (limits[0] <= ends[0]).all() and (ends[1] <= limits[1]).all():
        return np.ones(len(centre)), np.zeros(len(centre)), np.zeros(len(centre))
    corners = np.concatenate([ends, np.clip(limits, *ends)])
    clipped = np.clip(corners, *limits)
    slope = (clipped[1] - clipped[0]) / np.where(ends[1] > ends[0], ends[1] - ends[0], 1.0)
    gaps = clipped - slope * corners
    slack = np.ptp(gaps, axis=0) / 2 + ROUNDING * np.abs(corners).max(axis=0)
    return slope, (gaps.min(axis=0) + gaps.max(axis=0)) / 2, slack


def _obstacle(system: SmoothSystem, box: Floats, step: Enclosure) -> str | None:
    """Why no step can be proved from the states in `box`, if none can."""
    low, high = system.holds_in
    for j in np.flatnonzero((box[0] < low) | (box[1] > high))[:1]:
        wide = box[1, j] - box[0, j] > (high[j] - low[j]) / 4
        cause = (
            "errors have grown too wide" if wide else "the path runs too near its edge, or past it"
        )
        return (
            f"coordinate {j} may lie anywhere from {box[0, j]:.4g} to {box[1, j]:.4g}, and "
            f"holds_in is {low[j]:.4g} to {high[j]:.4g}: {cause}"
        )
    for j in np.flatnonzero(~(np.abs(box).max(axis=0) < _WIDEST))[:1]:
        return f"errors in coordinate {j} have grown without limit"
    for i in np.flatnonzero(step.refuted)[:1]:
        claim = "reward_curvature" if i == system.width else f"curvature[{i}]"
        return f"the rows near the path contradict {claim}: raise it, or declare the log's errors"
    if not step.value_error.max() < UNKNOWN:
        return (
            "the batch does not determine the next step: its rows within holds_in are too few, or "
            "some coordinate of the state or the action is constant in them, or fixed by the "
            "others; log more varied rows, or leave that coordinate out"
        )
    return None
