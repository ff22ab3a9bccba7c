"""DuckDB, kept to one local file. Paths are parameters, and users' names are quoted."""

import glob
import gzip
import zlib
from collections.abc import Iterator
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
_GZIP_RATIO = 4  # typical of logs
_BYTES_PER_CHARACTER = 3


@contextmanager
def connection(path: Path) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
    """Yield a connection, and a pattern that matches `path` alone."""
    # An absolute path cannot pass for a URL.
    pattern = glob.escape(str(path.absolute()))
    try:
        with duckdb.connect(config=_SETTINGS) as database:
            database.execute("SET enable_progress_bar = false")
            found = database.execute("FROM glob(?)", [pattern]).fetchall()
            if len(found) != 1 or not path.samefile(found[0][0]):
                raise ValueError(f"{path} mixes backslashes and wildcards in its name; rename it.")
            yield database, pattern
    except duckdb.Error as error:
        reason = " ".join(str(error).split("\n\n")[0].split())[:300]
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
    return "gzip" if path.suffix.lower() == ".gz" else "none"


def require_text_room(path: Path) -> None:
    size = path.stat().st_size * (_GZIP_RATIO if compression(path) == "gzip" else 1)
    require_memory(_BYTES_PER_CHARACTER * size, f"Reading {path}", "split it, or drop columns")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    opener = gzip.open if compression(path) == "gzip" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield file
    except (UnicodeDecodeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not UTF-8 text ({error}); save it as UTF-8.") from None
