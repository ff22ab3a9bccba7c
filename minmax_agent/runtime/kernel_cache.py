"""Numba's disk cache, keyed on everything that is compiled into a kernel.

Numba alone watches only the kernel's own file, so it would keep the old code of a callee in another
file, the old value of an imported constant, or the old order of a named tuple's fields.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache, NullCache

_PACKAGE = __name__.partition(".")[0]
_CONSTANTS = (int, float, complex, str, bytes, slice, type(None), np.generic, np.dtype)


class KernelCache(NullCache):  # type: ignore[misc]
    """Stands in for a dispatcher's cache. Each version of the sources gets files of its own."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        return self._files(signature).load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._files(signature).save_overload(signature, compiled)

    def _files(self, signature: Any) -> Any:
        # The key waits for the first call, when the callees below the kernel are defined too.
        function = self._function
        parts = [*_reached(function, (), set()), *_fields(getattr(signature, "args", signature))]
        key = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
        renamed = FunctionType(function.__code__, {}, closure=function.__closure__)
        renamed.__qualname__ = f"{function.__qualname__}-{key}"  # which names Numba's files
        try:
            return FunctionCache(renamed)
        except RuntimeError:  # no folder can hold the cache
            return NullCache()


def read_sources(function: Any) -> None:
    """Hash the function's file and those it imports now, since an upgrade may replace them."""
    for value in (function, *function.__globals__.values()):
        if module := _own_module(value):
            _source_digest(module)


def _reached(value: Any, names: tuple[str, ...], seen: set[int]) -> Iterator[str]:
    """Describe `value` and all that it refers to. `names` are those that its caller looks up."""
    if isinstance(value, _CONSTANTS):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.tolist()))
    elif isinstance(value, tuple):
        for item in value:
            yield from _reached(item, names, seen)
    elif (module := _own_module(value)) and id(value) not in seen:
        yield _source_digest(module)
        if isinstance(value, ModuleType):
            found = tuple(vars(value)[name] for name in names if name in vars(value))
            yield from _reached(found, names, seen)
        elif inspect.isfunction(function := inspect.unwrap(value)):
            seen.add(id(value))
            scope, names = function.__globals__, tuple(_names(function.__code__))
            found = tuple(scope[name] for name in names if name in scope)
            enclosed = tuple(cell.cell_contents for cell in function.__closure__ or ())
            yield from _reached((found, enclosed, function.__defaults__), names, seen)
            yield _source_digest(f"{_PACKAGE}.runtime.compilation")  # the compiler's options


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _fields(kinds: Any) -> Iterator[object]:
    """The field names of the named tuples among Numba's types, however deep they lie."""
    for kind in kinds:
        yield getattr(kind, "fields", None)
        yield from _fields(getattr(kind, "types", ()))


def _own_module(value: Any) -> str | None:
    """The module of this package that is or defines `value`."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return name if str(name).partition(".")[0] == _PACKAGE else None


@cache
def _source_digest(module: str) -> str:
    source: Any = sys.modules[module]
    return hashlib.sha256(source.__loader__.get_data(source.__file__)).hexdigest()
