"""Named columns, from a file or a data frame, as a log."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minmax_agent.arguments import MAX_MAGNITUDE
from minmax_agent.arrays import Array, Flags
from minmax_agent.data import cells
from minmax_agent.data.columns import FLAG_ROLES, KEY_ROLES, Columns, Roles, find_roles, plain_name
from minmax_agent.data.log import Log, combine_keys
from minmax_agent.data.rounding import dtype_rounding

COPIES = 5  # how many times a log's numbers stand in memory, at most, on the way to a batch


@dataclass(frozen=True)
class Table:
    """The columns that have a role, as they were read.

    Attributes:
        values: (n, ...) cells of any dtype, by column number.
        place: names a row, such as "line 7".
        decimal: the decimal marks that text may use.
    """

    source: str
    names: Sequence[str]
    roles: Roles
    values: Mapping[int, Array]
    place: Callable[[int], str] = "row {}".format
    decimal: str = "."

    def cite(self, row: int, column: int) -> str:
        return f"{self.source}, {self.place(row)}, column {self.names[column]!r}"


def frame_table(frame: Any, columns: Columns | None, source: str = "frame") -> Table:
    """Return the table in a pandas, Polars or Arrow frame, or in a mapping of names to arrays."""
    found = frame if isinstance(frame, Mapping) else getattr(frame, "columns", None)
    if found is None:
        raise ValueError(
            f"frame is a {type(frame).__name__}; pass a data frame, or a mapping of column names "
            "to arrays."
        )
    labels = list(getattr(frame, "column_names", found))
    # A pandas frame may keep its episode and step in the index.
    if any(
        level not in (None, *labels) for level in getattr(getattr(frame, "index", 0), "names", ())
    ):
        return frame_table(frame.reset_index(), columns, source)
    names = [str(label) for label in labels]
    roles = find_roles(names, columns, source)
    return Table(source, names, roles, {i: _cells(frame[labels[i]]) for i in used_columns(roles)})


def used_columns(roles: Roles) -> list[int]:
    return sorted({index for indices in roles.values() for index in indices})


def table_log(table: Table) -> Log:
    """Return the log in `table`, naming the place of the first cell that cannot be used."""
    _check_lengths(table)
    read = {
        role: {index: _read(table, role, index) for index in indices}
        for role, indices in table.roles.items()
        if role != "step" or _counts(table, indices[0])
    }
    (actions,), (rewards,) = read["actions"].values(), read["rewards"].values()
    bare = np.isnan(rewards)
    bare[bare] = cells.blank_labels(actions[bare], loosely=True)
    for role, found in read.items():
        for index, values in found.items():
            _check_filled(table, role, index, values, bare)

    def cite(row: int, role: str) -> str:
        blank = (i for i, values in read[role].items() if _blank(values[row : row + 1]).any())
        return table.cite(row, next(blank, table.roles[role][0]))

    def single(role: str) -> Array | None:
        return next(iter(read[role].values())) if role in read else None

    states, following = (
        [*read.get(role, {}).values()] for role in ("observations", "next_observations")
    )
    marks = {role: flags == 1 for role in FLAG_ROLES if (flags := single(role)) is not None}
    if "terminated" in marks and _ends_as_d3rlpy(table):
        marks["terminated"] &= marks["done"]
    observations = _side_by_side(states)
    next_observations = None
    if following:
        next_observations = _shaped_like(observations, _side_by_side(following), table)
        _check_whole_or_absent(next_observations, cite)
    return Log(
        observations,
        actions,
        rewards,
        cite,
        next_observations,
        episodes=combine_keys([*read.get("episode", {}).values()]),
        streams=combine_keys([*read.get("stream", {}).values()]),
        steps=single("step"),
        bare=bare,
        precision=(max(map(dtype_rounding, states + following)), 0.0),
        **marks,
    )


def _cells(column: Any) -> Array:
    if not isinstance(column, list | tuple):
        return np.asarray(column)
    try:
        typed = np.asarray(column)
    except ValueError:  # ragged
        return np.fromiter(column, dtype=object)
    return typed if typed.dtype.kind in "biuf" else np.fromiter(column, dtype=object)


def _check_lengths(table: Table) -> None:
    shapes = {table.names[index]: values.shape for index, values in table.values.items()}
    if len({shape[:1] for shape in shapes.values()}) > 1 or () in shapes.values():
        raise ValueError(f"{table.source} has the shapes {shapes}; give each one row per step.")
    if not all(map(math.prod, shapes.values())):
        raise ValueError(f"{table.source} holds no steps; pass a log with at least one.")


def _counts(table: Table, index: int) -> bool:
    """Whether a step column holds numbers; `t` may as well hold dates."""
    try:
        cells.numbers(table.values[index][:1], table.decimal)
    except cells.BadCell:
        return False
    return True


def _read(table: Table, role: str, index: int) -> Array:
    values = table.values[index]
    if values.shape[1:] == (1,):
        values = values[:, 0]
    try:
        if role.endswith("observations"):
            return cells.numbers(values, table.decimal)
        if values.ndim == 1:
            if role in FLAG_ROLES:
                return cells.flags(values)
            if role in KEY_ROLES:
                return cells.keys(values)
            values = (cells.labels if role == "actions" else cells.numbers)(values, table.decimal)
    except cells.BadCell as error:
        raise ValueError(f"{table.cite(error.row, index)} {error}") from None
    if values.size != len(values):
        fix = "number the choices, as only discrete actions are supported"
        raise ValueError(
            f"{table.source} has {values[0].size} values per step in {table.names[index]!r}; "
            f"{fix if role == 'actions' else 'give it one'}."
        )
    return values.ravel()


def _blank(values: Array) -> Flags:
    return np.asarray(cells.blank_labels(values).reshape(len(values), -1).any(axis=1))


def _check_filled(table: Table, role: str, index: int, values: Array, bare: Flags) -> None:
    if values.dtype.kind == "f":
        if float(values.min()) >= -MAX_MAGNITUDE and float(values.max()) <= MAX_MAGNITUDE:
            return
        huge = np.argwhere(np.abs(values) > np.float64(MAX_MAGNITUDE))
        if huge.size:
            raise ValueError(
                f"{table.cite(huge[0, 0], index)} holds {values[tuple(huge[0])]}; every value must "
                f"be finite and at most {MAX_MAGNITUDE:g} in size, so repair or drop that row."
            )
    if role == "next_observations":  # depends on how the episode ends
        return
    blank = _blank(values)
    rows = np.flatnonzero(blank if role in ("observations", *KEY_ROLES) else blank & ~bare)
    if rows.size:
        raise ValueError(f"{table.cite(rows[0], index)} is blank or NaN; fill in its value.")


def _check_whole_or_absent(following: Array, cite: Callable[[int, str], str]) -> None:
    width = following[0].size
    rows, blanks = np.unique(np.flatnonzero(np.isnan(following)) // width, return_counts=True)
    for row in rows[blanks < width][:1]:
        raise ValueError(f"{cite(row, 'next_observations')} is blank or NaN; fill in its value.")


def _ends_as_d3rlpy(table: Table) -> bool:
    """Its first format flags a fall on two rows, and only `episode_terminals` on the last."""
    return [plain_name(table.names[i]) for i in table.roles.get("done", ())] == [
        "episode_terminals"
    ]


def _side_by_side(parts: list[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([part.reshape(len(part), -1).T for part in parts]).T


def _shaped_like(observations: Array, following: Array, table: Table) -> Array:
    if following.size == len(following) and np.isnan(following).all():
        return np.full_like(observations, np.nan)
    if following.size != observations.size:
        raise ValueError(
            f"{table.source} has observations of {observations[0].size} coordinates and next "
            f"observations of {following[0].size}; restore the missing columns, or name both "
            "with columns={'observations': [...], 'next_observations': [...]}."
        )
    return following.reshape(observations.shape)
