"""The puddle world of Fonteneau's 2012 talk. The talk gives no parameters: ours reconstruct it."""

import numpy as np

from minmax_agent.arguments import check_size
from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.data.sampling import grid_states
from minmax_envs.system import System

_MOVES = 0.1 * np.array([[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]])

# The goal, then the two puddles.
_WEIGHTS = np.array([1.0, -20.0, -20.0])
_CENTRES = np.array([[1.0, 1.0], [0.225, 0.75], [0.45, 0.6]])
_VARIANCES = np.array([[0.005, 0.005], [0.05, 0.001], [0.001, 0.05]])
_PEAKS = _WEIGHTS / (2 * np.pi * np.sqrt(_VARIANCES.prod(axis=1)))

HOLES = (((0.4, 0.25), (0.5, 0.95)), ((-0.1, 0.7), (0.6, 0.8)))


class PuddleWorld(System):
    """Walk from (0.35, 0.65) to the goal at (1, 1) in 25 steps, around two crossed puddles.

    Actions 0 to 3 move 0.1 right, left, up and down. The reward, paid at the current state, is the
    goal's Gaussian density less 20 times each puddle's. With `noise`, each move is also displaced
    by a vector uniform on the disc of that radius, which `lipschitz` declares as `state_error`.
    """

    view = ((-0.3, -0.1), (1.3, 1.5))

    def __init__(self, noise: float = 0.0, render_mode: str | None = None) -> None:
        super().__init__((0.35, 0.65), len(_MOVES), render_mode)
        self.noise = check_size("noise", noise)
        self.lipschitz = Lipschitz(dynamics=1.0, reward=9200.0, state_error=self.noise)

    def _advance(self, states: Floats, actions: Ints) -> tuple[Floats, Floats, Flags]:
        spread = ((states[:, None] - _CENTRES) ** 2 / _VARIANCES).sum(axis=2)
        rewards = (np.exp(-spread / 2) * _PEAKS).sum(axis=1)
        next_states = states + _MOVES[actions]
        if self.noise:
            area, turn = self.np_random.random((2, len(states)))
            direction = np.column_stack([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)])
            next_states += self.noise * np.sqrt(area)[:, None] * direction
        return next_states, rewards, np.zeros(len(states), dtype=bool)


def sample_states(holed: bool = False) -> Floats:
    """The talk's 203 × 203 grid of states; when `holed`, without those over the puddles."""
    first = np.array([-2.15, -1.85]) + 5 / 203
    return grid_states(first, (2.85, 3.15), 203, leave_out=HOLES if holed else ())
