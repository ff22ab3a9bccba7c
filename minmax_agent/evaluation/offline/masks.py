"""Which actions are allowed at the states of a roll-out, going by the nearest logged masks."""

from typing import Any

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.data import spaces
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import distinct
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.units import standard_units

_NEIGHBOURS = 4


class LoggedMasks:
    """The masks of a batch that has them, over its labels."""

    def __init__(self, batch: Batch) -> None:
        assert batch.action_masks is not None
        self._batch, self._units = batch, standard_units(batch)
        points = self._units.points(batch.observations)
        firsts = distinct(points)[0]
        self._tree, self._masks = build_tree(points[firsts]), batch.action_masks[firsts]

    def allowed(self, states: Floats) -> Flags:
        """(n, m) the mask of the nearest logged state."""
        return self._masks[nearest(self._tree, self._units.points(states), 1)[1][:, 0]]

    def forbids(self, states: Floats, actions: Ints) -> Flags:
        """(n,) whether the action is masked at this logged state, or at all those around it."""
        distances, rows = nearest(self._tree, self._units.points(states), _NEIGHBOURS)
        masked = ~self._masks[rows, actions[:, None]]
        return np.where(distances[:, 0] == 0, masked[:, 0], masked.all(axis=1))

    def for_policy(self, states: Floats, policy: Any) -> Flags:
        """`allowed`, over the whole action space if it is known, as sb3-contrib takes masks."""
        labels, space = self._batch.labels, self._batch.action_space
        space = getattr(policy, "action_space", None) if space is None else space
        if space is None:
            return self.allowed(states)
        low, high = spaces.limits(space)
        offsets = np.cumsum(np.append(0, high - low + 1)).astype(np.int64)
        places = (labels.reshape(len(labels), -1) - low + offsets[:-1]).astype(np.int64)
        members = np.zeros((len(labels), offsets[-1]), dtype=bool)
        np.put_along_axis(members, places, True, axis=1)
        return np.asarray(self.allowed(states) @ members)
