"""What an agent asks of a method.

States are (n, d) C-contiguous float64, validated and in the user's units. Actions are indices into
`batch.labels`. A fitted planner is read-only, so threads can share it, and it survives
`copy.deepcopy` and being sent to another process.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import MAX_HORIZON, check_count
from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.claims.consistency import checked_premises
from minmax_agent.claims.declared import Requirements
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.claims.noise.radii import CONFIDENCE
from minmax_agent.claims.premises import Premises
from minmax_agent.data.batch import Batch
from minmax_agent.errors import OptionError
from minmax_agent.models.nearest import NearestModel

FORECAST_STEPS = 100  # of an endless policy, unless `plan` is given `steps`


@dataclass(frozen=True, eq=False)
class Problem:
    """A batch and an agent's validated settings. `options` holds those of one method only."""

    batch: Batch
    horizon: int | None
    gamma: float
    lipschitz: Lipschitz | None = None
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    replan: bool = False
    confidence: float = CONFIDENCE  # asked for, should there be noise
    _checked: list[Premises] = field(default_factory=list, init=False, repr=False, compare=False)

    def premises(self) -> Premises:
        """The batch with its constants, checked against each other once."""
        assert self.lipschitz is not None, "the agent asks for constants"
        if not self._checked:
            self._checked.append(checked_premises(self.batch, self.lipschitz))
        return self._checked[0]

    @cached_property
    def nearest_model(self) -> NearestModel:
        """For the estimates of a method with constants."""
        premises = self.premises()
        return NearestModel(premises.batch, premises.scale, min(premises.step.dynamics.slope, 1.0))

    def required_horizon(self, method: str) -> int:
        if self.horizon is None:
            raise OptionError(
                f"horizon is None, and {method!r} needs one; "
                'pass a horizon, or use method="cgrl" or "feedback".',
                "horizon",
                "method",
            )
        return self.horizon


class Floors(NamedTuple):
    """What is proved of n plans."""

    lower: Floats  # (n,)
    proved_by: Array  # (n,) strings: the method whose bound `lower` is, or "" for the agent's own
    optimal: Flags  # (n,) false where a search was cut short
    lost: Array  # (n,) strings: where and why a proof stops, or ""

    @classmethod
    def of(cls, lower: Floats, lost: ArrayLike = "") -> Self:
        """Floors by the agent's own method, which searched for nothing."""
        count = len(lower)
        return cls(lower, np.full(count, ""), np.ones(count, bool), np.broadcast_to(lost, count))


class Plans(ABC):
    """A plan from each of n starts. Playing them changes nothing here."""

    loop: ClassVar[str]  # "open loop" or "closed loop"

    @abstractmethod
    def play(self, states: Floats, played: Ints) -> Array:
        """The actions at `states`, after `played` steps of each plan."""

    @abstractmethod
    def restarted(self, rows: Flags, states: Floats) -> Self:
        """With new plans in `rows`, from those rows of `states`."""

    def replanned(self, states: Floats, played: Ints) -> Self:
        """With what is left of each plan made anew. One that reacts needs no such thing."""
        return self

    @abstractmethod
    def actions(self) -> Array:
        """(n, steps) the actions to be played, or a forecast of them."""

    @abstractmethod
    def floors(self, precision: float) -> Floors:
        """The proofs, given the relative rounding of the observations."""

    def upper(self, precision: float) -> Floats | None:
        """(n,) proofs that these very plans earn no more, if the method has such."""
        return None

    @abstractmethod
    def estimate(self) -> Floats:
        """(n,) the returns that the data suggest. No proof."""

    def survival_chance(self) -> Floats | None:
        """(n,) floors on the chance that the episode does not end, if the method has such."""
        return None

    def transitions(self) -> Ints | None:
        """(n, steps) the batch rows that each stage rests on, if there are such."""
        return None

    def notes(self, row: int, proved: bool) -> list[tuple[str, str]]:
        """Further lines of a printed plan. `proved` is false if its floor is trivial."""
        return []


