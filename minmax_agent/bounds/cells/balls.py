"""A box around the points that several balls share.

Averaging the inequalities of two balls, with weights 1 − t and t, gives a third ball that holds all
that they share. Each face of the box comes from a few such blends, and any t leaves it valid.
"""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.runtime.compilation import kernel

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
    count, width = chosen.shape[1], centres.shape[1]
    near, middle = np.empty((width, count)), np.empty(width)
    excess = np.empty(count)
    for row in range(len(chosen)):
        origin = chosen[row, 0]
        for k in range(count):
            for i in range(width):
                near[i, k] = centres[chosen[row, k], i] - centres[origin, i]
        for face in range(2 * width):
            j, sign = face >> 1, 2.0 * (face & 1) - 1
            best, first = np.inf, 0
            for k in range(count):
                if sign * near[j, k] + radii[row, k] < best:
                    best, first = sign * near[j, k] + radii[row, k], k
            for i in range(width):
                middle[i] = near[i, first]
            radius = radii[row, first]

            for _ in range(_BLENDS):
                # Blend with the ball that the farthest point so far lies most outside.
                for k in range(count):
                    excess[k] = -(radii[row, k] ** 2)
                for i in range(width):
                    tip = middle[i] + (sign * radius if i == j else 0.0)
                    for k in range(count):
                        excess[k] += (tip - near[i, k]) ** 2
                worst, other = 0.01 * radius * radius, -1
                for k in range(count):
                    if excess[k] > worst:
                        worst, other = excess[k], k
                if other < 0:
                    break
                apart = 0.0
                for i in range(width):
                    apart += (near[i, other] - middle[i]) ** 2
                ours, theirs = radius * radius, radii[row, other] ** 2
                along = sign * (near[j, other] - middle[j])
                t = (ours - theirs + apart) / (2 * apart)
                rim = ours - apart * t * t
                if rim > 0:
                    t -= along * np.sqrt(rim / (apart * (apart - along * along)))
                t = (t if t > 0 else 0.0) if t < 1 else 1.0
                square = (1 - t) * ours + t * theirs - t * (1 - t) * apart
                if square < 0:
                    best = -np.inf
                    break
                radius = np.sqrt(square)
                for i in range(width):
                    middle[i] += t * (near[i, other] - middle[i])
                if not sign * middle[j] + radius < best:
                    break
                best = sign * middle[j] + radius
            reach[face & 1, row, j] = best + sign * centres[origin, j]
