"""How much each coordinate of a table's states, rewards and actions was rounded."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.data.logs.tables import Table
from minmax_agent.data.rounding import column_rounding, dtype_rounding


def table_errors(table: Table, read: dict[str, dict[int, Array]], exact: bool) -> dict[str, Any]:
    """The `rounding` and `precision` of the batch, from each column as it was stored."""

    def columns(role: str) -> Iterator[tuple[Array, float | None]]:
        for index, values in read.get(role, {}).items():
            for column in values.reshape(len(values), -1).T:
                yield column, table.printed.get(index)

    def of(role: str) -> Floats:
        """(2, k) the absolute and the relative error of each coordinate."""
        found = [
            (0.0, dtype_rounding(column))
            if exact or column.dtype.kind != "f"
            else column_rounding(column, printed)
            for column, printed in columns(role)
        ]
        return np.array(found or [(0.0, 0.0)]).T

    states = np.maximum(*map(of, ("observations", "next_observations")))
    rewards = of("rewards")
    actions = of("actions")
    # Beside a state of 0.372, a 1.000 was rounded too, and is whole only by chance.
    units = 2 * states[0][states[0] > 0]
    for role, errors in (("observations", states[0]), ("rewards", rewards[0])):
        for place, (_, printed) in enumerate(columns(role)):
            if printed and printed < 1 and np.isclose(units, printed, atol=0).any():
                errors[place] = errors[place] or printed / 2
    sizes = [np.fmax.reduce(np.abs(c)) if c.dtype.kind == "f" else 0 for c, _ in columns("actions")]
    return {
        "precision": (states[1].max(), rewards[1, 0]),
        "rounding": (states[0], rewards[0, 0], actions[0] + actions[1] * np.nan_to_num(sizes)),
    }
