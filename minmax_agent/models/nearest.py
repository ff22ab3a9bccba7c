"""The plainest model of a batch: each step goes as its action's nearest transition did."""

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import by_action
from minmax_agent.geometry.envelope import envelope, raise_cones
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.protocol import Outcome


class NearestModel:
    """A `Model` in the user's units, whose episodes never end.

    Distances are between states divided by `scale`. The share `carry` of a state's offset from
    the nearest transition carries over to the next state.
    """

    def __init__(self, batch: Batch, scale: Floats, carry: float = 1.0) -> None:
        self._batch, self._scale, self._carry = batch, scale, carry
        self._groups = {}
        for action, rows in by_action(batch.action_indices):
            tree = build_tree(batch.observations[rows].astype(np.float64) / scale)
            # Among cones of one height the nearest wins, and ties break as they do in the bounds.
            self._groups[action] = rows[tree.order], raise_cones(tree, np.zeros(len(rows)))

    def step(self, states: Floats, actions: Ints, draws: Floats | None = None) -> Outcome:
        batch, found = self._batch, np.empty(len(states), dtype=np.int64)
        for action, own in by_action(actions):
            rows, cones = self._groups[action]
            found[own] = rows[envelope(cones, 1.0, states[own] / self._scale)[1]]
        moved = batch.next_observations[found] + self._carry * (states - batch.observations[found])
        rewards = batch.rewards[found].astype(np.float64)
        return Outcome.certain(np.where(np.isnan(moved), states, moved), rewards)
