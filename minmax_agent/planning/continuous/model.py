"""The ensemble of a batch with `Box` actions, and the effort that the batch is worth."""

from functools import cached_property

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.models.effort import Effort
from minmax_agent.models.ensemble import fit_ensemble
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.folds import episode_folds
from minmax_agent.models.relevance import relevant_columns
from minmax_agent.models.units import MAX_WIDTH, Transitions, standard_units
from minmax_agent.planning.continuous.drift import needed_columns

TEACHERS, JUDGES = 3, 2  # members that policies are trained in, and that they never meet
FOLDS = 10


class BoxModel(FittedModel):
    """Scales each coordinate's logged range of actions to ±1, however wide their space is."""

    @cached_property
    def _range(self) -> tuple[Floats, Floats]:
        low, high = self.batch.actions.min(axis=0), self.batch.actions.max(axis=0)
        return (low + high) / 2, (high - low) / 2

    def features(self, actions: Array) -> Floats:
        middle, half = self._range
        scaled: Floats = (actions - middle) / np.where(half > 0, half, 1)
        return scaled

    def actions(self, features: Floats) -> Floats:
        """The inverse of `features`."""
        middle, half = self._range
        return middle + half * features

    @cached_property
    def scaled(self) -> Transitions:
        return self.logged._replace(actions=self.features(self.logged.actions))


def fit_model(batch: Batch, seed: int) -> BoxModel:
    """An ensemble over the columns that matter. The judges learn from rows that no teacher sees."""

    def keeping(columns: Ints | None) -> BoxModel:
        return BoxModel(batch, standard_units(batch, columns, ordered=True))

    model = keeping(None)
    folds = episode_folds(model.episode_starts, FOLDS, np.random.default_rng(seed))
    if len(model.units.columns) <= MAX_WIDTH:  # the test for links is slow past that
        model = keeping(model.units.columns[relevant_columns(model.scaled)])
    model = keeping(model.units.columns[needed_columns(model.scaled, folds < 2, seed)])
    held_out = folds == np.repeat([0, 1], [TEACHERS, JUDGES])[:, None]
    recipes = Effort.of(model.scaled).recipes
    ensemble = fit_ensemble(model.scaled, held_out, seed, members=len(held_out), recipes=recipes)
    return BoxModel(batch, model.units, ensemble)
