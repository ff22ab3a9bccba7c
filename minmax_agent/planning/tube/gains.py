"""Gains that make the tube cheap, by iteratively reweighted LQR. No proof rests on them.

With r_t the tube's half-widths in state and action, the loss is the reward that they put in doubt,
plus a barrier on r_t over the room left to the limits. Width also begets error, and so more width.
If c_t is the full derivative of the loss in r_t, the next gains are LQR's for weights c_t / r_t.
"""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.bounds.tubes.zonotope import plus_box, radius
from minmax_agent.claims.curvature import Enclosure
from minmax_agent.planning.tube.riccati import regulator

_ITERATIONS = 8
_CAP = 0.3  # on the width that begets error, so that a lost tube still says what would help
_BARRIER = 0.02  # the reward per step that it is worth to keep a tube from filling its room


class Surroundings(NamedTuple):
    """What sets a tube's width along one path, in the sketch's units."""

    steps: Enclosure  # (T, d + 1, ...), with the disturbances in the values' errors
    curvature: Floats  # (d + 1, p, p)
    start: Floats  # (d,) half-widths
    blur: Floats  # (d,) of an observation
    room: Floats  # (T, p) from the path to its nearest limit
    discounts: Floats  # (T,)


def tune_gains(around: Surroundings, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """From (T, p) first weights: the best gains, their weights, and their (T, p) half-widths."""
    jacobians, best = around.steps.gradient[:, :-1], None
    for _ in range(_ITERATIONS):
        gains = regulator(jacobians, weights[..., None] * np.eye(weights.shape[1]))[1]
        widths = _widths(around, gains)
        loss, prices = _loss(around, widths)
        settled = best is not None and 0.97 * best[0] < loss < 1.03 * best[0]
        if best is None or loss < best[0]:
            best = loss, gains, weights, widths
        if settled or loss < 1e-5 * around.discounts.sum():
            break
        prices = _full_prices(around, gains, widths, prices)
        wanted = prices / (np.minimum(widths, _CAP) + 0.1 * np.median(widths, axis=0) + 1e-12)
        wanted = np.maximum(wanted / np.median(wanted.max(axis=1)), 1e-6)
        weights = weights**0.3 * np.minimum(wanted, 1e6) ** 0.7
    assert best is not None
    return best[1:]


def _inputs_of_states(gains: Floats) -> Floats:
    """(T, p, d) the maps from a state's deviation to that of the state and the action."""
    return np.concatenate([np.tile(np.eye(gains.shape[2]), (len(gains), 1, 1)), gains], axis=1)


def _widths(around: Surroundings, gains: Floats) -> Floats:
    steps, width = around.steps, len(around.start)
    lifts, widths = _inputs_of_states(gains), np.zeros(around.room.shape)
    widths[:, width:] = np.abs(gains) @ around.blur
    loops, bends = steps.gradient[:, :-1] @ lifts, around.curvature[:-1] / 2
    floors = steps.value_error[:, :-1] + np.vecdot(np.abs(steps.gradient[:, :-1]), widths[:, None])
    generators = np.diag(around.start)
    for t in range(len(gains)):
        widths[t] += radius(lifts[t] @ generators)
        reach = np.minimum(widths[t], _CAP)
        error = floors[t] + (steps.gradient_error[t, :-1] + bends @ reach) @ reach
        generators = plus_box(loops[t] @ generators / max(1.0, widths[t].max() / 1e3), error)
    return widths


def _loss(around: Surroundings, widths: Floats) -> tuple[float, Floats]:
    """The loss, and its (T, p) derivatives in each step's own widths."""
    steps, discounts = around.steps, around.discounts[:, None]
    # Most of the reward's slope cancels between steps, in the proof.
    linear = discounts * (steps.gradient_error[:, -1] + np.abs(steps.gradient[:, -1]) / 4)
    square = discounts * (widths @ around.curvature[-1]) / 2
    filled = widths / around.room
    loss = ((linear + square) * widths + _BARRIER * (filled**2 + filled**4)).sum()
    filled = np.minimum(filled, 3.0)
    return float(loss), linear + 2 * square + _BARRIER * (2 * filled + 4 * filled**3) / around.room


def _full_prices(around: Surroundings, gains: Floats, widths: Floats, prices: Floats) -> Floats:
    """Add to `prices` what each width costs later, through the error that it begets."""
    lifts, prices = _inputs_of_states(gains), prices.copy()
    loops = around.steps.gradient[:, :-1] @ lifts
    bending = np.einsum("ipq,tq->tip", around.curvature[:-1], np.minimum(widths, _CAP))
    growth = around.steps.gradient_error[:, :-1] + bending
    costates = np.zeros((gains.shape[2], 0))
    for t in reversed(range(len(gains))):
        prices[t] = np.minimum(prices[t] + radius(costates) @ growth[t], 1e30)
        actions = (gains[t] * prices[t, gains.shape[2] :, None]).T
        costates = np.concatenate([np.clip(loops[t].T @ costates, -1e30, 1e30), actions], axis=1)
        costates = plus_box(costates, prices[t, : gains.shape[2]])
    return prices
