"""JSON Lines, or one JSON array of records. A record is a step, or a whole episode."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

from minmax_agent.data.columns import Columns
from minmax_agent.data.episodes import episodes_log
from minmax_agent.data.log import Log
from minmax_agent.data.readers.queries import compression, connection, open_text, require_text_room
from minmax_agent.data.readers.typed import typed_table
from minmax_agent.data.tables import table_log

# Types come from all records: guessed from a few, whole numbers would round later fractions.
_LOAD = """
    CREATE TABLE log AS FROM read_json(?, format = ?, compression = ?, records = true,
        sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0,
        hive_partitioning = false)
"""


def read(path: Path, columns: Columns | None) -> Log:
    require_text_room(path)
    with open_text(path) as file:
        in_array = file.read(1024).lstrip().startswith("[")
    with connection(path) as (database, pattern):
        layout = "array" if in_array else "newline_delimited"
        database.execute(_LOAD, [pattern, layout, compression(path)])
        table = typed_table(database, columns, str(path))
    rewards = table.values[table.roles["rewards"][0]]
    if rewards.size > len(rewards) or any(isinstance(cell, list) for cell in rewards[:1]):
        fields = {table.names[index]: values for index, values in table.values.items()}
        episodes = (
            dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)
        )
        return episodes_log(episodes, columns, str(path))
    place = (lambda row: f"record {row + 1}") if in_array else (lambda row: _line(path, row))
    return table_log(replace(table, place=place))


def _line(path: Path, row: int) -> str:
    with open_text(path) as file:
        filled = (number for number, line in enumerate(file, 1) if line.strip())
        return f"line {next(islice(filled, row, None))}"
