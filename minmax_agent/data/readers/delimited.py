"""CSV and its kin. The header is the line, and the separator the mark, that give the most names.

DuckDB parses the plain numbers, flags and lists. A column with any other cell is fetched as text
for `cells`, which reads it or says what is wrong with it.
"""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

import duckdb
import numpy as np

from minmax_agent.arrays import Array
from minmax_agent.data.columns import (
    FLAG_ROLES,
    KEY_ROLES,
    Columns,
    Roles,
    familiar_names,
    find_roles,
    plain_name,
)
from minmax_agent.data.log import Log
from minmax_agent.data.readers.queries import (
    compression,
    connection,
    open_text,
    require_text_room,
    unmasked,
)
from minmax_agent.data.tables import Table, table_log

_Options: TypeAlias = dict[str, object]

_SEPARATORS = ",;\t| "
_TITLE_LINES = 50  # how far down the header may be
_SAMPLE = 500  # rows that decide the decimal mark and which columns are text
_PLAIN_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_PLAIN_LIST = re.compile(r"\[([-+.\deE]+, ?){1,255}[-+.\deE]+\]")
_COMMA_NUMBER = re.compile(r"[-+−]?\d*,\d+([eE][-+]?\d+)?")
_POINT_NUMBER = re.compile(r"[-+−]?\d*\.\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[,.]\d{3}")

# Short rows are padded with nulls, which no cell can spell, and long ones spill into a spare
# column, so that both can be reported by line.
_ROWS = """
    read_csv($path, columns = $columns, delim = $separator, skip = $skip, parallel = $parallel,
        compression = $compression, header = false, auto_detect = false, quote = '"',
        escape = '"', nullstr = chr(1), null_padding = true, strict_mode = false,
        hive_partitioning = false)
"""


class _Parser(NamedTuple):
    """SQL for column i, in two steps."""

    cast: str  # from its text `c{i}` to `p{i}`
    items: list[str]  # from those two to each of its values


