"""Printing a bound to six digits without moving it to the wrong side."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context


def rounded_down(value: float) -> str:
    return _rounded(value, ROUND_FLOOR)


def rounded_up(value: float) -> str:
    return _rounded(value, ROUND_CEILING)


def _rounded(value: float, direction: str) -> str:
    return f"{float(Context(6, direction).create_decimal(repr(float(value)))):.6g}"
