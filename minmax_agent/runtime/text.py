"""Plain tables for printing."""

from collections.abc import Sequence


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
