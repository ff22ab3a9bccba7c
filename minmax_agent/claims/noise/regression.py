"""An affine fit in each bin, with a proof of its error from `curvature`.

With Δ_k a state less its bin's mean and C = Σ Δ_k·Δ_kᵀ, the fit at the mean plus δ weighs row k by
1/n + δᵀ·C⁻¹·Δ_k. Its error is that weighted sum of the Taylor remainders, which Cauchy–Schwarz
bounds, and of the noise, which `sum_radius` bounds for every δ at once.

That radius needs a prior Λ, fixed before the bin's first noise. It is ρ·φ·φᵀ + U, where φ = (1, x)
of the bin's first row and U = diag(0, units²). Whichever row that was, det Λ = ρ·Π units², and
Λ + Σ φ_k·φ_kᵀ is at most diag((1 + ρ)·n, (1 + ρ)·C + U) about the mean.
"""

from typing import NamedTuple, Self

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.claims.curvature import Enclosure
from minmax_agent.claims.noise.bins import Bins, Series
from minmax_agent.claims.noise.radii import sum_radius

_PRIOR = 1 / 16  # ρ
_UNITS = 8.0  # deviations, unless the bin is small
_FLATTEST = 1e-6  # eigenvalue of the states' correlations, below which a bin is dropped
_ROUNDING = 1e-8  # relative, of a fit that is no worse conditioned than that


class LeastSquares(NamedTuple):
    """The fits of m bins. Those that are not `solved` have the gradient 0."""

    solved: Flags  # (m,)
    scatter: Floats  # (m, d, d) C
    inverse: Floats  # (m, d, d)
    gradients: Floats  # (m, d)

    @classmethod
    def of(cls, bins: Bins) -> Self:
        offsets, width = bins.offsets, bins.offsets.shape[1]
        scatter = np.stack([bins.sums(offsets * axis[:, None]) for axis in offsets.T], axis=1)
        solved = (bins.counts > width + 1) & ~np.isnan(bins.means)
        sizes = np.sqrt(np.einsum("mjj->mj", scatter[solved])).clip(min=1e-100)
        products = sizes[:, None] * sizes[:, :, None]
        spanned = np.linalg.eigvalsh(scatter[solved] / products)[:, 0] > _FLATTEST
        solved[solved], products = spanned, products[spanned]
        inverse = np.zeros_like(scatter)
        inverse[solved] = np.linalg.inv(scatter[solved] / products) / products
        moments = bins.sums(offsets * np.nan_to_num(bins.residuals)[:, None])
        return cls(solved, scatter, inverse, (inverse @ moments[..., None])[..., 0])


class Regressions(NamedTuple):
    """Proofs about f near the centres of m bins."""

    centres: Floats  # (m, d)
    values: Floats  # (m,)
    gradients: Floats  # (m, d)
    biases: Floats  # (m,) of the value at the centre
    variances: Floats  # (m,) the square of its radius
    bias_forms: Floats  # (m, d, d) the squared bias along δ, as a quadratic form
    noise_forms: Floats  # (m, d, d) the squared radius along δ

    def enclose(self, chosen: Ints, points: Floats, curvature: Floats) -> Enclosure:
        """What the (q,) `chosen` bins prove of their one function around (q, d) points."""
        centres, values, gradients, biases, variances, *forms = (part[chosen] for part in self)
        offsets = points - centres
        bias, noise = (np.einsum("qj,qjl,ql->q", offsets, form, offsets) for form in forms)
        bends = np.abs(offsets) @ curvature
        errors = biases + np.sqrt(np.abs(bias)) + np.sqrt(variances + np.abs(noise))
        errors += np.vecdot(bends, np.abs(offsets)) / 2
        slope_errors = bends + sum(np.sqrt(np.einsum("qjj->qj", form)) for form in forms)
        values = values + np.vecdot(gradients, offsets)
        refuted = np.zeros((len(points), 1), dtype=bool)
        return Enclosure(
            values[:, None], gradients[:, None], errors[:, None], slope_errors[:, None], refuted
        )


def regressions(series: Series, bins: Bins, level: float, risk: float) -> tuple[Regressions, Flags]:
    """The proofs of the bins that have one, each with that risk, and (m,) flags of those bins."""
    solved, *fits = LeastSquares.of(bins)
    scatter, inverse, gradients = (part[solved] for part in fits)
    counts, allowed = bins.counts[solved], bins.allowed + _ROUNDING * np.abs(bins.residuals)
    biases, norms = bins.sums(allowed)[solved] / counts, np.sqrt(bins.sums(allowed**2)[solved])

    units = np.where(series.deviations > 0, _UNITS * series.deviations, series.scale)
    units /= np.maximum(4 * units * series.densities(level), 1)
    grown = (1 + _PRIOR) * scatter + np.diag(units**2)
    growth = np.log((1 + 1 / _PRIOR) * counts)
    growth += np.linalg.slogdet(grown / units / units[:, None])[1]
    squares = (series.deviation * sum_radius(risk, growth)) ** 2
    noise_forms = squares[:, None, None] * (inverse @ grown @ inverse)

    # An error in a logged state moves its value by up to E = |∇f|·errors, and E blurs ∇f in turn.
    spreads = np.sqrt(np.einsum("mjj->mj", inverse))
    steepest = np.abs(gradients) + spreads * norms[:, None]
    steepest += np.sqrt(np.einsum("mjj->mj", noise_forms))
    leaks = np.sqrt(counts) * (spreads @ series.errors)
    moves = steepest @ series.errors / (1 - np.minimum(leaks, 0.5))
    found = Regressions(
        bins.centres[solved],
        bins.means[solved],
        gradients,
        biases + moves,
        squares * (1 + _PRIOR) / counts,
        inverse * (norms + np.sqrt(counts) * moves)[:, None, None] ** 2,
        noise_forms,
    )
    solved[solved] = leaks < 0.5
    return Regressions(*(part[leaks < 0.5] for part in found)), solved
