"""Correcting a learned model's rewards by its errors on the nearest logged transitions.

Networks shrink rewards towards their mean. That hardly changes which action is best, but over a
horizon it adds up in a return. This is the bias-corrected matching of Abadie and Imbens (2011).
Over a horizon states also drift, so they are held to the equations that all logged ones obey.
"""

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.data.grouping import distinct
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.constraints import find_constraints
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.protocol import Outcome

_NEIGHBOURS = 8  # fewer leave less bias, and more variance
_FAINTEST = 0.01  # standard deviations of noise, below which rewards are not taken to follow it
_APART = 1e3  # a distance between finitely many actions that no two states have


class Matched:
    """A `Model` in the user's units."""

    def __init__(self, model: FittedModel) -> None:
        points, actions, rewards, arrivals, ended = model.logged
        self._model, keys = model, self._keys(model, points, actions)
        expected, paid, _ = model.standard.means(points, actions)
        # What follows the noise in the arrival, as sales follow the stock that left, stays with it.
        noise = (arrivals - expected) * ~ended[:, None]
        ridge = _FAINTEST**2 * len(noise) * np.eye(noise.shape[1])
        self._slopes = np.linalg.solve(noise.T @ noise + ridge, noise.T @ (rewards - paid))
        errors = rewards - paid - noise @ self._slopes
        firsts, places = distinct(keys)
        self._tree, self._counts = build_tree(keys[firsts]), np.bincount(places)
        self._sums, self._constraints = np.bincount(places, errors), find_constraints(points)

    def step(self, states: Floats, actions: Array, draws: Floats | None = None) -> Outcome:
        model = self._model
        points = model.units.points(states)
        near = nearest(self._tree, self._keys(model, points, actions), _NEIGHBOURS)[1]
        # A pair that recurs brings all of its rows, so it may be the only neighbour.
        counts = self._counts[near]
        needed = np.cumsum(counts, axis=1) - counts < _NEIGHBOURS
        errors = (needed * self._sums[near]).sum(axis=1) / (needed * counts).sum(axis=1)
        # The model's own step corrects only glaring errors, which must not count twice.
        expected, paid, ends = model.standard.means(points, actions)
        outcome = model.step(states, actions, draws)
        arrivals = model.units.points(outcome.next_states)
        rewards = paid + errors + (1 - ends) * ((arrivals - expected) @ self._slopes)
        if len(self._constraints.forms):
            held = self._constraints.project(arrivals)
            outcome.next_states[:, model.units.columns] = model.units.states(held)
        return outcome._replace(rewards=model.units.reward * rewards)

    @staticmethod
    def _keys(model: FittedModel, points: Floats, actions: Array) -> Floats:
        continuous = model.batch.continuous
        return np.column_stack(
            [points, model.features(actions) if continuous else _APART * actions]
        )
