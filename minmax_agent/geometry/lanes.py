"""Sixteen float64 values that a kernel computes on at once.

Numba's own vectoriser gives up on a tree walk, so these spell out LLVM's portable vector
instructions.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    """Numba's type for them."""


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes("minmax.lanes")


def _operation(result: Any, emit: Callable[..., Any]) -> Any:
    """A kernel function of up to three arguments, whose code is `emit(builder, *values)`."""

    def typed(*given: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *unpacked) or context.get_dummy_value()

        return result(*given), generate

    forms = (
        lambda _, a: typed(a),
        lambda _, a, b: typed(a, b),
        lambda _, a, b, c: typed(a, b, c),
    )
    return intrinsic(forms[emit.__code__.co_argcount - 2])


def _address(builder: Any, data: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, values)


def _smallest(builder: Any, x: Any) -> Any:
    kind = ir.FunctionType(ir.DoubleType(), [_VECTOR])
    name = f"llvm.vector.reduce.fmin.v{LANES}f64"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [x], fastmath=("nnan", "nsz"))


def _total(builder: Any, x: Any) -> Any:
    kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
    name = f"llvm.vector.reduce.fadd.v{LANES}f64"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [ir.DoubleType()(0), x], fastmath=("reassoc",))


def _without(builder: Any, x: Any, lane: Any) -> Any:
    """x with inf in one lane."""
    places = _spread(builder, builder.uitofp(lane, ir.DoubleType()))
    chosen = builder.fcmp_ordered("==", places, _VECTOR(list(map(float, range(LANES)))))
    return builder.select(chosen, _VECTOR([math.inf] * LANES), x)


def _first(builder: Any, x: Any, count: Any) -> Any:
    """x with inf in all but so many lanes."""
    places = _spread(builder, builder.sitofp(count, ir.DoubleType()))
    kept = builder.fcmp_ordered(">", places, _VECTOR(list(map(float, range(LANES)))))
    return builder.select(kept, x, _VECTOR([math.inf] * LANES))


def _where(builder: Any, bits: Any, x: Any, y: Any) -> Any:
    """x in the lanes whose bits are set, and y in the others."""
    flags = builder.trunc(bits, ir.IntType(LANES))
    return builder.select(builder.bitcast(flags, ir.VectorType(ir.IntType(1), LANES)), x, y)


def _compare(builder: Any, relation: str, x: Any, y: Any) -> Any:
    flags = builder.fcmp_ordered(relation, x, y)
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))


# Offsets count elements from the start of a C-contiguous float64 array, and are not checked.
load = _operation(_LANES, lambda b, data, at: b.load(_address(b, data, at), align=8))
store = _operation(types.none, lambda b, data, at, x: b.store(x, _address(b, data, at), 8) and None)
spread = _operation(_LANES, _spread)
spread_from = _operation(_LANES, lambda b, data, at: _spread(b, b.load(b.gep(data, [at]))))

add = _operation(_LANES, lambda b, x, y: b.fadd(x, y))
subtract = _operation(_LANES, lambda b, x, y: b.fsub(x, y))
multiply = _operation(_LANES, lambda b, x, y: b.fmul(x, y))
divide = _operation(_LANES, lambda b, x, y: b.fdiv(x, y))
absolute = _operation(_LANES, lambda b, x: _call(b, "fabs", x))
add_square = _operation(_LANES, lambda b, total, x: _call(b, "fmuladd", x, x, total))
root = _operation(_LANES, lambda b, x: _call(b, "sqrt", x))
greatest = _operation(_LANES, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
least = _operation(_LANES, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
without = _operation(_LANES, _without)
first = _operation(_LANES, _first)
smallest = _operation(types.float64, _smallest)
total = _operation(types.float64, _total)

# A comparison gives an integer with one bit per lane, which is clear wherever a value is NaN.
above = _operation(types.int64, lambda b, x, y: _compare(b, ">", x, y))
at_least = _operation(types.int64, lambda b, x, y: _compare(b, ">=", x, y))
where = _operation(_LANES, _where)
first_lane = _operation(types.uint64, lambda b, bits: b.cttz(bits, ir.IntType(1)(1)))
count = _operation(types.int64, lambda b, bits: b.ctpop(bits))
