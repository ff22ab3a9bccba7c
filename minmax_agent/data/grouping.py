"""Grouping and thinning the rows of arrays."""

from collections.abc import Iterator

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints


def ages(firsts: Flags) -> Ints:
    """Each row's place in its run, from 0, given flags of the rows that open a run."""
    rows = np.arange(len(firsts))
    return np.asarray(rows - np.maximum.accumulate(np.where(firsts, rows, 0)))


def by_action(actions: Ints) -> Iterator[tuple[int, Ints]]:
    """Each action that occurs, and its rows."""
    for action in np.flatnonzero(np.bincount(actions)).tolist():
        yield action, np.flatnonzero(actions == action)


def deal(episodes: Ints, shares: Floats, seed: int) -> Ints:
    """Each row's part, when episodes are shuffled and cut near these growing shares of the rows."""
    sizes, cuts = np.bincount(episodes), np.arange(len(shares))
    if len(sizes) <= len(shares):
        raise ValueError(
            f"The batch has {len(sizes):,} episodes, too few for so many parts; "
            "ask for fewer, or slice it by rows."
        )
    order = np.random.default_rng(seed).permutation(len(sizes))
    middles = (np.cumsum(sizes[order]) - sizes[order] / 2) / len(episodes)
    spare = np.maximum.accumulate(np.searchsorted(middles, shares) - cuts)
    firsts = np.clip(spare, 1, len(sizes) - len(shares)) + cuts  # so that no part is empty
    return np.searchsorted(firsts, np.argsort(order), side="right")[episodes]


def distinct(rows: Array) -> tuple[Ints, Ints]:
    """Where each distinct row first occurs, in sorted order, and each row's place among them."""
    order = np.lexsort(rows.T[::-1])
    opens = np.append(True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1))
    places = np.empty(len(rows), dtype=np.int64)
    places[order] = np.cumsum(opens) - 1
    return order[opens], places


def evenly(rows: Ints, most: int) -> Ints:
    """At most `most` of `rows`, evenly spread."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.int64)]


def group_sums(groups: Ints, values: Array) -> Floats:
    """(m, ...) the sums of (n, ...) values in each group, for groups numbered from 0."""
    columns = [np.bincount(groups, column) for column in values.reshape(len(groups), -1).T]
    return np.stack(columns, axis=1, dtype=np.float64).reshape(-1, *values.shape[1:])


def sample(rows: Array, most: int) -> Array:
    """At most `most` of `rows`, drawn at random but the same each time, in their order."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
