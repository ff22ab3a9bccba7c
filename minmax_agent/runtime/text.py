"""Plain tables for printing, and text that stays text in a spreadsheet."""

import re
from collections.abc import Sequence

# What a spreadsheet would run as a formula, or turn into a number, a date or a flag.
_CONVERTED = re.compile(r"'*(\s*[=+\-@\d]|[\t\r]|[.$(]\d|(true|false)$)", re.IGNORECASE)


def as_text_cell(text: str) -> str:
    """`text`, after an apostrophe if a spreadsheet would not keep it as it is."""
    return f"'{text}" if _CONVERTED.match(text) else text


def from_text_cell(cell: str) -> str:
    """The inverse of `as_text_cell`."""
    return cell.removeprefix("'") if _CONVERTED.match(cell) else cell


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay out rows of cells in columns: the first flush left, and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])])
        for first, *others in rows
    )


def listing(names: Sequence[str], most: int = 40) -> str:
    """Quote the first names, for a message."""
    shown = ", ".join(repr(name[:60]) for name in names[:most]) or "none"
    return shown + (", …" if len(names) > most else "")
