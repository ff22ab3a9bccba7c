"""The statistical test of `noise`, with the claims on f, against the data. No proof rests on it.

In each bin, the residuals of the claim's model are noise plus what the claim allows. So their
length is at most that of the noise plus that of the allowance. Whatever f is, it is also no less
than that of the noise, but for what the fits absorb.
"""

import math

import numpy as np
from scipy.special import chdtri, pdtrc

from minmax_agent.arrays import Floats
from minmax_agent.claims.noise.bins import LEVELS, Bins, Series, noisy_series
from minmax_agent.claims.noise.radii import CHECK_RISK, deviations, share
from minmax_agent.claims.noise.regression import LeastSquares
from minmax_agent.claims.premises import Premises
from minmax_agent.errors import OptionError

_TESTED = LEVELS[1::2]
_ADAPTED = 3  # degrees of freedom taken by a fitted number, where noise also moved the states


def check_noise(premises: Premises) -> None:
    """Refuse residuals that are too large or too small for `noise`, and rows that are copies."""
    if premises.lipschitz.noise is None:
        return
    _check_copies(premises)
    every = [
        series
        for action in range(len(premises.labels))
        for coordinate in range(len(premises.scale))
        for series in noisy_series(premises, action, coordinate)
    ]
    for series in every:
        for level in _TESTED:
            if bins := series.bins(level):
                _check_bins(premises, series, bins, CHECK_RISK / (len(every) * len(_TESTED)))


def _check_bins(premises: Premises, series: Series, bins: Bins, risk: float) -> None:
    residuals, allowed, fitted = bins.residuals, bins.allowed, 1
    kept = ~np.isnan(bins.means)
    if series.claim == "curvature":
        kept, _, _, gradients = LeastSquares.of(bins)
        residuals = residuals - np.vecdot(gradients[bins.members], bins.offsets)
        allowed = allowed + 2 * np.abs(gradients[bins.members]) @ series.errors
        fitted += len(series.scale)
    kept = kept & (bins.counts > 1)
    if not kept.any():
        return
    counts, sigma = bins.counts[kept], series.deviation
    squares, allowances = (bins.sums(terms**2)[kept] for terms in (residuals, allowed))
    length, rows = math.sqrt(squares.sum()), int(counts.sum())
    seen = length / math.sqrt(rows - fitted * len(counts))

    if length > sigma * math.sqrt(chdtri(rows, risk)) + math.sqrt(allowances.sum()):
        raise _too_rough(premises, series, seen, "")
    excess = np.sqrt(squares) - np.sqrt(allowances)
    excess -= sigma * np.sqrt(chdtri(counts, share(risk, rows)))
    if excess[worst := excess.argmax()] > 0:
        inside = bins.members == np.flatnonzero(kept)[worst]
        row = premises.rows[series.rows[np.where(inside, np.abs(residuals), -1).argmax()]]
        seen = math.sqrt(squares[worst] / (counts[worst] - fitted))
        raise _too_rough(premises, series, seen, f" near row {row}")

    least = deviations(premises.lipschitz, len(series.scale))[0][series.coordinate]
    freedom = np.maximum(counts - _ADAPTED * fitted, 0).sum()
    shortest = least * math.sqrt(chdtri(freedom, 1 - risk)) if freedom else 0.0
    if length + series.errors[series.coordinate] * math.sqrt(rows) < shortest:
        raise OptionError(
            f"{_scatter(premises, series, seen, '')} That is too little, and a proof may count on "
            "the noise. Lower noise, or raise noise_tolerance if its size is uncertain.",
            "noise",
            "noise_tolerance",
        )


def _scatter(premises: Premises, series: Series, seen: float, where: str) -> str:
    return (
        f"The data contradict noise={premises.lipschitz.noise}. Under the action "
        f"{premises.labels[series.action].tolist()!r}, coordinate {series.coordinate} of the next "
        f"state scatters by {seen:.3g}{where}."
    )


def _too_rough(premises: Premises, series: Series, seen: float, where: str) -> OptionError:
    return OptionError(
        f"{_scatter(premises, series, seen, where)} That is more than noise and {series.claim} "
        f"explain. Raise noise, noise_tolerance or {series.claim}.",
        "noise",
        "noise_tolerance",
        series.claim,
    )


def _check_copies(premises: Premises) -> None:
    """A copied row would count one draw of the noise twice."""
    least = deviations(premises.lipschitz, len(premises.scale))[0] / premises.scale
    blur = premises.state_error + np.spacing(premises.state_size)
    chance = np.prod(blur / np.maximum(least, blur))  # that two draws look alike, at most
    known = ~np.isnan(premises.next_states).any(axis=1)
    inputs = np.column_stack([premises.actions, premises.states])[known]
    alike = _equal_pairs(inputs)
    copies = alike and _equal_pairs(np.column_stack([inputs, premises.next_states[known]]))
    if copies and pdtrc(copies - 1, 4 * chance * alike) < CHECK_RISK:
        raise OptionError(
            f"The data contradict noise={premises.lipschitz.noise}: {copies:,} pairs of rows have "
            "the same state, action and next state, which independent noise does not give. Keep "
            "one copy of each row, or leave out noise if the system is deterministic.",
            "noise",
        )


def _equal_pairs(rows: Floats) -> int:
    counts = np.unique(rows, axis=0, return_counts=True)[1]
    return int((counts * (counts - 1) // 2).sum())
