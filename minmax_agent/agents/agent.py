"""The `predict` contract, once, for every agent."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.agents.controller import Controller
from minmax_agent.agents.methods import methods_with
from minmax_agent.agents.plan import Fit, Plan
from minmax_agent.arguments import check_count, check_horizon, precision_of
from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.bounds.sequences.prover import TIME_LIMIT
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.data.batch import Batch, check_batch
from minmax_agent.errors import OptionError
from minmax_agent.planning.protocol import Planner, Plans, Problem
from minmax_agent.runtime.files import PathLike, write_archive

_PLANNER = "planner."  # starts the names of its arrays in a file


class Agent(ABC):
    """Fits a batch, then acts through Stable-Baselines3's `predict`."""

    kind: ClassVar[str]  # its name in saved files
    method: str
    replan = False
    lipschitz: Lipschitz | None = None

    def __init__(self, horizon: int | None, gamma: float | None, seed: int) -> None:
        self.horizon, self.gamma = check_horizon(horizon, gamma)
        self.seed = check_count("seed", seed, least=0)
        self._fitted: Fit | None = None

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments."""

    @abstractmethod
    def _pose(self, batch: Batch) -> tuple[type[Planner], Problem]:
        """The method, and what it is asked."""

    def _method_for(self, batch: Batch) -> str:
        return self.method

    def fit(self, batch: Batch) -> Self:
        """Learn from `batch`. A fit that fails or is interrupted leaves the agent as it was."""
        method, problem = self._pose(check_batch(batch))
        self._fitted = Fit(problem, name := self._method_for(batch), method.fit(problem))
        self.method = name
        return self

    def clone(self, seed: int | None = None) -> Self:
        """An unfitted agent with the same settings, but for `seed` if one is given."""
        return type(self)(**self.settings() | ({} if seed is None else {"seed": seed}))

    @property
    def fitted(self) -> Fit:
        if self._fitted is None:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted; call fit(batch) first."
            )
        return self._fitted

    @property
    def batch(self) -> Batch:
        """The batch that was fitted."""
        return self.fitted.problem.batch

    @property
    def labels(self) -> Array:
        """(m,) the batch's actions, sorted: the columns of `q_values` and of a mask."""
        return self.batch.labels

    def plan(self, observation: ArrayLike, steps: int | None = None) -> Plan:
        """Plan from one observation or a stack. `steps` sets a closed-loop forecast's length."""
        states, single = self._states(observation)
        fit = self.fitted
        plans = fit.planner.plans(fit.problem, states, steps)
        return Plan(
            fit, plans, np.zeros(len(states), dtype=np.int64), single, precision_of(observation)
        )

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
        its horizon is over. Dropping it voids the bound; `controller` keeps it for you.
        Every policy is deterministic. `action_masks`, (m,) or (n, m), flags the allowed `labels`.
        """
        fit, (states, single) = self.fitted, self._states(observation)
        allowed = None if action_masks is None else self._allowed(action_masks, len(states))
        if self.horizon is None:
            actions, plan = self.act(states, None, allowed), None
        else:
            plans, played = self._continued(states, state, episode_start)
            precision = max(precision_of(observation), state.precision if state else 0.0)
            plan = Plan(fit, plans, played + 1, single, precision)
            if allowed is None:
                actions = plans.play(states, played)
            else:
                actions = self.act(states, self.horizon - played, allowed)
        labels = fit.problem.batch.to_actions(actions)
        return (labels[0] if single else labels), plan

    def controller(self, env: Any = None) -> Controller:
        """A function from observations to actions that keeps `predict`'s state.

        A vector of environments must be passed as `env`, whose autoreset mode it follows.
        """
        return Controller(self.predict, env)

    def upper_bound(self, observation: ArrayLike) -> Any:
        """A proof: no policy over the batch's actions earns more. A float, or (n,) for a stack.

        The first call costs a few fits. It is inf where nothing can be proved.
        """
        (states, single), ceiling = self._states(observation), self.fitted.ceiling
        ceilings = np.full(len(states), np.inf)
        if ceiling is not None:
            ceilings = ceiling.at(states, precision_of(observation))
        return float(ceilings[0]) if single else ceilings

    def bounds(self, observations: ArrayLike) -> tuple[Floats, Floats]:
        """Proofs on what this agent earns from each of a stack of starts: floors and ceilings."""
        plan = self.plan(observations)
        upper = plan.plans.upper(plan.precision)
        upper = self.upper_bound(observations) if upper is None else upper
        return np.atleast_1d(plan.lower), np.atleast_1d(upper)

    @property
    def sequence_prover(self) -> tuple[str, float]:
        """The method that bounds its sequences of actions, and a solver's seconds."""
        return getattr(self.fitted.planner, "sequence_prover", ("trust-region", TIME_LIMIT))

    def act(self, states: Floats, steps_left: Ints | None, allowed: Flags | None = None) -> Array:
        """The planner's actions at checked (n, d) states, if it `offers("act")` with no plan."""
        if allowed is None:
            return np.asarray(self._feature("act")(states, steps_left))
        values = self._feature("q_values", "action_masks")(states, steps_left)
        return np.asarray(np.where(allowed, values, -np.inf).argmax(axis=1))

    def offers(self, feature: str) -> bool:
        """Whether the fitted method has one of the optional parts that `Planner` lists."""
        return hasattr(self.fitted.planner, feature)

    def q_values(self, observations: ArrayLike, steps_left: int | None = None) -> Floats:
        """The estimated return of each of `labels`, (m,) or (n, m). It is no proof.

        With a horizon, `steps_left` defaults to the whole of it.
        """
        states, single = self._states(observations)
        q_values = self._feature("q_values")
        left = None
        if self.horizon is not None:
            steps = self.horizon if steps_left is None else steps_left
            left = np.full(len(states), check_count("steps_left", steps, most=self.horizon))
        elif steps_left is not None:
            raise ValueError("steps_left needs an agent with a horizon; leave it out.")
        values: Floats = q_values(states, left)
        return values[0] if single else values

    def save(self, path: PathLike) -> None:
        """Write the fitted agent and its batch to one `.npz` file, whole or not at all."""
        arrays = {_PLANNER + name: array for name, array in self.fitted.planner.arrays().items()}
        header = {"agent": self.kind, "method": self.method, "settings": self._saved_settings()}
        write_archive(path, "agent", header, self.batch.arrays() | arrays)

    def restore(self, batch: Batch, arrays: Mapping[str, Array], method: str | None = None) -> Self:
        """Become fitted from the arrays that `save` wrote. `load_agent` calls this."""
        planner, problem = self._pose(batch)
        own = {k.removeprefix(_PLANNER): v for k, v in arrays.items() if k.startswith(_PLANNER)}
        self._fitted = Fit(
            problem, method or self.method, planner.restore(problem, own), loaded=True
        )
        return self

    def _saved_settings(self) -> dict[str, Any]:
        return {
            name: value.claims() if isinstance(value, Lipschitz) else value
            for name, value in self.settings().items()
        }

    def __repr__(self) -> str:
        shown = {
            k: getattr(v, "summary", repr(v)) for k, v in self.settings().items() if v is not None
        }
        given = [f"{name}={text}" for name, text in shown.items()]
        return f"{type(self).__name__}({', '.join(given)})"

    def findings(self) -> dict[str, str]:
        """What the fit chose and found, as `print(agent)` shows it."""
        return dict(self.fitted.planner.describe())

    def __str__(self) -> str:
        facts = self.findings().items() if self._fitted else ()
        width = max((len(name) for name, _ in facts), default=0)
        return "\n".join([repr(self), *(f"  {name:<{width}}  {text}" for name, text in facts)])

    def _states(self, observation: ArrayLike) -> tuple[Floats, bool]:
        return self.batch.to_states(observation)

    def _feature(self, name: str, public_name: str | None = None) -> Any:
        try:
            return getattr(self.fitted.planner, name)
        except AttributeError:
            methods = " or ".join(f'method="{method}"' for method in methods_with(name))
            raise OptionError(
                f"{public_name or name} needs {methods}, and this is {self.method!r}.", "method"
            ) from None

    def _allowed(self, action_masks: ArrayLike, count: int) -> Flags:
        self._feature("q_values", "action_masks")
        masks = self.batch.to_allowed(action_masks)
        if masks.shape[:-1] not in ((), (count,)) or not masks.any(axis=-1).all():
            raise ValueError(
                f"action_masks has shape {np.shape(action_masks)} or allows nothing; flag each of "
                f"the actions {self.labels.tolist()}, with at least one true per observation."
            )
        return masks

    def _continued(
        self, states: Floats, state: Plan | None, episode_start: ArrayLike | None
    ) -> tuple[Plans, Ints]:
        """The plans to play from, and the steps that each has played."""
        fit, count = self.fitted, len(states)
        if state is None:
            return fit.planner.plans(fit.problem, states), np.zeros(count, dtype=np.int64)
        self._check_state(state, count)
        plans, restart = state.plans, state.played >= (self.horizon or 0)
        if episode_start is not None:
            flags = np.asarray(episode_start, dtype=bool).ravel()
            if flags.size not in (1, count):
                raise ValueError(f"episode_start has {flags.size} flags; pass {count}, one a row.")
            restart |= flags
        restarts = restart.any()
        played = np.where(restart, 0, state.played) if restarts else state.played
        if self.replan:
            plans = plans.replanned(states, played)
        return (plans.restarted(restart, states) if restarts else plans), played

    def _check_state(self, state: object, count: int) -> None:
        if not isinstance(state, Plan) or len(state.played) != count:
            raise ValueError(
                f"state is no plan for {count} observations; pass the second value that "
                "predict returned for the same environments, or None."
            )
        if not self.fitted.is_same(state.fit):
            raise ValueError(
                "state is another agent's plan, or one from before a refit, and its proof does not "
                "hold here; pass None to start afresh."
            )


class NotFittedError(ValueError):
    """An agent was used before `fit`."""
