"""The least of many pyramids, P(q) = min_k [ v_k + Σ_j s_j·|q_j − x_kj| ], at a lattice's nodes.

A path from x_k to any node can pass through a node beside x_k at no cost. So each pyramid is given
to those nodes, and then spread along one axis after another: exact, in time n·2^d + nodes·d.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from minmax_agent.arrays import Floats


def least_pyramids(
    axes: Sequence[Floats], slopes: Floats, points: Floats, values: Floats
) -> Floats:
    """P for each column of (n, c) `values`, as (c, *nodes). An axis of slope 0 has length 1."""
    shape = [len(axis) if slope else 1 for axis, slope in zip(axes, slopes, strict=True)]
    least = np.full((values.shape[1], *shape), np.inf)
    steep = np.flatnonzero(slopes).tolist()
    sides = []
    for j in steep:
        after = np.searchsorted(axes[j], points[:, j])
        beside = np.clip([after - 1, after], 0, shape[j] - 1)
        costs = slopes[j] * np.abs(axes[j][beside] - points[:, j])
        sides.append(list(zip(beside * (least.strides[j + 1] // 8), costs, strict=True)))
    for corner in product(*sides):
        nodes = sum((offsets for offsets, _ in corner), np.zeros(len(points), dtype=np.int64))
        cost = sum(costs for _, costs in corner)
        for table, column in zip(least, values.T, strict=True):
            np.minimum.at(table.reshape(-1), nodes, column + cost)
    for j in steep:
        lines, ramp = np.moveaxis(least, j + 1, -1), slopes[j] * (axes[j] - axes[j][0])
        for run, rise in ((lines, ramp), (lines[..., ::-1], -ramp[::-1])):
            run -= rise
            np.minimum.accumulate(run, axis=-1, out=run)
            run += rise
    return least
