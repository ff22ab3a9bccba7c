"""Using JAX in a forked child. A fork copies none of JAX's threads, so it would wait for ever."""

import multiprocessing
import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_inherited_jax = False


def _note_fork() -> None:
    global _inherited_jax
    _inherited_jax = "jax" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def fork_safe(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a module's function in a fresh process if this one inherited JAX through a fork.

    Its arguments may then be copies, so it takes a seed and no generator, and returns NumPy arrays.
    """

    @wraps(function)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        if not _inherited_jax:
            return function(*arguments, **options)
        from joblib.externals.loky import ProcessPoolExecutor

        # A pool's workers are daemons, which may have no children; this child ends with the call.
        process, pool = multiprocessing.current_process(), ProcessPoolExecutor(1)
        daemon, process.daemon = process.daemon, False
        try:
            result: Result = pool.submit(run, *arguments, **options).result()
        finally:
            pool.shutdown(kill_workers=True)
            process.daemon = daemon
        return result

    return run
