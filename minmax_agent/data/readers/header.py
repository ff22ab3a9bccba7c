"""A CSV file's header: the line, and the separator, that give the most familiar names."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from minmax_agent.data.logs.columns import Columns, familiar_names, named_roles, plain_name
from minmax_agent.data.readers.queries import open_text
from minmax_agent.errors import OptionError

DIGITS = re.compile(r"[-+]?\d+(?:[.,](\d*))?(?:[eE]([-+]?\d{1,3}))?")
POINT_NUMBER = re.compile(r"[-+−]?\d*\.\d+([eE][-+]?\d+)?")

_SEPARATORS = ",;\t| "
_TITLE_LINES = 50  # how far down the header may be


class Layout(NamedTuple):
    path: Path
    separator: str
    skip: int  # lines down to the header's last
    names: list[str]
    headed: bool = True

    def records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield each row that is not empty, with the number of its first line."""
        with open_text(self.path) as file:
            rows = csv.reader(
                islice(file, self.skip, None), delimiter=self.separator, strict=strict
            )
            line = self.skip + 1
            try:
                for row in rows:
                    if any(cell.strip(" ") for cell in row):
                        yield line, row
                    line = self.skip + rows.line_num + 1
            except csv.Error as error:
                fix = "close its quote" + ", or shorten it" * ("limit" in str(error))
                raise ValueError(f"{self.path}, line {line}: {error}; {fix}.") from None

    def place(self, row: int) -> str:
        return f"line {next(islice(self.records(), row, None), ('?',))[0]}"


def find_header(path: Path, columns: Columns | None) -> Layout:
    familiar = familiar_names(columns)
    with open_text(path) as file:
        lines = list(islice(file, _TITLE_LINES))

    def merit(layout: Layout) -> tuple[int, int]:
        worded = [plain_name(name) for name in layout.names if not POINT_NUMBER.fullmatch(name)]
        known = sum(name.rstrip("_0123456789") in familiar or name in familiar for name in worded)
        return known, len(layout.names)

    def best(separators: str) -> Layout:
        splits = (_split(path, lines, at, mark) for at in range(len(lines)) for mark in separators)
        return max(splits, key=merit, default=Layout(path, ",", 0, []))

    # Spaces also divide the words of a title, so they come last.
    layout = best(_SEPARATORS[:-1])
    layout = layout if len(layout.names) > 1 else best(_SEPARATORS)

    numbers = [name for name in layout.names if DIGITS.fullmatch(name)]
    known = merit(layout)[0]
    if numbers == list(map(str, range(len(numbers)))):  # pandas numbers unnamed columns from 0
        only_numbers = len(numbers) == sum(map(bool, layout.names))
        if only_numbers or min(known, len(numbers)) > 1:
            return layout
    named = named_roles(columns)
    place = "".join(named.get("rewards") or named.get("costs") or "")
    by_position = place.isdecimal() and int(place) < len(layout.names)
    if by_position:  # a row of data has a number, or nothing, for its reward
        is_data = layout.names[int(place)] in (*numbers, "")
    else:
        is_data = 2 * len(numbers) >= len(layout.names) > 0 and known < 2
    if not is_data:
        return layout
    if not by_position:
        raise OptionError(
            f"{path} has no header, but starts with numbers. Add one, or give the columns by "
            "position, as in columns={'observations': [0, 1], 'actions': 2, 'rewards': 3}.",
            "columns",
        )
    first = next(at for at, line in enumerate(lines) if line.strip() and line[0] != "#")
    separator = next((mark for mark in "\t;|," if mark in lines[first]), " ")
    width = max(len(_split(path, lines, at, separator).names) for at in range(first, len(lines)))
    return Layout(path, separator, first, list(map(str, range(width))), headed=False)


def _split(path: Path, lines: list[str], start: int, separator: str) -> Layout:
    rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    try:
        names = [name.strip() for name in next(rows)]
    except csv.Error:
        names = []
    while names and not names[-1]:
        names.pop()
    if separator == " " and names[:1] == ["#"]:  # as numpy.savetxt writes
        names.pop(0)
    return Layout(path, separator, start + rows.line_num, names)
