"""Quadratic equations that all logged states obey, such as sin² + cos² = 1.

The log says nothing of states that break them, so a learned model may drift away there, and a
policy trained in it learns to exploit that. Roll-outs are therefore projected back.
"""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.data.grouping import sample
from minmax_agent.models.networks import Tensor

_TOLERANCE = 1e-3  # standard deviations between the logged states and an equation's solutions
_MOST_WIDTH = 32  # the search costs its sixth power
_MOST_ROWS = 5000
_ROWS_PER_TERM = 5  # fewer distinct ones could obey an equation by chance
_FEWEST_VALUES = 10  # of a coordinate that is no label


class Constraints(NamedTuple):
    """zᵀ·A·z = 0, for z = (point, 1) and each symmetric A of the (c, d + 1, d + 1) `forms`."""

    forms: Array

    def project(self, points: Tensor) -> Tensor:
        """Move (n, d) points towards the solutions, by one step of Polyak's length."""
        if len(self.forms) == 0:
            return points
        xp, (count, size, _) = points.__array_namespace__(), self.forms.shape
        lifted = xp.concat([points, xp.ones_like(points[:, :1])], axis=1)
        halves = (lifted @ self.forms.reshape(-1, size).T).reshape(-1, count, size)
        values = (halves * lifted[:, None]).sum(axis=2)
        slopes = 2 * (values[..., None] * halves[..., :-1]).sum(axis=1)
        squares = (values**2).sum(axis=1, keepdims=True) + 1e-8
        return points - slopes * squares / (
            (slopes**2).sum(axis=1, keepdims=True) + 1e-8 + 0.01 * squares
        )


def find_constraints(points: Floats) -> Constraints:
    """Taubin's fit: the forms with the least ratio of mean squared value to squared gradient."""
    from scipy.linalg import eigh

    width = points.shape[1]
    points = np.unique(points[sample(np.arange(len(points)), _MOST_ROWS)], axis=0)
    columns = [i for i in range(width) if len(np.unique(points[:, i])) >= _FEWEST_VALUES]
    first, second = np.array([*columns, width])[np.array(np.triu_indices(len(columns) + 1))]
    if not 0 < len(columns) <= _MOST_WIDTH or len(points) < _ROWS_PER_TERM * len(first):
        return Constraints(np.zeros((0, width + 1, width + 1), dtype=np.float32))
    lifted = np.column_stack([points, np.ones(len(points))])
    terms, moments = lifted[:, first] * lifted[:, second], lifted.T @ lifted
    sides = (first, second), (second, first)
    slopes = sum(
        ((i[:, None] == k) & (k < width)) * moments[np.ix_(j, m)]
        for i, j in sides
        for k, m in sides
    )
    ridge = 1e-6 * len(points) * np.eye(len(first))
    ratios, vectors = eigh(terms.T @ terms + 1e-3 * ridge, slopes + ridge)
    found = vectors.T[ratios < _TOLERANCE**2][: 2 * width] * np.sqrt(len(points))
    forms = np.zeros((len(found), width + 1, width + 1), dtype=np.float32)
    forms[:, first, second] = found / 2
    return Constraints(forms + forms.mT)
