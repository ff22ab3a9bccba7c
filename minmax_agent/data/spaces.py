"""Gymnasium spaces: their values as rows of numbers and back, and their JSON form.

A row holds the leaves of a space side by side, in the space's own order. A `Discrete` leaf takes
one coordinate, its number. Gymnasium loads only where a space is in use.
"""

import json
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from minmax_agent.arguments import as_numbers
from minmax_agent.arrays import Array, Flags, Floats
from minmax_agent.errors import OptionError
from minmax_agent.runtime.memory import require_memory

if TYPE_CHECKING:
    import gymnasium

Space: TypeAlias = "gymnasium.Space[Any]"

ARRAY_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")


def kind(space: object) -> str | None:
    """The name of the Gymnasium class that `space` belongs to, if a batch can hold its values."""
    from gymnasium import spaces

    names = (*ARRAY_KINDS, "Tuple", "Dict")
    return next((name for name in names if isinstance(space, getattr(spaces, name))), None)


def check_spaces(observation_space: Any, action_space: Any) -> None:
    """Refuse spaces that a batch cannot hold. Either may be None."""
    if observation_space is not None and not _holds_arrays(observation_space):
        raise OptionError(
            f"observation_space is {observation_space!r}; pass a Gymnasium Box, Discrete, "
            "MultiDiscrete or MultiBinary, or a Tuple or Dict of those.",
            "observation_space",
        )
    if action_space is not None and kind(action_space) not in ARRAY_KINDS:
        raise OptionError(
            f"action_space is {action_space!r}; pass a Gymnasium Discrete, MultiDiscrete, "
            "MultiBinary or Box.",
            "action_space",
        )


