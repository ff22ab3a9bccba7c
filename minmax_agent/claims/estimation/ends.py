"""The box that episodes end on leaving, as far as the log shows one."""

import numpy as np

from minmax_agent.arrays import Flags, Floats


def find_box(next_states: Floats, ended: Flags, errors: Floats) -> tuple[Floats | None, str]:
    """The (2, d) box with the fewest finite sides that explains the ends, and a remark on it.

    Each side lies midway between the rows that go on and those that end. `errors`, (d,), is how far
    a row may lie on the wrong side.
    """
    rows, width = np.flatnonzero(ended), next_states.shape[1]
    if ended.all():
        return None, "Every row ends its episode, so no proof is possible."
    outward = np.hstack([-next_states, next_states])
    inner, slack = outward[~ended].max(axis=0), np.tile(errors, 2)
    slack *= (outward[~ended] > inner - slack).mean(axis=0) < 0.05  # or the side tells nothing
    beyond = outward[ended] > inner - slack
    if not (explained := beyond.any(axis=1)).all():
        return None, (
            f"Row {rows[explained.argmin()]} ends its episode among states that go on, so no box "
            "describes the ends and no proof is possible."
        )
    sides: list[int] = []
    while (left := ~beyond[:, sides].any(axis=1)).any():
        sides.append(int(beyond[left].sum(axis=0).argmax()))
    edges, places = np.full(2 * width, np.inf), []
    for side in sorted(sides, key=lambda side: side % width):
        outer = max(outward[ended][beyond[:, side], side].min(), inner[side])
        edges[side], sign = (inner[side] + outer) / 2, -1 if side < width else 1
        places.append(
            f"coordinate {side % width} {'below' if side < width else 'above'} "
            f"{sign * edges[side]:.6g} ± {(outer - inner[side]) / 2:.2g}"
        )
    return edges.reshape(2, width) * [[-1], [1]], f"Episodes end with {', or '.join(places)}."
