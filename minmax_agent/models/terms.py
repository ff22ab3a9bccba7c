"""Simple functions of one or two inputs, against which a fit's errors can be tested."""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.data.grouping import sample

_KNOTS = (0.01, 0.05, 0.25, 0.5)  # quantiles, from either end, at which terms bend
_ROWS = 1000, 20_000  # the fewest and the most that a large batch is cut down to
_MOST_ENTRIES = 10**7  # rows times terms
_FALSE_ALARMS = 0.01  # the chance of any, among all the tests of one batch


def affordable_rows(count: int, width: int, features: int) -> Ints:
    """A sample of `count` rows whose terms fit in memory, in order."""
    terms = width * (width / 2 + features + 2 * len(_KNOTS))
    return sample(np.arange(count), int(np.clip(_MOST_ENTRIES / terms, *_ROWS)))


def critical_square(tests: int) -> float:
    """The squared z-score that chance is unlikely to reach in any of so many tests."""
    return float(2 * np.log(tests / _FALSE_ALARMS))


def make_terms(points: Floats, features: Floats) -> tuple[Array, Ints]:
    """(t, n) terms, and (t, 2) their inputs: a coordinate, or d for a feature of the action."""
    width = points.shape[1]
    factors = np.vstack([points.T, features.T]).astype(np.float32)
    nodes = np.minimum(np.arange(len(factors)), width)
    first, second = np.triu_indices(width, m=len(factors))
    columns = factors[:width]
    knots = np.quantile(columns, [_KNOTS, np.subtract(1, _KNOTS)], axis=1, keepdims=True)
    hinges = np.maximum([knots[0] - columns, columns - knots[1]], 0).reshape(-1, len(points))
    singles = np.append(nodes, np.tile(nodes[:width], 2 * len(_KNOTS)))
    terms = np.vstack([factors, hinges, factors[first] * factors[second]], dtype=np.float32)
    return terms, np.column_stack(
        [np.append(singles, nodes[first]), np.append(singles, nodes[second])]
    )


def standardised(rows: Array) -> Array:
    """Each row with mean 0 and length 1, or all 0 if it is constant."""
    centred = np.ascontiguousarray(rows - rows.mean(axis=1, keepdims=True), dtype=np.float32)
    lengths = np.where(np.ptp(rows, axis=1) > 0, np.linalg.norm(centred, axis=1), np.inf)
    centred /= lengths[:, None]
    return centred
