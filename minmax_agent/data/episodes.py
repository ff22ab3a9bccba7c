"""Separate episodes as one log."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from minmax_agent.arguments import as_numbers
from minmax_agent.arrays import Array
from minmax_agent.data.columns import Columns, find_roles
from minmax_agent.data.labels import as_labels, join_labels
from minmax_agent.data.log import Log
from minmax_agent.data.rounding import dtype_rounding
from minmax_agent.data.tables import Table, table_log

_FLAGS = ("terminated", "truncated", "done")
_FIELDS = ("observations", "actions", "rewards", "next_observations", *_FLAGS)
_ATTRIBUTES = (*_FIELDS, "terminations", "truncations", "obs", "acts", "rews", "terminal")


def episodes_log(
    episodes: Iterable[Any], columns: Columns | None = None, source: str = "episodes"
) -> Log:
    """Return the log of mappings or objects, each with T steps and T or T + 1 observations."""
    if isinstance(episodes, Mapping) or not isinstance(episodes, Iterable):
        raise ValueError(f"episodes is a {type(episodes).__name__}; pass a list of episodes.")
    roles = lru_cache(lambda names: find_roles(names, columns, f"An episode of {source}"))
    parts = []
    for number, episode in enumerate(episodes):
        fields = _fields(episode)
        values = list(fields.values())
        found = roles(tuple(map(str, fields)))
        chosen = {role: [values[i] for i in found[role]] for role in _FIELDS if role in found}
        parts.append(_steps(chosen, f"{source}, episode {number}"))
    lengths = np.array([len(part["rewards"]) for part in parts], dtype=np.int64)
    if not lengths.any():
        raise ValueError(f"{source} holds no steps; pass at least one episode with a step.")
    numbers = np.arange(len(parts)).repeat(lengths)
    firsts = np.cumsum(lengths) - lengths
    table = {
        "episode": numbers,
        **_joined([part for part in parts if len(part["rewards"])], source),
    }
    log = table_log(
        Table(
            source,
            list(table),
            {role: [index] for index, role in enumerate(table)},
            dict(enumerate(table.values())),
            lambda row: f"episode {numbers[row]}, step {row - firsts[numbers[row]]}",
        )
    )
    of_states, of_rewards = (
        max(dtype_rounding(part[role]) for part in parts) for role in ("observations", "rewards")
    )
    return replace(log, precision=(max(of_states, log.precision[0]), of_rewards))


def _fields(episode: Any) -> Mapping[Any, Any]:
    if isinstance(episode, Mapping):
        return episode
    if hasattr(episode, "columns"):
        return {name: episode[name] for name in getattr(episode, "column_names", episode.columns)}
    return {name: getattr(episode, name) for name in _ATTRIBUTES if hasattr(episode, name)}


def _steps(fields: dict[str, list[Any]], place: str) -> dict[str, Array]:
    """One episode's arrays, each with T rows."""
    steps = {
        "actions": np.atleast_1d(as_labels(fields["actions"][0], f"{place}: actions")),
        "rewards": as_numbers(f"{place}: rewards", fields["rewards"][0]).ravel(),
    }
    count = len(steps["rewards"])
    states = _states(fields["observations"], f"{place}: observations")
    if "next_observations" in fields:
        following = _states(fields["next_observations"], f"{place}: next observations")
    elif len(states) > count:
        states, following = states[:-1], states[1:]
    else:
        following = np.roll(states, -1, axis=0)
        following[-1:] = np.nan
    steps |= {"observations": states, "next_observations": following}
    for role in _FLAGS:
        if role in fields:
            flags = as_numbers(f"{place}: {role}", fields[role][0]).ravel()
            # One flag speaks of the last step.
            steps[role] = flags * (np.arange(count) == count - 1) if len(flags) == 1 else flags
    for role, values in steps.items():
        if len(values) != count:
            raise ValueError(
                f"{place} has {count} rewards and a different number of {role}; give each step "
                "one, and the observations at most one more."
            )
    if steps["actions"].size == count:
        steps["actions"] = steps["actions"].ravel()
    return steps


def _states(parts: list[Any], name: str) -> Array:
    """(T, ...) floats. Parts, such as a Dict space's, go side by side."""
    if len(parts) == 1 and isinstance(parts[0], Mapping):
        parts = list(parts[0].values())
    if len(parts) == 1 and not isinstance(parts[0], Mapping):
        states = np.atleast_1d(as_numbers(name, parts[0]))
        return states if states.dtype.kind == "f" else states.astype(np.float64)
    columns = [_states([part], name) for part in parts]
    if len({len(column) for column in columns}) != 1:
        raise ValueError(f"{name} has parts of different lengths; give each one row per step.")
    return np.hstack([column.reshape(len(column), -1) for column in columns])


def _joined(parts: list[dict[str, Array]], source: str) -> dict[str, Array]:
    layouts = {str({role: part[role].shape[1:] for role in part}) for part in parts}
    if len(layouts) > 1:
        raise ValueError(
            f"The episodes of {source} differ in their fields or in the shapes of a step: "
            f"{' and '.join(sorted(layouts)[:2])}; give all the same."
        )
    return {
        role: (join_labels if role == "actions" else np.concatenate)([part[role] for part in parts])
        for role in parts[0]
    }
