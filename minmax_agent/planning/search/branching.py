"""Branch and bound for the sequences whose trust-region bounds are greatest.

A prefix's *potential* is its own bound plus the optimistic bound on the stages left. The
*incumbent* is the least bound among the sequences kept. A prefix whose potential is no higher is
pruned, and so is a transition that would cost some stage more than potential − incumbent. A
prefix that may lead out of `holds_in` is pruned too.
"""

import heapq
import math
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from minmax_agent.arguments import FLOAT32
from minmax_agent.arrays import Floats
from minmax_agent.bounds.sequences.containment import may_leave
from minmax_agent.bounds.sequences.trust_region import Balls, Region, next_balls, reach
from minmax_agent.claims.premises import Premises
from minmax_agent.geometry.envelope import drop
from minmax_agent.planning.search.optimistic import optimistic_slopes
from minmax_agent.runtime.progress import track

Actions: TypeAlias = tuple[int, ...]
Scored: TypeAlias = tuple[float, Actions]

TRANSITIONS_PER_BOUND = 1_000  # a bound on more than these counts as several
_TIE = 1e-12  # relative


def cost(region: Region) -> int:
    """How many bounds of a budget it took to compute `region`."""
    return 1 + len(region.positions) // TRANSITIONS_PER_BOUND


class _Prefix(NamedTuple):
    priority: float  # the potential, negated
    actions: Actions
    value: float  # the bound on its own stages
    region: Region  # of its last stage
    tops: Floats  # the optimistic bound for that stage and each later one


class OptimisticBound:
    """O, laid out for the search: one (k, steps) array per action."""

    def __init__(self, premises: Premises, heights: Floats, gamma: float) -> None:
        self.premises = premises
        self.heights = [np.ascontiguousarray(heights.T[group.rows]) for group in premises.groups]
        self.peaks = np.array([own.max(axis=0) for own in self.heights])
        self.slopes = optimistic_slopes(premises, len(heights))
        # Never 0, so that a stage with no floor leaves its sequence with none.
        self.weights = np.maximum(gamma ** np.arange(len(heights)), sys.float_info.min)

    def terms(self, action: int, region: Region, count: int) -> Floats:
        """(k, count) what each transition offers to its own stage and the following ones."""
        distances, slopes = region.distances[:, None], self.slopes[:count]
        finite = math.isfinite(slopes.max() + distances.max())
        falls = slopes * distances if finite else drop(slopes, distances)  # type: ignore[arg-type]
        return self.heights[action][region.positions, :count] - falls


class Branching:
    """One search, which keeps as many sequences as it is given to start from."""

    def __init__(self, optimistic: OptimisticBound, seeds: Iterable[Scored]) -> None:
        self._optimistic, self._kept = optimistic, sorted(seeds)
        self._steps = len(self._kept[0][1])
        self._open: list[_Prefix] = []
        self._spent, self._error = 0, 0.0

    def run(self, start: Floats, budget: int) -> tuple[list[Scored], bool]:
        """The best sequences found, best first, and whether none that is better was left."""
        self._error = float(self._optimistic.premises.observation_errors(start[None], FLOAT32)[0])
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            cutoffs = np.full(len(self._optimistic.heights), math.inf)
            self._open = sorted(self._children((), 0.0, Balls.at(start), cutoffs))
            for _ in track(self._dives(budget), "Searching"):
                pass
        return sorted(self._kept, reverse=True), not self._promising()

    @property
    def _incumbent(self) -> float:
        least = self._kept[0][0]
        return least + _TIE * abs(least) if least > -math.inf else least

    def _promising(self) -> bool:
        return bool(self._open) and -self._open[0].priority > self._incumbent

    def _dives(self, budget: int) -> Iterator[None]:
        """Follow the best child down from the best open prefix, to raise the incumbent early."""
        children: list[_Prefix] = []
        while self._spent < budget and (children or self._promising()):
            prefix = children[0] if children else heapq.heappop(self._open)
            for sibling in children[1:]:
                heapq.heappush(self._open, sibling)
            children = sorted(self._extended(prefix))
            yield
        for child in children:
            heapq.heappush(self._open, child)

    def _extended(self, prefix: _Prefix) -> Iterator[_Prefix]:
        optimistic, left = self._optimistic, len(prefix.tops) - 1
        weights = optimistic.weights[len(prefix.actions) : self._steps]
        needed = prefix.tops[1:] - (-prefix.priority - self._incumbent) / weights
        terms = optimistic.terms(prefix.actions[-1], prefix.region, left + 1)
        region = prefix.region.select(np.flatnonzero((terms[:, 1:] >= needed).any(axis=1)))
        if not len(region.positions):
            return iter(())
        cutoffs = (optimistic.peaks[:, :left] - needed) / optimistic.slopes[:left]
        cutoffs = np.where(np.isnan(cutoffs), math.inf, cutoffs).max(axis=1)
        balls = next_balls(optimistic.premises, region)
        return self._children(prefix.actions, prefix.value, balls, cutoffs)

    def _children(
        self, actions: Actions, value: float, balls: Balls, cutoffs: Floats
    ) -> Iterator[_Prefix]:
        """Yield the promising extensions by one action. Whole sequences are kept instead."""
        optimistic = self._optimistic
        weights = optimistic.weights[len(actions) : self._steps]
        confined = optimistic.premises.lipschitz.confined
        for action, group in enumerate(optimistic.premises.groups):
            region = reach(balls, group, cutoffs[action])
            self._spent += cost(region)
            if not len(region.positions):
                continue
            terms = optimistic.terms(action, region, len(weights))
            tops = terms.max(axis=0)
            potential, longer = value + float(weights @ tops), (*actions, action)
            if not potential > self._incumbent:
                continue
            if len(weights) > 1:
                if confined and may_leave(optimistic.premises, region, len(longer), self._error):
                    continue
                useful = (terms >= tops - (potential - self._incumbent) / weights).any(axis=1)
                region = region.select(np.flatnonzero(useful))
                yield _Prefix(-potential, longer, value + weights[0] * tops[0], region, tops)
            elif all(longer != kept for _, kept in self._kept):
                heapq.heapreplace(self._kept, (potential, longer))
