"""What kind of noise a log's residuals are.

With J the Jacobian, noise w in the process leaves the residual w_t. Noise v in the sensors leaves
v_{t+1} − J·v_t, which is correlated with the next step's residual, and with that of a reward that
was paid on the true state.
"""

import math
from typing import Literal

import numpy as np

from minmax_agent.arrays import Flags, Floats

_CHANCE = 4.5  # standard errors: each test below then errs once in 150,000 logs
_FEW = 100  # residuals, below which no law can be told from another

Source = Literal["sensors", "gaussian", "process"]


def noise_source(residuals: Floats, of_rewards: Floats, inputs: Floats, follows: Flags) -> Source:
    """Whether noise lies in the sensors, or in the process: there as `noise` claims it, or not.

    Args:
        residuals: (n, k) of the noisy coordinates of the next state, NaN where unknown.
        of_rewards: (n,) or, for exact rewards, zeros.
        inputs: (n, p) on which the size of the noise must not depend.
        follows: (n − 1,) whether each later row carries on from the one above.
    """
    if _related(residuals[:-1][follows], residuals[1:][follows]).any():
        return "sensors"
    # In a trajectory, a correlation with the reward alone means a reward paid on the next state.
    if follows.sum() < max(_FEW, len(follows) / 2):
        sizes = np.abs(residuals), np.abs(of_rewards[:, None])  # since the reward's slope varies
        if _related(*sizes).any():
            return "sensors"
    known = ~np.isnan(residuals).any(axis=1)
    return "gaussian" if _is_gaussian(residuals[known], inputs[known]) else "process"


def _is_gaussian(residuals: Floats, inputs: Floats) -> bool:
    """Whether the columns look normal, independent, and of one size everywhere."""
    count = len(residuals)
    if count < _FEW:
        return False
    scores = residuals / residuals.std(axis=0)
    skew = np.abs((scores**3).mean(axis=0)).max() / math.sqrt(6 / count)
    kurtosis = np.abs((scores**4).mean(axis=0) - 3).max() / math.sqrt(24 / count)
    return bool(
        max(skew, kurtosis) < _CHANCE
        and np.abs(scores).max() < math.sqrt(2 * math.log(scores.size) + _CHANCE**2)
        and not np.triu(_related(scores, scores), 1).any()
        and not _related(np.abs(scores), np.hstack([inputs, inputs**2])).any()
    )


def _related(first: Floats, second: Floats) -> Flags:
    """(j, k) which columns of the one are correlated with which of the other, beyond chance."""
    known = ~(np.isnan(first).any(axis=1) | np.isnan(second).any(axis=1))
    if not known.any():
        return np.zeros((first.shape[1], second.shape[1]), dtype=bool)
    first, second = (part[known] - part[known].mean(axis=0) for part in (first, second))
    return np.asarray(np.abs(first.T @ second) > _CHANCE * np.sqrt((first**2).T @ second**2))
