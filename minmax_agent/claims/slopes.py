"""The check of `slopes` against the data."""

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.premises import Group, Premises
from minmax_agent.claims.step import TOLERATED
from minmax_agent.errors import OptionError
from minmax_agent.geometry.pairs import some_pairs
from minmax_agent.geometry.tree import build_tree
from minmax_agent.runtime.digits import rounded_up
from minmax_agent.runtime.threads import run_each


def check_slopes(premises: Premises, budget: float) -> None:
    """The drifts y − x of each action's pairs must obey `slopes`.

    All pairs are checked within `budget`; past it, pairs near in that sum, and random ones.
    """
    scale, step = premises.scale, premises.step_with(TOLERATED)
    if (declared := step.slopes) is None:
        return

    def check(group: Group, i: int) -> None:
        slopes = declared[i] * scale / scale[i]
        known = np.flatnonzero(~np.isnan(group.next_states[:, i]))
        if len(known) < 2:
            return
        states = group.states[known]
        drifts = group.next_states[known, i] - states[:, i]
        tree = build_tree((states * slopes)[:, slopes > 0 if slopes.any() else [0]])
        excess, *pair = some_pairs(tree, drifts[tree.order, None], budget, taxicab=True)(1.0)
        if excess > 2 * step.drift_errors[i] / scale[i]:
            ours = tree.order[pair]
            gap = np.ptp(drifts[ours]) * scale[i]
            needed = premises.lipschitz.state_error + excess / (4 + 2 * slopes.sum())
            rows, apart = group.rows[known[ours]], np.ptp(states[ours], axis=0) * scale
            raise _too_steep(premises, i, np.sort(rows), apart, gap, needed)

    run_each(
        lambda job: check(*job), [(g, i) for g in premises.groups for i in range(len(declared))]
    )


def _too_steep(
    premises: Premises, i: int, rows: Ints, apart: Floats, gap: float, needed: float
) -> OptionError:
    slopes = list((premises.lipschitz.slopes or ())[i])
    first, second = premises.rows[rows]
    return OptionError(
        f"The data contradict slopes[{i}]={slopes}. Rows {first} and {second} take the action "
        f"{premises.labels[premises.actions[rows[0]]].tolist()!r} in states {apart.tolist()} "
        f"apart, so their changes of coordinate {i} may differ by {apart @ slopes:.6g}, and they "
        f"differ by {gap:.6g}. Raise that row of slopes, or pass state_error={rounded_up(needed)} "
        "or more if the log is noisy.",
        "slopes",
        "state_error",
    )
