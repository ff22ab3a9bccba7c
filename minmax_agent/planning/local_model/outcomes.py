"""What follows a state and an action, and the record of what did."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.data.grouping import distinct, group_sums


class Outcome(NamedTuple):
    """What follows n states and actions."""

    next_states: Floats  # (n, d) if the episode goes on
    rewards: Floats  # (n,) expected, over ending and going on
    ends: Floats  # (n,) the chance that the episode terminates
    risks: Floats  # (n,) 0 where the batch supports the prediction, up to 1 where it says nothing
    reward_errors: Floats  # (n,) the size of the model's errors in the rewards of neighbours
    penalties: Floats  # (n,) the part of the reward that is too uncertain to plan on


class Record:
    """The distinct outcomes of each logged pair of a point and an action, and how often each came.

    Its methods take each row's pair, or −1 for none, and a prediction that stands for those rows.
    """

    def __init__(self, pairs: Ints, arrivals: Floats, rewards: Floats, ended: Flags) -> None:
        firsts, places = distinct(np.column_stack([pairs, ended, arrivals]))
        self._counts = np.bincount(places)
        self._tally = np.append(0, np.cumsum(self._counts))
        self._bounds = np.searchsorted(pairs[firsts], np.arange(pairs.max() + 2))
        means, ends = group_sums(places, rewards) / self._counts, ended[firsts].astype(np.float64)
        self._outcomes = Outcome(arrivals[firsts], means, ends, *np.zeros((3, len(firsts))))

    def drawn(self, pairs: Ints, predicted: Outcome, draws: Floats | None) -> Outcome:
        """One outcome a row: the one at the quantile in `draws`, or the median."""
        logged = pairs >= 0
        if not logged.any():
            return predicted
        low, high = (self._tally[self._bounds[pairs[logged] + side]] for side in (0, 1))
        ranks = low + ((0.5 if draws is None else draws[logged]) * (high - low)).astype(np.int64)
        return self._filled(predicted, logged, np.searchsorted(self._tally, ranks, "right") - 1)

    def branches(self, pairs: Ints, predicted: Outcome) -> tuple[Ints, Floats, Outcome]:
        """Every outcome of every row, in order: the row that it follows, its count, and itself."""
        sizes = np.where(pairs < 0, 1, np.diff(self._bounds)[pairs])
        owners = np.repeat(np.arange(len(pairs)), sizes)
        ranks = np.arange(len(owners)) - (np.cumsum(sizes) - sizes)[owners]
        logged, counts = pairs[owners] >= 0, np.ones(len(owners))
        picks = (self._bounds[pairs[owners]] + ranks)[logged]
        counts[logged] = self._counts[picks]
        outcomes = self._filled(Outcome(*(field[owners] for field in predicted)), logged, picks)
        return owners, counts, outcomes

    def _filled(self, outcome: Outcome, rows: Flags, picks: Ints) -> Outcome:
        for field, known in zip(outcome, self._outcomes, strict=True):
            field[rows] = known[picks]
        return outcome
