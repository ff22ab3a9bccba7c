"""Spreading work over all cores, in a way that survives fork and Ctrl-C."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()  # holds each worker's `share` of the cores


def thread_count() -> int:
    """The usable cores, or `NUMBA_NUM_THREADS`, which joblib also sets in its workers."""
    return int(numba.config.NUMBA_NUM_THREADS)


def run_each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `work(item)` for each item. The threads end with the call, so a fork finds none.

    Work that spreads itself in turn keeps to its share of the cores.
    """
    cores = getattr(_worker, "share", None) or thread_count()
    threads = min(cores, len(items))
    if threads <= 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(
        threads, initializer=setattr, initargs=(_worker, "share", cores // threads)
    )
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def run_chunks(work: Callable[[int, int], Result], total: int, chunk: int) -> list[Result]:
    """Return `work(start, stop)` over `range(total)`, in chunks short enough for Ctrl-C.

    The cuts ignore the number of threads, so the results do too.
    """
    if total <= chunk:
        return [work(0, total)]
    return run_each(lambda start: work(start, min(start + chunk, total)), range(0, total, chunk))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread meanwhile. Its others spin after each call, on cores that we need.

    Only a library that had more is set back, so calls that overlap leave it as they found it.
    """
    counts = {pool: pool.get_num_threads() for pool in _blas("scipy.linalg" in sys.modules)}
    counts = {pool: count for pool, count in counts.items() if count and count > 1}
    try:
        for pool in counts:
            pool.set_num_threads(1)
        yield
    finally:
        for pool, count in counts.items():
            pool.set_num_threads(count)


@cache
def _blas(with_scipy: bool) -> list[Any]:
    """The search takes milliseconds, so it is repeated only once SciPy has loaded its own BLAS."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
