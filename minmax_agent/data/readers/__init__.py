"""Reading logs from files: one reader per format, each loaded when its format is met."""

from importlib import import_module
from pathlib import Path

from minmax_agent.data.batch import Batch
from minmax_agent.data.columns import Columns
from minmax_agent.data.ends import EndRule, Ends, transitions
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
) -> Batch:
    """Read a log: CSV, TSV, Parquet, JSON Lines, Arrow, `.npz`, HDF5 (D4RL, d3rlpy) or Minari.

    Steps whose next observation is unknown, and which are not terminal, are dropped and counted
    in the batch's `dropped`.

    Args:
        ends: "terminated" or "truncated", for episode ends whose kind the file leaves open.
        time_limit: episodes of this many steps were truncated. Shorter ones whose end the file
            leaves open terminated, unless `ends` says otherwise.
        columns: names that are not the usual ones, by role, such as
            `{"observations": ["level", "flow"], "actions": "valve"}`. The other roles are
            rewards, next_observations, terminated, truncated, done, starts, episode, stream and
            step. An empty list switches a role off.
    """
    rule = EndRule(ends, time_limit)
    source = existing(path)
    found = import_module(f"{__name__}.{_format(source)}").read(source, columns)
    return found if isinstance(found, Batch) else Batch(**transitions(found, rule))


def _format(path: Path) -> str:
    if path.is_dir():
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
