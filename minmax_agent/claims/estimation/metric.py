"""The `scale` under which Lipschitz constants prove most, and those constants."""

import numpy as np

from minmax_agent.arrays import Floats

_STEPS = 20  # over which errors are taken to add up
_WIDEST = 3.0  # the logarithm of how far a scale may stray from its coordinate's range
_TRIED = 256  # Jacobians


def norms(matrices: Floats, scale: Floats) -> Floats:
    """(q,) the greatest stretch of each (q, d, d) matrix, in scaled units."""
    return np.asarray(np.linalg.matrix_norm(matrices * scale / scale[:, None], ord=2))


def best_scale(jacobians: Floats, gradients: Floats) -> Floats:
    """The (d,) scale of states spanning ±1 with the least L_ρ·(gap in the data)·Σ_t L_f^t.

    `jacobians`, (q, d, d), are those of the next state, and `gradients`, (r, d), of the reward.
    """
    from scipy.optimize import minimize

    width = jacobians.shape[1]
    worst = np.argsort(-norms(jacobians, np.ones(width)))
    tried = jacobians[worst[:: len(worst) // _TRIED + 1]]
    steepest = np.abs(gradients).max(axis=0) / (np.abs(gradients).max() or 1.0) + 1e-3

    def loss(logs: Floats) -> tuple[float, Floats]:
        scale = np.exp(logs)
        left, sizes, right = np.linalg.svd(tried * scale / scale[:, None])
        top, steps = sizes[:, 0].argmax(), np.arange(_STEPS)
        powers = np.clip(sizes[top, 0], 1e-9, 1e9) ** steps
        rewards, gaps = (steepest * scale) ** 2, scale**-2
        slopes = (steps @ powers / powers.sum()) * (right[top, 0] ** 2 - left[top, :, 0] ** 2)
        slopes += rewards / rewards.sum() - gaps / gaps.sum()
        return np.log(powers.sum()) + np.log(rewards.sum() * gaps.sum()) / 2, slopes

    limits, options = [(-_WIDEST, _WIDEST)] * width, {"maxfun": 60}
    logs = minimize(loss, np.zeros(width), jac=True, bounds=limits, options=options).x
    return np.asarray(np.exp(logs - logs.mean()))
