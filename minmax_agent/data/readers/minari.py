"""A Minari data set's folder. Its stored environment is never made."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from minmax_agent.data.columns import Columns
from minmax_agent.data.episodes import episodes_log
from minmax_agent.data.log import Log
from minmax_agent.data.readers.arrow import arrow_columns
from minmax_agent.runtime.progress import track

_PADDED = ("actions", "rewards", "terminations", "truncations")  # to the observations' T + 1 rows


def read(path: Path, columns: Columns | None) -> Log:
    data = _data_folder(path)
    if (data / "main_data.hdf5").exists():
        from minmax_agent.data.readers import hdf5

        return hdf5.read(data / "main_data.hdf5", columns)
    numbered = [folder for folder in data.iterdir() if folder.name.isdecimal()]
    folders = sorted(numbered, key=lambda folder: int(folder.name))
    log = episodes_log(map(_episode, track(folders, "Reading episodes")), columns, str(path))
    # Arrow stores each observation flat.
    space = _metadata(data).get("observation_space", "{}")
    shape = tuple(json.loads(space).get("shape", ()))
    fits = shape and math.prod(shape) == log.observations[0].size
    return replace(log, observation_shape=shape) if fits else log


def _data_folder(path: Path) -> Path:
    """The one data set at `path` or in a namespace below it."""
    for depth in ("", "data/", "*/data/", "*/*/data/"):
        marks = [*path.glob(f"{depth}main_data.hdf5"), *path.glob(f"{depth}0/part-*")]
        found = sorted(
            {mark.parent if mark.suffix == ".hdf5" else mark.parents[1] for mark in marks}
        )
        if len(found) == 1:
            return found[0]
        if found:
            names = ", ".join(str(data.parent) for data in found)
            raise ValueError(f"{path} holds several Minari data sets; pass one of {names}.")
    raise ValueError(
        f"{path} is a folder that holds no Minari data set; pass a file, or a folder with "
        "data/main_data.hdf5 or data/0/ in it."
    )


def _episode(folder: Path) -> dict[str, Any]:
    parts = sorted(folder.glob("part-*"), key=lambda part: (len(part.name), part.name))
    if not parts:
        raise ValueError(f"{folder} holds no part of its episode; copy the data set again.")
    episode = arrow_columns(parts)
    steps = _metadata(folder).get("total_steps", -1)
    padded = [name for name in _PADDED if not isinstance(episode.get(name, {}), dict)]
    return episode | {name: episode[name][:steps] for name in padded}


def _metadata(folder: Path) -> dict[str, Any]:
    path = folder / "metadata.json"
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged ({error}); copy the data set again.") from None
