"""Model-free Monte Carlo (Fonteneau, Murphy, Wehenkel and Ernst, AISTATS 2010).

From each start, rebuild a few trajectories out of logged transitions. Each step takes the nearest
transition of the policy's action that none of that start's trajectories has used yet.
"""

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import by_action
from minmax_agent.evaluation.offline.targets import Target
from minmax_agent.evaluation.offline.task import EvaluationTask
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.protocol import Outcome
from minmax_agent.models.rollout import estimate_returns
from minmax_agent.models.units import standard_units

_MOST_TRAJECTORIES = 10
_SHARE = 0.05  # of the batch, which one start's trajectories may use up
_FLAGS = 2**26  # for the used transitions of the starts that are rolled out together


def monte_carlo_returns(task: EvaluationTask, target: Target) -> Floats:
    """(n,) estimates, one for each start."""
    batch, count = task.batch, len(task.starts)
    trajectories = int(np.clip(_SHARE * len(batch) / task.steps, 1, _MOST_TRAJECTORIES))
    pool, returns = _Pool(batch), np.zeros(count)
    for origins in np.array_split(np.arange(count), min(count, 1 + count * len(batch) // _FLAGS)):
        pool.refill(len(origins))
        for repeat in range(trajectories):
            actor, starts = target.actor(origins, task.seed + repeat), task.starts[origins]
            returns[origins] += estimate_returns(pool.take, actor, starts, task.weights)
    return returns / trajectories


class _Pool:
    """The transitions, and which of them each rollout has used."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self._units = batch, standard_units(batch)
        points = self._units.points(batch.observations)
        self._rows = [rows for _, rows in by_action(batch.action_indices)]
        self._trees = [build_tree(points[rows]) for rows in self._rows]

    def refill(self, rollouts: int) -> None:
        self._used: Flags = np.zeros((rollouts, len(self._batch)), dtype=bool)

    def take(self, time: int, running: Ints, states: Floats, actions: Ints) -> Outcome:
        points, rows = self._units.points(states), np.empty(len(states), dtype=np.int64)
        for action, own in by_action(actions):
            rows[own] = self._nearest_unused(running[own], points[own], action)
        self._used[running, rows] = True
        batch = self._batch
        columns = batch.next_observations, batch.rewards, batch.terminated
        reached, rewards, ends = (column[rows].astype(np.float64) for column in columns)
        return Outcome.certain(reached, rewards, ends)

    def _nearest_unused(self, running: Ints, points: Floats, action: int) -> Ints:
        """Look ever farther. Once all of an action's are used, the nearest serves again."""
        found, waiting, count = np.empty_like(running), np.arange(len(running)), 8
        while len(waiting):
            rows = self._rows[action][nearest(self._trees[action], points[waiting], count)[1]]
            used = self._used[running[waiting, None], rows]
            found[waiting] = rows[np.arange(len(rows)), used.argmin(axis=1)]
            waiting, count = waiting[used.all(axis=1) & (rows.shape[1] == count)], 4 * count
        return found
