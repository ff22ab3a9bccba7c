"""HDF5: flat arrays (D4RL, d3rlpy v1, Tianshou), numbered arrays (d3rlpy v2) or groups (Minari)."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from minmax_agent.arrays import Array, Ints
from minmax_agent.data.labels import MAX_ACTIONS
from minmax_agent.data.logs.columns import find_roles, named_roles, natural_order, used_columns
from minmax_agent.data.logs.episodes import episodes_log
from minmax_agent.data.logs.log import Log
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.data.logs.parsing import table_log
from minmax_agent.data.logs.tables import COPIES, HEAD, Table
from minmax_agent.runtime.memory import require_memory

_UNUSED = ("infos", "metadata")  # beside an episode's steps


def read(path: Path, options: ReadOptions) -> Log:
    try:
        with h5py.File(path, "r") as file:
            if "num_episodes" in file and "actions_0" in file:
                episodes = [_d3rlpy_episode(file, i) for i in range(int(file["num_episodes"][()]))]
            elif numbered := [name for name in file if re.fullmatch(r"episode_\d+", name)]:
                episodes = [_episode(file[name]) for name in sorted(numbered, key=natural_order)]
            else:
                return _flat(file, options, str(path))
            _require_room(episodes, str(path))
            return episodes_log(map(_load, episodes), options, str(path))
    except (OSError, KeyError, RuntimeError) as error:
        raise ValueError(
            f"{path} is truncated, damaged, no HDF5 file, or links to something that is missing "
            f"({error}); copy it again, with the files that it links to."
        ) from None


def _d3rlpy_episode(file: Any, number: int) -> dict[str, Any]:
    stem = f"observations_{number}"
    parts: dict[str, Any] = {}
    while (name := f"{stem}_{len(parts)}") in file:  # a tuple of observations
        parts[str(len(parts))] = file[name]
    others = {name: file[f"{name}_{number}"] for name in ("actions", "rewards", "terminated")}
    return {"observations": parts or file[stem], **others}


def _episode(group: Any) -> Any:
    members = _members(group, _UNUSED)
    if "infos" in group and "action_mask" in group["infos"]:
        members["action_mask"] = group["infos/action_mask"]
    return members


def _flat(file: Any, options: ReadOptions, source: str) -> Log:
    tianshou = "_meta" in file and ("_size" in file.attrs or "_lengths" in file)
    members = _members(file["_meta"] if tianshou else file)
    found = [leaf for name, member in members.items() for leaf in _leaves(name, member)]
    names, datasets = [name for name, _ in found], [dataset for _, dataset in found]
    if tianshou:
        named = named_roles(options.columns).items()
        short = {role: [name.removeprefix("_meta/") for name in given] for role, given in named}
        options = replace(options, columns=short)
    roles = find_roles(names, options.columns, source)
    _require_room([datasets[index] for index in used_columns(roles)], source)
    rows, streams = _filled_rows(file) if tianshou else (None, None)
    steps = datasets[roles["actions"][0]].shape[:1] if datasets[roles["actions"][0]].shape else ()
    widest = sum(datasets[index].size or 0 for index in roles["observations"])

    def load(index: int) -> Array:
        return _load(datasets[index]) if rows is None else _load(datasets[index])[rows]  # type: ignore[no-any-return]

    def fetch(index: int, role: str | None) -> Array | None:
        dataset = datasets[index]
        if not dataset.shape or dataset.shape[:1] != steps or dataset.size > MAX_ACTIONS * widest:
            return None
        _require_room([dataset] if role or tianshou else [], source)
        return load(index) if role or tianshou else np.asarray(dataset[:HEAD])

    table = Table(
        source, names, roles, {index: load(index) for index in used_columns(roles)}, fetch
    )
    log = table_log(table, options)
    return replace(log, streams=streams) if tianshou else log


def _filled_rows(file: Any) -> tuple[Ints, Ints]:
    """The filled rows of a Tianshou buffer, oldest first, and the environment of each."""
    if "_lengths" in file:
        offsets, sizes, newest = (file[name][()] for name in ("_offset", "_lengths", "last_index"))
    else:
        place = file.attrs.get("_insertion_idx", file.attrs.get("_index", 0))
        offsets, sizes, newest = [0], [file.attrs["_size"]], [place - 1]
    require_memory(16 * sum(sizes), f"Reading {file.filename}", "use a smaller file")
    rows = [
        offset + np.roll(np.arange(size), offset - last - 1)
        for offset, size, last in zip(offsets, sizes, newest, strict=True)
    ]
    return np.concatenate(rows), np.arange(len(rows)).repeat(sizes)


def _members(item: Any, left_out: tuple[str, ...] = (), above: tuple[Any, ...] = ()) -> Any:
    """A data set, or a group as nested dictionaries of them. Links are followed."""
    if not isinstance(item, h5py.Group):
        return item
    found = {key: item[key] for key in sorted(item, key=natural_order) if key not in left_out}
    above = (*above, item)
    return {
        key: _members(member, (), above)
        for key, member in found.items()
        if isinstance(member, h5py.Dataset)
        or (isinstance(member, h5py.Group) and member not in above)
    }


def _leaves(name: str, member: Any) -> list[tuple[str, Any]]:
    if not isinstance(member, dict):
        return [(name, member)]
    return [leaf for key, part in member.items() for leaf in _leaves(f"{name}/{key}", part)]


def _load(members: Any) -> Any:
    if isinstance(members, dict):
        return {name: _load(member) for name, member in members.items()}
    # HDF5 would put a fill value in place of a missing source.
    for source in members.virtual_sources() if members.is_virtual else ():
        own = Path(members.file.filename)
        with h5py.File(
            own if source.file_name == "." else own.parent / source.file_name, "r"
        ) as file:
            file[source.dset_name]
    return np.asarray(members[()])


def _require_room(groups: Iterable[Any], source: str) -> None:
    require_memory(COPIES * sum(map(_size, groups)), f"Reading {source}", "use a smaller file")


def _size(members: Any) -> int:
    if isinstance(members, dict):
        return sum(map(_size, members.values()))
    return int(members.size or 0) * max(8, int(members.dtype.itemsize))
