"""What a batch shows of chance: states and actions that it logged more than once."""

import math

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import distinct
from minmax_agent.evaluation.offline.logging_policy import logged_choices
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.units import standard_units

_SAME = 1e-5  # standard units within which two outcomes differ by rounding alone


class Repeats:
    """`noisy` says whether one state and action ever had two outcomes."""

    def __init__(self, batch: Batch) -> None:
        self._units = units = standard_units(batch)
        keys = np.column_stack([logged_choices(batch), units.points(batch.observations)])
        firsts, pairs = distinct(keys)
        reached = np.where(batch.terminated[:, None], batch.observations, batch.next_observations)
        rewards = units.rewards(batch.rewards)
        outcomes = np.column_stack([units.points(reached), rewards, batch.terminated])
        self.noisy = bool(np.abs(outcomes - outcomes[firsts[pairs]]).max() > _SAME)
        if self.noisy:
            self._tree, self._counts = build_tree(keys[firsts]), np.bincount(pairs)
            squares = (rewards - (np.bincount(pairs, rewards) / self._counts)[pairs]) ** 2
            self._spread = units.reward * math.sqrt(squares.sum() / (len(batch) - len(firsts)))

    def unseen(self, states: Floats, actions: Array) -> Floats:
        """(n,) how far an outcome that the log missed may shift each mean reward.

        Resampling cannot show this: three equal samples stay equal.
        """
        if not self.noisy:
            return np.zeros(len(states))
        keys = np.column_stack([actions, self._units.points(states)])
        distances, pairs = nearest(self._tree, keys, 1)
        shifts = 2 * self._spread / (self._counts[pairs[:, 0]] + 1)
        return np.where(distances[:, 0] <= _SAME, shifts, 0.0)
