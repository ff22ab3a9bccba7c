"""A pole on a cart, pushed by any force: unstable, and smooth."""

import gymnasium as gym
import numpy as np

from minmax_agent.arrays import Flags, Floats
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_envs.system import System

_STEP, _GRAVITY, _MASS, _POLE_MASS, _HALF_LENGTH = 0.02, 9.8, 1.1, 0.1, 0.5
_BOX = np.array([2.0, 3.0, 0.5, 3.0])
# The greatest second derivatives of ẍ and of θ̈ in (θ, θ̇, force) over the box, rounded up.
_CART_BENDS = [[2.03, 0.293, 0.0582], [0.293, 0.0461, 0.0], [0.0582, 0.0, 0.0]]
_POLE_BENDS = [[22.4, 0.44, 0.767], [0.44, 0.0606, 0.0], [0.767, 0.0, 0.0]]


class Cart(System):
    """CartPole-v1's Euler step of 0.02 s, and ρ = cos θ − 0.1·x², from (0.5, 0, 0.2, 0).

    The state is (x, ẋ, θ, θ̇) in metres, radians and seconds. The action is the force, within
    ±10 N. No episode terminates. The claims hold within ±(2, 3, 0.5, 3).
    """

    view = ((-2.0, -3.0), (2.0, 3.0))

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__((0.5, 0.0, 0.2, 0.0), gym.spaces.Box(-10, 10, (1,)), render_mode)
        curvature = np.zeros((4, 5, 5))
        curvature[[1, 3], 2:, 2:] = _STEP * np.array([_CART_BENDS, _POLE_BENDS])
        self.lipschitz = Lipschitz(
            curvature=curvature,
            reward_curvature=np.diag([0.2, 0.0, 1.0, 0.0, 0.0]),
            holds_in=(-_BOX, _BOX),
            reward_range=(-np.inf, 1.0),
        )

    def _advance(self, states: Floats, actions: Floats) -> tuple[Floats, Floats, Flags]:
        positions, speeds, angles, rates = states.T
        sines, cosines, moment = np.sin(angles), np.cos(angles), _POLE_MASS * _HALF_LENGTH
        push = (actions[:, 0] + moment * rates**2 * sines) / _MASS
        inertia = _HALF_LENGTH * (4 / 3 - _POLE_MASS * cosines**2 / _MASS)
        turning = (_GRAVITY * sines - cosines * push) / inertia
        changes = np.column_stack(
            [speeds, push - moment * turning * cosines / _MASS, rates, turning]
        )
        rewards = cosines - 0.1 * positions**2
        return states + _STEP * changes, rewards, np.zeros(len(states), dtype=bool)
