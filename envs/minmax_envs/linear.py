"""The linear system of Fonteneau's 2012 talk on min max generalization."""

import math

import numpy as np

from minmax_agent.arguments import check_count
from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_envs.system import System

_CONTROLS = np.array([0.0, 0.1])


class Linear(System):
    """f = x + 3.1416·u·1 and ρ = Σ x(i) in ℝ^dimension, from 0.5772·1, for 2 steps.

    Actions 0 and 1 mean u = 0 and u = 0.1.
    """

    view = ((0.0, 0.0), (1.5, 1.5))

    def __init__(self, dimension: int = 2, render_mode: str | None = None) -> None:
        dimension = check_count("dimension", dimension)
        super().__init__(np.full(dimension, 0.5772), len(_CONTROLS), render_mode)
        self.lipschitz = Lipschitz(dynamics=1.0, reward=math.sqrt(dimension))

    def _advance(self, states: Floats, actions: Ints) -> tuple[Floats, Floats, Flags]:
        next_states = states + 3.1416 * _CONTROLS[actions, None]
        return next_states, states.sum(axis=1), np.zeros(len(states), dtype=bool)
