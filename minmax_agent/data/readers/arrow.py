"""Arrow (Feather) files, through the optional pyarrow."""

from pathlib import Path
from typing import Any

import numpy as np

from minmax_agent.data.logs.log import Log
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.data.logs.parsing import table_log
from minmax_agent.data.logs.tables import COPIES, frame_table
from minmax_agent.runtime.memory import require_memory


def read(path: Path, options: ReadOptions) -> Log:
    return table_log(frame_table(arrow_columns([path]), options, str(path)), options)


def arrow_columns(paths: list[Path]) -> dict[str, Any]:
    """Return the columns of Arrow or Parquet files, one file below another, as arrays."""
    try:
        import pyarrow as pa
        import pyarrow.parquet
    except ImportError:
        raise ValueError(f"{paths[0]} needs the extra arrow; pip install pyarrow.") from None
    tables = []
    try:
        for path in paths:
            with pa.OSFile(str(path)) as file:
                parquet = path.suffix == ".parquet"
                opened = pa.parquet.ParquetFile(file) if parquet else pa.ipc.open_file(file)
                rows = opened.metadata.num_rows if parquet else _count_rows(file)
                schema = opened.schema_arrow if parquet else opened.schema
                width = sum(getattr(field.type, "list_size", 1) for field in schema)
                require_memory(COPIES * 8 * rows * width, f"Reading {path}", "use a smaller file")
                tables.append(opened.read() if parquet else opened.read_all())
        table = pa.concat_tables(tables)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is truncated or damaged ({error}); copy it again.") from None
    return {name: _to_numpy(table[name].combine_chunks()) for name in table.column_names}


def _count_rows(file: Any) -> int:
    from pyarrow.dataset import IpcFileFormat

    return int(IpcFileFormat().make_fragment(file).count_rows())


def _to_numpy(column: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_struct(column.type):
        return {field.name: _to_numpy(column.field(field.name)) for field in column.type}
    if pa.types.is_fixed_size_list(column.type) and not column.null_count:
        return np.asarray(column.flatten()).reshape(len(column), column.type.list_size)
    return np.asarray(column)
