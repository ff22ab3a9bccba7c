"""What the claims imply for one step. Every prover and every check of the data starts here.

States are scaled. With e the error of a state and e_r that of a reward, from within δ of x_k

    the next state is within L_f·(δ + e) + 2e of y_k,
    and the reward within L_ρ·(δ + e) + 2e_r of r_k.

Under random `noise`, a logged next state may be off by a further bound that rarely fails.

A bound in closed form takes the claims as `DECLARED`, and holds to 1e-9. The check of the data
forgives rounding up to `TOLERATED`. A prover that intersects sets of states takes them `PADDED`
beyond that, since rounding could leave an empty set, over which any number would be a bound.
"""

import sys
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.geometry.envelope import drop


class Allowance(NamedTuple):
    """Relative allowances for floating-point arithmetic."""

    of_constants: float
    of_values: float


DECLARED = Allowance(0.0, 0.0)
TOLERATED = Allowance(1e-9, 8 * sys.float_info.epsilon)
PADDED = Allowance(1.1e-9, 32 * sys.float_info.epsilon)


class Limit(NamedTuple):
    """‖Δ outcome‖ ≤ slope·‖Δ state‖ under one action, where the outcome is f or ρ."""

    slope: float
    state_error: float  # of a logged state
    error: float  # of a logged outcome, and of each outcome at run time
    rounding: float  # the part of `state_error` that a system's own arithmetic adds at run time
    noise: float = 0.0  # bounds the random noise of every logged outcome

    def radius(self, distances: Floats | float) -> Floats:
        """How far an outcome can be from a logged one, given the distance between the states."""
        return drop(self.slope, distances + self.state_error) + 2 * self.error

    def mean_radius(self, distances: Floats) -> Floats:
        """The same, before any disturbance or noise at run time."""
        return drop(self.slope, distances + self.state_error) + (self.error + self.noise)

    def offset(self, logged: int = 1) -> float:
        """How far two outcomes of one state can differ, if 0, 1 or 2 of them were `logged`."""
        apart = logged * self.state_error or self.rounding
        return (self.slope * apart if apart else 0.0) + 2 * self.error + logged * self.noise


class StepLimits(NamedTuple):
    """The claims on one step, with one allowance for rounding."""

    dynamics: Limit
    reward: Limit
    slopes: Floats | None  # (d, d) of the drift g(x) = f(x) − x, in the user's units
    scale: Floats  # (d,)
    noise: Floats  # (d,) bounds on the random noise of every logged next state, in the user's units
    observation_error: float = 0.0  # at run time, for a prover whose policy acts on observations

    @property
    def drift_errors(self) -> Floats:
        """(d,) how far g at a logged state can be from y_k − x_k, in the user's units."""
        assert self.slopes is not None
        return self.dynamics.state_error * (2 * self.scale + self.slopes @ self.scale) + self.noise

    def spread(self, halves: Floats) -> Floats:
        """(n, d) how far f at the true state is from f at the centre of an observation's box."""
        lengths, halves = np.sqrt(np.vecdot(halves, halves)), halves + self.observation_error
        spread = drop(self.dynamics.slope, lengths[:, None] + self.observation_error)
        if self.slopes is not None:
            slopes = self.slopes * self.scale / self.scale[:, None]
            spread = np.minimum(spread, halves + np.einsum("nj,ij->ni", halves, slopes))
        return spread * (1 + PADDED.of_values)
