"""Finished runs on disk. The folder names a study, and a run is filed there under its settings.

Settings are values: attributes, arguments and batches. The code of a class is none of them.
"""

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

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import RecordEpisodeStatistics

from minmax_agent.data.collecting import collect
from minmax_agent.evaluation.comparison.environments import Environments
from minmax_agent.evaluation.comparison.results import Run
from minmax_agent.runtime.files import PathLike, as_path, read_archive, writable, write_archive

_DEPTH = 14  # of the attributes that describe an object
_PROBE_STEPS = 100  # random ones, that show what an environment does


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

    def path(self, *settings: object) -> Path:
        return self.folder / f"run-{fingerprint((self._release, settings))}.npz"


def load_run(path: Path, empty: Run) -> Run | None:
    """Return `empty` with the results at `path`; None if they are missing or damaged."""
    with suppress(KeyError, TypeError, ValueError):
        numbers, arrays = read_archive(path, "run")
        returns, lower = arrays.pop("returns"), arrays.pop("lower")
        return replace(
            empty, returns=returns, lower=lower, trajectories=[*arrays.values()], **numbers
        )
    return None


def save_run(path: Path, run: Run) -> None:
    numbers = {name: getattr(run, name) for name in ("fit_seconds", "play_seconds", "confidence")}
    paths = {f"trajectory_{number}": states for number, states in enumerate(run.trajectories)}
    write_archive(path, "run", numbers, {"returns": run.returns, "lower": run.lower, **paths})


def describe_environment(envs: Environments) -> list[tuple[str, str]]:
    """Each wrapper's and the environment's attributes, and a short seeded log of them.

    What differs from one look to the next, such as a clock or a counter, is left out.
    """
    first, second = _look(envs), _look(envs)
    return sorted(first.items() & second.items())


def _look(envs: Environments) -> dict[str, str]:
    with envs.opened() as (env,):
        found, layers = {"layers": str(env)}, [env]
        with suppress(ValueError):  # no action can be drawn from an unbounded space
            found["log"] = fingerprint(collect(env, _PROBE_STEPS).arrays())
        while isinstance(layers[-1], gym.Wrapper):
            layers.append(layers[-1].env)
        for depth, layer in enumerate(layers):
            for name, value in vars(layer).items():
                # These two depend on how the environment was used before.
                if name != "_cached_spec" and not isinstance(layer, RecordEpisodeStatistics):
                    found[f"{depth}.{name}"] = fingerprint(value, layers)
    return found


def fingerprint(value: object, skipped: Iterable[object] = ()) -> str:
    """A digest of `value`'s contents, the same in every process. A pickle's is not."""
    contents = _contents(value, _DEPTH, set(map(id, skipped)))
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:32]


def _contents(value: object, depth: int, seen: set[int]) -> object:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, ModuleType | type):
        return value.__name__
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, gym.Space):  # without its random generator
        return repr(value)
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
        text, outer = value.__qualname__, inspect.getclosurevars(value)
        with suppress(OSError):  # one that was typed at a prompt has no source
            text = inspect.getsource(value)
        parts = text, value.__defaults__, outer.nonlocals, outer.globals
    elif hasattr(value, "__dict__") and (vars(value) or not callable(value)):
        seen.add(id(value))
        parts = type(value), vars(value)
    else:
        return re.sub(r" at 0x[0-9A-Fa-f]+", "", repr(value))
    return [_contents(part, depth - 1, seen) for part in parts]