class Planner(ABC):
    """A fitted method.

    Beyond these it may offer `act`, `q_values`, `distances`, `imitates`, `lower_over`, `grid`,
    `domain`, `sensitivity` and `sequence_prover`. An agent looks for the one that it needs,
    whatever the class.

    To choose what to log next it may offer `model`, the one-step `Model` that it plans in, and
    `optimist()`, which gives a function like `q_values` that is hopeful about the unknown.
    """

    claims: ClassVar[Requirements | None] = None  # None if it proves nothing
    options: ClassVar[tuple[str, ...]] = ()  # the agent's arguments that it takes
    replans: ClassVar[bool] = True  # whether its bound survives `replan=True`
    chained: ClassVar[bool] = False  # whether logging a plan's own path makes its floor exact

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

    @abstractmethod
    def plans(self, problem: Problem, states: Floats, steps: int | None = None) -> Plans:
        """Plan from each state. `steps` is the user's, unchecked: the length of a forecast."""

    def describe(self) -> list[tuple[str, str]]:
        """What the fit chose and found, as lines of a name and a text."""
        return []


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


class ClosedLoop(Planner):
    """A method that chooses each action from the state that it meets."""

    @abstractmethod
    def act(self, states: Floats, steps_left: Ints | None) -> Ints:
        """(n,) actions. `steps_left` is (n,), from 1 to the horizon, or None without a horizon."""

    def lower(self, states: Floats) -> Floats:
        """(n,) proofs: the policy earns at least this from each start."""
        return np.full(len(states), -np.inf)

    def proofs(self, states: Floats, precision: float) -> Floors:
        """`lower`, less whatever observations of that relative rounding cost."""
        return Floors.of(self.lower(states))

    def upper(self, states: Floats, precision: float = 0.0) -> Floats | None:
        """(n,) proofs that the policy earns no more, if the method has such."""
        return None

    def survival_chance(self, states: Floats, steps: int) -> Floats | None:
        """(n,) floors on the chance of no end within the horizon or, without one, `steps`."""
        return None

    @abstractmethod
    def estimate(self, states: Floats) -> Floats:
        """(n,) the returns that the data suggest. No proof."""

    @abstractmethod
    def forecast(self, states: Floats, steps: int) -> Ints:
        """(n, steps) actions that the policy expects to play. `steps` is within the horizon."""

    def plans(self, problem: Problem, states: Floats, steps: int | None = None) -> "Forecasts":
        length = (problem.horizon or FORECAST_STEPS) if steps is None else steps
        length = check_count("steps", length, most=problem.horizon or MAX_HORIZON)
        return Forecasts(self, problem.horizon, states, length)


@dataclass(frozen=True)
class Forecasts(Plans):
    """What a closed-loop policy expects from each start."""

    loop = "closed loop"
    planner: ClosedLoop
    horizon: int | None
    starts: Floats
    steps: int

    def play(self, states: Floats, played: Ints) -> Array:
        return self.planner.act(states, None if self.horizon is None else self.horizon - played)

    def restarted(self, rows: Flags, states: Floats) -> Self:
        return replace(self, starts=np.where(rows[:, None], states, self.starts))

    def actions(self) -> Array:
        return self.planner.forecast(self.starts, self.steps)

    def floors(self, precision: float) -> Floors:
        return self.planner.proofs(self.starts, precision)

    def upper(self, precision: float) -> Floats | None:
        return self.planner.upper(self.starts, precision)

    def estimate(self) -> Floats:
        return self.planner.estimate(self.starts)

    def survival_chance(self) -> Floats | None:
        return self.planner.survival_chance(self.starts, self.steps)


class Valuing(ClosedLoop):
    """A closed-loop method that scores every action, so that some can be masked."""

    @abstractmethod
    def q_values(self, states: Floats, steps_left: Ints | None) -> Floats:
        """(n, m) finite estimates, no proof. `act` plays the first of the greatest."""

    def act(self, states: Floats, steps_left: Ints | None) -> Ints:
        actions: Ints = self.q_values(states, steps_left).argmax(axis=1)
        return actions
