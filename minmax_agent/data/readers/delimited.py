"""CSV and its kin.

DuckDB parses the plain numbers, flags and lists. A column with any other cell is fetched as text
for `cells`, which reads it or says what is wrong with it.
"""

import re
from collections import deque
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

import duckdb
import numpy as np

from minmax_agent.arrays import Array
from minmax_agent.data.logs import cells
from minmax_agent.data.logs.columns import (
    FLAG_ROLES,
    KEY_ROLES,
    Roles,
    find_roles,
    plain_name,
)
from minmax_agent.data.logs.log import Log
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.data.logs.parsing import table_log
from minmax_agent.data.logs.tables import COPIES, HEAD, Table
from minmax_agent.data.readers.header import DIGITS, POINT_NUMBER, Layout, find_header
from minmax_agent.data.readers.queries import (
    checked_text_size,
    compression,
    connection,
    unmasked,
)
from minmax_agent.runtime.memory import require_memory

_Options: TypeAlias = dict[str, object]

_PLAIN_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_PLAIN_LIST = re.compile(r"\[([-+.\deE]+, ?){1,255}[-+.\deE]+\]")
_COMMA_NUMBER = re.compile(r"[-+−]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[,.]\d{3}")

# Short rows are padded with nulls, which no cell can spell, and long ones spill into a spare
# column, so that both can be reported by line.
_ROWS = """
    read_csv($path, columns = $columns, delim = $separator, skip = $skip, parallel = $parallel,
        compression = $compression, header = false, auto_detect = false, quote = '"',
        escape = '"', nullstr = chr(1), null_padding = true, strict_mode = $strict,
        hive_partitioning = false)
"""


class _Parser(NamedTuple):
    """SQL for column i, in two steps."""

    cast: str  # from its text `c{i}` to `p{i}`
    items: list[str]  # from those two to each of its values


def read(path: Path, options: ReadOptions) -> Log:
    size = checked_text_size(path)
    layout = find_header(path, options.columns)
    roles = find_roles(layout.names, options.columns, str(path))
    sample = [row for _, row in islice(layout.records(), HEAD)]
    if not sample:
        raise ValueError(f"{path} has a header and no rows; export the log again.")
    role_of = {index: role for role, indices in roles.items() for index in indices}
    rows = size / np.mean([sum(map(len, row)) + len(row) for row in sample])
    require_memory(COPIES * 8 * rows * len(role_of), f"Reading {path}", "split it, or drop columns")
    decimal = _decimal_marks(sample, roles, layout.separator)
    heads = [
        np.array([row[i].strip() if i < len(row) else "" for row in sample], dtype=object)
        for i in range(len(layout.names))
    ]
    with connection(path) as (database, (pattern,)):
        scan = _scan_options(database, pattern, layout)

        def load(wanted: dict[int, str]) -> dict[int, Array]:
            parsed = {
                index: parser
                for index, role in wanted.items()
                if (parser := _parser(index, role, next(filter(None, heads[index]), "0"), decimal))
            }
            values = _fetch(database, scan, layout, {i: parsed.get(i, _as_text(i)) for i in wanted})
            if odd := [index for index in parsed if np.isinf(values[index]).any()]:
                values |= _fetch(database, scan, layout, {index: _as_text(index) for index in odd})
            return values

        def fetch(index: int, role: str | None) -> Array:
            if role is None or len(sample) < HEAD:
                return heads[index]
            return values[index] if index in values else load({index: role})[index]

        # Unused flags may be asked about, and cost far less in the same pass.
        spare = (i for i, head in enumerate(heads) if i not in role_of and head.any())
        values = load({i: "valid" for i in spare if cells.marks(heads[i]) is not None} | role_of)
        used = {index: values[index] for index in role_of}
        printed = {i: unit for i in role_of if (unit := _printed_unit(heads[i])) is not None}
        table = Table(str(path), layout.names, roles, used, fetch, layout.place, decimal, printed)
        return table_log(table, options)


def _printed_unit(texts: Array) -> float | None:
    """The coarsest unit of a last digit among plain numbers."""
    found = filter(None, map(DIGITS.fullmatch, texts))
    powers = [int(match[2] or 0) - len(match[1] or "") for match in found]
    return 10.0 ** min(max(powers), 300) if powers else None


def _decimal_marks(sample: list[list[str]], roles: Roles, separator: str) -> str:
    numeric = [i for role in roles if role not in KEY_ROLES for i in roles[role]]
    texts = {row[i].strip() for row in sample for i in numeric if i < len(row)}
    commas, points = ([*filter(mark.fullmatch, texts)] for mark in (_COMMA_NUMBER, POINT_NUMBER))
    if separator == ";" and not points:
        return "," if commas else ".,"
    # 1,234 and 1.234 could be thousands, so they have no vote.
    votes = [sum(not _THOUSANDS.fullmatch(text) for text in found) for found in (commas, points)]
    return "," if votes[0] > votes[1] else "."


