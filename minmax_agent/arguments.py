"""Checks of the arguments that many public functions share."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arrays import Array, Floats

MAX_HORIZON = 1_000_000
MAX_MAGNITUDE = 1e100  # sums of squared differences stay far inside float64
_WHOLE, _REAL = (int, Integral), (float, int, Real)  # the plain types are far quicker to test
FLOAT32 = float(np.finfo(np.float32).eps)
_NARROW = {"f": FLOAT32, "e": float(np.finfo(np.float16).eps)}
_FEW = 8192  # values, which one product checks faster than two reductions


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """Return `value` as an int from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, _WHOLE) or int(value) < least:
        raise ValueError(f"{name} is {value!r}; pass a whole number of at least {least}.")
    if int(value) > most:
        raise ValueError(f"{name} is {int(value):,}, past the limit of {most:,}; pass less.")
    return int(value)


def check_size(name: str, value: object) -> float:
    """Return `value` as a finite float that is not negative."""
    if isinstance(value, bool) or not isinstance(value, _REAL) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} is {value!r}; pass a finite number of at least 0.")
    return float(value)


def check_choice(name: str, value: object, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; choose one of {list(choices)}.")
    return value


def check_horizon(horizon: object, gamma: object) -> tuple[int | None, float]:
    """Return the horizon and the discount, which is 1 with a horizon and 0.99 without."""
    steps = None if horizon is None else check_count("horizon", horizon, most=MAX_HORIZON)
    if gamma is None:
        return steps, 0.99 if steps is None else 1.0
    if isinstance(gamma, bool) or not isinstance(gamma, Real) or not 0 <= float(gamma) <= 1:
        raise ValueError(f"gamma is {gamma!r}; pass a discount from 0 to 1.")
    if steps is None and gamma == 1:
        raise ValueError("gamma is 1 with no horizon; pass a horizon, or a gamma below 1.")
    return steps, float(gamma)


def check_regressor(regressor: object) -> None:
    """Accept None, or an instance that scikit-learn can clone and fit."""
    usable = all(hasattr(regressor, name) for name in ("fit", "predict", "get_params"))
    if regressor is not None and (not usable or isinstance(regressor, type)):
        raise ValueError(
            f"regressor is {regressor!r}; pass a scikit-learn regressor, such as Ridge()."
        )


def as_numbers(name: str, values: ArrayLike) -> Array:
    """Return `values` as an array of real numbers, in its own dtype where it has one."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "OUS":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{name} is not an array of numbers ({error}); pass numbers, in rows of equal length."
        ) from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} has dtype {array.dtype}; pass real numbers.")
    return array


def check_finite(name: str, rows: Array, fix: str = "repair or drop that row") -> None:
    """Refuse NaN, infinities and values whose distances would overflow, naming the first row."""
    if rows.size <= _FEW and float(np.vdot(rows, rows)) <= MAX_MAGNITUDE**2:
        return
    if -MAX_MAGNITUDE <= float(rows.min()) <= float(rows.max()) <= MAX_MAGNITUDE:
        return
    place = tuple(np.argwhere(~(np.abs(rows.astype(np.float64)) <= MAX_MAGNITUDE))[0])
    raise ValueError(
        f"{name} holds {rows[place]} in row {place[0]}; every value must be finite and at most "
        f"{MAX_MAGNITUDE:g} in size, so {fix}."
    )


def check_box(name: str, box: object, width: int | None = None) -> tuple[Floats, Floats]:
    """Return the corners of `box = (low, high)`, each (width,). They may be infinite."""
    try:
        low, high = box  # type: ignore[misc]
        corners = np.array(np.broadcast_arrays(np.atleast_1d(low), high), dtype=np.float64)  # type: ignore[has-type]
        if width is not None:
            corners = np.array(np.broadcast_to(corners, (2, width)))
    except (TypeError, ValueError):
        corners = np.empty(0)
    if corners.ndim != 2 or not (corners[0] <= corners[1]).all():
        wanted = f", so {width}" if width else ""
        raise ValueError(
            f"{name} is {box!r}; pass (low, high) with low <= high, "
            f"each one number, or one per coordinate{wanted}."
        )
    return corners[0], corners[1]


def as_states(
    name: str, observation: ArrayLike, observation_shape: tuple[int, ...]
) -> tuple[Floats, bool]:
    """Return one observation or a stack as (n, d) float64 rows, and whether it was one alone."""
    array = as_numbers(name, observation)
    width = math.prod(observation_shape)
    # With scalar observations, shape (1,) is what a vector of one environment sends.
    flat = (width,) if observation_shape else ()
    single = array.shape in (observation_shape, flat) or (array.ndim == 0 and width == 1)
    if not single and (array.shape[1:] not in (observation_shape, (width,)) or array.size == 0):
        raise ValueError(
            f"{name} has shape {array.shape}, but the batch's observations have shape "
            f"{observation_shape}; pass one such observation, or a stack with one per row."
        )
    states = np.array(array.reshape(-1, width), dtype=np.float64, order="C")
    check_finite(name, states, "repair that observation")
    return states, single


def precision_of(observation: object) -> float:
    """The relative rounding of the narrowest floats in an observation; 0 for float64."""
    if not isinstance(observation, np.ndarray) and isinstance(observation, Mapping | list | tuple):
        parts = observation.values() if isinstance(observation, Mapping) else observation
        return max(map(precision_of, parts), default=0.0)
    return _NARROW.get(np.asarray(observation).dtype.char, 0.0)
