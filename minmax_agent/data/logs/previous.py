"""Logs whose rows hold the action and the reward that led to their state."""

from dataclasses import replace

import numpy as np

from minmax_agent.arrays import Flags
from minmax_agent.data.logs import cells
from minmax_agent.data.logs.log import PATTERN, Log, any_per_row
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.errors import OptionError


def own_actions(log: Log, options: ReadOptions) -> Log:
    """Where rows hold the action or the reward that led to their state, move those up a row."""
    bare = log.flags("bare")
    opens = np.roll(log.last_rows(), 1)
    previous = options.previous or ("both" if bare[opens].all() else "neither")
    opens |= log.flags("starts") | np.roll(log.ended(), 1)
    if previous == "neither":
        if options.previous is None and log.next_observations is None:
            _check_placeholders(log, opens)
        return log
    if log.next_observations is not None:
        raise OptionError(
            f"{log.source} has next observations, and rows with the action or reward that led to "
            "their state; pass columns={'next_observations': []} to pair each row with the next.",
            "columns",
        )
    opens |= bare & (previous == "both")
    if log.steps is not None:
        opens[1:] |= np.diff(log.steps) <= 0
    names = {"action": ("actions", "action_probabilities"), "reward": ("rewards",)}
    moved = {
        name: np.roll(values, -1, axis=0)
        for name in names.get(previous, (*names["action"], "rewards"))
        if (values := getattr(log, name)) is not None
    }
    own, bare = replace(log, **moved), np.roll(opens, -1)
    for role in ("actions", "rewards"):
        for row in np.flatnonzero(any_per_row(cells.blank_labels(getattr(own, role))) & ~bare)[:1]:
            raise ValueError(f"{log.cite(row + (role in moved), role)} is blank; fill it in.")
    return replace(own, starts=opens, bare=bare)


def _check_placeholders(log: Log, opens: Flags) -> None:
    """Ask if each episode opens with an action and a reward that only stand for "none yet"."""
    if opens.sum() < PATTERN or 2 * opens.sum() > len(log) or log.actions.dtype.kind == "U":
        return
    actions, rewards = log.actions[opens], log.rewards[opens]
    if rewards.any() or actions.flat[0] not in (0, -1) or (actions != actions.flat[0]).any():
        return
    others = ~opens & ~log.flags("bare")
    if not log.observations[opens].any() and actions.flat[0] == 0:
        return  # at rest in the origin
    if log.rewards[others].all() or any_per_row(log.actions[others] != actions[0]).all():
        raise OptionError(
            f"{log.source} opens every episode with the action {actions.flat[0]:g} and the reward "
            "0, unlike its other rows. Pass previous='both' if each row holds the action and the "
            "reward that led to its state, or previous='neither' if those are real steps.",
            "previous",
        )
