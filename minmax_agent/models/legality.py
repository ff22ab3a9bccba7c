"""Which actions are allowed in a state, as far as the log shows.

A *rule* forbids an action while one coordinate lies in an interval. It is inferred where the log
never allowed the action there (without masks: never took it), in so many rows that chance cannot
explain that. Logged states also keep their own masks. Without masks, if states lie on a lattice
and the log shows any restriction, a logged state allows only the actions that were tried in it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.data.grouping import distinct
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import Tree, build_tree
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.support import lattice_values

_MISSED = 20  # the tries that an interval must lack for a rule: chance does that once in e^20
_BUSY = 4  # visits to a state, per action
_BINS = 16  # of a coordinate's range, among which an action's lowest rate is found


class Legality(NamedTuple):
    rules: Floats  # (r, 4) action, coordinate, and the ends of the closed interval
    states: Floats  # (k, d) points with masks of their own
    masks: Flags  # (k, m)
    tree: Tree | None  # of the states

    @classmethod
    def of(cls, rules: Floats, states: Floats, masks: Flags) -> "Legality":
        return cls(rules, states, masks, build_tree(states) if len(states) else None)

    def by_rules(self, points: Floats) -> Flags:
        """(n, m) the actions that no rule forbids."""
        allowed = np.ones((len(points), self.masks.shape[1]), dtype=bool)
        for action, column, low, high in self.rules.tolist():
            values = points[:, int(column)]
            allowed[:, int(action)] &= (values < low) | (values > high)
        return allowed

    def allowed(self, points: Floats) -> Flags:
        """(n, m) flags, with at least one true in each row."""
        allowed = self.by_rules(points)
        if self.tree is not None:
            distances, rows = nearest(self.tree, points, 1)
            allowed = np.where(distances == 0, self.masks[rows[:, 0]], allowed)
        allowed |= ~allowed.any(axis=1, keepdims=True)
        return allowed


def find_legality(model: FittedModel) -> Legality | None:
    """None if the log shows no restriction."""
    batch, (points, actions, _, arrivals, ended) = model.batch, model.logged
    masks, following = batch.action_masks, batch.next_action_masks
    if masks is None or following is None:
        flags = actions[:, None] == np.arange(model.action_count)
    else:
        known = ~ended & ~following.all(axis=1)
        points, flags = np.vstack([points, arrivals[known]]), np.vstack([masks, following[known]])
    rules = np.array(list(_rules(points, flags))).reshape(-1, 4)
    if flags.all():
        return None
    if masks is None and not all(len(lattice_values(column)) for column in points.T):
        return Legality.of(rules, points[:0], flags[:0]) if len(rules) else None
    firsts, places = distinct(points)
    counts = np.zeros((len(firsts), model.action_count), dtype=np.int64)
    rows, columns = np.nonzero(flags)
    np.add.at(counts, (places[rows], columns), 1)
    if masks is None and len(rules) == 0 and not _shunned(counts):
        return None
    return Legality.of(rules, points[firsts], counts > 0)


def _shunned(counts: Ints) -> bool:
    """Whether busy states lack actions altogether. Merely rare ones would often come just once."""
    busy = counts[counts.sum(axis=1) >= _BUSY * counts.shape[1]]
    return bool((busy == 0).sum() > 3 * ((busy == 1).sum() + 1))


def _rules(points: Floats, flags: Flags) -> Iterator[tuple[int, int, float, float]]:
    for column, unsorted in enumerate(points.T):
        order = np.argsort(unsorted, kind="stable")
        values, lattice = unsorted[order], lattice_values(unsorted)
        for action, seen in enumerate(flags[order].T):
            taken = values[seen]
            # The rows of the gaps before, between and after the taken values.
            starts = np.append(0, np.searchsorted(values, taken, "right"))
            stops = np.append(np.searchsorted(values, taken), len(values))
            if len(taken) == 0 or (stops - starts).max() < _MISSED:
                continue
            inside = slice(stops[0], starts[-1])
            edges = (
                lattice if len(lattice) else np.quantile(values[inside], np.arange(_BINS) / _BINS)
            )
            bins = np.searchsorted(edges, values[inside], "right")
            hits = np.bincount(bins, seen[inside])
            rate = (hits[hits > 0] / np.bincount(bins)[hits > 0]).min()
            # A few tries overstate the rate, so they must also be too many to miss a gap by chance.
            rows = stops - starts
            missed = np.minimum(rows * rate, -len(taken) * np.log1p(-rows / len(values)))
            for gap in np.flatnonzero(missed >= _MISSED):
                low = values[starts[gap]] if gap > 0 else -np.inf
                yield action, column, low, values[stops[gap] - 1] if gap < len(taken) else np.inf
