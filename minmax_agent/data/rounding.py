"""How much a log's numbers were rounded before they were read. Proofs are widened by that error."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints

_SAMPLE = 400  # values looked at per column; more could only show a smaller error
_SINGLE = float(np.finfo(np.float32).eps)
_SINGLE_DIGITS = range(6, 10)  # how many it takes to print a float32
_FULL_DIGITS = 15  # from here on, a float64 is printed in full
_SEVERAL = 8  # distinct values that show a format, since chance fakes each digit one time in ten
_MANY = 30


class Rounding(NamedTuple):
    """Absolute bounds on the error that printing left in a batch's numbers; 0 where exact."""

    states: Floats  # (d,), for observations and next observations alike
    rewards: float
    actions: Floats  # (k,) for `Box` actions, else empty


def dtype_rounding(values: Array) -> float:
    """The relative rounding of float32 and float16; 0 for any other dtype."""
    narrow = values.dtype.kind == "f" and values.dtype.itemsize < 8
    return float(np.finfo(values.dtype).eps) if narrow else 0.0


def column_rounding(column: Array, printed: float | None = None) -> tuple[float, float]:
    """Return the absolute error of printing in (n,) floats, and their relative precision.

    Decimals count as rounded at their last digit, and whole numbers as exact. A float32 that was
    widened or printed is still a float32. `printed` is the coarsest unit of a last digit in the
    column's text, which shows the trailing zeros and exponents that the values do not.
    """
    precision = dtype_rounding(column)
    sample = _sample(column, whole=printed is not None and printed > 1)
    if not sample.size or np.isinf(sample).any():
        return 0.0, precision
    digits, exponents = _digits(sample)
    if not precision and _was_single(sample.astype(np.float64), digits):
        precision = _SINGLE
        if digits.max() > _SINGLE_DIGITS[-1]:
            digits, exponents = _digits(sample := sample.astype(np.float32))
    full = min(_FULL_DIGITS, np.finfo(sample.dtype).precision + 2)
    decimals = digits - 1 - exponents
    unit = _coarser_unit(sample[digits < full - 2], decimals[digits < full - 2], len(sample))
    if digits.max() < full:
        unit = max(unit, _last_unit(column, sample, digits, exponents))
    if printed is not None and printed < 1 and len(np.unique(sample)) < _SEVERAL:
        unit = min(unit, printed)  # too few values to show that their zeros are padding
    return unit / 2, precision


def _sample(column: Array, whole: bool) -> Array:
    """Some of the column's values that are not whole, or with `whole` not 0, from all over it."""
    for found in (column[:: len(column) // (4 * _SAMPLE) + 1], column):
        found = found[np.abs(found if whole else found - np.rint(found)) > 0]
        if len(found) >= _SAMPLE:
            break
    return found[:: len(found) // _SAMPLE + 1]


def _digits(values: Array) -> tuple[Ints, Ints]:
    """The fewest significant digits that give each value in its dtype, and its decimal exponent."""
    sizes = np.maximum(np.abs(values.astype(np.float64)), 1e-290)
    # Some parsers of float64 are off by a few units in the last place.
    slack = 0.51 * dtype_rounding(values) or 5e-16
    exponents = np.floor(np.log10(sizes * (1 + 4 * slack)))
    scaled = (sizes * 10**-exponents)[:, None] * 10.0 ** np.arange(_FULL_DIGITS)
    fits = np.abs(scaled - np.rint(scaled)) <= slack * scaled
    fits[:, -1] = True
    return fits.argmax(axis=1) + 1, exponents.astype(np.int64)


def _was_single(sample: Floats, digits: Ints) -> bool:
    most = int(digits.max())
    if most in _SINGLE_DIGITS:
        return most > _SINGLE_DIGITS[0] or len(np.unique(sample)) >= _MANY
    if most < _SINGLE_DIGITS[0] or np.abs(sample).max() > np.finfo(np.float32).max:
        return False
    return bool(
        np.abs(sample.astype(np.float32) - sample).max()
        <= 10.0 ** (1 - most) * np.abs(sample).max()
    )


def _last_unit(column: Array, sample: Array, digits: Ints, exponents: Ints) -> float:
    """The unit of the last digit, in the largest value if the format may be like %g."""
    most, decimals = int(digits.max()), int((digits - 1 - exponents).max())
    # With a fixed number of significant digits, these small values would have shown more decimals.
    if len(np.unique(sample[exponents < most - 1 - decimals])) >= _SEVERAL:
        return 10.0**-decimals
    extremes = np.fmin.reduce(column), np.fmax.reduce(column)
    others = np.nan_to_num(np.append(column[:: len(column) // _SAMPLE + 1], extremes))
    own, powers = _digits(others)
    # A whole number is exact, as a penalty of 100 is, unless it fills the column's digits too.
    rounded = (others % 1 != 0) | (own >= (most - 2 if most > 3 else max(most, 2)))
    top = max([exponents.max(), *powers[rounded]])
    return 10.0 ** int(max(-decimals, top + 1 - max([most, *own[rounded & (powers == top)]])))


def _coarser_unit(short: Array, decimals: Ints, count: int) -> float:
    """The last digit's unit in a part of the column, as where two logs were joined; else 0."""
    distinct = decimals[np.unique(short, return_index=True)[1]]
    for level in np.unique(distinct).tolist():
        within, finer = (distinct <= level).sum(), (distinct == level + 1).sum()
        # In one format, one more decimal is nine times as common.
        if within >= max(_SEVERAL, 2 * finer) and (decimals <= level).sum() >= count / 10:
            return float(10.0**-level)
    return 0.0
