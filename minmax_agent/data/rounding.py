"""How much a log's numbers were rounded before they were read. Proofs are widened by that error."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arguments import FLOAT32
from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data import grouping

_SAMPLE = 400  # values that show a column's finest format
_TESTED = 4_000  # values among which a coarser format is sought, at each number of decimals
_BLOCK = 2**15  # values that stay in the processor's cache
_SIGNIFICANT = 5.9  # standard deviations
_HALF = float(np.finfo(np.float16).eps)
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

    Decimals count as rounded at their last digit, and whole numbers as exact. A float32 or
    float16 that was widened or printed keeps its precision. `printed` is the coarsest unit of a
    last digit in the column's text, which shows trailing zeros and exponents as values do not.
    """
    precision = dtype_rounding(column)
    sample = _sample(column, whole=printed is not None and printed > 1)
    if not sample.size or np.isinf(sample).any():
        return 0.0, precision
    digits, exponents = _digits(sample)
    if not precision and _was_single(sample.astype(np.float64), digits):
        precision = FLOAT32
        if digits.max() > _SINGLE_DIGITS[-1]:
            digits, exponents = _digits(sample := sample.astype(np.float32))
    full = min(_FULL_DIGITS, np.finfo(sample.dtype).precision + 2)
    decimals = digits - 1 - exponents
    if _was_half(sample, decimals):
        precision = _HALF
    finest = min(decimals.max(), full - 3 - exponents.max())
    unit = _coarser_unit(column, int(finest), _slack(sample))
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


def _slack(values: Array) -> float:
    """How far, relatively, a value may be from the decimal that it was parsed from."""
    return 0.51 * dtype_rounding(values) or 5e-16  # some parsers of float64 are a few units off


def _digits(values: Array) -> tuple[Ints, Ints]:
    """The fewest significant digits that give each value in its dtype, and its decimal exponent."""
    sizes = np.maximum(np.abs(values.astype(np.float64)), 1e-290)
    slack = _slack(values)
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


def _was_half(sample: Array, decimals: Ints) -> bool:
    """Whether all values are float16, and several by no accident of having few digits or bits."""
    if np.abs(sample).max() >= np.finfo(np.float16).max:
        return False
    half = sample.astype(np.float16)
    telling = (half.view(np.uint16) % 2 == 1) & (np.spacing(np.abs(half)) > 2 * 10.0**-decimals)
    if len(np.unique(half[telling])) < _SEVERAL:
        return False
    return bool((half == sample).all() or (half.astype(str).astype(sample.dtype) == sample).all())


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


def _coarser_unit(column: Array, finest: int, slack: float) -> float:
    """The last digit's unit in a coarser part of the column, as where two logs were joined; else 0.

    In one format, a tenth of the values with k + 1 decimals end in 0, and so have k; on a grid
    of 0.05, half do. Many more than that show a format with k decimals.
    """

    def have(values: Array, decimals: int) -> Flags:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.multiply(values, 10.0**decimals, dtype=np.float64)
            errors = np.rint(scaled)
            errors /= scaled
        errors -= 1
        return np.asarray(np.abs(errors, out=errors) <= slack)

    def fractions(values: Array, decimals: int) -> Array:
        """Those that have so many decimals, and are not whole."""
        blocks = np.split(values, range(_BLOCK, len(values), _BLOCK))
        return np.concatenate([x[have(x, decimals) & (x != np.rint(x))] for x in blocks])

    if finest < 2:
        return 0.0
    values, unit = fractions(column, finest), 0.0
    least = min(_SEVERAL, max(4, len(column) // 3))  # fewer may be constants, such as limits
    for decimals in range(finest - 1, 0, -1):
        if len(values) < least:
            break
        distinct, counts = np.unique(grouping.sample(values, _TESTED), return_counts=True)
        short, weights = have(distinct, decimals), 1 + np.log(counts)  # so no value decides alone
        endings = np.unique(np.rint(np.abs(distinct[~short]) * 10.0 ** (decimals + 1)) % 10)
        chance = 1 / (1 + len(endings)) if (~short).sum() >= _SEVERAL else 0.1
        excess = weights @ (short - chance) / np.sqrt(chance * (1 - chance) * weights @ weights)
        if short.sum() >= least and excess > _SIGNIFICANT:
            unit = 10.0**-decimals
        values = fractions(values, decimals)
    return unit
