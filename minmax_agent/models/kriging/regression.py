"""Predicting from neighbours: weighted means, and kriging.

Kriging writes the target near a query q as a constant, plus random linear and quadratic terms in
a = (x − q)/radius, plus an error whose variance grows with ‖a‖. Two neighbours then covary by

    K(a, b) = a·b + curvature·(a·b)² + [a is b]·(noise + drift·‖a‖⁶)

and the best estimate of the constant weighs them by K⁻¹·1, scaled to sum to 1.
"""

from typing import Any, NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.data.grouping import evenly
from minmax_agent.geometry import lanes
from minmax_agent.geometry.lanes import LANES
from minmax_agent.geometry.neighbours import nearest, nearest_others
from minmax_agent.geometry.tree import Tree, build_tree
from minmax_agent.runtime.compilation import inlined, kernel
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
_MOST_NEIGHBOURS = 80
_WORTHWHILE = 0.01  # the relative gain for which rewards get a solve of their own
_TRIALS = 400, 8000  # the most points left out to choose among them, and the most of their entries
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
        return search(self.tree, queries, neighbour_count(queries.shape[1]))[1]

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


def neighbour_count(width: int) -> int:
    return min(3 * width + 6, _MOST_NEIGHBOURS)


def fit_regression(points: Floats, targets: Floats) -> Regression:
    """The regression with the smoothings that best predict points that are left out."""
    fit = Regression(build_tree(points), points, targets)
    trials = evenly(np.arange(len(points)), min(_TRIALS[0], _TRIALS[1] // points.shape[1]))
    queries, truths = fit.points[trials], fit.targets[trials]
    rows = fit.neighbours(queries, leave_out=True)
    errors = [
        np.abs(fit._replace(smoothings=(s, s)).predict(queries, rows) - truths).mean(axis=0)
        for s in range(len(_SMOOTHINGS))
    ]
    losses = np.log(np.add(errors, 1e-6))  # so that each column counts by its relative error
    moves, rewards = losses[:, :-1].sum(axis=1) / max(losses.shape[1] - 1, 1), losses[:, -1]
    first, last = int(moves.argmin()), int(rewards.argmin())
    last = last if rewards[last] < rewards[first] - _WORTHWHILE else first
    return fit._replace(smoothings=(first, last))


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
    """Sixteen queries at a time, one in each lane."""
    count, width = rows.shape[1], points.shape[1]
    offsets, factor = np.empty((count, width, LANES)), np.empty((count + 1, count, LANES))
    pivots, zero = np.empty((count, LANES)), lanes.spread(0.0)
    solved = count * count * LANES  # the right-hand side is the factor's extra row
    for first in range(0, len(rows), LANES):
        for lane in range(LANES):
            i, square = min(first + lane, len(rows) - 1), _TOUCHING
            for a in range(count):
                for j in range(width):
                    offset = offsets[a, j, lane] = points[rows[i, a], j] - queries[i, j]
                    square += offset * offset
            pivots[0, lane] = np.sqrt(count / square)
        for at in range(0, offsets.size, LANES):
            lanes.store(offsets, at, lanes.multiply(lanes.load(offsets, at), lanes.load(pivots, 0)))

        for b in range(count):  # Cholesky by columns, whose extra row is the forward substitution
            for a in range(b, count + 1):
                entry = lanes.spread(1.0)
                if a < count:
                    dot = lanes.subtract(zero, _less_dot(zero, offsets, a, b, width))
                    squared = lanes.multiply(dot, dot)
                    entry = lanes.add(dot, lanes.multiply(squared, lanes.spread(curvature)))
                    if a == b:
                        cubed = lanes.multiply(lanes.multiply(squared, dot), lanes.spread(drift))
                        entry = lanes.add(lanes.add(entry, cubed), lanes.spread(noise))
                entry = _less_dot(entry, factor, a, b, b)
                if a == b:
                    pivot = lanes.root(lanes.greatest(entry, lanes.spread(noise)))
                    lanes.store(pivots, b * LANES, lanes.divide(lanes.spread(1.0), pivot))
                entry = lanes.multiply(entry, lanes.load(pivots, b * LANES))
                lanes.store(factor, (a * count + b) * LANES, entry)

        for b in range(count - 1, -1, -1):
            entry = lanes.load(factor, solved + b * LANES)
            for a in range(b + 1, count):
                below = lanes.load(factor, (a * count + b) * LANES)
                known = lanes.load(factor, solved + a * LANES)
                entry = lanes.subtract(entry, lanes.multiply(below, known))
            entry = lanes.multiply(entry, lanes.load(pivots, b * LANES))
            lanes.store(factor, solved + b * LANES, entry)

        for lane in range(min(LANES, len(rows) - first)):
            total = 0.0
            for a in range(count):
                total += factor[count, a, lane]
            for a in range(count):
                weights[first + lane, a] = factor[count, a, lane] / total


@inlined
def _less_dot(total: Any, array: Floats, a: int, b: int, length: int) -> Any:
    """`total` less the sum over j < length of array[a, j]·array[b, j], in each lane."""
    for j in range(length):
        left = lanes.load(array, (a * array.shape[1] + j) * LANES)
        right = lanes.load(array, (b * array.shape[1] + j) * LANES)
        total = lanes.subtract(total, lanes.multiply(left, right))
    return total
