"""NumPy's `.npz`: a saved batch, or anyone's named arrays."""

from pathlib import Path

from minmax_agent.data.batch import Batch
from minmax_agent.data.columns import Columns, find_roles
from minmax_agent.data.log import Log
from minmax_agent.data.tables import COPIES, Table, table_log, used_columns
from minmax_agent.runtime.files import HEADER, list_arrays, read_archive, read_arrays


def read(path: Path, columns: Columns | None) -> Batch | Log:
    names = list_arrays(path)
    if HEADER in names:
        return Batch.from_arrays(read_archive(path, "batch")[1])
    roles = find_roles(names, columns, str(path))
    used = used_columns(roles)
    arrays = read_arrays(path, [names[index] for index in used], COPIES)
    return table_log(Table(str(path), names, roles, {i: arrays[names[i]] for i in used}))
