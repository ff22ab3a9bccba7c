"""Which coordinates of the state matter, so that distances can leave out the others.

Each *target* (a coordinate's move, the reward, the end, the logged action) is regressed stepwise on
*terms* in one or two inputs. A term that passes a strict test links its inputs to the target. A
coordinate matters if links lead from it to the action, the reward or the end. That keeps what the
action moves even where no logged reward depends on it, such as the position of CartPole's cart.
"""

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.data.grouping import evenly
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.terms import affordable_rows, critical_square, make_terms, standardised
from minmax_agent.models.units import Transitions

_FEWEST_ROWS = 200  # below these, finding no link proves too little
_FEWEST_CHANGES = 30  # the same, for the rows in which a coordinate leaves its median
_BLOCKS = 100  # of consecutive rows, which the tests take as independent of each other
_LEAST_SHARE = 1e-3  # of a target's variance that a term must explain
_DOMINANT = 0.2  # the share above which a term is judged by the errors that it leaves
_MOST_TERMS = 24  # for one target
_NEIGHBOURS = 8
_TRIALS = 2000


def relevant_columns(logged: Transitions) -> Flags:
    """(d,) which coordinates to keep: at least one. The `actions` are (n, a) features."""
    count, width = logged.points.shape
    if count < _FEWEST_ROWS or width == 1:
        return np.ones(width, dtype=bool)
    logged = logged.take(affordable_rows(count, width, logged.actions.shape[1]))
    kept = _linked(logged)
    kept |= (logged.points != np.median(logged.points, axis=0)).sum(axis=0) < _FEWEST_CHANGES
    for column in np.flatnonzero(~kept).tolist():
        kept[column] = _helps_neighbours(logged, kept, column)
    kept[0] |= not kept.any()
    return kept


def _linked(logged: Transitions) -> Flags:
    """Search outwards from the action. Nodes are the coordinates, then action, reward and end."""
    points, features, rewards, arrivals, ended = logged
    width, everywhere = points.shape[1], np.ones(len(points), dtype=bool)
    terms, inputs = make_terms(_tamed(points), features)
    ranks = np.searchsorted(np.sort(rewards), rewards)  # so that a few large rewards hide nothing
    of_state = np.flatnonzero(inputs.max(axis=1) < width)
    questions = [
        (list(range(width)), _tamed(arrivals - points), ~ended, np.arange(len(terms))),
        ([width] * 3, np.column_stack([rewards, ranks, ended]), everywhere, np.arange(len(terms))),
        ([width] * features.shape[1], features, everywhere, of_state),
    ]
    groups = np.arange(width + 1)
    for nodes, targets, rows, usable in questions:
        if rows.sum() < _BLOCKS or (groups == groups[width]).all():
            continue
        candidates = standardised(terms[usable][:, rows])
        strictness = critical_square(len(terms) * (width + 3 + features.shape[1]))
        for node, target in zip(nodes, standardised(targets[rows].T), strict=True):
            if (groups == groups[width]).all():
                break
            used = inputs[usable[_stepwise(candidates, target, strictness)]]
            groups[np.isin(groups, groups[used])] = groups[node]
    linked: Flags = groups[:width] == groups[width]
    return linked


def _stepwise(terms: Floats, target: Floats, strictness: float) -> Ints:
    """The terms that forward selection takes, among (t, n) standardised ones.

    A term's squared z-score must reach `strictness`. Its variance comes from sums over blocks of
    rows, so that two series that merely drift do not pass.
    """
    blocks = np.linspace(0, len(target), _BLOCKS, endpoint=False).astype(np.int64)
    basis = np.empty((0, len(target)), dtype=np.float32)
    lengths, products = np.ones(len(terms)), terms @ target  # of the parts outside the basis
    chosen: list[int] = []
    for _ in range(_MOST_TERMS):
        gains = np.where(lengths > 1e-3, products**2 / np.maximum(lengths, 1e-3), 0)
        best = int(gains.argmax())
        if gains[best] < max(_LEAST_SHARE, strictness * (target @ target) / len(target) / 2):
            break
        direction = terms[best] - (basis @ terms[best]) @ basis
        direction /= np.linalg.norm(direction)
        sums = np.add.reduceat(direction * target, blocks)
        fit = sums.sum()
        if fit**2 > _DOMINANT * (target @ target):  # or a few wild blocks would hide an exact law
            sums = np.add.reduceat(direction * (target - fit * direction), blocks)
        if fit**2 < strictness * (sums @ sums):
            lengths[best] = 0
            continue
        chosen.append(best)
        basis, overlaps = np.vstack([basis, direction]), terms @ direction
        target = target - fit * direction
        lengths, products = lengths - overlaps**2, products - fit * overlaps
    return np.array(chosen, dtype=np.int64)


def _helps_neighbours(logged: Transitions, kept: Flags, column: int) -> bool:
    """Whether neighbours predict held-out rewards and ends better with `column` than without.

    This finds rare ends and rugged rewards, which the terms miss.
    """
    points, features, rewards, _, ended = logged
    tests = (np.arange(len(points)) * 10 // len(points)) % 2 == 1
    trials = evenly(np.flatnonzero(tests), _TRIALS)
    targets = standardised(np.array([rewards, ended])).T
    errors = []
    for columns in kept, kept | (np.arange(len(kept)) == column):
        keys = np.column_stack([points[:, columns], features])
        near = nearest(build_tree(keys[~tests]), keys[trials], _NEIGHBOURS)[1]
        errors.append(((targets[~tests][near].mean(axis=1) - targets[trials]) ** 2).sum(axis=1))
    gains = errors[0] - errors[1]
    return bool(gains.sum() > max(2.5 * np.sqrt(gains @ gains), 0.2 * errors[0].sum()))


def _tamed(values: Floats) -> Floats:
    """Each column clipped to all but its most extreme thousandth."""
    tamed: Floats = values.clip(*np.quantile(values, [0.001, 0.999], axis=0, method="nearest"))
    return tamed
