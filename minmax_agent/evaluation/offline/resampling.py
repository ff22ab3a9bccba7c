"""The models that evaluation rolls out in: that of the whole batch, and those of its halves."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.evaluation.offline.matching import Matched
from minmax_agent.evaluation.offline.repeats import Repeats
from minmax_agent.evaluation.offline.targets import whole_coordinates
from minmax_agent.models.choice import choose_model
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.folds import episode_folds
from minmax_agent.models.protocol import BranchingModel, Model, Outcome
from minmax_agent.runtime.threads import run_each


class Half(NamedTuple):
    """About half of the batch's episodes."""

    rows: Flags  # (n,) in the whole batch
    batch: Batch
    model: Model


class Models:
    """The default agent's choice of model for one batch. It serves any number of policies.

    Attributes:
        halves: two, each of which holds the episodes that the other lacks.
        learned: whether they are networks.
        random: whether the system seems to have randomness of its own.
    """

    def __init__(self, batch: Batch, seed: int) -> None:
        self._batch, self._seed = batch, seed
        self.fitted, self.repeats = choose_model(batch, seed).model, Repeats(batch)
        self.learned = self.fitted.ensemble is not None
        self._standard = _standard(self.fitted)
        self.whole = self._in_space(self.fitted.using(self._standard))
        self.random = self.repeats.noisy or self.learned
        first = self._split(0)
        self.halves = run_each(self._half, [first, ~first])
        self._resampled = [half.model for half in self.halves]

    def variants(self, count: int) -> list[Model]:
        """The models of `count` halves, whose spread is the model's error.

        Each further half has a split of its own, since the two of one mirror each other.
        """
        self._resampled += run_each(self._variant, range(len(self._resampled), count))
        return self._resampled[:count]

    def _variant(self, number: int) -> Model:
        """Networks are slow to train, so a member stands in for the ensemble of a further half."""
        rows = self._split(number)
        if not isinstance(self._standard, Matched):
            return self._half(rows).model
        member = self._standard.variant(number, self.fitted.logged.take(self._kept(rows)))
        return self._in_space(self.fitted.using(member))

    def _split(self, number: int) -> Flags:
        rng = np.random.default_rng([self._seed, number])
        return np.asarray(episode_folds(self._batch.episode_starts, 2, rng) == 0)

    def _half(self, rows: Flags) -> Half:
        kept = self._kept(rows)
        model = self.fitted.refit(kept, self._seed)
        return Half(rows, self._batch[kept], self._in_space(model.using(_standard(model))))

    def _kept(self, rows: Flags) -> Ints:
        """A half borrows one row of each action that it lacks, so that all have the same labels."""
        actions = self._batch.action_groups
        examples = np.unique(actions, return_index=True)[1]
        lacking = np.bincount(actions[rows], minlength=len(examples)) == 0
        return np.union1d(np.flatnonzero(rows), examples[lacking])

    def _in_space(self, model: FittedModel) -> Model:
        batch = self._batch
        states = np.vstack([batch.observations, batch.next_observations[~batch.terminated]])
        labels = batch.discrete_coordinates
        limits = np.where(labels, [states.min(axis=0), states.max(axis=0)], [[-np.inf], [np.inf]])
        return _InSpace(model, whole_coordinates(batch), limits)


def _standard(model: FittedModel) -> BranchingModel:
    if model.ensemble is None:
        return model.standard
    return Matched(model.logged, model.support, model.ensemble, model.features)


class _InSpace(NamedTuple):
    """A model whose next states keep whole numbers whole, and labels within the logged ones."""

    model: Model
    whole: Flags  # (d,)
    limits: Floats  # (2, d)

    def step(self, states: Floats, actions: Array, draws: Floats | None = None) -> Outcome:
        outcome = self.model.step(states, actions, draws)
        if not self.whole.any():
            return outcome
        reached = np.where(self.whole, np.rint(outcome.next_states), outcome.next_states)
        return outcome._replace(next_states=np.clip(reached, *self.limits))
