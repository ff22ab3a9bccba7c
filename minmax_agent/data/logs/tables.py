"""Named columns, from a file or a data frame."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from minmax_agent.arrays import Array
from minmax_agent.data import spaces
from minmax_agent.data.logs.columns import Roles, find_roles, plain_name, used_columns
from minmax_agent.data.logs.options import ReadOptions

COPIES = 5  # how many times a log's numbers stand in memory, at most, on the way to a batch
HEAD = 500  # rows of an unused column that are looked at first


@dataclass(frozen=True)
class Table:
    """Columns as they were read.

    Attributes:
        values: (n, ...) cells of any dtype, for the columns that have a role, by column number.
        fetch: gives the cells of another column for a role, or without a role at least its first
            `HEAD`; None if it has no row per step.
        place: names a row, such as "line 7".
        decimal: the decimal marks that text may use.
        printed: by column, the coarsest unit of a last digit in its text.
    """

    source: str
    names: Sequence[str]
    roles: Roles
    values: Mapping[int, Array]
    fetch: Callable[[int, str | None], Array | None]
    place: Callable[[int], str] = "row {}".format
    decimal: str = "."
    printed: Mapping[int, float] = field(default_factory=dict)

    def cite(self, row: int, column: int) -> str:
        return f"{self.source}, {self.place(row)}, column {self.names[column]!r}"

    def __len__(self) -> int:
        return len(self.values[self.roles["actions"][0]])

    def spare(self, index: int, role: str | None) -> Array | None:
        """An unused column, or without a `role` its first rows, if it has a row for each step."""
        found = self.fetch(index, role)
        count = len(self) if role else min(len(self), HEAD)
        if found is None or not found.size or found.shape[:1] not in ((count,), (len(self),)):
            return None
        return found[:count]

    @cached_property
    def heads(self) -> dict[int, Array]:
        """The first rows of the unused columns."""
        others = sorted({*range(len(self.names))} - {*used_columns(self.roles)})
        return {i: head for i in others if (head := self.spare(i, None)) is not None}


def frame_table(frame: Any, options: ReadOptions, source: str = "frame") -> Table:
    """Return the table in a pandas, Polars or Arrow frame, or in a mapping of names to arrays."""
    found = frame if isinstance(frame, Mapping) else getattr(frame, "columns", None)
    if found is None:
        raise ValueError(
            f"frame is a {type(frame).__name__}; pass a data frame, or a mapping of column names "
            "to arrays."
        )
    labels = list(getattr(frame, "column_names", found))
    # A pandas frame may keep its episode and step in the index.
    levels = getattr(getattr(frame, "index", None), "names", ())
    if any(level not in (None, *labels) for level in levels):
        return frame_table(frame.reset_index(), options, source)
    leaves = [leaf for label in labels for leaf in named_leaves(str(label), frame[label])]
    names = [name for name, _ in leaves]
    roles = find_roles(names, options.columns, source)

    def fetch(index: int, role: str | None) -> Array:
        column = leaves[index][1]
        long = role is None and np.iterable(column) and hasattr(column, "__getitem__")
        return as_cells(getattr(column, "iloc", column)[:HEAD] if long else column)

    return Table(
        source, names, roles, {i: as_cells(leaves[i][1]) for i in used_columns(roles)}, fetch
    )


def named_leaves(name: str, column: Any) -> list[tuple[str, Any]]:
    """A column of records, or a record of columns, as one column `outer.inner` for each field."""
    listed = np.iterable(column) and not isinstance(column, Mapping)
    first = next(iter(column), None) if listed else None
    if isinstance(first, Mapping):
        column = {
            key: [row.get(key) if isinstance(row, Mapping) else None for row in column]
            for key in first
        }
    if not isinstance(column, Mapping):
        return [(name, column)]
    return [leaf for key, part in column.items() for leaf in named_leaves(f"{name}.{key}", part)]


def as_cells(column: Any) -> Array:
    if not isinstance(column, list | tuple):
        return np.asarray(column)
    try:
        typed = np.asarray(column)
    except ValueError:  # ragged
        return np.fromiter(column, dtype=object)
    return typed if typed.dtype.kind in "biuf" else np.fromiter(column, dtype=object)


def in_space_order(names: Sequence[str], space: Any) -> list[int]:
    """The places of `names`, in the order of the keys of a `Dict` space, if all end in one."""
    leaves = [] if space is None else spaces.leaves(space)
    paths = [plain_name(path.replace("'", "")) for path, _ in leaves]
    parts = []
    for name in map(plain_name, names):
        found = [path for path in paths if re.search(rf"(^|_){path}(_next)?(_\d+)*$", name)]
        if not found or not isinstance(space, Mapping):
            return list(range(len(names)))
        parts.append(paths.index(max(found, key=len)))
    return sorted(range(len(names)), key=parts.__getitem__)
