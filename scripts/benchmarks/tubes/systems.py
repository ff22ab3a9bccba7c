"""Two smooth systems that only the benchmark uses, with their true claims."""

import itertools

import gymnasium as gym
import numpy as np

from minmax_agent import Lipschitz
from minmax_envs.system import System


class SwingUp(System):
    """ω′ = ω + 0.05·(15·sin θ + 3u), θ′ = θ + 0.05·ω′ and ρ = cos θ, from hanging at rest."""

    def __init__(self):
        super().__init__((np.pi, 0.0), gym.spaces.Box(-2, 2, (1,)), None)
        curvature = np.zeros((2, 3, 3))
        curvature[:, 0, 0] = 0.05 * 0.75, 0.75
        self.lipschitz = Lipschitz(
            curvature=curvature,
            reward_curvature=np.diag([1.0, 0, 0]),
            holds_in=((-1, -8), (2 * np.pi + 1, 8)),
            reward_range=(-1, 1),
        )

    def _advance(self, states, actions):
        angles, rates = states.T
        rates = rates + 0.05 * (15 * np.sin(angles) + 3 * actions[:, 0])
        following = np.column_stack([angles + 0.05 * rates, rates])
        return following, np.cos(angles), np.zeros(len(states), dtype=bool)


class SpatialQuadrotor(System):
    """Euler steps of 0.05 s, and ρ = 1 − ‖position‖²/4, from (1, −1, 0.5) at rest.

    The state is the position (±2), roll, pitch and yaw (±0.8), the velocity (±3) and the body's
    rates (±4). The actions (±1.5) are four rotors' thrusts beyond hovering or, with `torques`,
    their mean and three differences, so that only one meets the angles. `shrink` multiplies the
    box of the angles and the rates.
    """

    def __init__(self, shrink=1.0, torques=False):
        self.torques = torques
        start = np.append((1.0, -1.0, 0.5), np.zeros(9))
        super().__init__(start, gym.spaces.Box(-1.5, 1.5, (4,)), None)
        box = np.repeat([2.0, 0.8 * shrink, 3.0, 4.0 * shrink], 3)
        self.lipschitz = Lipschitz(
            curvature=1.02 * self._greatest_bends(box),
            reward_curvature=np.diag(0.5 * (np.arange(16) < 3)),
            holds_in=(-box, box),
            reward_range=(-np.inf, 1),
        )

    def _advance(self, states, actions):
        (sr, sp, sy), (cr, cp, cy) = np.sin(states[:, 3:6].T), np.cos(states[:, 3:6].T)
        speeds, (p, q, r), (a, b, c, d) = states[:, 6:9], states[:, 9:].T, actions.T
        axis = np.column_stack([cr * sp * cy + sr * sy, cr * sp * sy - sr * cy, cr * cp])
        if self.torques:
            a, b, c, d = a - c + d, a + b - d, a + c + d, a - b - d
        pull = (9.81 + a + b + c + d)[:, None] * axis - (0, 0, 9.81) - 0.1 * speeds
        sideways = q * sr + r * cr
        turning = p + sideways * sp / cp, q * cr - r * sr, sideways / cp
        spinning = 10 * (b - d) - 0.8 * q * r, 10 * (c - a) + 0.8 * p * r, 2 * (a - b + c - d)
        changes = np.column_stack([speeds, *turning, pull, *spinning])
        rewards = 1 - (states[:, :3] ** 2).sum(axis=1) / 4
        return states + 0.05 * changes, rewards, np.zeros(len(states), dtype=bool)

    def _greatest_bends(self, box):
        """Differences on a grid of angles. The rest enters linearly, so its extremes suffice."""
        angles = np.linspace(-box[3], box[3], 9)
        grid = np.array(list(itertools.product(*[angles] * 3, *[(-box[9], box[9])] * 2)))
        points = np.zeros((len(grid), 16))
        points[:, [3, 4, 5, 10, 11]], points[:, 12:] = grid, 1.5

        def step(shift):
            return self._advance(*np.split(points + shift, [12], axis=1))[0]

        bends, shifts = np.zeros((12, 16, 16)), 1e-3 * np.eye(16)
        for i, j in itertools.combinations_with_replacement(range(16), 2):
            u, v = shifts[i], shifts[j]
            mixed = (
                np.abs(step(u + v) - step(u - v) - step(v - u) + step(-u - v)).max(axis=0) / 4e-6
            )
            bends[:, i, j] = bends[:, j, i] = np.where(mixed > 1e-7, mixed, 0)
        return bends
