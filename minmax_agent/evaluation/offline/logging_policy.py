"""The policy that wrote the log: its own episodes, and a clone of it for anywhere else."""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import distinct
from minmax_agent.evaluation.offline.intervals import FEW_STARTS
from minmax_agent.evaluation.offline.task import EvaluationTask
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.rollout import Actor
from minmax_agent.models.units import Units

_NEIGHBOURS = 8  # fewer blur a sharp controller less; more keep a random one random
_UNFINISHED = 0.02  # the share of episodes that may stop short, as a log's last one does


class Clone:
    """A `Target` that plays the action of a row drawn from those logged nearest to the state."""

    samples = True

    def __init__(self, batch: Batch, units: Units) -> None:
        self._units, points = units, units.points(batch.observations)
        firsts, places = distinct(points)
        self._tree, self._counts = build_tree(points[firsts]), np.bincount(places)
        self._ends = np.cumsum(self._counts)
        self._actions = logged_choices(batch)[np.argsort(places, kind="stable")]

    def actor(self, origins: Ints, seed: int) -> Actor:
        def act(time: int, rows: Ints, states: Floats) -> Array:
            near = nearest(self._tree, self._units.points(states), _NEIGHBOURS)[1]
            # A state that recurs brings all of its rows, so it may be the only neighbour.
            totals, each = np.cumsum(self._counts[near], axis=1), np.arange(len(rows))
            last = (totals[:, :-1] < _NEIGHBOURS).sum(axis=1)
            draws = np.random.default_rng([seed, time]).random(len(origins))[rows]
            ranks = (draws * totals[each, last]).astype(np.int64)
            picks = (totals <= ranks[:, None]).sum(axis=1)
            firsts = self._ends[near[each, picks]] - totals[each, picks]
            return np.asarray(self._actions[firsts + ranks])

        return act


def logged_choices(batch: Batch) -> Array:
    """The logged actions, as models take them."""
    return batch.actions if batch.continuous else batch.action_indices


def rows_left(batch: Batch) -> Ints:
    """(n,) how many rows each row's episode has from there on, that row included."""
    ends = np.append(np.flatnonzero(batch.episode_starts)[1:], len(batch))
    return np.asarray(ends[np.cumsum(batch.episode_starts) - 1] - np.arange(len(batch)))


def logged_returns(task: EvaluationTask) -> Floats | None:
    """(n,) what the log earned from each start, if its own episodes answer the task."""
    batch, firsts = task.batch, task.start_rows
    if firsts is None or len(firsts) < FEW_STARTS:
        return None
    lengths = np.minimum(rows_left(batch)[firsts], task.steps)
    whole = (lengths == task.steps) | batch.terminated[firsts + lengths - 1]
    if (~whole).sum() > max(_UNFINISHED * len(firsts), 1):
        return None
    spans = zip(firsts, lengths, strict=True)
    returns = np.array([task.weights[:n] @ batch.rewards[first : first + n] for first, n in spans])
    return np.where(whole, returns, returns[whole].mean())
