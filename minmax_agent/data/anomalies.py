"""The rows of a batch that look wrong. These are hints, and no proof."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import sample

_FITTED = 20_000  # rows to which the model of moves is fitted
_PAIR_CELLS = 100_000  # rows × coordinates of one action that are searched for noise
_STEEP = 10  # times the usual, from which a pair or a move is an anomaly
_EDGE = 0.1  # the share of a coordinate's range that counts as its edge
_TURNS = (2 * np.pi, 360)
_QUADRATIC_WIDTH = 8  # above it, the model of moves is linear


class ActionRows(NamedTuple):
    """The rows of one action, or all rows if actions are continuous, in standard deviations."""

    rows: Ints
    inputs: Floats  # the state, then a continuous action
    moves: Floats  # to the next state, the short way round an angle
    next_states: Floats


def short_moves(batch: Batch) -> Floats:
    """(n, d) moves, the short way round where a coordinate wraps; none among labels.

    A jump from one edge to the other is a wrap, unless all episodes start at the edge reached.
    """
    states, following = batch.observations.astype(np.float64), batch.next_observations
    low = np.fmin(states, following).min(axis=0)
    span = np.fmax(states, following).max(axis=0) - low
    moves, starts = following - states, states[batch.episode_starts] - low
    turn = np.isclose(span[:, None], _TURNS, rtol=0.03).any(axis=1)
    down = (moves < -span / 2) & (turn | (starts.max(axis=0) > _EDGE * span))
    up = (moves > span / 2) & (turn | (starts.min(axis=0) < (1 - _EDGE) * span))
    # Where such jumps are the rule, the coordinate just has large moves.
    rare = (down | up).mean(axis=0) < 0.25
    return np.asarray((moves + span * rare * (1.0 * down - up)) * ~batch.discrete_coordinates)


def missed_ends(action: ActionRows, unmarked: Flags, starts: KDTree, held: Flags) -> Ints:
    """Rows whose move no smooth model of the others explains, and which land near a start.

    `held` flags the coordinates that seldom move.
    """
    rows, states, moves, following = (column[unmarked] for column in action)
    # A goal or a set point stays put until it jumps. A reset also moves the other coordinates.
    moves = moves if held.all() else moves * ~held
    first, second = np.triu_indices(states.shape[1] * (states.shape[1] <= _QUADRATIC_WIDTH))
    terms = [np.ones((len(rows), 1)), states, states[:, first] * states[:, second]]
    design = np.hstack(terms[: 2 + (len(rows) > 10 * len(first))])
    lengths = np.linalg.norm(moves, axis=1)
    if len(rows) <= 2 * design.shape[1]:
        return action.rows[:0]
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
    jumps = np.linalg.norm(following[odd] - states[odd, : moves.shape[1]], axis=1)
    return np.asarray(rows[odd[starts.query(following[odd])[0] < jumps / 2]])


def steep_pairs(
    action: ActionRows, batch: Batch, jumps: Ints, blur: float, reward_blur: float
) -> list[tuple[float, int, int]]:
    """Nearest pairs whose outcomes differ far more than usual, each after minus its steepness.

    Rounding makes distances below `blur`, and differences below `reward_blur`, meaningless.
    """
    sound = np.flatnonzero(~np.isin(action.rows, jumps))
    chosen = sample(sound, max(2, _PAIR_CELLS // batch.width))
    if len(chosen) < 2:
        return []
    states, own = action.inputs[chosen], np.arange(len(chosen))
    # Equal states pair with the first of them; a tree of many equal points is slow.
    _, firsts, same = np.unique(states, axis=0, return_index=True, return_inverse=True)
    partners = firsts[same]
    if len(firsts) > 1:
        nearest = KDTree(states[firsts]).query(states[firsts], k=2, eps=1)[1][:, 1]
        partners = np.where(partners == own, firsts[nearest][same], partners)
    rows, moves = action.rows[chosen], action.moves[chosen]
    following = np.where(
        batch.discrete_coordinates, action.next_states[chosen], states[:, : batch.width] + moves
    )
    apart = np.linalg.norm(states - states[partners], axis=1)
    outcomes = np.nan_to_num(np.linalg.norm(following - following[partners], axis=1))
    rewards = batch.rewards[rows].astype(np.float64)
    unequal = (apart == 0) & ~np.isclose(rewards, rewards[partners], atol=_STEEP * reward_blur)
    slopes = np.where(unequal, np.inf, outcomes / np.maximum(apart, blur))
    usual = max(1.0, np.median(slopes[apart > 0])) if apart.any() else 1.0
    steep = np.flatnonzero(slopes > _STEEP * usual)
    ends = np.sort([rows[steep], rows[partners[steep]]], axis=0).tolist()
    return list(set(zip((-slopes[steep]).tolist(), *ends, strict=True)))
