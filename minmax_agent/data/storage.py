"""A batch as named arrays, for files that hold one."""

from collections.abc import Mapping

import numpy as np

from minmax_agent.arrays import Array
from minmax_agent.data.batch import COLUMNS, Batch
from minmax_agent.runtime.files import PathLike, as_path, write_archive

_OTHER_FORMATS = (".csv", ".tsv", ".parquet", ".json", ".jsonl", ".h5", ".hdf5", ".pkl", ".gz")
_FIELDS = (*COLUMNS, "observation_shape", "precision")


def batch_arrays(batch: Batch) -> dict[str, Array]:
    """Return all that `batch_from_arrays` needs to make the same batch, bit for bit."""
    return {
        **{name: getattr(batch, name) for name in COLUMNS},
        "observation_shape": np.array(batch.observation_shape, dtype=np.int64),
        "precision": np.array(batch.precision),
    }


def batch_from_arrays(arrays: Mapping[str, Array]) -> Batch:
    """Return the batch in `arrays`, validated again. Other keys are ignored."""
    lacking = [name for name in _FIELDS if name not in arrays]
    if lacking:
        raise ValueError(f"The saved batch lacks {', '.join(lacking)}; save it again.")
    return Batch(
        *(arrays[name] for name in COLUMNS),
        observation_shape=tuple(arrays["observation_shape"].ravel().tolist()),
        precision=tuple(arrays["precision"].ravel().tolist()),
    )


def save_batch(batch: Batch, path: PathLike) -> None:
    check_batch_path(path)
    write_archive(path, "batch", {}, batch_arrays(batch))


def check_batch_path(path: PathLike) -> None:
    """Refuse a name that promises another format than the one written."""
    if as_path(path).suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"{path} names another format, but batches are saved as .npz; use that.")
