"""NumPy's `.npz`: a saved batch, imitation's rollouts, or anyone's named arrays."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from minmax_agent.arrays import Array
from minmax_agent.data.batch import Batch
from minmax_agent.data.logs.columns import find_roles, used_columns
from minmax_agent.data.logs.episodes import episodes_log
from minmax_agent.data.logs.log import Log
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.data.logs.parsing import table_log
from minmax_agent.data.logs.tables import COPIES, Table
from minmax_agent.runtime.files import HEADER, list_arrays, read_archive, read_arrays

_IMITATION = ("obs", "acts", "rews", "indices", "terminal")


def read(path: Path, options: ReadOptions) -> Batch | Log:
    names = list_arrays(path)
    if HEADER in names:
        arrays = read_archive(path, "batch")[1]
        return Batch.from_arrays(arrays, options.observation_space, options.action_space)
    if {*_IMITATION} <= {*names}:
        return episodes_log(_rollouts(path), options, str(path))
    roles = find_roles(names, options.columns, str(path))
    used = used_columns(roles)
    arrays = read_arrays(path, [names[index] for index in used], COPIES)

    @cache
    def spare(index: int) -> Array | None:
        with suppress(ValueError):  # such as a pickle, which is never loaded
            return read_arrays(path, [names[index]])[names[index]]
        return None

    values = {index: arrays[names[index]] for index in used}
    return table_log(Table(str(path), names, roles, values, lambda index, _: spare(index)), options)


def _rollouts(path: Path) -> list[dict[str, Array]]:
    """Each has one more observation than steps, and `terminal` flags an end of either kind."""
    states, actions, rewards, cuts, ended = read_arrays(path, _IMITATION, COPIES).values()
    if cuts.ndim != 1 or ended.shape != (len(cuts) + 1,) or (cuts % 1).any():
        raise ValueError(f"{path} has indices that do not split it into episodes; save it again.")
    cuts = cuts.astype(np.int64)
    fields = (
        np.split(states, cuts + np.arange(len(cuts)) + 1),
        np.split(actions, cuts),
        np.split(rewards, cuts),
        ended,
    )
    names = ("obs", "acts", "rews", "done")
    return [dict(zip(names, episode, strict=True)) for episode in zip(*fields, strict=True)]
