"""Correcting a learned model's rewards by its errors on the nearest logged transitions.

Networks shrink rewards towards their mean. That hardly changes which action is best, but over a
horizon it adds up in a return. This is the bias-corrected matching of Abadie and Imbens (2011).
Over a horizon states also drift, so they are held to the equations that all logged ones obey.
"""

from collections.abc import Callable
from typing import Self

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.data.grouping import evenly
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.constraints import find_constraints
from minmax_agent.models.ensemble import Ensemble
from minmax_agent.models.learned import Expectation, LearnedModel
from minmax_agent.models.neighbourhoods import Neighbourhoods, pair_keys
from minmax_agent.models.support import Support
from minmax_agent.models.units import Transitions

_MATCHES = 8  # at most: more would predict noisy rewards better, but leave the shrinkage in
_TRIALS = 2000


class Matched(LearnedModel):
    """The ensemble as evaluation rolls out in it."""

    def __init__(
        self,
        logged: Transitions,
        support: Support,
        ensemble: Ensemble,
        features: Callable[[Array], Floats],
    ) -> None:
        super().__init__(logged, support, ensemble, features)
        self._constraints, self._judges = find_constraints(logged.points), True
        # A step that a wall holds, or that overshoots as logged ones do, has not left the data.
        usual = self.means(logged.points, logged.actions)[0][~logged.ended]
        low, high = np.vstack([usual, self._low]).min(0), np.vstack([usual, self._high]).max(0)
        self._low = np.where(np.isfinite(self._walls.low), -np.inf, low)
        self._high = np.where(np.isfinite(self._walls.high), np.inf, high)

    def variant(self, number: int, logged: Transitions) -> Self:
        """One member, with its errors on these rows alone. It gives no risks, to save time."""
        members = self.members()
        member = members[number % len(members)]
        member._learn_errors(logged, member.moments(logged.points, logged.actions))
        member._judges = False
        return member

    def _index_errors(self, logged: Transitions, reward_errors: Floats) -> None:
        keys = self._keys(logged.points, logged.actions)
        self._matches = Neighbourhoods(
            keys, reward_errors[:, None], _best_size(keys, reward_errors)
        )

    def _reward_bias(self, states: Floats, actions: Array) -> Floats:
        return self._matches.mean(*self._matches.around(self._keys(states, actions)))[:, 0]

    def _risks(self, states: Floats, actions: Array, expected: Expectation) -> Floats:
        return super()._risks(states, actions, expected) if self._judges else np.zeros(len(states))

    def _possible(self, arrivals: Floats) -> Floats:
        return np.asarray(self._constraints.project(super()._possible(arrivals)))

    def _keys(self, points: Floats, actions: Array) -> Floats:
        return pair_keys(points, actions if actions.ndim == 1 else self._features(actions))


def _best_size(keys: Floats, errors: Floats) -> int:
    """How many of a row's nearest others best predict its error: few, where that is no noise."""
    trials = evenly(np.arange(len(keys)), _TRIALS)
    near = nearest(build_tree(keys), keys[trials], _MATCHES + 1)[1]
    others = np.take_along_axis(near, np.argsort(near == trials[:, None], kind="stable"), 1)[:, :-1]
    means = errors[others].cumsum(axis=1) / np.arange(1, others.shape[1] + 1)
    return 1 + int(((means - errors[trials, None]) ** 2).sum(axis=0).argmin()) if means.size else 1
