"""JSON Lines, or one JSON array of records. A record is a step, or a whole episode."""

import json
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from minmax_agent.data.episodes import episodes_log
from minmax_agent.data.log import Log
from minmax_agent.data.options import ReadOptions
from minmax_agent.data.parsing import table_log
from minmax_agent.data.readers.queries import (
    checked_text_size,
    compression,
    connection,
    open_text,
    quoted,
)
from minmax_agent.data.readers.typed import typed_table

_READ = "FROM read_json(?, format = ?, compression = ?, records = true, hive_partitioning = false, "
# Types come from all records: guessed from a few, whole numbers would round later fractions.
_TYPES = f"""
    DESCRIBE {_READ} sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0)
"""


def read(path: Path, options: ReadOptions) -> Log:
    checked_text_size(path)
    with open_text(path) as file:
        in_array = file.read(1024).lstrip().startswith("[")
    with connection(path) as (database, patterns):
        given = [*patterns, "array" if in_array else "newline_delimited", compression(path)]
        described = database.execute(_TYPES, given).fetchall()
        types = {name: _as_written(database.sqltype(kind)) for name, kind, *_ in described}
        _check_cases(path, list(types))
        database.execute(f"CREATE TABLE log AS {_READ} columns = ?)", [*given, types])
        table = typed_table(database, options, str(path))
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


def _as_written(kind: Any) -> str:
    """The type `kind`, with text wherever DuckDB would take a label for a date or the like."""
    if kind.id == "struct":
        return (
            f"STRUCT({', '.join(f'{quoted(name)} {_as_written(k)}' for name, k in kind.children)})"
        )
    if kind.id == "list":
        return f"{_as_written(kind.children[0][1])}[]"
    return "VARCHAR" if kind.id.startswith(("date", "time", "uuid")) else str(kind)


def _check_cases(path: Path, names: list[str]) -> None:
    """DuckDB renames a `T` beside a `t` to `T_1`, and would then find no such key."""
    lowered = {name.lower() for name in names}
    for name in names:
        stem, _, number = name.rpartition("_")
        if number.isdecimal() and stem.lower() in lowered:
            with open_text(path) as file:
                spellings = json.dumps(name), json.dumps(name, ensure_ascii=False)
                if not any(spelling in line for line in file for spelling in spellings):
                    raise ValueError(
                        f"{path} has the key {stem!r} and another that differs from it only in "
                        "case; rename one, or read the file as a frame."
                    )


def _line(path: Path, row: int) -> str:
    with open_text(path) as file:
        filled = (number for number, line in enumerate(file, 1) if line.strip())
        return f"line {next(islice(filled, row, None))}"
