"""Predicting from neighbours: weighted means, and kriging.

Kriging writes the target near a query q as a constant, plus random linear and quadratic terms in
a = (x − q)/radius, plus an error whose variance grows with ‖a‖. Two neighbours then covary by

    K(a, b) = a·b + curvature·(a·b)² + [a is b]·(noise + drift·‖a‖⁶)

and the best estimate of the constant weighs them by K⁻¹·1, scaled to sum to 1.
"""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry.neighbours import nearest, nearest_others
from minmax_agent.geometry.tree import Tree, build_tree
from minmax_agent.runtime.compilation import kernel
from minmax_agent.runtime.threads import run_chunks

# (curvature, drift, noise): from passing through smooth data to averaging noisy data.
_SMOOTHINGS = (
    (0.01, 1e-6, 1e-9),
    (0.01, 1e-5, 1e-8),
    (0.01, 1e-3, 1e-5),
    (0.0, 1e-2, 1e-4),
    (0.0, 0.1, 0.01),
    (0.0, 1.0, 0.3),
    (0.0, 1.0, 10.0),
)
_TRIALS = 400  # points left out to choose among them
_CHUNK = 1024
_TOUCHING = 1e-30  # a neighbour at distance 0 takes all of the weight


class Regression(NamedTuple):
    """Kriging of (n, c) targets at distinct points. The last column is a reward.

    Rewards jump where dynamics do not, so they have a smoothing of their own and never leave the
    range of the neighbours' rewards.
    """

    tree: Tree
    points: Floats
    targets: Floats
    smoothings: tuple[int, int] = (-1, -1)  # of the other columns, and of the last

    def neighbours(self, queries: Floats, leave_out: bool = False) -> Ints:
        """(n, k) rows to predict from; with `leave_out`, not the query's own."""
        search = nearest_others if leave_out and len(self.points) > 1 else nearest
        return search(self.tree, queries, min(3 * self.points.shape[1] + 6, 64))[1]

    def predict(self, queries: Floats, rows: Ints) -> Floats:
        """(n, c) estimates from the neighbours in `rows`."""
        weights = _kriging(self.points, queries, rows, self.smoothings[0])
        estimates = weighted_sums(weights, rows, self.targets)
        if self.smoothings[1] != self.smoothings[0]:
            weights = _kriging(self.points, queries, rows, self.smoothings[1])
            estimates[:, -1] = weighted_sums(weights, rows, self.targets)[:, -1]
        seen = self.targets[:, -1][rows]
        estimates[:, -1] = np.minimum(np.maximum(estimates[:, -1], seen.min(1)), seen.max(1))
        return estimates


def fit_regression(points: Floats, targets: Floats) -> Regression:
    """The regression whose smoothings best predict points that are left out."""
    fit = Regression(build_tree(points), points, targets)
    trials = evenly(np.arange(len(points)), _TRIALS)
    queries, truths = points[trials], targets[trials]
    rows = fit.neighbours(queries, leave_out=True)
    errors = np.array(
        [
            np.abs(fit._replace(smoothings=(s, s)).predict(queries, rows) - truths).mean(axis=0)
            for s in range(len(_SMOOTHINGS))
        ]
    )
    losses = np.log(errors + 1e-6)  # so that each column counts by its relative error
    others = int(losses[:, :-1].sum(axis=1).argmin())
    last = int(losses[:, -1].argmin())
    worthwhile = losses[last, -1] < losses[others, -1] - 0.05
    return fit._replace(smoothings=(others, last if worthwhile else others))


def evenly(rows: Ints, most: int) -> Ints:
    """At most `most` of `rows`, evenly spread."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.int64)]


@kernel
def closeness(distances: Floats) -> Floats:
    """(n, k) weights, inverse to the distances, that sum to 1 in each row."""
    weights = np.empty(distances.shape)
    for i in range(len(distances)):
        total = 0.0
        for j in range(distances.shape[1]):
            weights[i, j] = 1 / (distances[i, j] + _TOUCHING)
            total += weights[i, j]
        for j in range(distances.shape[1]):
            weights[i, j] /= total
    return weights


@kernel
def weighted_sums(weights: Floats, rows: Ints, values: Floats) -> Floats:
    """(n, c) sums over j of weights[i, j]·values[rows[i, j]]."""
    sums = np.empty((len(rows), values.shape[1]))
    for i in range(len(rows)):
        for c in range(values.shape[1]):
            total = 0.0
            for j in range(rows.shape[1]):
                total += weights[i, j] * values[rows[i, j], c]
            sums[i, c] = total
    return sums


def _kriging(points: Floats, queries: Floats, rows: Ints, smoothing: int) -> Floats:
    weights = np.empty(rows.shape)

    def solve(start: int, stop: int) -> None:
        part = slice(start, stop)
        _solve(points, queries[part], rows[part], *_SMOOTHINGS[smoothing], weights[part])

    run_chunks(solve, len(rows), _CHUNK)
    return weights


@kernel
def _solve(
    points: Floats,
    queries: Floats,
    rows: Ints,
    curvature: float,
    drift: float,
    noise: float,
    weights: Floats,
) -> None:
    count, width = rows.shape[1], points.shape[1]
    offsets, factor, pivots = np.empty((count, width)), np.empty((count, count)), np.empty(count)
    for i in range(len(rows)):
        square_radius = _TOUCHING
        for a in range(count):
            for j in range(width):
                offsets[a, j] = points[rows[i, a], j] - queries[i, j]
                square_radius += offsets[a, j] * offsets[a, j] / count
        for b in range(count):  # Cholesky, by columns, and the forward substitution
            for a in range(b, count):
                dot = 0.0
                for j in range(width):
                    dot += offsets[a, j] * offsets[b, j]
                dot /= square_radius
                entry = dot + curvature * dot * dot
                if a == b:
                    entry += noise + drift * dot * dot * dot
                for c in range(b):
                    entry -= factor[a, c] * factor[b, c]
                if a == b:
                    pivots[b] = 1 / np.sqrt(max(entry, noise))
                factor[a, b] = entry * pivots[b]
            entry = 1.0
            for c in range(b):
                entry -= factor[b, c] * weights[i, c]
            weights[i, b] = entry * pivots[b]
        total = 0.0
        for a in range(count - 1, -1, -1):
            weights[i, a] *= pivots[a]
            total += weights[i, a]
            for c in range(a):
                weights[i, c] -= factor[a, c] * weights[i, a]
        for a in range(count):
            weights[i, a] /= total
