"""The `predict` contract, once, for every agent."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.agents.plan import FORECAST_STEPS, Forecast, Plan, Setting
from minmax_agent.arguments import MAX_HORIZON, as_numbers, as_states, check_count, check_horizon
from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.data.batch import Batch, check_batch
from minmax_agent.data.storage import batch_arrays
from minmax_agent.planning.protocol import (
    ClosedLoop,
    OpenLoop,
    Planner,
    Problem,
    Sequences,
    Valuing,
)
from minmax_agent.runtime.files import PathLike, write_archive

_PLANNER = "planner."  # starts the names of its arrays in a file


class Fitted(NamedTuple):
    setting: Setting
    planner: Planner


class Agent(ABC):
    """Fits a batch, then acts through Stable-Baselines3's `predict`."""

    kind: ClassVar[str]  # its name in saved files
    method: str
    replan = False

    def __init__(self, horizon: int | None, gamma: float | None, seed: int) -> None:
        self.horizon, self.gamma = check_horizon(horizon, gamma)
        self.seed = check_count("seed", seed, least=0)
        self._fitted: Fitted | None = None

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments."""

    @abstractmethod
    def _pose(self, batch: Batch) -> tuple[type[Planner], Problem]:
        """The method, and what it is asked."""

    def fit(self, batch: Batch) -> Self:
        """Learn from `batch`. A fit that fails or is interrupted leaves the agent as it was."""
        method, problem = self._pose(check_batch(batch))
        self._fitted = Fitted(Setting(problem, self.method), method.fit(problem))
        return self

    def clone(self, seed: int | None = None) -> Self:
        """An unfitted agent with the same settings, but for `seed` if one is given."""
        return type(self)(**self.settings() | ({} if seed is None else {"seed": seed}))

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted; call fit(batch) first."
            )
        return self._fitted

    @property
    def batch(self) -> Batch:
        """The batch that was fitted."""
        return self.fitted.setting.problem.batch

    @property
    def labels(self) -> Array:
        """(m,) the batch's actions, sorted: the columns of `q_values` and of a mask."""
        return self.batch.labels

    def plan(self, observation: ArrayLike, steps: int | None = None) -> Plan:
        """Plan from one observation or a stack. `steps` sets a closed-loop forecast's length."""
        states, single = self._states(observation)
        content = self._fresh(states, steps)
        return Plan(self.fitted.setting, content, np.zeros(len(states), dtype=np.int64), single)

    def predict(
        self,
        observation: ArrayLike,
        state: Plan | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
        *,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, Plan | None]:
        """Return the action for one observation, or (n,) for a stack, and the state to pass back.

        With a horizon the state is a `Plan`. It is made afresh where `episode_start` is true or
        its horizon is over. Dropping it gives receding-horizon control, which no bound covers.
        Every policy is deterministic. `action_masks`, (m,) or (n, m), flags the allowed `labels`.
        """
        setting, planner = self.fitted
        states, single = self._states(observation)
        allowed = None if action_masks is None else self._allowed(action_masks, len(states))
        plan = None
        if self.horizon is None:
            actions = _act(planner, states, None, allowed)
        else:
            content, played = self._continued(states, state, episode_start)
            if isinstance(content, Sequences):
                actions = content.actions[np.arange(len(states)), played]
            else:
                actions = _act(planner, states, self.horizon - played, allowed)
            plan = Plan(setting, content, played + 1, single)
        labels = setting.problem.batch.labels[actions]
        return (labels[0] if single else labels), plan

    def q_values(self, observations: ArrayLike, steps_left: int | None = None) -> Floats:
        """The estimated return of each of `labels`, (m,) or (n, m). It is no proof.

        With a horizon, `steps_left` defaults to the whole of it.
        """
        states, single = self._states(observations)
        planner = self._valuing("q_values")
        left = None
        if self.horizon is not None:
            steps = self.horizon if steps_left is None else steps_left
            left = np.full(len(states), check_count("steps_left", steps, most=self.horizon))
        elif steps_left is not None:
            raise ValueError("steps_left needs an agent with a horizon; leave it out.")
        values = planner.q_values(states, left)
        return values[0] if single else values

    def save(self, path: PathLike) -> None:
        """Write the fitted agent and its batch to one `.npz` file, whole or not at all."""
        arrays = {_PLANNER + name: array for name, array in self.fitted.planner.arrays().items()}
        header = {"agent": self.kind, "settings": self._saved_settings()}
        write_archive(path, "agent", header, batch_arrays(self.batch) | arrays)

    def restore(self, batch: Batch, arrays: Mapping[str, Array]) -> Self:
        """Become fitted from the arrays that `save` wrote. `load_agent` calls this."""
        method, problem = self._pose(batch)
        own = {k.removeprefix(_PLANNER): v for k, v in arrays.items() if k.startswith(_PLANNER)}
        self._fitted = Fitted(Setting(problem, self.method), method.restore(problem, own))
        return self

    def _saved_settings(self) -> dict[str, Any]:
        return {
            name: value.claims() if isinstance(value, Lipschitz) else value
            for name, value in self.settings().items()
        }

    def __repr__(self) -> str:
        given = [f"{k}={v!r}" for k, v in self.settings().items() if v is not None]
        return f"{type(self).__name__}({', '.join(given)})"

    def _states(self, observation: ArrayLike) -> tuple[Floats, bool]:
        shape = self.batch.observation_shape
        # A vector of `Discrete` environments sends (n,) integers, however their log was stored.
        if shape == (1,) and isinstance(observation, np.ndarray) and observation.dtype.kind in "iu":
            shape = ()
        return as_states("observation", observation, shape)

    def _valuing(self, feature: str) -> Valuing:
        planner = self.fitted.planner
        if not isinstance(planner, Valuing):
            raise ValueError(
                f'{feature} needs method="local-model" or an FQIAgent; the bound of '
                f"{self.method!r} holds for its own choice of actions alone."
            )
        return planner

    def _allowed(self, action_masks: ArrayLike, count: int) -> Flags:
        self._valuing("action_masks")
        masks, actions = as_numbers("action_masks", action_masks) != 0, len(self.labels)
        if masks.shape not in ((actions,), (count, actions)) or not masks.any(axis=-1).all():
            raise ValueError(
                f"action_masks has shape {masks.shape} or allows nothing; flag each of the "
                f"actions {self.labels.tolist()}, with at least one true per observation."
            )
        return np.asarray(masks)

    def _fresh(self, states: Floats, steps: int | None = None) -> Sequences | Forecast:
        planner, length = self.fitted.planner, self.horizon or FORECAST_STEPS
        if isinstance(planner, OpenLoop):
            if steps not in (None, length):
                raise ValueError(f"steps is {steps!r}, but this plan spans the horizon; omit it.")
            return planner.sequences(states, length)
        assert isinstance(planner, ClosedLoop)
        if steps is not None:
            length = check_count("steps", steps, most=self.horizon or MAX_HORIZON)
        return Forecast(planner, states, length)

    def _continued(
        self, states: Floats, state: Plan | None, episode_start: ArrayLike | None
    ) -> tuple[Sequences | Forecast, Ints]:
        """The plans to play from, and the steps that each has played."""
        count = len(states)
        if state is None:
            return self._fresh(states), np.zeros(count, dtype=np.int64)
        self._check_state(state, count)
        content, restart = state.content, state.played >= (self.horizon or 0)
        if episode_start is not None:
            flags = np.asarray(episode_start, dtype=bool).ravel()
            if flags.size not in (1, count):
                raise ValueError(f"episode_start has {flags.size} flags; pass {count}, one a row.")
            restart |= flags
        if self.replan and isinstance(content, Sequences):
            content = self._replanned(content, states, np.where(restart, 0, state.played))
        if not restart.any():
            return content, state.played
        if isinstance(content, Forecast):
            renewed = self._fresh(np.where(restart[:, None], states, content.starts))
        else:
            fresh = self._fresh(states[restart])
            assert isinstance(fresh, Sequences)
            renewed = _merged(content, fresh, restart)
        return renewed, np.where(restart, 0, state.played)

    def _check_state(self, state: object, count: int) -> None:
        if not isinstance(state, Plan) or len(state.played) != count:
            raise ValueError(
                f"state is no plan for {count} observations; pass the second value that "
                "predict returned for the same environments, or None."
            )
        theirs, ours = state.setting, self.fitted.setting
        if theirs is not ours and not (
            (theirs.method, theirs.problem.horizon) == (ours.method, ours.problem.horizon)
            and np.array_equal(theirs.problem.batch.labels, self.labels)
        ):
            raise ValueError("state is another agent's plan; pass None to start afresh.")

    def _replanned(self, plans: Sequences, states: Floats, played: Ints) -> Sequences:
        """Replace what is left of each started plan. The first bound stays, and still holds."""
        planner = self.fitted.planner
        assert isinstance(planner, OpenLoop)
        actions, transitions = plans.actions.copy(), plans.transitions.copy()
        for step in set(played.tolist()) - {0}:
            rows = played == step
            rest = planner.sequences(states[rows], actions.shape[1] - step, actions[rows, step:])
            actions[rows, step:], transitions[rows, step:] = rest.actions, rest.transitions
        return plans._replace(actions=actions, transitions=transitions)


class NotFittedError(ValueError):
    """An agent was used before `fit`."""


def _act(planner: Planner, states: Floats, steps_left: Ints | None, allowed: Flags | None) -> Ints:
    if allowed is None:
        assert isinstance(planner, ClosedLoop)
        return planner.act(states, steps_left)
    assert isinstance(planner, Valuing)
    actions: Ints = np.where(allowed, planner.q_values(states, steps_left), -np.inf).argmax(axis=1)
    return actions


def _merged(plans: Sequences, fresh: Sequences, rows: Flags) -> Sequences:
    fields = []
    for old, new in zip(plans, fresh, strict=True):
        fields.append(old.astype(np.result_type(old, new)))
        fields[-1][rows] = new
    return Sequences(*fields)
