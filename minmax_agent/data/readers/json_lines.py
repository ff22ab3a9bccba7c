"""JSON Lines, or one JSON array of records. A record is a step, or a whole episode."""

from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb

from minmax_agent.data.logs.episodes import episodes_log
from minmax_agent.data.logs.log import Log
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.data.logs.parsing import table_log
from minmax_agent.data.readers.queries import (
    checked_text_size,
    compression,
    connection,
    open_text,
    quoted,
)
from minmax_agent.data.readers.typed import typed_table

_READ = "FROM read_json(?, format = ?, compression = ?, records = true, hive_partitioning = false, "
_GUESS = f"{_READ} sample_size = ?, map_inference_threshold = -1, field_appearance_threshold = 0)"
_KEYS = """
    SELECT keys FROM (
        SELECT json_keys(json) AS keys, row_number() OVER () AS place
        FROM read_json_objects(?, format = ?, compression = ?, hive_partitioning = false)
    ) WHERE keys IS NOT NULL GROUP BY keys ORDER BY min(place)
"""
_SAMPLE = 2048  # records
_PACKED = "BCJNG"  # how an LZ4 frame opens, in base 64


def read(path: Path, options: ReadOptions) -> Log:
    checked_text_size(path)
    with open_text(path) as file:
        in_array = file.read(1024).lstrip().startswith("[")
    with connection(path) as (database, patterns):
        given = [*patterns, "array" if in_array else "newline_delimited", compression(path)]
        try:
            spelt = _load(database, given, _SAMPLE)
        except (duckdb.InvalidInputException, duckdb.ConversionException):
            spelt = _load(database, given, -1)  # a later record has a new key or type
        table = typed_table(database, options, str(path), [(key, ()) for key in spelt])
        first = table.values[table.roles["observations"][0]].flat[0]
        if isinstance(first, str) and first.startswith(_PACKED):
            raise ValueError(
                f"{path} holds its observations as RLlib's packed pickles, which could run code; "
                "write it again with output_compress_columns=[]."
            )
        rewards = table.values[(table.roles.get("rewards") or table.roles["costs"])[0]]
        if rewards.size > len(rewards) or any(isinstance(cell, list) for cell in rewards[:1]):
            fields: dict[str, Any] = {
                name: table.values[i] if i in table.values else table.fetch(i, "unused")
                for i, name in enumerate(table.names)
            }
            episodes = (
                dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)
            )
            return episodes_log(episodes, options, str(path))
        place = (lambda row: f"record {row + 1}") if in_array else (lambda row: _line(path, row))
        return table_log(replace(table, place=place), options)


def _load(database: duckdb.DuckDBPyConnection, given: list[str], sample: int) -> list[str]:
    """Make the view `log`, with types from `sample` records or all, and return its keys.

    DuckDB refuses a record that does not fit those types, but it rounds a fraction among whole
    numbers, and turns labels into dates. Such columns are read again, and kept where they differ.
    """
    database.execute(f"CREATE OR REPLACE TABLE guessed AS {_GUESS}", [*given, sample])
    kinds = dict(field[:2] for field in database.execute("FROM guessed LIMIT 0").description)
    keys = dict(zip(kinds, _keys(database, given, list(kinds)), strict=True))
    wider = {name: _widened(kind) for name, kind in kinds.items() if _widened(kind) != str(kind)}
    # One query cannot name both `t` and `T`.
    groups = [[name for name in wider if keys[name] == name]]
    groups += [[name] for name in wider if keys[name] != name]
    columns, tables = {name: f"guessed.{quoted(name)}" for name in kinds}, "guessed"
    for number, group in enumerate(filter(None, groups)):
        again, types = f"again{number}", {keys[name]: wider[name] for name in group}
        database.execute(
            f"CREATE OR REPLACE TABLE {again} AS {_READ} columns = ?)", [*given, types]
        )
        tables += f" POSITIONAL JOIN {again}"
        for name in group:
            other = f"{again}.{quoted(keys[name])}"
            differs = f"{columns[name]}::{wider[name]} IS DISTINCT FROM {other}"
            if database.execute(f"SELECT 1 FROM {tables} WHERE {differs} LIMIT 1").fetchall():
                columns[name] = other
    chosen = ", ".join(f"{column} AS {quoted(name)}" for name, column in columns.items())
    database.execute(f"CREATE VIEW log AS SELECT {chosen} FROM {tables}")
    return list(keys.values())


def _widened(kind: Any) -> str:
    """The type `kind`, with floats for its whole numbers and flags, and text for its dates."""
    if kind.id == "struct":
        fields = ", ".join(f"{quoted(name)} {_widened(part)}" for name, part in kind.children)
        return f"STRUCT({fields})"
    if kind.id == "list":
        return f"{_widened(kind.children[0][1])}[]"
    if kind.id.endswith(("int", "boolean")):
        return "DOUBLE"
    return "VARCHAR" if kind.id.startswith(("date", "time", "uuid")) else str(kind)


def _keys(database: duckdb.DuckDBPyConnection, given: list[str], names: list[str]) -> list[str]:
    """The file's own spelling of the columns, since DuckDB renames a `T` beside a `t` to `T_1`."""
    stems = {name.rpartition("_")[0].lower() for name in names if name[-1:].isdecimal()}
    if stems.isdisjoint(map(str.lower, names)):
        return names
    return list(
        dict.fromkeys(chain(*(keys for (keys,) in database.execute(_KEYS, given).fetchall())))
    )


def _line(path: Path, row: int) -> str:
    with open_text(path) as file:
        filled = (number for number, line in enumerate(file, 1) if line.strip())
        return f"line {next(islice(filled, row, None))}"
