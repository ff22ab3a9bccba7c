"""How much a log's numbers were rounded on their way to us, which proofs must give away."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats

_SAMPLE = 200  # values looked at per column
_SINGLE = float(np.finfo(np.float32).eps)
_SINGLE_DIGITS = 9  # enough to print any float32
_TYPED_DIGITS = 6  # numbers this short are taken as exact...
_MANY = 30  # ...unless this many distinct ones fill the digits that %g and %f print
_FULL_DIGITS = 14  # from here on, rounding is far below the 1e-9 to which proofs hold


class Rounding(NamedTuple):
    """Absolute bounds on the error that printing left in a batch's numbers; 0 where exact."""

    states: Floats  # (d,), for observations and next observations alike
    rewards: float
    actions: Floats  # (k,) for `Box` actions, else empty


def dtype_rounding(values: Array) -> float:
    """The relative rounding of float32 and float16; 0 for any other dtype."""
    narrow = values.dtype.kind == "f" and values.dtype.itemsize < 8
    return float(np.finfo(values.dtype).eps) if narrow else 0.0


def apparent_rounding(values: Array) -> float:
    """The rounding that (n, ...) `values` show, relative to their largest.

    A float32 that was widened or printed is still a float32, though its dtype no longer says so.
    """
    if values.dtype != np.float64:
        return dtype_rounding(values)
    rows = values.reshape(len(values), -1)
    return max(map(_column_rounding, rows.T))


def last_decimal(values: Array) -> float:
    """The unit of the last decimal, if all values have from 2 to 6 decimals; else 0.

    Such numbers may be exact or rounded, and only their owner knows which.
    """
    sample = _fractions(values.astype(np.float64).ravel())
    needed = next((k for k in range(7) if (np.round(sample, k) == sample).all()), 0)
    return 10.0**-needed if needed >= 2 else 0.0


def _fractions(column: Array) -> Array:
    """Some of the column's distinct values that are not whole, from all over it."""
    found = column[:: len(column) // (10 * _SAMPLE) + 1]
    if np.count_nonzero(np.abs(found - np.rint(found)) > 0) < _SAMPLE:
        found = column
    found = found[np.abs(found - np.rint(found)) > 0]
    return np.unique(found[:: len(found) // _SAMPLE + 1])


def _column_rounding(column: Array) -> float:
    sample = _fractions(column)
    digits = max(map(_significant_digits, sample.tolist()), default=0)
    if digits < _TYPED_DIGITS or (digits == _TYPED_DIGITS and len(sample) < _MANY):
        return 0.0
    printed = 5 * 10.0**-digits
    off_single = np.abs(sample.astype(np.float32) - sample).max()
    single = digits <= _SINGLE_DIGITS or off_single <= 2 * printed * np.abs(sample).max()
    return (printed if digits < _FULL_DIGITS else 0.0) + (_SINGLE if single else 0.0)


def _significant_digits(value: float) -> int:
    # Fifteen digits, since some parsers are off by a unit in the last place.
    return len(f"{abs(value):.14e}".partition("e")[0].replace(".", "").rstrip("0"))
