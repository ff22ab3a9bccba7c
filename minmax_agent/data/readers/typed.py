"""Tables whose columns have types, lists and nested records among them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from minmax_agent.arrays import Array
from minmax_agent.data.columns import Columns, find_roles
from minmax_agent.data.readers.queries import quoted, unmasked
from minmax_agent.data.tables import Table, used_columns

_NUMBERS = {"float", "double", "tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint"}


def typed_table(database: DuckDBPyConnection, columns: Columns | None, source: str) -> Table:
    """Return the columns with a role in the relation `log`. Records count as `outer.inner`."""
    described = database.execute("FROM log LIMIT 0").description
    found = [leaf for name, kind, *_ in described for leaf in _leaves(name, quoted(name), kind)]
    names = [name for name, _, _ in found]
    roles = find_roles(names, columns, source)
    values = {index: _fetch(database, *found[index][1:]) for index in used_columns(roles)}
    return Table(source, names, roles, values)


def _fetch(database: DuckDBPyConnection, column: str, kind: Any) -> Array:
    """Return (n,) cells, or (n, k) numbers for lists of one length."""
    if kind.id in ("list", "array") and kind.children[0][1].id in _NUMBERS:
        lengths = _column(database, f"coalesce(len({column}), 0)")
        filled = lengths > 0
        if filled.any() and (lengths[filled] == lengths.max()).all():
            floats = "FLOAT" if kind.children[0][1].id == "float" else "DOUBLE"
            items = _column(database, f"unnest({column})::{floats}")
            rows = np.full((len(lengths), lengths.max()), np.nan, dtype=items.dtype)
            rows[filled] = items.reshape(-1, lengths.max())
            return rows
    if kind.id in ("list", "array"):
        lists = database.execute(f"SELECT {column} FROM log").fetchall()
        return np.fromiter((row[0] for row in lists), dtype=object)
    if str(kind) == "JSON":  # cells of mixed types
        return _column(database, f"{column} ->> '$'")
    plain = kind.id in (*_NUMBERS, "boolean", "uinteger", "ubigint")
    return _column(database, column if plain else f"{column}::VARCHAR")


def _leaves(name: str, column: str, kind: Any) -> Iterator[tuple[str, str, Any]]:
    if kind.id != "struct":
        yield name, column, kind
        return
    for field, inner in kind.children:
        yield from _leaves(f"{name}.{field}", f"({column}).{quoted(field)}", inner)


def _column(database: DuckDBPyConnection, expression: str) -> Array:
    fetched = database.execute(f"SELECT {expression} AS cells FROM log").fetchnumpy()
    return unmasked(np.asanyarray(fetched["cells"]))
