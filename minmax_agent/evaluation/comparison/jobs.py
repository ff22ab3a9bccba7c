"""Many jobs through joblib, where one that kills its worker does not take the others with it."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import TypeVar

from joblib import Parallel, delayed, effective_n_jobs

Key = TypeVar("Key")
Result = TypeVar("Result")


def run_jobs(
    jobs: Mapping[Key, Callable[[], Result]], n_jobs: int
) -> Iterator[tuple[Key, Result | Exception]]:
    """Yield each job's result as it ends, or the error with which joblib lost it."""
    pending = dict(jobs)
    while pending:
        try:
            for key, result in _parallel(pending, n_jobs if len(jobs) > 1 else 1):
                del pending[key]
                yield key, result
        except Exception:
            # The culprit is likely among the first that are unfinished. Alone, it is the only loss.
            for key in list(islice(pending, effective_n_jobs(n_jobs))):
                try:
                    yield from list(_parallel({key: pending.pop(key)}, n_jobs))
                except Exception as error:
                    yield key, error


def _parallel(
    jobs: Mapping[Key, Callable[[], Result]], n_jobs: int
) -> Iterator[tuple[Key, Result]]:
    # Results come one by one, so that an interruption loses only the jobs that are under way.
    pool = Parallel(n_jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    yield from pool([delayed(_keyed)(key, job) for key, job in jobs.items()])


def _keyed(key: Key, job: Callable[[], Result]) -> tuple[Key, Result]:
    return key, job()
