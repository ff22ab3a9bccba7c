"""Confidence radii that hold for logged trajectories, in units of the noise's deviation.

In a trajectory each state depends on earlier noise, and so do the number of rows and the rows that
fall in a bin. All that is assumed is that the rows have some order, known or not, in which each
state, its error and its action are settled before that row's noise is drawn.

A *risk* is the chance that a radius fails. Among things whose number is itself random, the j-th to
appear takes the share j^−1.25/ζ(1.25) of the risk; of m things, each has at least the m-th share.
"""

from statistics import NormalDist

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.claims.declared import Claims

CONFIDENCE = 0.95  # of a proof, by default
CHECK_RISK = 1e-6  # of refusing true claims, for each part of their check

_POWER, _ZETA = 1.25, 4.6


def deviations(claims: Claims, width: int) -> tuple[Floats, Floats]:
    """The (d,) least and greatest standard deviations that the claims allow."""
    noise = np.full(width, claims.noise or 0.0)
    return noise * (1 - claims.noise_tolerance), noise * (1 + claims.noise_tolerance)


def share(risk: float, count: int) -> float:
    """The risk that each of `count` things may take."""
    return float(risk / (_ZETA * count**_POWER))


def row_radius(risk: float, rows: int, width: int) -> float:
    """No coordinate of any row's noise is larger."""
    return -NormalDist().inv_cdf(share(risk, rows) / (2 * width))


def sum_radius(risk: float, log_growth: Floats) -> Floats:
    """A bound on ‖Σ φ_k·w_k‖ in the norm of (Λ + Σ φ_k·φ_kᵀ)⁻¹, after any number of rows.

    Each φ_k is settled before w_k, and Λ before them all. `log_growth` is at least
    log det(Λ + Σ φ_k·φ_kᵀ) − log det Λ. This is Ville's inequality for the martingale
    exp(λ·Σ φ_k·w_k − ½·Σ (λ·φ_k)²), averaged over λ ~ N(0, Λ⁻¹).
    """
    radius: Floats = np.sqrt(log_growth - 2 * np.log(risk))
    return radius
