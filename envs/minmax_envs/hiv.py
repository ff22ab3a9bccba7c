"""Structured interruptions of HIV treatment (Ernst, Stan, Gonçalves and Wehenkel, 2006)."""

import gymnasium as gym
import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.runtime.compilation import inlined, kernel
from minmax_envs.system import System

_EFFICACIES = np.array([[0.0, 0.0], [0.7, 0.0], [0.0, 0.3], [0.7, 0.3]])
_DAYS = 5.0
_LONGEST_STEP = 0.02  # days
_MOST_DECAY = 0.5  # of any quantity within one step of the integration
_MOST = 1e8  # per ml, far past any reachable count; the steps shorten as the counts grow


class HIV(System):
    """Choose drugs every 5 days, for 200 steps, from the unhealthy steady state. Use γ = 0.98.

    The state is (T₁, T₂, I₁, I₂, V, E) per ml: healthy and infected cells of two types, free virus
    and immune effectors. Actions 0 to 3 give nothing, the reverse transcriptase inhibitor
    (ε₁ = 0.7), the protease inhibitor (ε₂ = 0.3), and both. The reward, paid at the current state,
    is 1000·E − 0.1·V − 2e4·ε₁² − 2e3·ε₂². It is a benchmark, and no guide to treatment.
    """

    view = ((0.0, 0.0), (1e6, 3200.0))

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__((163573, 5, 11945, 46, 63919, 24), len(_EFFICACIES), render_mode)
        self.observation_space = gym.spaces.Box(0.0, _MOST, (6,), np.float64)

    def _advance(self, states: Floats, actions: Ints) -> tuple[Floats, Floats, Flags]:
        if not 0 <= states.min() <= states.max() <= _MOST:
            raise ValueError(
                f"states run from {states.min():g} to {states.max():g}; "
                f"pass counts from 0 to {_MOST:g}."
            )
        drugs, next_states = _EFFICACIES[actions], states.copy()
        rewards = 1000 * states[:, 5] - 0.1 * states[:, 4] - drugs**2 @ (2e4, 2e3)
        _integrate(next_states, drugs)
        return np.clip(next_states, 0, _MOST), rewards, np.zeros(len(states), dtype=bool)


@inlined
def _rates(x: Floats, drugs: Floats, rates: Floats) -> None:
    """The change per day."""
    t1, t2, i1, i2, v, e = x[0], x[1], x[2], x[3], x[4], x[5]
    a, b = (1 - drugs[0]) * 8e-7 * v * t1, (1 - 0.34 * drugs[0]) * 1e-4 * v * t2
    i = i1 + i2
    rates[0] = 1e4 - 0.01 * t1 - a
    rates[1] = 31.98 - 0.01 * t2 - b
    rates[2] = a - 0.7 * i1 - 1e-5 * e * i1
    rates[3] = b - 0.7 * i2 - 1e-5 * e * i2
    rates[4] = 70 * (1 - drugs[1]) * i - 13 * v - a - b
    rates[5] = 1 + 0.3 * i * e / (i + 100) - 0.25 * i * e / (i + 500) - 0.1 * e


@kernel
def _integrate(states: Floats, drugs: Floats) -> None:
    """Classical Runge-Kutta, in place. The system is stiff, so steps follow its fastest decay."""
    probe, rates, total = np.empty(6), np.empty(6), np.empty(6)
    for row in range(len(states)):
        x, left = states[row], _DAYS
        while left > 0:
            decay = 13 + 8e-7 * x[0] + 1e-4 * (x[1] + x[4]) + 1e-5 * x[5]
            step = min(left, _LONGEST_STEP, _MOST_DECAY / decay)
            rates[:], total[:] = 0.0, 0.0
            for ahead, share in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
                for j in range(6):
                    probe[j] = x[j] + ahead * step * rates[j]
                _rates(probe, drugs[row], rates)
                for j in range(6):
                    total[j] += share * step * rates[j]
            for j in range(6):
                x[j] += total[j]
            left -= step
