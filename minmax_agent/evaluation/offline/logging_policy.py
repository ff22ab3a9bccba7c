"""The policy that wrote the log: its own episodes, and a clone of it for anywhere else."""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.evaluation.offline.intervals import FEW_STARTS
from minmax_agent.evaluation.offline.task import EvaluationTask
from minmax_agent.models.neighbourhoods import Neighbourhoods
from minmax_agent.models.rollout import Actor
from minmax_agent.models.units import Units

_NEIGHBOURS = 8  # fewer blur a sharp controller less; more keep a random one random
_UNFINISHED = 0.02  # the share of episodes that may stop short, as a log's last one does


class Clone:
    """A `Target` that plays the action of a row drawn from those logged nearest to the state."""

    samples = True

    def __init__(self, batch: Batch, units: Units) -> None:
        self._units, self._continuous = units, batch.continuous
        actions = batch.choices.reshape(len(batch), -1)
        self._actions = Neighbourhoods(units.points(batch.observations), actions, _NEIGHBOURS)

    def actor(self, origins: Ints, seed: int) -> Actor:
        def act(time: int, rows: Ints, states: Floats) -> Array:
            draws = np.random.default_rng([seed, time]).random(len(origins))[rows]
            actions = self._actions.draw(*self._actions.around(self._units.points(states)), draws)
            return actions if self._continuous else actions[:, 0]

        return act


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
