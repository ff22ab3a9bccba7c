"""The model of a batch that planning and evaluation share, put together from its parts."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.models.counts import Counts
from minmax_agent.models.effects import action_effects, action_features, are_rare
from minmax_agent.models.effort import Effort
from minmax_agent.models.ensemble import Ensemble, Recipe, fit_ensemble
from minmax_agent.models.folds import FOLDS, episode_folds
from minmax_agent.models.kriging.model import KrigingModel
from minmax_agent.models.learned import LearnedModel
from minmax_agent.models.protocol import BranchingModel, Outcome
from minmax_agent.models.sensors import denoised
from minmax_agent.models.support import Support
from minmax_agent.models.units import Transitions, Units, is_discrete, standard_units

_STEPS = 2000, 8000  # of an ensemble's training: the fewest and the most
_ROWS_PER_STEP = 20
_ROUGH = Recipe(1000), Recipe(100)  # enough to denoise readings, which needs no rewards


class FittedModel:
    """A `Model` in the user's units: the local one or the table of counts, or else an `ensemble`.

    Its parts work in standard `units`, and are built on first use. `choice.choose_model` picks
    the units and the kind.

    Attributes:
        logged: the transitions that it rests on: the batch's `rows`, by default all.
        episode_starts: which of those open an episode.
    """

    def __init__(
        self,
        batch: Batch,
        units: Units | None = None,
        ensemble: Ensemble | None = None,
        rows: Ints | None = None,
    ) -> None:
        self.batch, self.units, self.ensemble = batch, units or standard_units(batch), ensemble
        self.rows = np.arange(len(batch)) if rows is None else rows
        self.action_count = 1 if batch.continuous else len(batch.labels)
        self.logged = self.units.transitions(batch).take(self.rows)
        self.episode_starts = batch.episode_starts[self.rows] | (
            np.diff(self.rows, prepend=-2) != 1
        )

    @property
    def kind(self) -> str:
        if self.ensemble is not None:
            return "ensemble"
        return "counts" if is_discrete(self.batch) else "local"

    @cached_property
    def ignored(self) -> Ints:
        """The observations' columns that vary and that no prediction uses."""
        return np.setdiff1d(standard_units(self.batch).columns, self.units.columns)

    @property
    def noisy_sensors(self) -> Ints:
        """The observations' columns whose noise is in the readings, and not in the system."""
        if self.ensemble is None or not isinstance(self.standard, LearnedModel):
            return np.empty(0, dtype=np.int64)
        return self.units.columns[self.standard.noisy_sensors]

    @cached_property
    def support(self) -> Support:
        """For `Box` actions, that of the states alone."""
        actions = self.batch.action_groups[self.rows]
        return Support(self.logged.points, actions, self.action_count, self.kind == "counts")

    @cached_property
    def standard(self) -> BranchingModel:
        """The model in standard units. Without an ensemble, it replays what was logged."""
        if self.ensemble is not None:
            return LearnedModel(self.logged, self.support, self.ensemble, self.features)
        return Counts(self.logged, KrigingModel(self.logged, self.support))

    @cached_property
    def effects(self) -> Floats | None:
        """(m, a) what networks take in place of one input for each action, if anything."""
        if self.ensemble is not None:
            return self.ensemble.effects
        rare = are_rare(self.logged, self.action_count)
        return action_effects(self.logged, self.action_count) if rare else None

    def features(self, actions: Array) -> Floats:
        """(n, a) actions as networks take them. A `Box` is scaled to ±1."""
        if not self.batch.continuous:
            return action_features(actions, self.action_count, self.effects)
        low, high = self.batch.action_bounds
        scaled: Floats = (2 * actions - low - high) / np.where(high > low, high - low, 1)
        return scaled

    def folds(self, seed: int) -> Ints:
        return episode_folds(self.episode_starts, FOLDS, np.random.default_rng(seed))

    def with_ensemble(
        self, seed: int, logged: Transitions | None = None, rough: bool = False
    ) -> Self:
        """With a newly trained ensemble, whose member k holds out fold k."""
        logged, held_out = logged or self.logged, self.folds(seed) == np.arange(FOLDS)[:, None]
        steps = int(np.clip(len(self.rows) // _ROWS_PER_STEP, *_STEPS))
        featured = logged._replace(actions=self.features(logged.actions))
        recipes = Effort.of(featured).recipes if self.batch.continuous else None
        recipes = _ROUGH if rough else recipes
        ensemble = fit_ensemble(
            featured, held_out, seed, members=FOLDS, steps=steps, recipes=recipes
        )
        return type(self)(
            self.batch, self.units, ensemble._replace(effects=self.effects), self.rows
        )

    def without_sensor_bias(self, sensors: Ints, seed: int) -> Self:
        """With an ensemble trained again, on this one's predictions of the noisy `sensors`."""
        expected = self.standard.means(self.logged.points, self.logged.actions)[0]
        noisy = np.isin(self.units.columns, sensors)
        return self.with_ensemble(seed, denoised(self.logged, expected, noisy))

    def refit(self, rows: Flags | Ints, seed: int = 0) -> Self:
        """The same kind of model, with the same units and actions, from some of its rows alone."""
        model = type(self)(self.batch, self.units, None, self.rows[rows])
        if self.ensemble is None:
            return model
        if len(sensors := self.noisy_sensors):
            return model.with_ensemble(seed, rough=True).without_sensor_bias(sensors, seed)
        return model.with_ensemble(seed)

    def members(self) -> list[Self]:
        """Each member of the ensemble as a model of its own. Other kinds have none."""
        if not isinstance(self.standard, LearnedModel):
            return []
        return [self.using(member) for member in self.standard.members()]

    def using(self, standard: BranchingModel) -> Self:
        """A copy that predicts by another model in the same standard units."""
        model = copy(self)
        model.standard = standard
        return model

    def step(self, states: Floats, actions: Array, draws: Floats | None = None) -> Outcome:
        units = self.units
        outcome = self.standard.step(units.points(states), actions, draws)
        next_states = np.array(states, dtype=np.float64)
        next_states[:, units.columns] = units.states(outcome.next_states)
        if len(self.ignored):  # they go on as in the log, since a policy may read them
            slopes, rests = self._autoregression
            picks = 0 if draws is None else (draws * 1009 % 1 * len(rests)).astype(np.int64)
            next_states[:, self.ignored] = slopes * states[:, self.ignored] + rests[picks]
        return outcome._replace(
            next_states=next_states,
            rewards=units.reward * outcome.rewards,
            reward_errors=units.reward * outcome.reward_errors,
            penalties=units.reward * outcome.penalties,
        )

    @cached_property
    def _autoregression(self) -> tuple[Floats, Floats]:
        """Each ignored column's slope on its last value, and what that leaves in each row."""
        rows = self.rows[~self.logged.ended]
        if len(rows) == 0:
            return np.ones(len(self.ignored)), np.zeros((1, len(self.ignored)))
        now, then = (
            states[np.ix_(rows, self.ignored)].astype(np.float64)
            for states in (self.batch.observations, self.batch.next_observations)
        )
        centred = now - now.mean(axis=0)
        slopes = (centred * then).sum(axis=0) / np.maximum((centred**2).sum(axis=0), 1e-300)
        return slopes, then - slopes * now
