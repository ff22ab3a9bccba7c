"""The sizes of networks and of their training that a batch with `Box` actions is worth."""

from typing import NamedTuple, Self

from minmax_agent.models.ensemble import Recipe
from minmax_agent.models.units import Transitions

_WIDE = 15  # coordinates of the state and the action, from which networks are larger


class Effort(NamedTuple):
    """Each grows with the root of the number of rows, up to a limit."""

    recipes: tuple[Recipe, Recipe]  # for `fit_ensemble`
    units: int  # in each hidden layer of an actor or a critic
    imitation_steps: int
    updates: int  # of the actor
    tries: int  # at training it, where roll-outs are short

    @classmethod
    def of(cls, logged: Transitions) -> Self:
        rows = len(logged.points)
        wide = logged.points.shape[1] + logged.actions.shape[1] >= _WIDE

        def steps(at_10_000_rows: int, most: int) -> int:
            return int(min(at_10_000_rows * (rows / 10_000) ** 0.5, most))

        dynamics = Recipe(steps(2000, 4000), preconditioned=True)
        if wide:
            dynamics = Recipe(steps(2000, 12_000), (128, 128, 128), 0.004, 256, preconditioned=True)
        outcomes = Recipe(steps(1500, 5000), rate=0.015, preconditioned=True, sharp=True)
        units, tries = 128 if wide else 64, 2 * max(steps(1, 3), 1)
        return cls((dynamics, outcomes), units, steps(1500, 4000), steps(1200, 4000), tries)
