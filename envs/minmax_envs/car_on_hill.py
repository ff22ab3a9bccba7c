"""The car on the hill of Ernst, Geurts and Wehenkel (JMLR, 2005)."""

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.runtime.compilation import kernel
from minmax_envs.system import System

_FORCES = np.array([-4.0, 4.0])
_GRAVITY = 9.81
_SUBSTEPS, _SUBSTEP = 100, 0.001  # seconds


class CarOnHill(System):
    """Drive an underpowered car from rest at p = −0.5 over the top of a hill.

    The state is the position p and the speed s. The hill is H(p) = p² + p for p < 0, and
    p/√(1 + 5p²) otherwise. Actions 0 and 1 push with u = −4 and 4 for 0.1 s:

        ṗ = s      ṡ = (u − 9.81·H′ − s²·H′·H″)/(1 + H′²)

    The episode ends with −1 when p < −1 or |s| > 3, else with +1 when p > 1. Other steps earn 0.
    The usual discount is 0.95. The reward jumps, so there is no `lipschitz`.
    """

    view = ((-1.2, -3.5), (1.2, 3.5))

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__((-0.5, 0.0), len(_FORCES), render_mode)

    def _advance(self, states: Floats, actions: Ints) -> tuple[Floats, Floats, Flags]:
        next_states = states.copy()
        _integrate(next_states, _FORCES[actions])
        position, speed = next_states.T
        lost = (position < -1) | (np.abs(speed) > 3)
        rewards = np.where(lost, -1.0, position > 1)
        return next_states, rewards, rewards != 0


@kernel
def _integrate(states: Floats, forces: Floats) -> None:
    """Euler's method, in place."""
    for row in range(len(states)):
        p, s = states[row, 0], states[row, 1]
        for _ in range(_SUBSTEPS):
            if p < 0:
                slope, bend = 2 * p + 1, 2.0
            else:
                stretch = 1 + 5 * p * p
                slope = 1 / (stretch * np.sqrt(stretch))
                bend = -15 * p * slope / stretch
            push = (forces[row] - _GRAVITY * slope - s * s * slope * bend) / (1 + slope * slope)
            p, s = p + _SUBSTEP * s, s + _SUBSTEP * push
        states[row, 0], states[row, 1] = p, s
