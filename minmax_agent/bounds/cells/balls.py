"""A box around the points that several balls share.

Averaging the inequalities of two balls, with weights 1 − t and t, gives a third ball that holds all
that they share. Each face of the box comes from a few such blends, and any t leaves it valid.
"""

from typing import Any, NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry import lanes
from minmax_agent.geometry.lanes import LANES
from minmax_agent.runtime.compilation import inlined, kernel

_BLENDS = 4


class BallSets(NamedTuple):
    """n sets of k balls each."""

    centres: Floats  # (m, d)
    chosen: Ints  # (n, k) rows of `centres`
    radii: Floats  # (n, k); they may be inf


def shared_boxes(balls: BallSets) -> tuple[Floats, Floats]:
    """The (n, d) low and high corners of a box for each set.

    Where the balls are found to share nothing, low exceeds high. The caller widens the radii for
    rounding: by 1e-9 of themselves, and by a few units in the last place of the centres.
    """
    reach = np.empty((2, len(balls.chosen), balls.centres.shape[1]))
    _reach(*balls, reach)
    return -reach[0], reach[1]


@kernel
def _reach(centres: Floats, chosen: Ints, radii: Floats, reach: Floats) -> None:
    """Sixteen sets at a time, one in each lane. A ball is d coordinates and a radius."""
    count, width = chosen.shape[1], centres.shape[1]
    balls, ours = np.empty((count, width + 1, LANES)), np.empty((width + 1, LANES))
    picks, best = np.empty(LANES), np.empty(LANES)
    for first in range(0, len(chosen), LANES):
        for lane in range(LANES):
            row = np.uint64(min(first + lane, len(chosen) - 1))
            for k in range(count):
                source, origin = np.uint64(chosen[row, k]), np.uint64(chosen[row, 0])
                for i in range(width):
                    balls[k, i, lane] = centres[source, i] - centres[origin, i]
                balls[k, width, lane] = radii[row, k]
        for face in range(2 * width):
            j, sign = face >> 1, 2.0 * (face & 1) - 1
            _tightest(balls, j, sign, best, picks)
            for lane in range(LANES):
                for i in range(width + 1):
                    ours[i, lane] = balls[np.uint64(picks[lane]), i, lane]
            going = (1 << LANES) - 1
            for _ in range(_BLENDS):
                blending = going & _most_missed(balls, ours, j, sign, picks)
                going = 0
                while blending:
                    lane = lanes.first_lane(blending)
                    blending &= blending - 1
                    tip = _blend(ours, balls, np.uint64(picks[lane]), lane, j, sign)
                    going |= (-np.inf < tip < best[lane]) << np.int64(lane)
                    best[lane] = tip if tip < best[lane] else best[lane]
                if not going:
                    break
            for at in range(first, min(first + LANES, len(chosen))):
                reach[face & 1, at, j] = best[at - first] + sign * centres[chosen[at, 0], j]


@inlined
def _tightest(balls: Floats, j: int, sign: float, tips: Floats, picks: Floats) -> None:
    """Pick the ball that reaches least far along sign × axis j."""
    size, least, pick = balls.shape[1], lanes.spread(np.inf), lanes.spread(0.0)
    for k in range(len(balls)):
        tip = lanes.multiply(lanes.spread(sign), lanes.load(balls, (k * size + j) * LANES))
        tip = lanes.add(tip, lanes.load(balls, (k * size + size - 1) * LANES))
        pick = lanes.where(lanes.above(least, tip), lanes.spread(float(k)), pick)
        least = lanes.least(tip, least)
    lanes.store(tips, 0, least)
    lanes.store(picks, 0, pick)


@inlined
def _most_missed(balls: Floats, ours: Floats, j: int, sign: float, picks: Floats) -> Any:
    """Pick the ball that the tip of ours lies most outside. Returns the lanes that have one."""
    width, pick = len(ours) - 1, lanes.spread(-1.0)
    radius, zero = lanes.load(ours, width * LANES), lanes.spread(0.0)
    worst = lanes.multiply(lanes.multiply(lanes.spread(0.01), radius), radius)
    outward = lanes.multiply(lanes.spread(sign), radius)
    for k in range(len(balls)):
        theirs = lanes.load(balls, (k * (width + 1) + width) * LANES)
        excess = lanes.subtract(zero, lanes.multiply(theirs, theirs))
        for i in range(width):
            tip = lanes.add(lanes.load(ours, i * LANES), outward if i == j else zero)
            centre = lanes.load(balls, (k * (width + 1) + i) * LANES)
            excess = lanes.add_square(excess, lanes.subtract(tip, centre))
        pick = lanes.where(lanes.above(excess, worst), lanes.spread(float(k)), pick)
        worst = lanes.greatest(excess, worst)
    lanes.store(picks, 0, pick)
    return lanes.at_least(pick, zero)


@inlined
def _blend(ours: Floats, balls: Floats, k: Any, lane: Any, j: int, sign: float) -> Any:
    """Blend ball k into ours. Returns how far the blend reaches, or -inf if they share nothing."""
    width, apart = len(ours) - 1, 0.0
    for i in range(width):
        apart += (balls[k, i, lane] - ours[i, lane]) ** 2
    own, theirs = ours[width, lane] ** 2, balls[k, width, lane] ** 2
    along = sign * (balls[k, j, lane] - ours[j, lane])
    t = (own - theirs + apart) / (2 * apart)
    rim = own - apart * t * t
    if rim > 0:
        t -= along * np.sqrt(rim / (apart * (apart - along * along)))
    t = (t if t > 0 else 0.0) if t < 1 else 1.0
    square = (1 - t) * own + t * theirs - t * (1 - t) * apart
    if square < 0:
        return -np.inf
    ours[width, lane] = np.sqrt(square)
    for i in range(width):
        ours[i, lane] += t * (balls[k, i, lane] - ours[i, lane])
    return sign * ours[j, lane] + ours[width, lane]