def _as_text(index: int) -> _Parser:
    return _Parser(f"c{index}", [f"p{index}"])


def _parser(index: int, role: str, example: str, decimal: str) -> _Parser | None:
    """Gives a cell's numbers: NaN if it is blank, and infinity if it needs a closer look."""
    cell = f"c{index}"
    text = f"replace({cell}, '.', '?')" if decimal == "," else cell
    text = f"replace({text}, ',', '.')" if "," in decimal else text
    cast, items = f"TRY_CAST({text} AS DOUBLE)", [f"p{index}"]
    if role in KEY_ROLES:
        # Long keys, such as timestamps, differ in digits that a float would lose.
        cast = f"if(trim({cell}) <> '', hash(trim({cell})) >> 11, NULL)::DOUBLE"
    elif role in FLAG_ROLES:
        cast = f"coalesce(TRY_CAST({cell} AS BOOLEAN)::DOUBLE, {cast})"
    elif role.endswith(("observations", "actions")) and _PLAIN_LIST.fullmatch(example):
        width = example.count(",") + 1
        # Splitting takes less than half as long as a cast to a list.
        bracketed = f"starts_with({cell}, '[') AND ends_with({cell}, ']')"
        inside = f"substring({cell}, 2, strlen({cell}) - 2)"
        cast = f"if({bracketed}, string_split({inside}, ','), NULL)"
        items = [
            f"if(len(p{index}) = {width}, TRY_CAST(p{index}[{place + 1}] AS DOUBLE), NULL)"
            for place in range(width)
        ]
    elif not _PLAIN_NUMBER.fullmatch(example):
        return None
    otherwise = f"if(trim({cell}) <> '', 'inf', 'nan')::DOUBLE"
    return _Parser(cast, [f"coalesce({item}, {otherwise})" for item in items])


def _scan_options(database: duckdb.DuckDBPyConnection, pattern: str, layout: Layout) -> _Options:
    """The parameters of `_ROWS` that start it just below the header."""
    scan: _Options = {
        "path": pattern,
        "columns": {f"c{index}": "VARCHAR" for index in range(len(layout.names) + 1)},
        "separator": layout.separator,
        "compression": compression(layout.path),
        "parallel": False,
        "strict": False,
    }
    if layout.skip == 1 or not layout.headed:
        return scan | {"skip": layout.skip}
    # DuckDB skips records, not lines, and a quoted title may span several.
    for skip in reversed(range(layout.skip)):
        first = database.execute(f"FROM {_ROWS} LIMIT 1", scan | {"skip": skip}).fetchone() or ()
        found = plain_name(" ".join(cell or "" for cell in first))
        if found == plain_name(" ".join(layout.names)):
            return scan | {"skip": skip + 1}
    raise ValueError(f"{layout.path} has an open quote above line {layout.skip}; close it.")


def _fetch(
    database: duckdb.DuckDBPyConnection, scan: _Options, layout: Layout, wanted: dict[int, _Parser]
) -> dict[int, Array]:
    width = len(layout.names)
    every = [f"c{index}" for index in range(width + 1)]
    filled = ", ".join(f"nullif(trim({column}), '')" for column in every)
    casts = ", ".join(f"{parser.cast} AS p{index}" for index, parser in wanted.items())
    outputs = ", ".join(
        f"{item} AS v{index}_{place}"
        for index, parser in wanted.items()
        for place, item in enumerate(parser.items)
    )
    query = f"""
        SELECT {outputs}, c{width - 1} IS NULL AS short,
            coalesce(trim(c{width}) <> '', false) AS long
        FROM (
            SELECT *, {casts} FROM {_ROWS}
            WHERE CASE WHEN c0 > ' ~' THEN true ELSE coalesce({filled}) IS NOT NULL END
        )
    """
    try:
        found = database.execute(query, scan | {"parallel": True, "strict": True}).fetchnumpy()
    except duckdb.Error:
        # That also refuses mixed line endings and quoted line breaks, and one thread reads an
        # open quote to the end in silence. So the strict reader of Python judges the quotes.
        deque(layout.records(strict=True), maxlen=0)
        found = database.execute(query, scan).fetchnumpy()
    for problem, fix in (("long", "quote cells that hold"), ("short", "mark blank cells with")):
        if found[problem].any():
            raise ValueError(
                f"{layout.path}, {layout.place(int(found[problem].argmax()))} is too {problem} for "
                f"the header's {width} columns; {fix} a {layout.separator!r}, or repair that line."
            )
    parts = {
        index: [unmasked(np.asanyarray(found[f"v{index}_{j}"])) for j in range(len(parser.items))]
        for index, parser in wanted.items()
    }
    return {index: np.array(items).T if items[1:] else items[0] for index, items in parts.items()}
