"""The left inverses that bound a value and a gradient most tightly, by the simplex method.

For rows a_k = (1, Δ_k) with values y_k and costs c_k > 0, row j of an inverse solves

    minimise Σ σ·w_k·y_k + |w_k|·c_k   subject to   Σ w_k·a_k = e_j.

σ = 0 gives the least error. σ = 1 and −1 give the least upper and the greatest lower bound: they
are the duals of maximising ±θ_j subject to |a_k·θ − y_k| ≤ c_k, and gain where the function
bends nearly as hard as it may, or where errors in the log reach their bound.

Nothing here is trusted: the caller pays for whatever residual the weights leave. LP libraries take
milliseconds on such a program, and a proof needs many thousands.
"""

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.runtime.compilation import inlined, kernel

SIDES = 3  # σ = 0, 1 and −1
_WITHIN = 1.03  # of the costs, by duality; closer costs passes over the rows and gains little
_SLACK = 1.02  # on the costs where σ ≠ 0, lest a claim that is exactly met leave no θ at all
_PASSES = 16  # over all rows, for each row of an inverse
_BLOCKS = 24  # each pass adds the most promising row of each block to the working set
_WORKING = 72  # rows among which a pivot chooses
_PIVOTS = 12  # per dimension and pass; it ends a cycle


@kernel
def tightest_inverses(
    points: Floats,
    table: Floats,
    candidates: Ints,
    curvature: Floats,
    extras: Floats,
    minors: Flags,
    rows: Ints,
    weights: Floats,
) -> None:
    """Fill `rows` and `weights`, both (q, SIDES, p + 1, p + 1), for (q, p) points.

    Args:
        table: (p + 1, n) the inputs, then the values.
        candidates: (q, k) the rows on offer to each point; all if k is 0.
        curvature: (p, p). A row costs ½·|Δ_k|ᵀ·curvature·|Δ_k|, and a floor.
        extras: (3, p + 1). Column 0 holds a first floor, and the error of a value. Column j holds
            the cost of the unit row e_j, the error of input j, and the unit row's value or NaN.
            Unit rows are always on offer, and appear in `rows` as −j.
        minors: (p + 1,) the rows of an inverse that get a rough solve, for σ = 0 alone.
    """
    width = points.shape[1]
    size, count = width + 1, candidates.shape[1] or table.shape[1]
    matrix, costs = np.zeros((size + 1, count + width)), np.empty(count + width)
    scores, inverse, vectors = np.empty(count), np.empty((size, size)), np.empty((5, size + 1))
    basis, fit = np.empty(size, np.int64), vectors[4]
    working = np.empty(width + _WORKING, np.int64)
    for j in range(width):
        matrix[j + 1, count + j], costs[count + j], working[j] = 1.0, extras[0, j + 1], count + j
    for q in range(len(points)):
        _fill(points[q], table, candidates[q], curvature, extras[0, 0], matrix, costs, count)
        _start(matrix, costs, count, basis, inverse)
        added = 0
        for problem in range(SIDES * size):
            side, target = problem // size, problem % size
            if problem == size:
                _subtract_fit(fit, extras, matrix, costs, count)
            if minors[target] and side:
                for i in range(size):
                    rows[q, side, target, i] = rows[q, 0, target, i]
                    weights[q, side, target, i] = weights[q, 0, target, i]
                continue
            for _ in range(_PASSES):
                for _ in range(_PIVOTS * size):
                    _price_basis(matrix, costs, basis, inverse, target, (0, 1, -1)[side], vectors)
                    if not _pivot(matrix, costs, working[: width + added], basis, inverse, vectors):
                        break
                _score(matrix, costs, vectors[1], scores)
                before = added
                added = _widen(scores, 2.0 if minors[target] else _WITHIN, working[width:], added)
                if added == before:
                    break
            fit[target] = 0.0
            for i in range(size):
                k = basis[i]
                if k >= count:
                    k = count - k - 1
                    value = 0.0 if np.isnan(extras[2, -k]) else extras[2, -k]
                else:
                    k = candidates[q, k] if candidates.shape[1] else k
                    value = table[width, k]
                fit[target] += inverse[i, target] * value
                rows[q, side, target, i], weights[q, side, target, i] = k, inverse[i, target]


