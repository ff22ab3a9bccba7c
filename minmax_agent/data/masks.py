"""Which actions were allowed in each logged state."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import as_numbers
from minmax_agent.arrays import Array, Flags, Ints
from minmax_agent.data import spaces
from minmax_agent.data.actions import every_action
from minmax_agent.data.labels import find_labels, index_labels, join_labels, numbered_within
from minmax_agent.data.spaces import Space


class Masks(NamedTuple):
    """Flags over `actions`, which may hold more than a batch's labels, so that joins lose none."""

    actions: Array  # (M, ...) sorted
    current: Flags  # (n, M)
    following: Flags  # (n, M), at the next states; all false where unknown

    def take(self, rows: Ints) -> "Masks":
        return Masks(self.actions, self.current[rows], self.following[rows])

    def over(self, labels: Array, flags: Flags) -> Flags:
        """The columns of `flags` for `labels`. A row that allows none of them allows all."""
        chosen = flags[:, find_labels(self.actions, labels)]
        chosen |= ~chosen.any(axis=1, keepdims=True)
        chosen.flags.writeable = False
        return chosen


def allowed_labels(
    masks: ArrayLike, labels: Array, space: "Space | None", name: str = "action_masks"
) -> Flags:
    """Return (..., m) flags over `labels`, from masks over them or over the whole action space.

    As in sb3-contrib, a mask over a `MultiDiscrete` or `MultiBinary` space has one flag for each
    value of each coordinate, side by side.
    """
    flags = np.atleast_1d(as_numbers(name, masks) != 0)
    size, places = flags.shape[-1], labels.reshape(len(labels), -1)
    if space is not None:
        low, high = spaces.limits(space)
        offsets = np.cumsum(np.append(0, high - low + 1))
        if size == offsets[-1]:
            return np.asarray(flags[..., (places - low + offsets[:-1]).astype(np.int64)].all(-1))
    if size == len(labels):
        return flags
    if space is None and numbered_within(labels, size):
        return flags[..., labels]
    raise ValueError(
        f"{name} has shape {flags.shape}; flag each of the actions {labels.tolist()}, "
        "or each action of the action space."
    )


def logged_masks(
    current: ArrayLike,
    following: ArrayLike | None,
    labels: Array,
    space: "Space | None",
    carries_on: Flags,
) -> Masks:
    """Check the masks of n rows. Without `following`, a row that `carries_on` has the next's."""
    count = len(carries_on)
    given = {"action_masks": current, "next_action_masks": following}
    arrays = {name: as_numbers(name, masks) for name, masks in given.items() if masks is not None}
    for name, masks in arrays.items():
        if masks.ndim != 2 or len(masks) != count:
            raise ValueError(f"{name} has shape {masks.shape}; pass {count} rows of flags.")
        for row in np.flatnonzero(((masks != 0) & (masks != 1)).any(axis=1))[:1]:
            raise ValueError(f"{name} holds {masks[row].tolist()} in row {row}; pass flags.")
    for row in np.flatnonzero(~arrays["action_masks"].any(axis=1))[:1]:
        raise ValueError(f"action_masks allows nothing in row {row}; flag the allowed actions.")
    size, actions = arrays["action_masks"].shape[1], labels
    if space is None and numbered_within(labels, size):
        actions = np.arange(size)
    elif space is not None and size == (np.diff(spaces.limits(space), axis=0) + 1).sum():
        actions = labels if (whole := every_action(space)) is None else whole
    now, *later = (allowed_labels(masks, actions, space, name) for name, masks in arrays.items())
    return Masks(actions, now, later[0] if later else np.roll(now, -1, 0) & carries_on[:, None])


def join_masks(parts: Sequence[tuple["Masks | None", Array, int]]) -> Masks:
    """Join the (masks, labels, rows) of batches. One without masks allows every action."""
    known = [labels if masks is None else masks.actions for masks, labels, _ in parts]
    actions, places = index_labels(join_labels(known))
    columns = np.split(places, np.cumsum(list(map(len, known)))[:-1])
    blocks = []
    for (masks, _, count), own in zip(parts, columns, strict=True):
        blocks.append(np.full((2, count, len(actions)), masks is None))
        if masks is not None:
            blocks[-1][:, :, own] = masks[1:]
    return Masks(actions, *np.concatenate(blocks, axis=1))