class _Layout(NamedTuple):
    path: Path
    separator: str
    skip: int  # lines down to the header's last
    names: list[str]

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row that is not empty, with the number of its first line."""
        with open_text(self.path) as file:
            rows = csv.reader(islice(file, self.skip, None), delimiter=self.separator)
            line = self.skip + 1
            try:
                for row in rows:
                    if any(cell.strip(" ") for cell in row):
                        yield line, row
                    line = self.skip + rows.line_num + 1
            except csv.Error as error:
                raise ValueError(f"{self.path}, line {line}: {error}; close its quote.") from None

    def place(self, row: int) -> str:
        return f"line {next(islice(self.records(), row, None), ('?',))[0]}"


def read(path: Path, columns: Columns | None) -> Log:
    require_text_room(path)
    layout = _find_header(path, columns)
    roles = find_roles(layout.names, columns, str(path))
    sample = [row for _, row in islice(layout.records(), _SAMPLE)]
    if not sample:
        raise ValueError(f"{path} has a header and no rows; export the log again.")
    decimal = _decimal_marks(sample, roles, layout.separator)
    role_of = {index: role for role, indices in roles.items() for index in indices}
    parsed = {
        index: parser
        for index, role in role_of.items()
        if (parser := _parser(index, role, _first_cell(sample, index), decimal))
    }
    with connection(path) as (database, pattern):
        scan = _scan_options(database, pattern, layout)
        values = _fetch(database, scan, layout, {i: parsed.get(i, _as_text(i)) for i in role_of})
        if odd := [index for index in parsed if np.isinf(values[index]).any()]:
            values |= _fetch(database, scan, layout, {index: _as_text(index) for index in odd})
    return table_log(Table(str(path), layout.names, roles, values, layout.place, decimal))


def _find_header(path: Path, columns: Columns | None) -> _Layout:
    familiar = familiar_names(columns)
    with open_text(path) as file:
        lines = list(islice(file, _TITLE_LINES))

    def merit(layout: _Layout) -> tuple[int, int]:
        worded = [plain_name(name) for name in layout.names if not _POINT_NUMBER.fullmatch(name)]
        known = sum(name.rstrip("_0123456789") in familiar or name in familiar for name in worded)
        return known, len(layout.names)

    def best(separators: str) -> _Layout:
        splits = (_split(path, lines, at, mark) for at in range(len(lines)) for mark in separators)
        return max(splits, key=merit, default=_Layout(path, ",", 0, []))

    # Spaces also divide the words of a title, so they come last.
    layout = best(_SEPARATORS[:-1])
    return layout if len(layout.names) > 1 else best(_SEPARATORS)


def _split(path: Path, lines: list[str], start: int, separator: str) -> _Layout:
    rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    try:
        names = [name.strip() for name in next(rows)]
    except csv.Error:
        names = []
    while names and not names[-1]:
        names.pop()
    if separator == " " and names[:1] == ["#"]:  # as numpy.savetxt writes
        names.pop(0)
    return _Layout(path, separator, start + rows.line_num, names)


def _decimal_marks(sample: list[list[str]], roles: Roles, separator: str) -> str:
    numeric = [i for role in roles if role not in KEY_ROLES for i in roles[role]]
    texts = {row[i].strip() for row in sample for i in numeric if i < len(row)}
    commas, points = ([*filter(mark.fullmatch, texts)] for mark in (_COMMA_NUMBER, _POINT_NUMBER))
    if separator == ";" and not points:
        return "," if commas else ".,"
    # 1,234 and 1.234 could be thousands, so they have no vote.
    votes = [sum(not _THOUSANDS.fullmatch(text) for text in found) for found in (commas, points)]
    return "," if votes[0] > votes[1] else "."


def _first_cell(sample: list[list[str]], index: int) -> str:
    return next((cell for row in sample if index < len(row) and (cell := row[index].strip())), "0")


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
    elif role.endswith("observations") and _PLAIN_LIST.fullmatch(example):
        width = example.count(",") + 1
        # Splitting takes less than half as long as a cast to a list.
        bracketed = f"starts_with({cell}, '[') AND ends_with({cell}, ']')"
        cast = f"if({bracketed}, string_split({cell}[2:-2], ','), NULL)"
        items = [
            f"if(len(p{index}) = {width}, TRY_CAST(p{index}[{place + 1}] AS DOUBLE), NULL)"
            for place in range(width)
        ]
    elif not _PLAIN_NUMBER.fullmatch(example):
        return None
    otherwise = f"if(trim({cell}) <> '', 'inf', 'nan')::DOUBLE"
    return _Parser(cast, [f"coalesce({item}, {otherwise})" for item in items])


def _scan_options(database: duckdb.DuckDBPyConnection, pattern: str, layout: _Layout) -> _Options:
    """The parameters of `_ROWS` that start it just below the header."""
    scan: _Options = {
        "path": pattern,
        "columns": {f"c{index}": "VARCHAR" for index in range(len(layout.names) + 1)},
        "separator": layout.separator,
        "compression": compression(layout.path),
        "parallel": False,
    }
    if layout.skip == 1:
        return scan | {"skip": 1}
    # DuckDB skips records, not lines, and a quoted title may span several.
    for skip in reversed(range(layout.skip)):
        first = database.execute(f"FROM {_ROWS} LIMIT 1", scan | {"skip": skip}).fetchone() or ()
        found = plain_name(" ".join(cell or "" for cell in first))
        if found == plain_name(" ".join(layout.names)):
            return scan | {"skip": skip + 1}
    raise ValueError(f"{layout.path} has an open quote above line {layout.skip}; close it.")


def _fetch(
    database: duckdb.DuckDBPyConnection, scan: _Options, layout: _Layout, wanted: dict[int, _Parser]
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
        found = database.execute(query, scan | {"parallel": True}).fetchnumpy()
    except duckdb.Error:  # several threads cannot pad rows that hold quoted line breaks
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
