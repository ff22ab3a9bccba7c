"""A Minari data set's folder. Its stored environment is never made."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from minmax_agent.data.logs.episodes import episodes_log
from minmax_agent.data.logs.log import Log
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.data.readers.arrow import arrow_columns
from minmax_agent.data.spaces import space_from_json
from minmax_agent.runtime.progress import track

_PADDED = ("actions", "rewards", "terminations", "truncations")  # to the observations' T + 1 rows


def read(path: Path, options: ReadOptions) -> Log:
    """Read a data set's folder, or the `main_data.hdf5` in it, with the spaces of its metadata."""
    found = data_folders(path) if path.is_dir() else [path.parent]
    if len(found) > 1:
        names = ", ".join(str(data.parent) for data in found)
        raise ValueError(f"{path} holds several Minari data sets; pass one of {names}.")
    data, stored = found[0], _metadata(found[0])
    declared: dict[str, Any] = {
        name: space_from_json(stored[name])
        for name in ("observation_space", "action_space")
        if name in stored and getattr(options, name) is None
    }
    options = replace(options, **declared)
    if (data / "main_data.hdf5").exists():
        from minmax_agent.data.readers import hdf5

        log = hdf5.read(data / "main_data.hdf5", options)
    else:
        numbered = [folder for folder in data.iterdir() if folder.name.isdecimal()]
        folders = sorted(numbered, key=lambda folder: int(folder.name))
        log = episodes_log(map(_episode, track(folders, "Reading episodes")), options, str(path))
    return replace(log, described={**log.described, **declared})


def data_folders(path: Path) -> list[Path]:
    """The data sets at `path`, or in a namespace below it."""
    for depth in ("", "data/", "*/data/", "*/*/data/"):
        marks = [*path.glob(f"{depth}main_data.hdf5"), *path.glob(f"{depth}0/part-*")]
        if marks:
            return sorted({m.parent if m.suffix == ".hdf5" else m.parents[1] for m in marks})
    return []


def _episode(folder: Path) -> dict[str, Any]:
    parts = sorted(folder.glob("part-*"), key=lambda part: (len(part.name), part.name))
    if not parts:
        raise ValueError(f"{folder} holds no part of its episode; copy the data set again.")
    episode = arrow_columns(parts)
    steps = _metadata(folder).get("total_steps", -1)
    padded = [name for name in _PADDED if not isinstance(episode.get(name, {}), dict)]
    infos = episode.get("infos")
    if isinstance(infos, dict) and "action_mask" in infos:
        episode["action_mask"] = infos["action_mask"]
    return episode | {name: episode[name][:steps] for name in padded}


def _metadata(folder: Path) -> dict[str, Any]:
    path = folder / "metadata.json"
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged ({error}); copy the data set again.") from None
