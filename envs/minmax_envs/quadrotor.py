"""A quadrotor in a vertical plane: six coordinates and two actions."""

import gymnasium as gym
import numpy as np

from minmax_agent.arrays import Flags, Floats
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_envs.system import System

_STEP, _GRAVITY, _DRAG, _LEVERAGE, _THRUST = 0.05, 9.81, 0.1, 5.0, 3.0
_BOX = np.array([2.0, 2.0, 0.8, 3.0, 3.0, 4.0])


class Quadrotor(System):
    """Euler steps of 0.05 s, and ρ = 1 − (x² + y²)/4, from (1, −1) at rest.

    The state is (x, y, φ, ẋ, ẏ, φ̇) in metres, radians and seconds. The action (a, b), each within
    ±3, is the two rotors' thrust beyond hovering. With F = 9.81 + a + b,

        ẍ = −F·sin φ − 0.1·ẋ,    ÿ = F·cos φ − 9.81 − 0.1·ẏ,    φ̈ = 5·(a − b).

    No episode terminates. The claims hold within ±(2, 2, 0.8, 3, 3, 4).
    """

    view = ((-2.0, -2.0), (2.0, 2.0))

    def __init__(self, render_mode: str | None = None) -> None:
        actions = gym.spaces.Box(-_THRUST, _THRUST, (2,))
        super().__init__((1.0, -1.0, 0.0, 0.0, 0.0, 0.0), actions, render_mode)
        curvature, sine = np.zeros((6, 8, 8)), np.sin(_BOX[2])
        curvature[3:5, 2, 2] = (_GRAVITY + 2 * _THRUST) * np.array([sine, 1.0])
        curvature[3:5, 2, 6:] = curvature[3:5, 6:, 2] = [[1.0], [sine]]
        self.lipschitz = Lipschitz(
            curvature=_STEP * curvature,
            reward_curvature=np.diag([0.5, 0.5, 0, 0, 0, 0, 0, 0]),
            holds_in=(-_BOX, _BOX),
            reward_range=(-np.inf, 1.0),
        )

    def _advance(self, states: Floats, actions: Floats) -> tuple[Floats, Floats, Flags]:
        angles, speeds, force = states[:, 2], states[:, 3:], _GRAVITY + actions.sum(axis=1)
        across = -force * np.sin(angles) - _DRAG * speeds[:, 0]
        up = force * np.cos(angles) - _GRAVITY - _DRAG * speeds[:, 1]
        changes = np.column_stack([speeds, across, up, _LEVERAGE * (actions[:, 0] - actions[:, 1])])
        rewards = 1 - (states[:, :2] ** 2).sum(axis=1) / 4
        return states + _STEP * changes, rewards, np.zeros(len(states), dtype=bool)