@inlined
def _fill(
    point: Floats,
    table: Floats,
    candidates: Ints,
    curvature: Floats,
    floor: float,
    matrix: Floats,
    costs: Floats,
    count: int,
) -> None:
    """Put (a_k, y_k) in column k of `matrix`, and c_k in `costs`."""
    for k in range(count):
        matrix[0, k], costs[k] = 1.0, floor
    for j in range(len(table)):
        offsets, logged, centre = matrix[j + 1], table[j], point[j] if j < len(point) else 0.0
        if len(candidates):
            for k in range(count):
                offsets[k] = logged[candidates[k]] - centre
        else:
            for k in range(count):
                offsets[k] = logged[k] - centre
    for j in range(len(point)):
        for i in range(j + 1):
            factor = (curvature[i, j] + curvature[j, i]) / (2 + 2 * (i == j))
            offsets, others = matrix[j + 1], matrix[i + 1]
            if factor > 0:
                for k in range(count):
                    costs[k] += factor * abs(offsets[k] * others[k])


@inlined
def _subtract_fit(fit: Floats, extras: Floats, matrix: Floats, costs: Floats, count: int) -> None:
    """Keep what the first θ leaves of each value, and price the inputs' errors by its slopes."""
    size = len(matrix) - 1
    values, floor = matrix[size], extras[1, 0]
    for j in range(size):
        entries, slope = matrix[j], fit[j]
        for k in range(count):
            values[k] -= slope * entries[k]
        if j:
            floor += abs(slope) * extras[1, j]
            values[count + j - 1] = 0.0 if np.isnan(extras[2, j]) else extras[2, j] - slope
    for k in range(count):
        costs[k] = _SLACK * (costs[k] - extras[0, 0] + floor)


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
def _price_basis(
    matrix: Floats,
    costs: Floats,
    basis: Ints,
    inverse: Floats,
    target: int,
    side: int,
    vectors: Floats,
) -> None:
    """The basic weights and the dual prices. The target is nudged, so that no weight is 0."""
    weights, prices, size = vectors[0], vectors[1], len(basis)
    for j in range(size):
        prices[j] = 0.0
    prices[size] = -side
    for i in range(size):
        weights[i] = inverse[i, target]
        for j in range(size):
            weights[i] += inverse[i, j] * 1e-8 / (j + 1.618)
        cost = costs[basis[i]] if weights[i] >= 0 else -costs[basis[i]]
        for j in range(size):
            prices[j] += (cost + side * matrix[size, basis[i]]) * inverse[i, j]


@inlined
def _pivot(
    matrix: Floats, costs: Floats, working: Ints, basis: Ints, inverse: Floats, vectors: Floats
) -> bool:
    """Bring in the row of `working` that is worth most beyond its cost, if there is one."""
    weights, prices, column, steps = vectors[0], vectors[1], vectors[2], vectors[3]
    size, entering, gain, sign = len(basis), -1, 0.0, 1.0
    for k in working:
        worth = 0.0
        for j in range(size + 1):
            worth += prices[j] * matrix[j, k]
        if abs(worth) - costs[k] > gain and abs(worth) > 1.01 * costs[k]:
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
        inverse[leaving, j] /= column[leaving]
    for i in range(size):
        factor = column[i] if i != leaving else 0.0
        for j in range(size):
            inverse[i, j] -= factor * inverse[leaving, j]
    return True


@inlined
def _score(matrix: Floats, costs: Floats, prices: Floats, scores: Floats) -> None:
    """Each row's worth over its cost."""
    for k in range(len(scores)):
        scores[k] = 0.0
    for j in range(len(prices)):
        price, entries = prices[j], matrix[j]
        for k in range(len(scores)):
            scores[k] += price * entries[k]
    for k in range(len(scores)):
        scores[k] = abs(scores[k]) / costs[k]


@inlined
def _widen(scores: Floats, least: float, ring: Ints, added: int) -> int:
    """Put each block's best row in `ring`, in place of the oldest. Returns the count ever added."""
    for block in range(_BLOCKS):
        best, score = -1, least
        for k in range(block, len(scores), _BLOCKS):
            if scores[k] > score:
                best, score = k, scores[k]
        if best >= 0:
            ring[added % len(ring)] = best
            added += 1
    return added