def leaves(space: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each array space within `space`, after its path, such as `['goal'][0]`."""
    if space.shape is not None:
        yield name, space
        return
    for key, part in parts_of(space):
        yield from leaves(part, f"{name}[{key!r}]")


def width(space: Space) -> int:
    """The number of coordinates in a row."""
    return sum(math.prod(leaf.shape) for _, leaf in leaves(space))


def limits(space: Space) -> tuple[Floats, Floats]:
    """The least and the greatest value of each coordinate."""
    low, high = np.hstack([_limits(leaf) for _, leaf in leaves(space)]).astype(np.float64)
    return low, high


def discrete_coordinates(space: Space) -> Flags:
    """Which coordinates hold labels, as those of a `Box` do not."""
    return np.concatenate(
        [np.full(math.prod(leaf.shape), kind(leaf) != "Box") for _, leaf in leaves(space)]
    )


def flatten(space: Any, values: Any, name: str = "observation") -> tuple[Array, bool]:
    """Return one value of `space` or a stack as (n, width) rows, and whether it was one alone.

    A stack is what a vector environment gives, a list of values, or rows that are flat already.
    """
    if space.shape is None:
        if isinstance(values, np.ndarray) and values.dtype.kind == "O":
            values = values.tolist()
        if _is_listed(space, values):
            return np.concatenate([flatten(space, value, name)[0] for value in values]), False
        if isinstance(values, Mapping | tuple):
            return _side_by_side(space, values, name)
    array, size = as_numbers(name, values), width(space)
    shape = (size,) if space.shape is None else space.shape
    single = array.shape in (shape, (size,) if shape else ())
    if not single and array.shape[1:] not in (shape, (size,), *[()] * (size == 1)):
        raise ValueError(
            f"{name} has shape {array.shape}, which does not fit {space}; "
            "pass one value of that space, or a stack with one per row."
        )
    return array.reshape(-1, size), single or array.ndim == 0


def unflatten(space: Any, rows: Array) -> Any:
    """Return (n, width) rows as the stack that a vector environment gives, in the space's dtype."""
    if space.shape is not None:
        values = rows.reshape(len(rows), *space.shape)
        whole = space.dtype.kind != "f" and values.dtype.kind == "f"
        return (np.rint(values) if whole else values).astype(space.dtype)
    keys, parts = zip(*parts_of(space), strict=True)
    columns = np.split(rows, np.cumsum([width(part) for part in parts])[:-1], axis=1)
    stacks = tuple(map(unflatten, parts, columns))
    return dict(zip(keys, stacks, strict=True)) if isinstance(space, Mapping) else stacks


def unstack(stack: Any) -> list[Any]:
    """Return the values in a stack, each as one environment gives it."""
    if isinstance(stack, dict):
        return [dict(zip(stack, row, strict=True)) for row in unstack(tuple(stack.values()))]
    if isinstance(stack, tuple):
        return list(zip(*map(unstack, stack), strict=True))
    return list(stack)


def space_to_json(space: Any) -> dict[str, Any]:
    """Return `space` as plain lists and numbers, laid out as Minari's metadata is."""
    found = kind(space)
    if space.shape is None:
        parts = {key: space_to_json(part) for key, part in parts_of(space)}
        if found == "Tuple":
            return {"type": found, "subspaces": list(parts.values())}
        return {"type": found, "subspaces": parts, "keys": list(parts)}  # keys may be numbers
    fields = {
        "Box": ("shape", "low", "high"),
        "Discrete": ("n", "start"),
        "MultiDiscrete": ("nvec", "start"),
        "MultiBinary": ("n",),
    }[found or ""]
    described = {name: np.asarray(getattr(space, name)).tolist() for name in fields}
    return {"type": found, "dtype": str(space.dtype), **described}


def space_from_json(described: Any) -> Space:
    """Return the space that `space_to_json`, or Minari, described, as objects or as their text."""
    from gymnasium import spaces

    try:
        if isinstance(described, str | bytes):
            described = json.loads(described)
        match described["type"]:
            case "Box":
                dtype, shape = np.dtype(described.get("dtype", "float32")), described["shape"]
                require_memory(32 * math.prod(shape), "The stored space", "repair its shape")
                corners = described.get("low", -math.inf), described.get("high", math.inf)
                low, high = (np.full(shape, corner, dtype) for corner in corners)
                return spaces.Box(low, high, dtype=dtype.type)
            case "Discrete":
                return spaces.Discrete(described["n"], start=described.get("start", 0))
            case "MultiDiscrete":
                dtype = described.get("dtype", "int64")
                return spaces.MultiDiscrete(described["nvec"], dtype, start=described.get("start"))
            case "MultiBinary":
                return spaces.MultiBinary(described["n"])
            case "Tuple":
                return spaces.Tuple(map(space_from_json, described["subspaces"]))
            case "Dict":
                parts = described["subspaces"]
                values = map(space_from_json, parts.values())
                # Pairs keep their order, where a dictionary would be sorted.
                return spaces.Dict(list(zip(described.get("keys", parts), values, strict=True)))
        raise TypeError(f"no batch holds a {described['type']}")
    except (
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
    ) as error:
        raise ValueError(f"The stored space cannot be used ({error!r}).") from None


def parts_of(space: Any) -> list[tuple[Any, Any]]:
    return list(space.items() if isinstance(space, Mapping) else enumerate(space))


def _holds_arrays(space: Any) -> bool:
    if kind(space) in ("Tuple", "Dict"):
        return len(space) > 0 and all(_holds_arrays(part) for _, part in parts_of(space))
    return kind(space) is not None


def _limits(leaf: Any) -> Array:
    if kind(leaf) == "Box":
        return np.reshape([leaf.low, leaf.high], (2, -1))
    if kind(leaf) == "MultiBinary":
        return np.array([[0], [1]]).repeat(math.prod(leaf.shape), axis=1)
    counts = leaf.n if kind(leaf) == "Discrete" else leaf.nvec
    return np.reshape([leaf.start, leaf.start + counts - 1], (2, -1))


def _is_listed(space: Any, values: Any) -> bool:
    """Whether `values` is a sequence of whole values, and not the parts of one or of a stack."""
    if not isinstance(values, list | tuple) or not values:
        return False
    if isinstance(values, tuple) and not isinstance(space, Mapping):
        return (
            isinstance(values[0], tuple)
            and space[0].shape is not None
            and len(values) != len(space)
        )
    return isinstance(values[0], Mapping | tuple)


def _side_by_side(space: Any, values: Any, name: str) -> tuple[Array, bool]:
    parts = parts_of(space)
    given = list(values) if isinstance(values, Mapping) else list(range(len(values)))
    if set(given) != {key for key, _ in parts}:
        raise ValueError(f"{name} has the parts {given}; pass those of {space}.")
    rows, singles = zip(
        *(flatten(part, values[key], f"{name}[{key!r}]") for key, part in parts), strict=True
    )
    if len(set(map(len, rows))) > 1:
        raise ValueError(f"{name} has parts of different lengths; give each one row per step.")
    return np.concatenate(rows, axis=1), all(singles)
