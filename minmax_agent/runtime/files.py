"""Files that are written whole or not at all, and archives of arrays that hold no pickle."""

import json
import math
import os
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.lib import format as npy

from minmax_agent.arrays import Array
from minmax_agent.runtime.memory import require_memory

PathLike: TypeAlias = str | os.PathLike[str]

FORMAT_VERSION = 2
HEADER = "minmax_header"  # the array that holds an archive's JSON


def as_path(path: PathLike) -> Path:
    """Return `path` as a `Path`, with `~` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path is a {type(path).__name__}; pass the name of a file.")
    return Path(os.path.expanduser(path))


def existing(path: PathLike) -> Path:
    """Return `path`, if there is something to read there."""
    found = as_path(path)
    if not os.path.exists(found):
        raise ValueError(f"{path} does not exist; pass the path of a file on this computer.")
    if not os.access(found, os.R_OK):
        raise ValueError(f"{path} may not be read; change its permissions.")
    return found


def writable(path: PathLike) -> Path:
    """Return the file that `path` names, links followed, if it can be written."""
    target = Path(os.path.realpath(as_path(path)))
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device; pass the name of a file.")
    if not target.parent.is_dir():
        raise ValueError(f"{path} lies in a folder that does not exist; create {target.parent}.")
    if not os.access(target.parent, os.W_OK):
        raise ValueError(f"{path} lies in a folder that may not be written; choose another.")
    return target


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    target = writable(path)
    scratch = target.with_name(f".partial-{os.urandom(8).hex()}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_archive(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write `arrays` and a JSON `header` as one `.npz`, at exactly `path`.

    `kind` says what the file holds, such as "agent". NumPy values in `header` become plain ones.
    """
    label = {"kind": kind, "version": FORMAT_VERSION, "header": dict(header)}
    text = json.dumps(label, default=lambda value: value.tolist())
    members: dict[str, Any] = {**arrays, HEADER: np.frombuffer(text.encode(), dtype=np.uint8)}
    with atomic_write(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in members.items():
            # A bare ZipInfo has a fixed date, so equal contents give equal files.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array), allow_pickle=False)


def read_archive(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header and the arrays that `write_archive` wrote with this `kind`."""
    names = list_arrays(path)
    if HEADER not in names:
        raise ValueError(f"{path} was not saved by minmax-agent; pass a saved {kind}.")
    text = read_arrays(path, [HEADER])[HEADER].tobytes()
    try:
        label = json.loads(text)
    except (RecursionError, ValueError):
        label = None
    match label:
        case {"kind": str(found), "version": int(version), "header": dict(header)} if version > 0:
            pass
        case _:
            raise ValueError(f"{path} has a damaged header; save or copy it again.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than version {FORMAT_VERSION}, which this "
            "release reads; upgrade minmax-agent."
        )
    if found != kind:
        raise ValueError(f"{path} holds a saved {found}; pass a saved {kind}.")
    return header, read_arrays(path, [name for name in names if name != HEADER])


def list_arrays(path: PathLike) -> list[str]:
    """Return the names of the arrays in any `.npz` file."""
    source = existing(path)
    with _undamaged(path), zipfile.ZipFile(source) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_arrays(path: PathLike, names: Iterable[str], copies: int = 2) -> dict[str, Array]:
    """Return the named arrays of any `.npz` file, unless they are pickles or exceed memory.

    There must be room for as many `copies` of them as the caller will make.
    """
    source = existing(path)
    with _undamaged(path), zipfile.ZipFile(source) as archive:
        declared = {name: _declared(archive, name) for name in names}
    for name, (_, dtype) in declared.items():
        if dtype.hasobject:
            raise ValueError(
                f"{path} holds {name!r} as a pickle, which could run code and is never loaded; "
                "save it as an array of numbers or strings."
            )
    size = sum(math.prod(shape) * dtype.itemsize for shape, dtype in declared.values())
    require_memory(copies * size, f"Reading {path}", "use a smaller file")
    with _undamaged(path), np.load(source, allow_pickle=False) as arrays:
        return {name: arrays[name] for name in declared}


def _declared(archive: zipfile.ZipFile, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    with archive.open(f"{name}.npy") as member:
        first_version = npy.read_magic(member) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(member)
    return shape, dtype


@contextmanager
def _undamaged(path: PathLike) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile and NumPy raise a dozen kinds on unexpected bytes
        raise ValueError(
            f"{path} is truncated, damaged or no .npz file ({error}); "
            "check the path, or save or copy the file again."
        ) from None
