"""What an agent asks of a method.

States are (n, d) C-contiguous float64, validated and in the user's units. Actions are indices into
`batch.labels`. A fitted planner is read-only, so threads can share it, and it survives
`copy.deepcopy` and being sent to another process.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.claims.consistency import checked_premises
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.claims.premises import Premises
from minmax_agent.data.batch import Batch


@dataclass(frozen=True)
class Problem:
    """A batch and an agent's validated settings. `options` holds those of one method only."""

    batch: Batch
    horizon: int | None
    gamma: float
    lipschitz: Lipschitz | None = None
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    _checked: list[Premises] = field(default_factory=list, init=False, repr=False, compare=False)

    def premises(self) -> Premises:
        """The batch with its constants, checked against each other once."""
        assert self.lipschitz is not None, "the agent asks for constants"
        if not self._checked:
            self._checked.append(checked_premises(self.batch, self.lipschitz))
        return self._checked[0]

    def required_horizon(self, method: str) -> int:
        if self.horizon is None:
            raise ValueError(
                f"horizon is None, and {method!r} needs one; "
                'pass a horizon, or use method="cgrl" or "feedback".'
            )
        return self.horizon


class Planner(ABC):
    """A fitted method."""

    @classmethod
    @abstractmethod
    def fit(cls, problem: Problem) -> Self:
        """Do the long work, after refusing with `ValueError` what the method cannot honour."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """What `restore` needs beside the problem. These go into users' files: keep them stable."""

    @classmethod
    @abstractmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        """Rebuild the planner, bit for bit. Read through `stored`: kernels check no index."""


def stored(
    arrays: Mapping[str, Array], name: str, shape: tuple[int | None, ...], below: int | None = None
) -> Array:
    """A saved array of `shape` (None for any length): float64, or indices from 0 to `below`."""
    array = arrays.get(name, np.array(""))
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    if below is None:
        sound = array.dtype == np.float64 and not np.isnan(array).any()
    else:
        sound = array.dtype.kind in "iu" and (
            array.size == 0 or 0 <= array.min() <= array.max() < below
        )
    if not (fits and sound):
        raise ValueError(f"its array {name!r} is missing or damaged")
    return np.require(array, requirements=("C", "W"))


class Sequences(NamedTuple):
    """One open-loop plan for each of n starts."""

    actions: Ints  # (n, steps)
    lower: Floats  # (n,) a proof
    starts: Floats  # (n, d)
    transitions: Ints  # (n, steps) the batch rows that each stage leans on most
    optimal: Flags  # (n,) false where a search was cut short
    proved_by: Array  # (n,) strings: the method whose bound `lower` is


class OpenLoop(Planner):
    """A method that commits to a sequence of actions."""

    @abstractmethod
    def sequences(self, states: Floats, steps: int, tails: Ints | None = None) -> Sequences:
        """Plan `steps` actions from each state, no worse than the (n, steps) `tails` if given."""


class ClosedLoop(Planner):
    """A method that chooses each action from the state that it meets."""

    @abstractmethod
    def act(self, states: Floats, steps_left: Ints | None) -> Ints:
        """(n,) actions. `steps_left` is (n,), from 1 to the horizon, or None without a horizon."""

    def lower(self, states: Floats) -> Floats:
        """(n,) proofs: the policy earns at least this from each start."""
        return np.full(len(states), -np.inf)

    @abstractmethod
    def estimate(self, states: Floats) -> Floats:
        """(n,) the returns that the data suggest. No proof."""

    @abstractmethod
    def forecast(self, states: Floats, steps: int) -> Ints:
        """(n, steps) actions that the policy expects to play. `steps` is within the horizon."""


class Valuing(ClosedLoop):
    """A closed-loop method that scores every action, so that some can be masked."""

    @abstractmethod
    def q_values(self, states: Floats, steps_left: Ints | None) -> Floats:
        """(n, m) finite estimates, no proof. `act` plays the first of the greatest."""

    def act(self, states: Floats, steps_left: Ints | None) -> Ints:
        actions: Ints = self.q_values(states, steps_left).argmax(axis=1)
        return actions
