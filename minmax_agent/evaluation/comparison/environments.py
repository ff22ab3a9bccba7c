"""The environments that a comparison plays in: true copies of the user's, or else that very one."""

import copy
import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import cloudpickle
import gymnasium as gym

from minmax_agent.data.collecting import make_env

Env: TypeAlias = gym.Env[Any, Any]
EnvSource: TypeAlias = str | Env | Callable[[], Env]

_COPY_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__deepcopy__")


@dataclass(frozen=True)
class Environments:
    """A supply of environments. A `shared` one is the user's own, and serves one play at a time."""

    make: Callable[[], Env]
    shared: bool = False

    @classmethod
    def of(cls, source: EnvSource) -> "Environments":
        if isinstance(source, str):
            sample = make_env(source)
            sample.close()
            assert sample.spec is not None
            # A worker has not run the user's `register`, so it gets the whole specification.
            return cls(partial(gym.make, sample.spec, disable_env_checker=True))
        if isinstance(source, gym.Env):
            if _copies_faithfully(source):
                return cls(partial(copy.deepcopy, source))
            return cls(lambda: source, shared=True)
        first = source() if callable(source) else source
        if not isinstance(first, gym.Env):
            raise ValueError(
                f"env {'gives' if callable(source) else 'is'} a {type(first).__name__}; pass one "
                "Gymnasium environment, its id, or a function that makes it."
            )
        second = source()
        if first.unwrapped is second.unwrapped:
            return cls(source, shared=True)
        first.close()
        second.close()
        return cls(source)

    @contextmanager
    def opened(self, count: int = 1) -> Iterator[list[Env]]:
        """`count` environments, closed afterwards; or the shared one alone, which stays open."""
        with ExitStack() as stack:
            if self.shared:
                yield [self.make()]
            else:
                yield [stack.enter_context(self.make()) for _ in range(count)]


def _copies_faithfully(env: Env) -> bool:
    """Whether a deep copy has every attribute, stands on its own, and can be sent to a worker.

    Box2D and MuJoCo tasks are rebuilt from their constructor's arguments, which loses later
    changes. A wrapper's function may still refer to the original. A window cannot be copied.
    """
    memo: dict[int, Any] = {}

    class Detector(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: object) -> None:
            if isinstance(part, gym.Env) and (id(part) in memo or _copies_itself(type(part))):
                raise TypeError(part)

    try:
        Detector(io.BytesIO()).dump(copy.deepcopy(env, memo))
    except Exception:  # the user's objects may raise anything
        return False
    return True


def _copies_itself(kind: type) -> bool:
    return any(getattr(kind, hook, None) is not getattr(object, hook, None) for hook in _COPY_HOOKS)
