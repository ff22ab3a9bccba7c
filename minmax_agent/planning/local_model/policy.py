"""The policy that the default agent plays, in standard units."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.models.effects import action_features
from minmax_agent.models.ensemble import Ensemble
from minmax_agent.models.imitation import Imitation
from minmax_agent.models.legality import Legality
from minmax_agent.planning.local_model.values import QTable

_CHUNK = 512  # pairs of a state and an action


class Policy(NamedTuple):
    """Among the legal actions, plays the `imitation`'s if there is one, else the most valuable.

    With an `ensemble`, the table holds the values less the immediate rewards, which the networks
    give more sharply than any nodes can.
    """

    table: QTable
    legality: Legality | None = None
    imitation: Imitation | None = None
    ensemble: Ensemble | None = None

    def sharpened(self, ensemble: Ensemble | None) -> "Policy":
        """Take the rewards out of the table, and leave them to the `ensemble`."""
        if ensemble is None:
            return self
        table = self.table
        values = table.values - _rewards(ensemble, table.nodes, table.values.shape[-1])
        return self._replace(table=table._replace(values=values), ensemble=ensemble)

    def act(self, points: Floats, steps_left: Ints | None) -> Ints:
        if self.imitation is not None:
            return imitated(self.imitation, self.legality, points)
        actions: Ints = self.q_values(points, steps_left).argmax(axis=1)
        return actions

    def q_values(self, points: Floats, steps_left: Ints | None) -> Floats:
        """Values are lowered where they would rank an action above the one that is played."""
        values = self.table.q_values(points, steps_left)
        if self.ensemble is not None:
            values += _rewards(self.ensemble, points, values.shape[1])
        if self.imitation is not None:
            rows, played = np.arange(len(points)), self.act(points, None)
            chances, own = self.imitation.chances(points), values[rows, played, None]
            shortfalls = (chances.max(axis=1, keepdims=True) - chances + 1e-6) * (1 + np.abs(own))
            values = np.minimum(values, own - 1e-3 * shortfalls)
            values[rows, played] = own[:, 0]
        return (
            values if self.legality is None else _legal_first(values, self.legality.allowed(points))
        )


def imitated(imitation: Imitation, legality: Legality | None, points: Floats) -> Ints:
    """(n,) the legal actions that the logging policy is likeliest to play."""
    logits = imitation.logits(points)
    if legality is not None:
        logits[~legality.allowed(points)] = -np.inf
    actions: Ints = logits.argmax(axis=1)
    return actions


def _legal_first(values: Floats, allowed: Flags) -> Floats:
    """Shift the forbidden actions' values below the others', and keep their order."""
    least = values.min(axis=1, keepdims=True, where=allowed, initial=np.inf)
    most = values.max(axis=1, keepdims=True, where=~allowed, initial=-np.inf)
    shifted: Floats = values - ~allowed * np.maximum(most - least + 1e-3 * (1 + np.abs(least)), 0)
    return shifted


def _rewards(ensemble: Ensemble, points: Floats, count: int) -> Floats:
    """(n, count) the expected reward of each action."""
    rewards, size = np.empty((len(points), count)), max(_CHUNK // count, 1)
    features = action_features(np.arange(count), count, ensemble.effects)
    for start in range(0, len(points), size):
        part = points[start : start + size]
        each = ensemble.predict(part.repeat(count, axis=0), np.tile(features, (len(part), 1)))
        rewards[start : start + size] = each.rewards.mean(axis=0).reshape(-1, count)
    return rewards
