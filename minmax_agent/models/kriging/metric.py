"""Learning which directions matter to a function."""

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import Tree

_RIDGE = 0.01
_LEAST = 1e-4  # a direction keeps at least this share of the greatest squared length


def refined_metric(tree: Tree, metric: Floats, values: Floats, centres: Ints) -> Floats:
    """A (d, d) matrix M such that `values` change about equally fast along each axis of x·M.

    M·Mᵀ is the mean outer product of the unit gradients at the `centres`, each fitted to its
    neighbours in `tree`, which holds the points times the present `metric`.
    """
    width = len(metric)
    points = np.empty_like(tree.points)
    points[tree.order] = tree.points
    _, rows = nearest(tree, points[centres], min(6 * (width + 1), 160))
    offsets = points[rows] - points[rows].mean(axis=1, keepdims=True)
    changes = values[rows] - values[rows[:, :1]]
    scatter = offsets.mT @ offsets
    ridge = _RIDGE * np.trace(scatter, axis1=1, axis2=2) / width + 1e-18
    slopes = np.linalg.solve(
        scatter + ridge[:, None, None] * np.eye(width), offsets.mT @ changes[..., None]
    )
    gradients = slopes[np.abs(changes).max(axis=1) > 1e-9, :, 0] @ metric.T
    gradients = gradients[gradients.any(axis=1)]
    if len(gradients) == 0:
        return metric
    directions = gradients / np.linalg.norm(gradients, axis=1, keepdims=True)
    strengths, axes = np.linalg.eigh(np.einsum("ni,nj->ij", directions, directions))
    refined: Floats = axes * np.sqrt(strengths / strengths.max() + _LEAST)
    return refined
