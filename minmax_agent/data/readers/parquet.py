"""A Parquet file, or a folder of parts as Spark and Arrow write it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from duckdb import ColumnExpression, ConstantExpression, FunctionExpression, StarExpression

from minmax_agent.data.logs.columns import KEY_ROLES, natural_order
from minmax_agent.data.logs.log import Log
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.data.logs.parsing import table_log
from minmax_agent.data.logs.tables import COPIES
from minmax_agent.data.readers.queries import connection
from minmax_agent.data.readers.typed import typed_table
from minmax_agent.runtime.memory import require_memory

_FILE = "minmax_file"  # the column that names each row's part


def read(path: Path, options: ReadOptions) -> Log:
    files = parts(path) if path.is_dir() else [path]
    folders = files[0].relative_to(path).parts[:-1]
    keys = [folder.partition("=")[0] for folder in folders if "=" in folder]
    with connection(path, files) as (database, patterns):
        declared = database.execute("SELECT sum(num_values) FROM parquet_metadata(?)", [patterns])
        cells = declared.fetchall()[0][0] or 0
        require_memory(COPIES * 8 * cells, f"Reading {path}", "split it, or drop columns")
        schema = database.execute("SELECT name, num_children FROM parquet_schema(?)", patterns[:1])
        spelt = _fields(iter(schema.fetchall()))[1]
        # DuckDB's own partitioning would also read keys in the folders above `path`.
        rows = database.sql(
            "FROM read_parquet(?, hive_partitioning = false, union_by_name = true, filename = ?)",
            params=[patterns, _FILE],
        )
        keys = [key for key in keys if key not in rows.columns]
        rows.select(StarExpression(exclude=[_FILE]), *map(_partition, keys)).create_view("log")
        log = table_log(typed_table(database, options, str(path), spelt), options)
    others = (*KEY_ROLES, "unused")
    scattered = {*keys} & {
        n for role, names in log.roles.items() if role not in others for n in names
    }
    sortable = log.steps is not None and log.episodes is not None
    if scattered and log.next_observations is None and not sortable:
        raise ValueError(
            f"{path} is partitioned by {', '.join(sorted(scattered))}, so its rows are out of "
            "order; add the next observations, or an episode and a step column."
        )
    return log


def parts(folder: Path) -> list[Path]:
    """The Parquet files below `folder`, in order, without hidden and unfinished ones."""
    found = (file for file in folder.rglob("*.parquet") if file.is_file())
    shown = (f for f in found if not any(p[0] in "._" for p in f.relative_to(folder).parts))
    return sorted(shown, key=lambda file: natural_order(str(file)))


def _partition(key: str) -> Any:
    pattern = ConstantExpression(rf".*[/\\]{re.escape(key)}=([^/\\]*)")
    value = FunctionExpression(
        "regexp_extract", ColumnExpression(_FILE), pattern, ConstantExpression(1)
    )
    return FunctionExpression("url_decode", value).alias(key)


def _fields(schema: Iterator[tuple[str, int | None]]) -> tuple[str, Any]:
    """A schema's next node, as its name and its children."""
    name, count = next(schema)
    return name, [_fields(schema) for _ in range(count or 0)]
