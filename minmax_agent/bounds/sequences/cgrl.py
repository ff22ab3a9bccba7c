"""The CGRL bound (Fonteneau, Murphy, Wehenkel and Ernst, 2010). With N steps left,

    L_N = L_ρ + γ·L_f·L_{N−1}          W_N(k) = r_k − m_N + γ·V_{N−1}(y_k)
    V_N(x) = max_k [ W_N(k) − L_N·‖x − x_k‖ ],

where V_0 = 0, L_0 = 0, and the margin m_N pays for the errors: the reward's offset in
`claims/step.py`, plus γ·L_{N−1} times the next state's.
"""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.declared import Requirements
from minmax_agent.claims.premises import Premises
from minmax_agent.geometry.envelope import drop, envelope, raise_cones
from minmax_agent.geometry.sweep import Sweep
from minmax_agent.runtime.progress import track

# Those of every bound in this package.
CLAIMS = Requirements(("dynamics", "reward"), ("reward_range", "holds_in"))


class Stage(NamedTuple):
    """L_N and m_N. Either may have overflowed to inf."""

    slope: float
    margin: float

    def heights(self, rewards: Floats, gamma: float, later: Floats | float) -> Floats:
        """W_N from V_{N−1} at the next states."""
        with np.errstate(over="ignore"):
            return rewards + (gamma * later - self.margin if gamma else -self.margin)


def stage_table(premises: Premises, steps: int, gamma: float) -> Floats:
    """(2, steps) L_N and m_N, for N = 1 … steps."""
    dynamics, reward = premises.step[:2]
    with np.errstate(over="ignore"):
        slopes = drop(reward.slope, np.cumsum((gamma * dynamics.slope) ** np.arange(steps)))
    return np.array([slopes, _margins(premises, gamma, np.append(0.0, slopes[:-1]))])


def _margins(premises: Premises, gamma: float, later_slopes: Floats | float) -> Floats:
    dynamics, reward = premises.step[:2]
    return reward.offset() + drop(gamma * dynamics.offset(), later_slopes)


def stages(premises: Premises, steps: int, gamma: float) -> list[Stage]:
    """The stages for N = 1 … steps."""
    return list(map(Stage, *stage_table(premises, steps, gamma).tolist()))


def endless_stage(premises: Premises, gamma: float) -> Stage:
    """The limit of the stages, which needs γ·L_f < 1."""
    limit = premises.step.reward.slope / (1 - gamma * premises.step.dynamics.slope)
    return Stage(limit, float(_margins(premises, gamma, limit)))


def observation_loss(
    premises: Premises,
    states: Floats,
    precision: float,
    horizon: int | None,
    gamma: float,
    replans: bool,
) -> Floats:
    """(n,) what errors in the observations can cost a bound from (n, d) scaled starts.

    With N steps left, a return is L_N-Lipschitz in the state. So the start's error costs L_T times
    itself. Each later choice from an observation costs 2·L_N times its error, since the chosen plan
    can be overrated by that much and the best one underrated.
    """
    lengths, error = np.linalg.norm(states, axis=1), premises.lipschitz.state_error
    if not error and not precision:
        return np.zeros(len(states))
    dynamics, size = premises.step.dynamics, premises.state_size
    # Rounding is relative, and a state's length grows to at most L_f times itself plus this.
    growth = size + float(dynamics.radius(size))
    if horizon is None:
        slope, gain = endless_stage(premises, gamma).slope, gamma * dynamics.slope
        later = (gain * lengths + gamma * growth / (1 - gamma)) / (1 - gain)
        errors = error * (1 + gamma) / (1 - gamma) + precision * (lengths + 2 * later)
        return drop(slope, errors)
    slopes = stage_table(premises, horizon, gamma)[0, ::-1]
    loss = drop(slopes[0], error + precision * lengths)
    for step in range(1, horizon if replans and gamma else 0):
        with np.errstate(over="ignore"):
            lengths = drop(dynamics.slope, lengths) + growth
            loss += drop(slopes[step], drop(2 * gamma**step, error + drop(precision, lengths)))
    return loss


def cgrl_bound(
    premises: Premises, start: Floats, actions: Ints, gamma: float, sign: float = 1.0
) -> float:
    """A proved floor on sign × the return of the (T,) action indices from the scaled (d,) start."""
    played = [premises.groups[action] for action in actions]
    sweeps = {action: Sweep(premises.groups[action].next_states) for action in set(actions[:-1])}
    later: Floats | float = 0.0
    for steps, stage in enumerate(track(stages(premises, len(actions), gamma), "CGRL bound"), 1):
        group = played[-steps]
        cones = raise_cones(group.tree, stage.heights(sign * group.rewards, gamma, later))
        if steps < len(actions):
            sweep = sweeps[actions[-steps - 1]]
            later, _ = sweep.over(cones, stage.slope)
    return float(envelope(cones, stage.slope, start[None])[0][0])
