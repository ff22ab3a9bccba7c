"""The cheapest left inverse of a tall matrix, row by row, by the simplex method.

For rows a_k = (1, Δ_k) with costs c_k > 0, row j of the inverse solves

    minimise Σ |w_k|·c_k   subject to   Σ w_k·a_k = e_j.

Nothing here is trusted: the caller pays for whatever residual the weights leave. LP libraries take
milliseconds on such a program, and a proof needs many thousands.
"""

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.runtime.compilation import inlined, kernel

_WITHIN = 1.03  # of the least cost, by duality; closer costs passes over the rows and gains little
_PASSES = 12  # over all rows, for each row of the inverse
_BLOCKS = 24  # each pass adds the most promising row of each block to the working set
_PIVOTS = 12  # per dimension and pass; it ends a cycle


@kernel
def cheapest_inverses(
    points: Floats,
    inputs: Floats,
    candidates: Ints,
    curvature: Floats,
    floor: float,
    spare_costs: Floats,
    rows: Ints,
    weights: Floats,
) -> None:
    """Fill `rows` and `weights`, both (q, p + 1, p + 1), for (q, p) points.

    With Δ_k = inputs[:, k] − point, the cost is c_k = floor + ½·|Δ_k|ᵀ·curvature·|Δ_k|. Each point
    uses its own `candidates`, (q, k), or all inputs if k is 0. The unit rows e_j, j ≥ 1, are also
    on offer, at (p,) `spare_costs`, and appear in `rows` as −j.
    """
    width = points.shape[1]
    size, count = width + 1, candidates.shape[1] or inputs.shape[1]
    matrix, costs = np.zeros((size, count + width)), np.empty(count + width)
    scores, inverse, vectors = np.empty(count + width), np.empty((size, size)), np.empty((5, size))
    basis, working = np.empty(size, np.int64), np.empty(width + size * _PASSES * _BLOCKS, np.int64)
    for j in range(width):
        matrix[j + 1, count + j], costs[count + j] = 1.0, spare_costs[j]
        working[j] = count + j
    for q in range(len(points)):
        _fill(points[q], inputs, candidates[q], curvature, floor, matrix, costs, count)
        _start(matrix, costs, count, basis, inverse)
        used = width
        for target in range(size):
            for _ in range(_PASSES):
                for _ in range(_PIVOTS * size):
                    _price_basis(costs, basis, inverse, target, vectors)
                    if not _pivot(matrix, costs, working[:used], basis, inverse, vectors):
                        break
                before, used = used, _widen(matrix, costs, count, vectors[1], scores, working, used)
                if used == before:
                    break
            for i in range(size):
                k = basis[i]
                if k >= count:
                    k = count - k - 1
                elif candidates.shape[1]:
                    k = candidates[q, k]
                rows[q, target, i], weights[q, target, i] = k, inverse[i, target]


@inlined
def _fill(
    point: Floats,
    inputs: Floats,
    candidates: Ints,
    curvature: Floats,
    floor: float,
    matrix: Floats,
    costs: Floats,
    count: int,
) -> None:
    """Put a_k in column k of `matrix`, and c_k in `costs`."""
    for k in range(count):
        matrix[0, k], costs[k] = 1.0, floor
    for j in range(len(point)):
        offsets, logged, centre = matrix[j + 1], inputs[j], point[j]
        if len(candidates):
            for k in range(count):
                offsets[k] = logged[candidates[k]] - centre
        else:
            for k in range(count):
                offsets[k] = logged[k] - centre
        for i in range(j + 1):
            factor, others = (curvature[i, j] + curvature[j, i]) / (2 + 2 * (i == j)), matrix[i + 1]
            if factor > 0:
                for k in range(count):
                    costs[k] += factor * abs(offsets[k] * others[k])


@inlined
def _start(matrix: Floats, costs: Floats, count: int, basis: Ints, inverse: Floats) -> None:
    """The cheapest row and the unit rows. Signs are free, so every basis is feasible."""
    basis[0] = 0
    for k in range(count):
        if costs[k] < costs[basis[0]]:
            basis[0] = k
    for i in range(len(basis)):
        for j in range(len(basis)):
            inverse[i, j] = i == j
        if i:
            basis[i], inverse[i, 0] = count + i - 1, -matrix[i, basis[0]]


@inlined
def _price_basis(costs: Floats, basis: Ints, inverse: Floats, target: int, vectors: Floats) -> None:
    """The basic weights and the dual prices. The target is nudged, so that no weight is 0."""
    weights, prices, size = vectors[0], vectors[1], len(basis)
    for j in range(size):
        prices[j] = 0.0
    for i in range(size):
        weights[i] = inverse[i, target]
        for j in range(size):
            weights[i] += inverse[i, j] * 1e-8 / (j + 1.618)
        signed = costs[basis[i]] if weights[i] >= 0 else -costs[basis[i]]
        for j in range(size):
            prices[j] += signed * inverse[i, j]


@inlined
def _pivot(
    matrix: Floats, costs: Floats, working: Ints, basis: Ints, inverse: Floats, vectors: Floats
) -> bool:
    """Bring in the row of `working` that is worth most beyond its cost, if there is one."""
    weights, prices, column, steps = vectors[0], vectors[1], vectors[2], vectors[3]
    size, entering, gain, sign = len(basis), -1, 0.0, 1.0
    for k in working:
        worth = 0.0
        for j in range(size):
            worth += prices[j] * matrix[j, k]
        if abs(worth) - costs[k] > gain and abs(worth) > 1.001 * costs[k]:
            entering, gain, sign = k, abs(worth) - costs[k], 1.0 if worth > 0 else -1.0
    if entering < 0:
        return False
    largest = 0.0
    for i in range(size):
        column[i] = 0.0
        for j in range(size):
            column[i] += inverse[i, j] * matrix[j, entering]
        largest = max(largest, abs(column[i]))
    for i in range(size):
        shrinks = (sign * column[i] > 0) == (weights[i] >= 0) and abs(column[i]) > 1e-9 * largest
        steps[i] = abs(weights[i] / column[i]) if shrinks else np.inf
    # Weights may change sign, as long as the total still falls (Barrodale and Roberts).
    leaving = -1
    while gain > 0:
        first = 0
        for i in range(size):
            if steps[i] < steps[first]:
                first = i
        if not steps[first] < np.inf:
            break
        leaving, steps[first] = first, np.inf
        gain -= 2 * costs[basis[first]] * abs(column[first])
    if leaving < 0:
        return False
    basis[leaving] = entering
    for j in range(size):
        scaled = inverse[leaving, j] / column[leaving]
        for i in range(size):
            inverse[i, j] -= column[i] * scaled
        inverse[leaving, j] = scaled
    return True


@inlined
def _widen(
    matrix: Floats,
    costs: Floats,
    count: int,
    prices: Floats,
    scores: Floats,
    working: Ints,
    used: int,
) -> int:
    """Price every row, add the best to the `used` rows of `working`, and return how many it has."""
    for k in range(count):
        scores[k] = 0.0
    for j in range(len(prices)):
        price, entries = prices[j], matrix[j]
        for k in range(count):
            scores[k] += price * entries[k]
    length = count // _BLOCKS + 1
    for start in range(0, count, length):
        best, ratio = -1, _WITHIN
        for k in range(start, min(start + length, count)):
            if abs(scores[k]) > ratio * costs[k]:
                best, ratio = k, abs(scores[k]) / costs[k]
        if best >= 0:
            working[used] = best
            used += 1
    return used
