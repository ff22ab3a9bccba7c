"""The table of counts: the outcomes of each logged *pair* of a point and an action."""

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.data.grouping import distinct, group_sums
from minmax_agent.models.protocol import Model, Outcome
from minmax_agent.models.units import Transitions


class Counts:
    """A `Model` that replays what followed a logged pair, and asks `fallback` about any other."""

    def __init__(self, logged: Transitions, fallback: Model) -> None:
        self._fallback = fallback
        keys, pairs = np.unique(_keys(logged.points, logged.actions), return_inverse=True)
        self._keys = keys
        firsts, places = distinct(np.column_stack([pairs, logged.ended, logged.arrivals]))
        self._counts = np.bincount(places)  # of each distinct outcome, sorted by pair
        self._cumulative = np.append(0, np.cumsum(self._counts))
        self._bounds = np.searchsorted(pairs[firsts], np.arange(len(keys) + 1))
        means = group_sums(places, logged.rewards) / self._counts
        self._outcomes = Outcome.certain(logged.arrivals[firsts], means, logged.ended[firsts])

    def step(self, states: Floats, actions: Array, draws: Floats | None = None) -> Outcome:
        """A logged pair gives the outcome at the quantile in `draws`, or its median one."""
        pairs = self._pairs(states, actions)
        low, high = (self._cumulative[self._bounds[pairs + side]] for side in (0, 1))
        ranks = low + ((0.5 if draws is None else draws) * (high - low)).astype(np.int64)
        picks = np.where(pairs < 0, -1, np.searchsorted(self._cumulative, ranks, "right") - 1)
        return self._outcome(picks, states, actions, draws)

    def branches(
        self, states: Floats, actions: Array, draws: Floats | None
    ) -> tuple[Ints, Floats, Outcome]:
        """All logged outcomes of each state and action, or one prediction where there is none."""
        pairs = self._pairs(states, actions)
        sizes = np.where(pairs < 0, 1, np.diff(self._bounds)[pairs])
        owners = np.repeat(np.arange(len(pairs)), sizes)
        ranks = np.arange(len(owners)) - (np.cumsum(sizes) - sizes)[owners]
        picks = np.where(pairs[owners] < 0, -1, self._bounds[pairs[owners]] + ranks)
        own = None if draws is None else draws[owners]
        outcome = self._outcome(picks, states[owners], actions[owners], own)
        return owners, np.where(picks < 0, 1.0, self._counts[picks]), outcome

    def means(self, states: Floats, actions: Array) -> tuple[Floats, Floats, Floats]:
        owners, counts, (arrivals, rewards, ends, *_) = self.branches(states, actions, None)

        def mean(values: Floats, weights: Floats) -> Floats:
            return group_sums(owners, weights * values) / group_sums(owners, weights)

        going = counts * (1 - ends) + 1e-12
        return mean(arrivals, going[:, None]), mean(rewards, counts), mean(ends, counts)

    def _pairs(self, states: Floats, actions: Array) -> Ints:
        """(n,) each row's logged pair, or −1."""
        keys = _keys(states, actions)
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[places] == keys, places, -1)

    def _outcome(
        self, picks: Ints, states: Floats, actions: Array, draws: Floats | None
    ) -> Outcome:
        """The logged outcomes that `picks` names, and predictions where it is −1."""
        new = picks < 0
        if new.all():
            return self._fallback.step(states, actions, draws)
        outcome = Outcome(*(field[picks] for field in self._outcomes))
        if new.any():
            own = None if draws is None else draws[new]
            predicted = self._fallback.step(states[new], actions[new], own)
            for field, values in zip(outcome, predicted, strict=True):
                field[new] = values
        return outcome


def _keys(points: Floats, actions: Array) -> Array:
    """(n,) each pair's bytes, which sort and compare as one value. Adding 0 turns −0 into 0."""
    rows = np.ascontiguousarray(np.column_stack([actions, points]) + 0.0)
    return rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]
