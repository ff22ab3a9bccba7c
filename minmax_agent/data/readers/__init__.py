"""Reading logs from files: one reader per format, each loaded when its format is met."""

from importlib import import_module
from pathlib import Path

from minmax_agent.data.batch import Batch
from minmax_agent.data.logs.columns import Columns
from minmax_agent.data.logs.ends import transitions
from minmax_agent.data.logs.options import Ends, Filler, Previous, ReadOptions
from minmax_agent.data.spaces import Space
from minmax_agent.runtime.files import PathLike, existing

__all__ = ["read_batch"]

_SIGNATURES = {b"PK\x03\x04": "npz", b"\x89HDF": "hdf5", b"PAR1": "parquet", b"ARROW1": "arrow"}
_SUFFIXES = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json_lines"),
    **dict.fromkeys((".h5", ".hdf5"), "hdf5"),
    ".npz": "npz",
    ".parquet": "parquet",
}
_REFUSED = {
    **dict.fromkeys((".pkl", ".pickle", ".pt", ".pth"), "a pickle, which could run code"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "a spreadsheet"),
    ".npy": "a single array",
}


def read_batch(
    path: PathLike,
    *,
    ends: Ends | None = None,
    time_limit: int | None = None,
    columns: Columns | None = None,
    observation_space: "Space | None" = None,
    action_space: "Space | None" = None,
    exact: bool = False,
    previous: Previous | None = None,
    filler: Filler | None = None,
) -> Batch:
    """Read a log: CSV, TSV, Parquet, JSON Lines, Arrow, `.npz`, HDF5 or Minari.

    Rows that are no transitions are dropped, and counted in the batch's `dropped`. Where the file
    allows two readings, a `ValueError` names the option that settles it.

    Args:
        ends: "terminated" or "truncated", for episode ends whose kind the file leaves open.
        time_limit: episodes of this many steps were truncated. Shorter ones whose end the file
            leaves open terminated, unless `ends` says otherwise.
        columns: names or positions by role, such as `{"observations": ["level", "flow"],
            "actions": 2}`. The other roles are rewards, costs, next_observations, terminated,
            not_terminated, truncated, done, not_done, starts, episode, stream, step, valid,
            action_masks, next_action_masks and action_probabilities. An empty list switches a
            role off.
        observation_space, action_space: Gymnasium spaces. A `Box` makes numbers quantities.
        exact: the decimals are exact, and not rounded at their last digit.
        previous: whether each row holds the "action", the "reward", "both" or "neither" that led
            to its state. By default, both if each episode's first row holds only a state.
        filler: "drop" or "keep" the rows that look like padding or the resets of a vector.
    """
    options = ReadOptions(
        ends, time_limit, columns, observation_space, action_space, exact, previous, filler
    )
    source = existing(path)
    found = import_module(f"{__name__}.{_format(source)}").read(source, options)
    return found if isinstance(found, Batch) else Batch(**transitions(found, options))


def _format(path: Path) -> str:
    if path.is_dir():
        if import_module(f"{__name__}.minari").data_folders(path):
            return "minari"
        if import_module(f"{__name__}.parquet").parts(path):
            return "parquet"
        raise ValueError(
            f"{path} is a folder that holds no Minari data set and no Parquet parts; pass a file, "
            "or a folder with data/main_data.hdf5, data/0/ or *.parquet in it."
        )
    if path.name == "main_data.hdf5":
        return "minari"
    if not path.is_file():
        raise ValueError(f"{path} is a pipe or a device; save the log in a file and pass that.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _REFUSED:
        raise ValueError(f"{path} is {_REFUSED[suffix]}; save the log as CSV or .npz instead.")
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise ValueError(f"{path} is empty; export the log again.")
    signed = (name for signature, name in _SIGNATURES.items() if start.startswith(signature))
    return next(signed, _SUFFIXES.get(suffix, "delimited"))
