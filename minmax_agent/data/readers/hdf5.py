"""HDF5: flat arrays (D4RL, d3rlpy v1), numbered arrays (d3rlpy v2) or groups (Minari)."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from minmax_agent.data.columns import Columns, find_roles
from minmax_agent.data.episodes import episodes_log
from minmax_agent.data.log import Log
from minmax_agent.data.tables import COPIES, Table, table_log, used_columns
from minmax_agent.runtime.memory import require_memory

_D3RLPY = ("observations", "actions", "rewards", "terminated")
_UNUSED = ("infos", "metadata")


def read(path: Path, columns: Columns | None) -> Log:
    try:
        with h5py.File(path, "r") as file:
            if "num_episodes" in file and "observations_0" in file:
                episodes = [
                    {name: file[f"{name}_{number}"] for name in _D3RLPY}
                    for number in range(int(file["num_episodes"][()]))
                ]
            elif numbered := [name for name in file if re.fullmatch(r"episode_\d+", name)]:
                episodes = [_members(file[name]) for name in sorted(numbered, key=_natural)]
            else:
                return _flat(file, columns, str(path))
            _require_room(episodes, str(path))
            return episodes_log(map(_load, episodes), columns, str(path))
    except (OSError, KeyError, RuntimeError) as error:
        raise ValueError(
            f"{path} is truncated, damaged or no HDF5 file ({error}); copy it again."
        ) from None


def _flat(file: Any, columns: Columns | None, source: str) -> Log:
    names: list[str] = []
    file.visit(names.append)
    names = [name for name in names if isinstance(file[name], h5py.Dataset)]
    roles = find_roles(names, columns, source)
    datasets = {index: file[names[index]] for index in used_columns(roles)}
    _require_room([datasets], source)
    return table_log(Table(source, names, roles, _load(datasets)))


def _members(group: Any) -> Any:
    """A data set, or a group as nested dictionaries of them."""
    if not isinstance(group, h5py.Group):
        return group
    return {key: _members(group[key]) for key in sorted(group, key=_natural) if key not in _UNUSED}


def _natural(name: str) -> list[Any]:
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", name))]


def _load(members: Any) -> Any:
    if isinstance(members, dict):
        return {name: _load(member) for name, member in members.items()}
    return np.asarray(members[()])


def _require_room(groups: Iterable[Any], source: str) -> None:
    require_memory(COPIES * sum(map(_size, groups)), f"Reading {source}", "use a smaller file")


def _size(members: Any) -> int:
    if isinstance(members, dict):
        return sum(map(_size, members.values()))
    return int(members.size or 0) * max(8, int(members.dtype.itemsize))
