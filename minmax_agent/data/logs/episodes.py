"""Separate episodes, or records that each hold part of one, as one log."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from minmax_agent.arrays import Array
from minmax_agent.data import spaces
from minmax_agent.data.labels import join_labels
from minmax_agent.data.logs.columns import FLAG_ROLES, NEXT_ROLES, Roles, find_roles, role_names
from minmax_agent.data.logs.log import Log
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.data.logs.parsing import table_log
from minmax_agent.data.logs.tables import Table, as_cells, in_space_order, named_leaves
from minmax_agent.data.rounding import dtype_rounding

_Part: TypeAlias = dict[tuple[str, str], Array]  # one record's columns, by role and name

_ATTRIBUTES = (
    *("observations", "actions", "rewards", "next_observations", "terminated", "truncated"),
    *("done", "terminations", "truncations", "obs", "acts", "rews", "terminal", "action_masks"),
)
_OF_THE_END = ("terminated", "truncated", "done", "not_terminated", "not_done", "unused")


def episodes_log(episodes: Iterable[Any], options: ReadOptions, source: str = "episodes") -> Log:
    """Return the log of mappings or objects, each with T steps and T or T + 1 observations."""
    if isinstance(episodes, Mapping) or not isinstance(episodes, Iterable):
        raise ValueError(f"episodes is a {type(episodes).__name__}; pass a list of episodes.")
    roles_of = lru_cache(
        lambda names: find_roles(names, options.columns, f"An episode of {source}")
    )
    parts, shown = [], {}
    for number, episode in enumerate(episodes):
        fields = {str(name): value for name, value in _fields(episode).items()}
        shown = role_names(roles_of(tuple(fields)), tuple(fields))
        parts.append(
            _steps(fields, shown, options.observation_space, f"{source}, episode {number}")
        )
    lengths = np.array([len(next(iter(part.values()))) for part in parts], dtype=np.int64)
    if not lengths.any():
        raise ValueError(f"{source} holds no steps; pass at least one episode with a step.")
    numbers = np.arange(len(parts)).repeat(lengths)
    firsts = np.cumsum(lengths) - lengths
    parts = [part for part, length in zip(parts, lengths, strict=True) if length]
    columns = _joined(parts, source) | {("episode", ""): _runs(parts).repeat(lengths[lengths > 0])}
    roles: Roles = {}
    for index, (role, _) in enumerate(columns):
        roles.setdefault(role, []).append(index)
    roles.pop("unused", None)
    values = dict(enumerate(columns.values()))
    table = Table(
        source,
        [name for _, name in columns],
        roles,
        {index: values[index] for indices in roles.values() for index in indices},
        lambda index, _: values[index],
        lambda row: f"episode {numbers[row]}, step {row - firsts[numbers[row]]}",
    )
    log = table_log(table, replace(options, observation_space=None))
    # Joining widens the narrow episodes.
    states, rewards = (
        max(dtype_rounding(values) for part in parts for values in _of(part, role))
        for role in ("observations", "costs" if "costs" in roles else "rewards")
    )
    precision = np.maximum(log.described["precision"], (states, rewards)).tolist()
    return replace(log, roles=shown, described={**log.described, "precision": tuple(precision)})


def _fields(episode: Any) -> Mapping[Any, Any]:
    if isinstance(episode, Mapping):
        return episode
    if hasattr(episode, "columns"):
        return {name: episode[name] for name in getattr(episode, "column_names", episode.columns)}
    return {name: getattr(episode, name) for name in _ATTRIBUTES if hasattr(episode, name)}


def _steps(
    fields: dict[str, Any], roles: Mapping[str, tuple[str, ...]], space: Any, place: str
) -> _Part:
    """One record's columns, each with T rows.

    One flag or key stands for the whole record, and T + 1 states or masks give the next ones too.
    """
    (paid,) = roles.get("rewards") or roles["costs"]
    count, part = as_cells(fields[paid]).size, {}
    for role, names in roles.items():
        columns = [(name, fields[name]) for name in names]
        if role.endswith("observations") and len(names) == 1:
            columns = named_leaves(names[0], _by_space(space, fields[names[0]], place))
        elif role.endswith("observations"):
            columns = [columns[index] for index in in_space_order(names, space)]
        for name, column in columns:
            values = np.atleast_1d(as_cells(column))
            if len(values) == 1 != count and role in _OF_THE_END and values.dtype.kind in "biuf":
                values = np.append(np.full(count, role.startswith("not_")), values)[1:]
            elif len(values) == 1 and role in ("episode", "stream", *FLAG_ROLES):
                values = values.repeat(count)
            if role.endswith("action_masks"):  # lists of allowed actions differ in length
                values = np.fromiter(values, dtype=object)
            if len(values) == count + 1 and role in NEXT_ROLES:
                if NEXT_ROLES[role] not in roles:
                    part[NEXT_ROLES[role], name] = values[1:]
                values = values[:-1]
            elif len(values) == count + 1 and role in ("step", "unused"):
                values = values[:-1]
            if len(values) == count:
                single = values.shape[1:] == (1,) and role not in NEXT_ROLES
                part[role, name] = values[:, 0] if single else values
            elif role not in ("unused", "step", "action_probabilities"):
                raise ValueError(
                    f"{place} has {count} rewards and a different number of {role}; give each "
                    "step one, and the observations at most one more."
                )
    return part


def _by_space(space: Any, value: Any, place: str) -> Any:
    """An episode's observations, with their parts in the order of a `Dict` or `Tuple` space."""
    if space is None or space.shape is not None:
        return value
    if not isinstance(value, Mapping):
        return spaces.flatten(space, value, f"{place}: observations")[0]
    given = {str(key).removeprefix("_index_"): part for key, part in value.items()}
    wanted = {str(key): part for key, part in spaces.parts_of(space)}
    if given.keys() != wanted.keys():
        raise ValueError(f"{place} has the parts {list(given)}, unlike its space {space}.")
    return {key: _by_space(part, given[key], place) for key, part in wanted.items()}


