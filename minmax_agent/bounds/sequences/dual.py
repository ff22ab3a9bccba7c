"""The Lagrangian dual function, evaluated so that rounding can only lower it.

For multipliers λ ≥ 0, every feasible X has an objective of at least

    tr(Xᵀ·H·X) + 2·tr(Bᵀ·X) + C  =  ‖Lᵀ·X + Y‖² + C − ‖Y‖²,      where L·Lᵀ = H and L·Y = B.

The computed L and Y are exact for an H and a B that differ from ours by at most ε·|L|·|Lᵀ| and
ε·|L|·|Y|, however near to singular H is. Feasible rows of X are no longer than 1, so that
difference, and the rounding of H, B and C themselves, have a known greatest effect: we subtract it.
"""

import math

import numpy as np
from scipy.linalg import solve_triangular

from minmax_agent.arrays import Floats
from minmax_agent.bounds.sequences.program import Rows

_EPSILON = float(np.finfo(np.float64).eps)
_RAISES = 10.0 ** np.arange(-14, 1)  # tried on the multipliers of ‖X_i‖² ≤ 1


def dual_value(rows: Rows, multipliers: Floats, costs: Floats, fixed: int) -> float:
    """A proved floor on `costs` times the unknown rewards, from any multipliers whatever."""
    if not np.abs(multipliers).max() < 1e100:
        return -math.inf
    used = multipliers > 0
    weights, outcomes, causes = multipliers[used], rows.outcomes[used], rows.causes[used]

    def quadratic(forms: Floats) -> Floats:
        return (forms[:, fixed:].T * weights) @ forms

    def longest(forms: Floats) -> Floats:
        known = np.linalg.norm(forms[:, :fixed], axis=1)
        return np.asarray(known + np.abs(forms[:, fixed:]).sum(axis=1))

    linear, hessian = np.hsplit(quadratic(outcomes) - quadratic(causes), [fixed])
    linear[-len(costs) :, -1] += costs / 2
    known = (outcomes[:, :fixed] ** 2 - causes[:, :fixed] ** 2).sum(axis=1)
    constant = weights @ (known - rows.slacks[used])
    size = 1 + weights @ (longest(outcomes) ** 2 + longest(causes) ** 2 + rows.slacks[used])
    rounding = (len(weights) + outcomes.shape[1] + 16) * _EPSILON

    deficit = max(0.0, -float(np.linalg.eigvalsh(hessian)[0]))
    raises = deficit + _RAISES * max(deficit, 1.0)
    best = max(_least(hessian, linear, raised, rounding) for raised in raises.tolist())
    return float(constant + best - rounding * size)


def _least(hessian: Floats, linear: Floats, raised: float, rounding: float) -> float:
    """A floor on the quadratic's terms in X, with `raised` more on each ‖X_i‖² ≤ 1."""
    try:
        factor = np.linalg.cholesky(hessian + raised * np.eye(len(hessian)))
    except np.linalg.LinAlgError:
        return -math.inf
    solved = float(np.linalg.norm(solve_triangular(factor, linear, lower=True, check_finite=False)))
    size = float(np.linalg.norm(np.abs(factor).sum(axis=0))) + solved
    price = raised * len(hessian)
    value = -solved * solved - price - rounding * (size * size + price)
    return value if math.isfinite(value) else -math.inf
