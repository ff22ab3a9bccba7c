"""The rows of a batch that look wrong. These are hints, and no proof."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import sample
from minmax_agent.data.rounding import last_decimal

_FITTED = 20_000  # rows to which the model of moves is fitted
_PAIR_CELLS = 100_000  # rows × coordinates of one action that are searched for noise
_STEEP = 10  # times the usual, from which a pair or a move is suspect
_QUADRATIC_WIDTH = 8  # above it, the model of moves is linear


class ActionRows(NamedTuple):
    """The rows of one action, and their states and next states in standard deviations."""

    rows: Ints
    states: Floats
    next_states: Floats


def missed_ends(action: ActionRows, unmarked: Flags, starts: KDTree) -> Ints:
    """Rows whose move no smooth model of the others explains, and which land near a start."""
    rows, states = action.rows[unmarked], action.states[unmarked]
    moves = action.next_states[unmarked] - states
    first, second = np.triu_indices(states.shape[1] * (states.shape[1] <= _QUADRATIC_WIDTH))
    terms = [np.ones((len(rows), 1)), states, states[:, first] * states[:, second]]
    design, lengths = (
        np.hstack(terms[: 2 + (len(rows) > 10 * len(first))]),
        np.linalg.norm(moves, axis=1),
    )
    if len(rows) <= 2 * design.shape[1]:
        return rows[:0]
    misses = lengths
    for _ in range(2):  # each fit leaves out the fifth that the last one missed most
        usual = sample(np.flatnonzero(misses <= np.quantile(misses, 0.8)), _FITTED)
        slopes = np.linalg.lstsq(design[usual], moves[usual])[0]
        misses = np.linalg.norm(moves - design @ slopes, axis=1)
    odd = np.flatnonzero(
        (misses > _STEEP * np.quantile(misses, 0.8))
        & (misses > lengths / 2)
        & (lengths > 2 * np.median(lengths))
    )
    landing = starts.query(states[odd] + moves[odd])[0]
    return np.asarray(rows[odd[landing < lengths[odd] / 2]])


def steep_pairs(
    action: ActionRows, batch: Batch, jumps: Ints, blur: float
) -> list[tuple[float, int, int]]:
    """Nearest pairs whose outcomes differ far more than usual, each after minus its steepness.

    Rounding makes distances below `blur` meaningless.
    """
    sound = np.flatnonzero(~np.isin(action.rows, jumps))
    chosen = sample(sound, max(2, _PAIR_CELLS // batch.width))
    if len(chosen) < 2:
        return []
    states, own = action.states[chosen], np.arange(len(chosen))
    # Equal states pair with the first of them; a tree of many equal points is slow.
    _, firsts, same = np.unique(states, axis=0, return_index=True, return_inverse=True)
    partners = firsts[same]
    if len(firsts) > 1:
        nearest = KDTree(states[firsts]).query(states[firsts], k=2, eps=1)[1][:, 1]
        partners = np.where(partners == own, firsts[nearest][same], partners)
    rows, following = action.rows[chosen], action.next_states[chosen]
    apart = np.linalg.norm(states - states[partners], axis=1)
    outcomes = np.nan_to_num(np.linalg.norm(following - following[partners], axis=1))
    rewards = batch.rewards[rows].astype(np.float64)
    unequal = (apart == 0) & ~np.isclose(
        rewards, rewards[partners], atol=_STEEP * last_decimal(rewards)
    )
    slopes = np.where(unequal, np.inf, outcomes / np.maximum(apart, blur))
    usual = max(1.0, np.median(slopes[apart > 0])) if apart.any() else 1.0
    steep = np.flatnonzero(slopes > _STEEP * usual)
    ends = np.sort([rows[steep], rows[partners[steep]]], axis=0).tolist()
    return list(set(zip((-slopes[steep]).tolist(), *ends, strict=True)))
