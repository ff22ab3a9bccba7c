"""Proofs about the mean next state f, which all hold at once with a given confidence.

A bin with a missing next state is dropped whole. Its other rows would be no fair sample of the
noise, since it was the noise that ended an episode.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from minmax_agent.arrays import Flags, Floats
from minmax_agent.claims.curvature import Enclosure
from minmax_agent.claims.noise.bins import LEVELS, SHIFTS, Bins, Series, noisy_series
from minmax_agent.claims.noise.radii import share, sum_radius
from minmax_agent.claims.noise.regression import Regressions, regressions
from minmax_agent.claims.premises import Premises
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.runtime.threads import run_each

ROW_SHARE = 0.1  # of the risk, for the bound on each row's noise; the bins take the rest

_USEFUL = 0.01  # of the rows: a claim and a level are kept if they are the tightest for as many
_NEAREST = 4  # affine fits of each level that are tried at a point


class Averages(NamedTuple):
    """At each of (m, d) points, the series' noiseless value is within `errors` of `values`."""

    points: Floats
    values: Floats
    errors: Floats


class Fits(NamedTuple):
    """The affine fits of one level, over all shifts."""

    found: Regressions
    densities: Floats  # (d,)
    curvature: Floats  # (d, d)

    def enclosures(self, points: Floats) -> list[Enclosure]:
        """Several proofs about the one function around (q, d) points."""
        tree = build_tree(self.found.centres * self.densities)
        chosen = nearest(tree, points * self.densities, _NEAREST)[1]
        return [self.found.enclose(column, points, self.curvature) for column in chosen.T]


class Means(NamedTuple):
    """What the bins prove of one coordinate of f under one action, by each claim."""

    dynamics: Averages | None
    slopes: Averages | None  # of the drift
    curvature: list[Fits]


_proved: WeakKeyDictionary[Premises, tuple[float, list[list[Means]]]] = WeakKeyDictionary()


def proved_means(premises: Premises, risk: float) -> list[list[Means]]:
    """For each action and coordinate. The last answer for each premises is kept."""
    if _proved.get(premises, (None,))[0] != risk:
        actions, width = len(premises.labels), len(premises.scale)
        each = (1 - ROW_SHARE) * risk / (actions * width)
        found = run_each(
            lambda action: [
                _means(list(noisy_series(premises, action, i)), each) for i in range(width)
            ],
            range(actions),
        )
        _proved[premises] = risk, found
    return _proved[premises][1]


def _means(claims: list[Series], risk: float) -> Means:
    averages: dict[str, list[Averages]] = {"dynamics": [], "slopes": []}
    fits, risk = [], risk / (max(len(claims), 1) * len(LEVELS) * SHIFTS)
    for series, level in _useful_levels(claims, risk):
        shifts = range(SHIFTS if series.rates.any() else 1)
        lattices = filter(None, (series.bins(level, shift) for shift in shifts))
        if series.claim in averages:
            averages[series.claim] += [_averages(series, bins, risk)[0] for bins in lattices]
            continue
        parts = [_regressions(series, bins, level, risk)[0] for bins in lattices]
        found = Regressions(*map(np.concatenate, zip(*parts, strict=True)))
        fits.append(Fits(found, series.densities(level), series.rates))
    dynamics, slopes = (
        Averages(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
        for parts in averages.values()
    )
    return Means(dynamics, slopes, fits)


def _useful_levels(claims: list[Series], risk: float) -> list[tuple[Series, float]]:
    """The claims and levels whose unshifted bins are the tightest for a fair share of the rows."""
    tried: list[tuple[Series, float]] = []
    count = len(claims[0].values) if claims else 0
    least, winners = np.full(count, np.inf), np.full(count, -1)
    for series in claims:
        for level in LEVELS[::-1] if series.rates.any() else LEVELS[:1]:
            bins = series.bins(level)
            if bins is None or bins.counts.max() < 2:
                break
            errors = np.full(len(bins.counts), np.inf)
            if series.claim == "curvature":
                found, kept = _regressions(series, bins, level, risk)
                errors[kept] = 1.5 * (found.biases + np.sqrt(found.variances))  # off the centre
            else:
                averages, kept = _averages(series, bins, risk)
                errors[kept] = averages.errors
            better = errors[bins.members] < least
            least[better], winners[better] = errors[bins.members][better], len(tried)
            tried.append((series, level))
    wins = np.bincount(winners[winners >= 0], minlength=len(tried))
    return [pair for pair, won in zip(tried, wins, strict=True) if won > _USEFUL * count]


def _averages(series: Series, bins: Bins, risk: float) -> tuple[Averages, Flags]:
    """The proofs of the bins that have one, and (m,) flags of those bins."""
    counts, kept = bins.counts, (bins.counts > 1) & ~np.isnan(bins.means)
    radii = sum_radius(share(risk, len(counts)), np.log1p(counts)) * np.sqrt(counts + 1)
    errors = (bins.sums(bins.allowed) + series.deviation * radii) / counts
    return Averages(bins.centres[kept], bins.means[kept], errors[kept]), kept


def _regressions(
    series: Series, bins: Bins, level: float, risk: float
) -> tuple[Regressions, Flags]:
    return regressions(series, bins, level, share(risk, len(bins.counts)))
