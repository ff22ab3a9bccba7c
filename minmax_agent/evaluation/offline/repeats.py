"""What a batch shows of chance: states and actions that it logged more than once."""

import math

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import distinct
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.units import standard_units

_SAME = 1e-5  # standard units within which two outcomes differ by rounding alone


class Repeats:
    """The logged pairs of a state and an action.

    Attributes:
        noisy: whether one pair ever had two outcomes.
        unseen: then, for each pair whose rewards were all equal, how far one that the log missed
            may shift their mean. Resampling cannot show this: three equal samples stay equal.
    """

    def __init__(self, batch: Batch) -> None:
        self._units = units = standard_units(batch)
        keys = np.column_stack([batch.choices, units.points(batch.observations)])
        firsts, pairs = distinct(keys)
        reached = np.where(batch.terminated[:, None], batch.observations, batch.next_observations)
        rewards = units.rewards(batch.rewards)
        outcomes = np.column_stack([units.points(reached), rewards, batch.terminated])
        self.noisy = bool(np.abs(outcomes - outcomes[firsts[pairs]]).max() > _SAME)
        self.unseen = np.empty(0)
        if self.noisy:
            counts = np.bincount(pairs)
            squares = (rewards - (np.bincount(pairs, rewards) / counts)[pairs]) ** 2
            spread = units.reward * math.sqrt(squares.sum() / (len(batch) - len(firsts)))
            self.unseen = (np.bincount(pairs, squares) <= _SAME**2) * 2 * spread / (counts + 1)
            self._tree = build_tree(keys[firsts])

    def count(self, uses: Floats, states: Floats, actions: Array, weights: Floats) -> None:
        """Add the (n,) `weights` of the steps that meet a logged pair to that pair's `uses`."""
        if self.unseen.any():
            keys = np.column_stack([actions, self._units.points(states)])
            distances, pairs = nearest(self._tree, keys, 1)
            np.add.at(uses, pairs[:, 0], weights * (distances[:, 0] <= _SAME))
