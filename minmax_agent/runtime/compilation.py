"""The one way in which kernels are compiled."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import intrinsic

from minmax_agent.runtime.kernel_cache import KernelCache, read_sources
from minmax_agent.runtime.progress import in_notebook, on_terminal

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on first use. It releases the GIL, so `run_chunks` can spread it."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    read_sources(function)
    compiled = numba.njit(function, **options)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A piece of a kernel, compiled into each caller."""
    # It allocates nothing, so its arrays need no reference counts.
    read_sources(function)
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(function, forceinline=True, error_model="numpy", **options))


@intrinsic  # type: ignore[untyped-decorator]
def pick(_: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first if condition else second` in a kernel, which LLVM may not turn into a branch."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return first(condition, first, first), generate


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run, once, on a terminal or in a notebook."""

    given = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("minmax_agent")
        if ours and not self.given and (on_terminal() or in_notebook()):
            self.given = True
            print("minmax-agent: compiling kernels, on first use only.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
