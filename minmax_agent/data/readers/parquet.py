"""Parquet files."""

from pathlib import Path

from minmax_agent.data.columns import Columns
from minmax_agent.data.log import Log
from minmax_agent.data.readers.queries import connection
from minmax_agent.data.readers.typed import typed_table
from minmax_agent.data.tables import COPIES, table_log
from minmax_agent.runtime.memory import require_memory


def read(path: Path, columns: Columns | None) -> Log:
    with connection(path) as (database, pattern):
        declared = database.execute("SELECT sum(num_values) FROM parquet_metadata(?)", [pattern])
        cells = declared.fetchall()[0][0] or 0
        require_memory(COPIES * 8 * cells, f"Reading {path}", "split it, or drop columns")
        database.read_parquet(pattern, hive_partitioning=False).create_view("log")
        return table_log(typed_table(database, columns, str(path)))
