"""Spreading work over all cores, in a way that survives fork and Ctrl-C."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """The usable cores, or `NUMBA_NUM_THREADS`, which joblib also sets in its workers."""
    return int(numba.config.NUMBA_NUM_THREADS)


def run_each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `work(item)` for each item. The threads end with the call, so a fork finds none."""
    threads = min(thread_count(), len(items))
    if threads <= 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(threads)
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
