import threading

import numpy  # noqa: F401  # loads BLAS
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from minmax_agent.runtime import threads
from minmax_agent.runtime.threads import run_each, serial_blas


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.skipif(not blas_threads(), reason="this BLAS has no setting for its threads")
def test_overlapping_fits_leave_blas_as_they_found_it():
    with threadpool_limits(2, "blas"):
        before = blas_threads()  # a solver may bring a BLAS that only ever has one thread
        first, second = serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        assert blas_threads().count(1) > before.count(1)
        first.__exit__(None, None, None)
        second.__exit__(None, None, None)
        assert blas_threads() == before


@pytest.mark.parametrize(("cores", "spreads"), [(2, False), (4, True)])
def test_nested_work_starts_threads_only_for_spare_cores(monkeypatch, cores, spreads):
    monkeypatch.setattr(threads, "thread_count", lambda: cores)

    def leaves_its_thread(_):
        return threading.get_ident() not in run_each(lambda _: threading.get_ident(), range(3))

    assert run_each(leaves_its_thread, range(2)) == [spreads] * 2
