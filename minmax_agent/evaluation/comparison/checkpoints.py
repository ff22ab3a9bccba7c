"""Finished runs on disk, each filed under all that decided it, so that none is ever stale."""

import hashlib
import inspect
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import FunctionType, ModuleType

import numpy as np

from minmax_agent.evaluation.comparison.results import Run
from minmax_agent.runtime.files import PathLike, as_path, read_archive, writable, write_archive

_DEPTH = 14  # of the attributes that describe an object


class Checkpoint:
    """A folder with one file per run."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = as_path(folder)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"checkpoint cannot be a folder ({error}); choose another.") from None
        writable(self.folder / "run.npz")
        self._release = version("minmax-agent")

    def path(self, *causes: object) -> Path:
        return self.folder / f"run-{fingerprint((self._release, causes))}.npz"


def load_run(path: Path, blank: Run) -> Run | None:
    """Return `blank` with the results at `path`; None if they are missing or damaged."""
    with suppress(KeyError, TypeError, ValueError):
        seconds, arrays = read_archive(path, "run")
        returns, lower = arrays.pop("returns"), arrays.pop("lower")
        return replace(
            blank, returns=returns, lower=lower, trajectories=[*arrays.values()], **seconds
        )
    return None


def save_run(path: Path, run: Run) -> None:
    seconds = {"fit_seconds": run.fit_seconds, "play_seconds": run.play_seconds}
    paths = {f"trajectory_{number}": states for number, states in enumerate(run.trajectories)}
    write_archive(path, "run", seconds, {"returns": run.returns, "lower": run.lower, **paths})


def fingerprint(value: object) -> str:
    """A digest of `value`'s contents, the same in every process. A pickle's is not."""
    return hashlib.sha256(repr(_contents(value, _DEPTH, set())).encode()).hexdigest()[:32]


def _contents(value: object, depth: int, seen: set[int]) -> object:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, ModuleType | type):
        return value.__name__
    if depth == 0 or id(value) in seen:
        return type(value).__name__
    parts: Iterable[object]
    if isinstance(value, Mapping):
        parts = [*value, *value.values()]
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, FunctionType):
        code, outer = value.__code__, inspect.getclosurevars(value)
        body = code.co_code, code.co_consts, code.co_names
        parts = body, value.__defaults__, outer.nonlocals, outer.globals
    elif hasattr(value, "__dict__") and (vars(value) or not callable(value)):
        seen.add(id(value))
        parts = type(value), vars(value)
    else:
        return re.sub(r" at 0x[0-9A-Fa-f]+", "", repr(value))
    return [_contents(part, depth - 1, seen) for part in parts]
