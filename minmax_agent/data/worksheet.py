"""States and actions as a CSV table, whose outcomes an experimenter fills in for `read_batch`."""

import csv
from collections.abc import Iterator
from typing import Any

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.data.batch import Batch
from minmax_agent.runtime.files import PathLike, atomic_write
from minmax_agent.runtime.text import as_text_cell

_NUDGE = 4.321e-13  # relative; it shows within the 15 digits that a spreadsheet keeps
_SHORT = 9  # significant digits, up to which a value may look rounded


def write_worksheet(path: PathLike, batch: Batch, states: Array, actions: Array) -> None:
    """Write a row for each state and action of `batch`'s system, with its outcome left blank."""
    given, played = states.reshape(len(states), -1), actions.reshape(len(actions), -1)
    names = [f"obs_{j}" for j in range(batch.width)]
    choices = ["action"] if actions.ndim == 1 else [f"action_{j}" for j in range(played.shape[1])]
    outcomes = ["reward", *(f"next_{name}" for name in names), "terminated"]
    columns = list(_cells(given, batch.observations, ~batch.discrete_coordinates))
    columns += _cells(played, batch.actions, np.full(len(choices), batch.continuous))
    blanks = [""] * (len(outcomes) - 1) + ["false"]
    with atomic_write(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*names, *choices, *outcomes])
        writer.writerows([*row, *blanks] for row in zip(*columns, strict=True))


def _cells(table: Array, logged: Array, quantities: Array) -> Iterator[list[Any]]:
    for j, column in enumerate(table.T):
        if quantities[j]:
            yield _in_full(column.astype(np.float64), float(np.median(logged[:, j]))).tolist()
        else:
            yield list(map(_label, column.tolist()))


def _label(value: Any) -> Any:
    if isinstance(value, str):
        return as_text_cell(value)
    return value if value % 1 else int(value)


def _in_full(column: Floats, usual: float) -> Floats:
    """Values that no reader takes for rounded, as it would 0.35, and then widens the proofs.

    They move inwards, so as to stay in any box that holds them all.
    """
    if not (column % 1).any():  # whole numbers count as exact
        return column
    middle = (column.min() + column.max()) / 2 if np.ptp(column) else usual
    steps = np.where(column > middle, -_NUDGE, _NUDGE) * np.abs(column)
    short = np.array([float(f"{value:.{_SHORT}g}") for value in column.tolist()])
    return np.where(np.abs(column - short) <= np.abs(steps) / 8, column + steps, column)
