"""A plane over the heights under each node of a tree, for heights that rise like their cones.

There the greatest height in a box says little, since it is never at the box's near side.
"""

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry import lanes
from minmax_agent.geometry.lanes import LANES
from minmax_agent.geometry.tree import Tree
from minmax_agent.runtime.compilation import kernel

# Relative. Over a steep slope, the heights that decide can be far below the rounding of a distance.
PLANE_ROUNDING = 1e-13


def cover_with_planes(tree: Tree, tops: Floats) -> Floats:
    """(branches, d + 1, 16) each child's slopes, up to 1, and its height at its box's centre."""
    branches, width = tree.boxes.shape[:2]
    planes = np.zeros((branches, width + 1, LANES))
    planes[:, width] = -np.inf
    centres = (tree.boxes[:, :, 0] + tree.boxes[:, :, 1]) / 2
    _tilt(centres, tree.links, tops, planes)
    _lift(centres, tree.links, tops, tree.leaves, planes)
    return planes


@kernel
def _tilt(centres: Floats, links: Ints, tops: Floats, planes: Floats) -> None:
    """Any slopes give a true bound. These fit the tops of a node's children, axis by axis."""
    for node in range(1, len(centres)):
        parent = links[node, 0]
        slot = node - links[parent, 1]
        for j in range(centres.shape[1]):
            count = xs = vs = xx = xv = 0.0
            for lane in range(LANES):
                if tops[node, lane] > -np.inf:
                    x = centres[node, j, lane] - centres[parent, j, slot]
                    v = tops[node, lane] - tops[parent, slot]
                    count, xs, vs, xx, xv = count + 1, xs + x, vs + v, xx + x * x, xv + x * v
            slope = (count * xv - xs * vs) / (count * xx - xs * xs)
            slope = slope if abs(slope) < 1 else 1.0 if slope > 0 else -1.0
            planes[parent, j, slot] = slope
            for lane in range(LANES):  # leaves keep this, as their points are too few for a fit
                planes[node, j, lane] = slope


@kernel
def _lift(centres: Floats, links: Ints, tops: Floats, leaves: Floats, planes: Floats) -> None:
    """Raise each plane until it covers every point under it."""
    branches, width = len(centres), leaves.shape[1]
    for leaf in range(len(leaves)):
        node = branches + leaf
        while node:
            parent = links[node, 0]
            slot = node - links[parent, 1]
            clearance = lanes.subtract(
                lanes.spread(0.0), lanes.load(tops, (branches + leaf) * LANES)
            )
            for j in range(width):
                points = lanes.load(leaves, (leaf * width + j) * LANES)
                offsets = lanes.subtract(points, lanes.spread(centres[parent, j, slot]))
                rises = lanes.multiply(offsets, lanes.spread(planes[parent, j, slot]))
                rounding = lanes.multiply(lanes.absolute(rises), lanes.spread(PLANE_ROUNDING))
                clearance = lanes.add(clearance, lanes.subtract(rises, rounding))
            needed = -lanes.smallest(
                lanes.least(clearance, lanes.spread(np.inf))
            )  # spare lanes are NaN
            if needed > planes[parent, width, slot]:
                planes[parent, width, slot] = needed
            node = parent
