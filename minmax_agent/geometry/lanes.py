"""Eight float64 values that a kernel computes on at once.

Numba's own vectoriser gives up on a tree walk, so these spell out LLVM's portable vector
instructions. Kernels that use them are cached: clear `__pycache__` after editing this file.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_MASK = ir.VectorType(ir.IntType(1), LANES)


class _Packed(types.Type):  # type: ignore[misc]
    """Numba's type for lanes of numbers, or of flags."""


@register_model(_Packed)
class _PackedModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, packed: _Packed) -> None:
        super().__init__(manager, packed, _VECTOR if packed == _NUMBERS else _MASK)


_NUMBERS, _FLAGS = _Packed("minmax.lanes"), _Packed("minmax.flags")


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


def _root(builder: Any, a: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64"), [a]
    )


def _count(builder: Any, flags: Any) -> Any:
    return builder.ctpop(builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64)))


# Offsets count elements from the start of a C-contiguous float64 array, and are not checked.
load = _operation(_NUMBERS, lambda b, data, at: b.load(_address(b, data, at), align=8))
store = _operation(types.none, lambda b, data, at, x: b.store(x, _address(b, data, at), 8) and None)
spread = _operation(_NUMBERS, _spread)
spread_from = _operation(_NUMBERS, lambda b, data, at: _spread(b, b.load(b.gep(data, [at]))))

add = _operation(_NUMBERS, lambda b, x, y: b.fadd(x, y))
subtract = _operation(_NUMBERS, lambda b, x, y: b.fsub(x, y))
multiply = _operation(_NUMBERS, lambda b, x, y: b.fmul(x, y))
root = _operation(_NUMBERS, _root)
greatest = _operation(_NUMBERS, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
least = _operation(_NUMBERS, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
choose = _operation(_NUMBERS, lambda b, flags, x, y: b.select(flags, x, y))

above = _operation(_FLAGS, lambda b, x, y: b.fcmp_ordered(">", x, y))
equal = _operation(_FLAGS, lambda b, x, y: b.fcmp_ordered("==", x, y))
unequal = _operation(_FLAGS, lambda b, x, y: b.fcmp_unordered("!=", x, y))
both = _operation(_FLAGS, lambda b, x, y: b.and_(x, y))
either = _operation(_FLAGS, lambda b, x, y: b.or_(x, y))
count = _operation(types.int64, _count)
