"""The steps that the compiled searches share.

Kernels that use them are cached: clear `__pycache__` after editing this file.
"""

from typing import Any

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry import lanes
from minmax_agent.geometry.lanes import LANES
from minmax_agent.runtime.compilation import inlined

ROUNDING = 2e-15  # relative


@inlined
def squares_to(blocks: Floats, block: int, source: Floats, at: int, stride: int) -> Any:
    """Squared distances from one of (b, d, 16) blocks to the point `source.flat[at::stride]`."""
    width, squares = blocks.shape[1], lanes.spread(0.0)
    for j in range(width):
        points = lanes.load(blocks, (block * width + j) * LANES)
        offsets = lanes.subtract(points, lanes.spread_from(source, at + j * stride))
        squares = lanes.add_square(squares, offsets)
    return squares


@inlined
def bar(value: float) -> float:
    """What a rival must pass to beat `value` by more than rounding, so that ties need no look."""
    return value + ROUNDING * abs(value) if value > -np.inf else value


@inlined
def clears(heights: Any, squares: Any, bars: Any) -> Any:
    """The lanes in which height − √square passes the bar, with no root taken."""
    room = lanes.greatest(lanes.subtract(heights, bars), lanes.spread(0.0))
    return lanes.above(lanes.multiply(room, room), squares)


@inlined
def push(
    waiting: Ints, promises: Floats, depth: int, child: int, found: int, scores: Floats
) -> int:
    """Stack the children whose bits are in `found`, the first of the highest scores on top."""
    top, best = depth, -np.inf
    while found:
        lane = lanes.first_lane(found)
        found &= found - 1
        top, best = (depth, scores[lane]) if scores[lane] > best else (top, best)
        waiting[np.uint64(depth)], promises[np.uint64(depth)] = child + np.int64(lane), scores[lane]
        depth += 1
    a, b = np.uint64(top), np.uint64(depth - 1)
    waiting[a], waiting[b], promises[a], promises[b] = waiting[b], waiting[a], promises[b], best
    return depth
