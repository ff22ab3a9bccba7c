"""Many jobs through joblib, where one that kills its worker does not take the others with it."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import TypeVar

from joblib import Parallel, delayed, effective_n_jobs, wrap_non_picklable_objects
from joblib.parallel import get_active_backend

Key = TypeVar("Key")
Result = TypeVar("Result")


def run_jobs(
    jobs: Mapping[Key, Callable[[], Result]], n_jobs: int
) -> Iterator[tuple[Key, Result | Exception]]:
    """Yield each job's result as it ends, or the error with which joblib lost it."""
    if n_jobs == 1:  # in this process, whatever the back end
        yield from ((key, job()) for key, job in jobs.items())
        return
    pending = dict(jobs)
    while pending:
        try:
            for key, result in _parallel(pending, n_jobs if len(jobs) > 1 else 1):
                del pending[key]
                yield key, result
        except Exception:
            # One of the first unfinished jobs probably did it. Run alone, it is the only loss.
            for key in list(islice(pending, effective_n_jobs(n_jobs))):
                try:
                    yield from list(_parallel({key: pending.pop(key)}, n_jobs))
                except Exception as error:
                    yield key, error


def _parallel(
    jobs: Mapping[Key, Callable[[], Result]], n_jobs: int
) -> Iterator[tuple[Key, Result]]:
    # Results come as they end, so that an interruption loses only the jobs that are under way.
    if get_active_backend()[0].supports_return_generator:
        pool = Parallel(n_jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        yield from pool([delayed(_keyed)(key, job) for key, job in jobs.items()])
        return
    # The multiprocessing back end returns only whole lists, and its pickler knows no lambda.
    calls = (delayed(_keyed)(key, wrap_non_picklable_objects(job)) for key, job in jobs.items())
    with Parallel(n_jobs, batch_size=1, max_nbytes=None) as pool:
        while next_round := list(islice(calls, effective_n_jobs(n_jobs))):
            yield from pool(next_round)


def _keyed(key: Key, job: Callable[[], Result]) -> tuple[Key, Result]:
    return key, job()
