"""Gains that make the tube cheap, by descent on its widths. No proof rests on them.

With r_t the tube's half-widths in state and action, the loss is the reward that they put in doubt,
plus a barrier on r_t over the room left to the limits. Width begets error, and so more width; the
gradient follows that back through the zonotope's generators.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.bounds.tubes.zonotope import plus_box, radius
from minmax_agent.claims.curvature import Enclosure

_EVALUATIONS = 15  # of the loss; each round of a search starts from the last round's gains
_CAP = 1.0  # on the width that begets error, so that a lost tube still has a finite loss
_BARRIER = 0.02  # the reward per step that it is worth to keep a tube from filling its room
_NEGLIGIBLE = 1e-4  # loss per step
_STORED = 10_000_000  # entries of generators; over a long horizon the gradient skips the oldest


class Surroundings(NamedTuple):
    """What sets a tube's width along one path, in the sketch's units."""

    steps: Enclosure  # (T, d + 1, ...), with the disturbances in the values' errors
    curvature: Floats  # (d + 1, p, p)
    start: Floats  # (d,) half-widths
    blur: Floats  # (d,) of an observation
    room: Floats  # (T, p) from the path to its nearest limit
    discounts: Floats  # (T,)


def tune_gains(around: Surroundings, gains: Floats) -> tuple[Floats, Floats]:
    """Gains no worse than the (T, m, d) given, and the (T, p) half-widths of their tube."""
    from scipy.optimize import minimize

    tried: list[tuple[float, Floats, Floats]] = []

    def objective(flat: Floats) -> tuple[float, Floats]:
        loss, slopes, widths = tube_loss(around, flat.reshape(gains.shape))
        tried.append((loss, flat.reshape(gains.shape).copy(), widths))
        if loss < _NEGLIGIBLE * around.discounts.sum() or len(tried) == _EVALUATIONS:
            raise StopIteration
        return np.log(loss), slopes.ravel() / loss

    with suppress(StopIteration):
        minimize(objective, gains.ravel(), jac=True, method="L-BFGS-B")
    return min(tried, key=lambda trial: trial[0])[1:]


def tube_loss(around: Surroundings, gains: Floats) -> tuple[float, Floats, Floats]:
    """The loss, its gradient in the gains, and the half-widths."""
    steps, (horizon, _, d) = around.steps, gains.shape
    jacobians, bends = steps.gradient[:, :-1], around.curvature[:-1] / 2
    lifts = np.concatenate([np.tile(np.eye(d), (horizon, 1, 1)), gains], axis=1)  # δx to (δx, δu)
    widths = np.zeros(around.room.shape)
    widths[:, d:] = np.abs(gains) @ around.blur
    floors = steps.value_error[:, :-1] + np.vecdot(np.abs(jacobians), widths[:, None])
    generators, history, kept = np.diag(around.start), [], d + _STORED // (horizon * d)
    for t in range(horizon):
        history.append(generators[:, -kept:].copy())
        moves = lifts[t] @ generators
        widths[t] += radius(moves)
        reach = np.minimum(widths[t], _CAP)
        error = floors[t] + (steps.gradient_error[t, :-1] + bends @ reach) @ reach
        generators = plus_box(jacobians[t] @ moves / max(1.0, widths[t].max() / 1e3), error)

    loss, prices = _priced(around, widths)
    growth = steps.gradient_error[:, :-1] + 2 * np.einsum("ipq,tq->tip", bends, widths)
    growth *= widths[:, None] < _CAP
    adjoint, slopes = np.zeros((d, d)), np.empty(gains.shape)
    for t in reversed(range(horizon)):
        of_error, carried = np.diag(adjoint[:, -d:]), jacobians[t].T @ adjoint[:, :-d]
        price = prices[t] + of_error @ growth[t]
        of_moves = price[:, None] * np.sign(lifts[t] @ history[t])
        of_moves[:, of_moves.shape[1] - carried.shape[1] :] += carried
        of_blur = price[d:] + of_error @ np.abs(jacobians[t, :, d:])
        slopes[t] = of_moves[d:] @ history[t].T + np.outer(of_blur, around.blur) * np.sign(gains[t])
        adjoint = lifts[t].T @ of_moves
    return loss, np.nan_to_num(slopes, posinf=0, neginf=0), widths


def _priced(around: Surroundings, widths: Floats) -> tuple[float, Floats]:
    """The loss, and its (T, p) derivatives in each step's own widths."""
    steps, discounts = around.steps, around.discounts[:, None]
    # Most of the reward's slope cancels between steps, in the proof.
    linear = discounts * (steps.gradient_error[:, -1] + np.abs(steps.gradient[:, -1]) / 4)
    square = discounts * (widths @ around.curvature[-1]) / 2
    filled = widths / around.room
    loss = ((linear + square) * widths + _BARRIER * (filled**2 + filled**4)).sum()
    return float(loss), linear + 2 * square + _BARRIER * (2 * filled + 4 * filled**3) / around.room
