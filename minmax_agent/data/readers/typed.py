"""Tables whose columns have types, lists and nested records among them."""

from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from minmax_agent.arrays import Array
from minmax_agent.data.logs.columns import find_roles, used_columns
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.data.logs.tables import HEAD, Table
from minmax_agent.data.readers.queries import quoted, unmasked

_NUMBERS = {"float", "double", "tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint"}


def typed_table(
    database: DuckDBPyConnection, options: ReadOptions, source: str, spelt: Any = ()
) -> Table:
    """Return the table in the relation `log`. Records count as `outer.inner`.

    DuckDB renames a `T` beside a `t`, so `spelt` gives the file's own (name, children) pairs.
    """
    described = [field[:2] for field in database.execute("FROM log LIMIT 0").description]
    found = list(_leaves(described, spelt, "", ""))
    names = [name for name, _, _ in found]
    roles = find_roles(names, options.columns, source)
    values = {index: _fetch(database, *found[index][1:]) for index in used_columns(roles)}

    def fetch(index: int, role: str | None) -> Array:
        return _fetch(database, *found[index][1:], "log" if role else f"(FROM log LIMIT {HEAD})")

    return Table(source, names, roles, values, fetch)


def _fetch(database: DuckDBPyConnection, column: str, kind: Any, rows: str = "log") -> Array:
    """Return (n,) cells, or (n, k) numbers for lists of one length."""
    if kind.id in ("list", "array") and kind.children[0][1].id in _NUMBERS:
        lengths = _column(database, f"coalesce(len({column}), 0)", rows)
        filled = lengths > 0
        if filled.any() and (lengths[filled] == lengths.max()).all():
            floats = "FLOAT" if kind.children[0][1].id == "float" else "DOUBLE"
            items = _column(database, f"unnest({column})::{floats}", rows)
            vectors = np.full((len(lengths), lengths.max()), np.nan, dtype=items.dtype)
            vectors[filled] = items.reshape(-1, lengths.max())
            return vectors
    if kind.id in ("list", "array"):
        lists = database.execute(f"SELECT {column} FROM {rows}").fetchall()
        return np.fromiter((row[0] for row in lists), dtype=object)
    if str(kind) == "JSON":  # cells of mixed types
        return _column(database, f"{column} ->> '$'", rows)
    plain = kind.id in (*_NUMBERS, "boolean", "uinteger", "ubigint")
    return _column(database, column if plain else f"{column}::VARCHAR", rows)


def _leaves(fields: Any, spelt: Any, outer: str, record: str) -> Iterator[tuple[str, str, Any]]:
    """Each field's name, its SQL and its type."""
    for (field, kind), (own, children) in zip(fields, chain(spelt, repeat(("", ()))), strict=False):
        name = outer + (own if own and field.startswith(f"{own}_") else field)
        column = record + quoted(field)
        if kind.id == "struct":
            yield from _leaves(kind.children, children, f"{name}.", f"({column}).")
        else:
            yield name, column, kind


def _column(database: DuckDBPyConnection, expression: str, rows: str) -> Array:
    fetched = database.execute(f"SELECT {expression} AS cells FROM {rows}").fetchnumpy()
    return unmasked(np.asanyarray(fetched["cells"]))