def _of(part: _Part, role: str) -> list[Array]:
    return [values for (found, _), values in part.items() if found == role]


def _runs(parts: list[_Part]) -> Array:
    """Number the records, so that those which carry on one episode have the same number."""
    runs = np.arange(len(parts))
    latest: dict[str, int] = {}
    for number, part in enumerate(parts):
        keys = _of(part, "episode")
        if keys and _of(part, "step"):
            runs[number] = -1  # the keys and the steps say it all
        elif keys:
            first = _row_text(keys + _of(part, "observations"), 0)
            last = _row_text(keys + _of(part, "next_observations"), -1)
            latest[last] = runs[number] = latest.get(first, number)
    return runs


def _row_text(columns: list[Array], row: int) -> str:
    return str([np.ravel(values[row]).tolist() for values in columns])


def _joined(parts: list[_Part], source: str) -> _Part:
    if any(_of(part, "next_observations") for part in parts):
        for part in parts:
            if not _of(part, "next_observations"):
                states = {
                    name: values for (role, name), values in part.items() if role == "observations"
                }
                part |= {
                    ("next_observations", name): _moved_up(values)
                    for name, values in states.items()
                }
    shapes = [{key: values.shape[1:] for key, values in part.items()} for part in parts]
    shared = [key for key in shapes[0] if all(other.get(key) == shapes[0][key] for other in shapes)]
    for role, name in (key for shape in shapes for key in shape if key not in shared):
        if role not in ("unused", "action_probabilities"):
            raise ValueError(
                f"The episodes of {source} differ in their fields or in the shapes of a step, "
                f"first in {name!r}; give all the same."
            )
    return {key: _concatenated([part[key] for part in parts], key[0]) for key in shared}


def _concatenated(columns: list[Array], role: str) -> Array:
    kinds = {column.dtype.kind for column in columns}
    if kinds <= set("biuf"):
        return join_labels(columns) if role == "actions" else np.concatenate(columns)
    return np.concatenate([column.astype(object) for column in columns])


def _moved_up(states: Array) -> Array:
    dtype: Any = {"f": states.dtype, **dict.fromkeys("biu", float)}.get(states.dtype.kind, object)
    following: Array = np.roll(states, -1, axis=0).astype(dtype)
    following[-1] = np.nan
    return following
