"""Describing each of many actions by what it does, in a few numbers.

Where each action was logged seldom, networks take these in place of one input for each action.
They train faster, and actions that act alike share their rows. The numbers also show that a
coordinate matters where no one action has the rows to show it.
"""

import numpy as np
from scipy.special import chdtri

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.data.grouping import by_action
from minmax_agent.models.units import Transitions

_FEW_ACTIONS = 8  # that need no description
_ROWS_PER_SLOPE = 10  # of an action, from which networks can learn it by itself
_FALSE_ALARMS = 0.05  # the chance of finding any slopes that differ, where none do
_MOST_SLOPES = 8  # principal components


def are_many(count: int) -> bool:
    return count > _FEW_ACTIONS


def are_rare(logged: Transitions, count: int) -> bool:
    """Whether effects describe the actions better, and in fewer numbers, than an input each."""
    rows, width = logged.points.shape
    return are_many(count) and count > width + 2 and rows < _ROWS_PER_SLOPE * count * (width + 1)


def action_effects(logged: Transitions, count: int) -> Floats:
    """(count, a) each action's effects on the move, the reward and the end, at unit variance.

    They are its intercepts in a linear fit whose slopes all actions share, and then how its own
    slopes differ.
    """
    points, actions, rewards, arrivals, ended = logged
    width, columns = points.shape[1], np.column_stack([points, arrivals - points, rewards, ended])
    columns -= columns.mean(axis=0)
    means, groups = np.zeros((count, columns.shape[1])), dict(by_action(actions))
    for action, own in groups.items():
        means[action] = columns[own].mean(axis=0)
    inputs, targets = np.hsplit(columns - means[actions], [width])
    shared = np.linalg.lstsq(inputs, targets, 1e-6)[0]
    errors, slopes = targets - inputs @ shared, np.zeros((count, *shared.shape))
    for action, own in groups.items():
        products = inputs[own].T @ inputs[own] + width * np.eye(width)
        slopes[action] = np.linalg.solve(products, inputs[own].T @ errors[own])
    differing = slopes[:, _differ(columns[:, :width], errors, list(groups.values()))]
    axes = np.linalg.svd(differing, full_matrices=False)[0][:, :_MOST_SLOPES]
    effects = np.hstack([means[:, width:] - means[:, :width] @ shared, axes])
    return np.asarray(effects / np.maximum(effects[actions].std(axis=0), 1e-6))


def action_features(actions: Ints, count: int, effects: Floats | None = None) -> Floats:
    """(n, a) the `effects` of (n,) actions out of `count`, or else one input for each action."""
    if effects is None:
        return np.asarray(actions[:, None] == np.arange(count), dtype=np.float64)
    return effects[actions]


def _differ(points: Floats, errors: Floats, groups: list[Ints]) -> Flags:
    """(d, c) where slopes differ by action: where point × error agrees among one action's rows."""
    agreement, variance = np.zeros((2, points.shape[1], errors.shape[1]))
    for own in groups:
        sums, squares, fourths = ((points[own] ** k).T @ errors[own] ** k for k in (1, 2, 4))
        agreement += sums**2 - squares
        variance += 2 * np.maximum(squares**2 - fourths, 0)
    count = len(groups)  # the degrees of freedom of a χ², which the agreement nearly is
    limit = (chdtri(count, _FALSE_ALARMS / agreement.size) - count) / np.sqrt(2 * count)
    return np.asarray(agreement > limit * np.sqrt(variance) + 1e-6)
