"""DuckDB, kept to one local file. Paths are parameters, and users' names are quoted."""

import glob
import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import duckdb
import numpy as np

from minmax_agent.arrays import Array
from minmax_agent.runtime.memory import require_memory

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
_BYTES_PER_CHARACTER = 3
_CHUNK = 2**24  # bytes


@contextmanager
def connection(
    path: Path, files: Sequence[Path] = ()
) -> Iterator[tuple[duckdb.DuckDBPyConnection, list[str]]]:
    """Yield a connection, and a pattern that matches `path` alone, or one for each of `files`."""
    # An absolute path cannot pass for a URL.
    patterns = {file: glob.escape(str(file.absolute())) for file in files or [path]}
    try:
        with duckdb.connect(config=_SETTINGS) as database:
            database.execute("SET enable_progress_bar = false")
            for file, pattern in patterns.items():
                found = database.execute("FROM glob(?)", [pattern]).fetchall()
                if len(found) != 1 or not file.samefile(found[0][0]):
                    raise ValueError(
                        f"{file} mixes backslashes and wildcards in its name; rename it."
                    )
            yield database, list(patterns.values())
    except duckdb.Error as error:
        # The advice and the quoted line that DuckDB adds would crowd out the cause.
        lines = re.sub(r"(Original Line:| Try ).*", "", str(error)).split("\n\n")[0]
        reason = " ".join(lines.split())[:300]
        raise ValueError(f"{path} cannot be read ({reason}); repair or export it again.") from None


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def unmasked(column: Array) -> Array:
    """Return a fetched column with NaN or None for its nulls."""
    if not isinstance(column, np.ma.MaskedArray):
        return column
    # Large integers, such as keys, would not survive as floats.
    floats = column.dtype.kind == "f"
    values = np.asarray(column.data) if floats else np.asarray(column.data).astype(object)
    return np.where(np.ma.getmaskarray(column), np.nan if floats else None, values)  # type: ignore[arg-type]


def compression(path: Path) -> str:
    return "gzip" if path.suffix.lower() == ".gz" else "uncompressed"


def checked_text_size(path: Path) -> int:
    """The bytes of text in `path`, if they fit in memory.

    A compressed file is unpacked to count them, which also tests the checksum that DuckDB skips.
    """

    def checked(size: int) -> int:
        require_memory(_BYTES_PER_CHARACTER * size, f"Reading {path}", "split it, or drop columns")
        return size

    if compression(path) != "gzip":
        return checked(path.stat().st_size)
    try:
        with gzip.open(path) as file:
            while file.read(_CHUNK):
                checked(file.tell())
            return file.tell()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged or no gzip file ({error}); copy it again.") from None


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    opener = gzip.open if compression(path) == "gzip" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error}); save it as UTF-8.") from None
