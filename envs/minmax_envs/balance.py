"""An upright pendulum: the smallest system on which only feedback can prove anything."""

from typing import Any, ClassVar

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_envs.system import System

_STEP = 0.2


class Balance(System):
    """z′ = z + 0.2·(sin θ + u), θ′ = θ + 0.2·z′ and ρ = cos θ, from (0.5, 0), for 100 steps.

    The state is (θ, z): the angle from upright in radians, and its rate. Actions 0, 1 and 2 mean
    u = −1, 0 and 1. The Jacobian's norm is greatest at θ = 0, where it is just under 1.2210.

    `lipschitz` holds the plain constants. `slopes` and `curvatures` are further true claims, as in
    `Lipschitz(slopes=Balance.slopes, **Balance.curvatures)`.
    """

    view = ((-1.5, -1.5), (1.5, 1.5))
    slopes = ((0.04, 0.2), (0.2, 0.0))
    curvatures: ClassVar[dict[str, Any]] = {
        "curvature": (((0.04, 0.0), (0.0, 0.0)), ((0.2, 0.0), (0.0, 0.0))),
        "reward_curvature": ((1.0, 0.0), (0.0, 0.0)),
    }

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__((0.5, 0.0), 3, render_mode)
        self.lipschitz = Lipschitz(dynamics=1.221, reward=1.0, reward_range=(-1.0, 1.0))

    def _advance(self, states: Floats, actions: Ints) -> tuple[Floats, Floats, Flags]:
        angles, rates = states.T
        rates = rates + _STEP * (np.sin(angles) + actions - 1)
        next_states = np.column_stack([angles + _STEP * rates, rates])
        return next_states, np.cos(angles), np.zeros(len(states), dtype=bool)
