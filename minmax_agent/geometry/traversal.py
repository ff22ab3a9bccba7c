"""The steps that the compiled searches share."""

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
def threshold(value: float) -> float:
    """The least value that beats `value` by more than rounding, so that ties are pruned."""
    return value + ROUNDING * abs(value) if value > -np.inf else value


@inlined
def exceeds(heights: Any, squares: Any, thresholds: Any) -> Any:
    """The lanes in which height − √square exceeds the threshold, with no root taken."""
    margin = lanes.greatest(lanes.subtract(heights, thresholds), lanes.spread(0.0))
    return lanes.above(lanes.multiply(margin, margin), squares)


@inlined
def push(
    stack: Ints, priorities: Floats, depth: int, child: int, found: int, scores: Floats
) -> int:
    """Stack the children whose bits are in `found`, the first of the highest scores on top."""
    top, best = depth, -np.inf
    while found:
        lane = lanes.first_lane(found)
        found &= found - 1
        top, best = (depth, scores[lane]) if scores[lane] > best else (top, best)
        stack[np.uint64(depth)], priorities[np.uint64(depth)] = child + np.int64(lane), scores[lane]
        depth += 1
    a, b = np.uint64(top), np.uint64(depth - 1)
    stack[a], stack[b], priorities[a], priorities[b] = stack[b], stack[a], priorities[b], best
    return depth
