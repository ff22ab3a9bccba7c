"""The planner that the agent calls. It converts between the user's units and standard ones."""

from collections.abc import Callable, Mapping
from typing import Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.models.choice import Choice, choose_model
from minmax_agent.models.rollout import closed_loop, forecast_actions, rollout_length
from minmax_agent.models.units import is_discrete, standard_units
from minmax_agent.planning.local_model.fitting import fit_policy
from minmax_agent.planning.local_model.optimism import optimistic_values
from minmax_agent.planning.local_model.policy import Policy
from minmax_agent.planning.local_model.rollouts import cautious_scores
from minmax_agent.planning.local_model.saving import from_arrays, to_arrays
from minmax_agent.planning.local_model.values import MOST_SWEEPS, Objective
from minmax_agent.planning.protocol import Problem, Valuing

_ROLLOUTS = 8  # behind each estimate
_KINDS = {
    "counts": "a table of counts",
    "local": "local regression on neighbours",
    "ensemble": "an ensemble of networks",
}


class LocalModel(Valuing):
    """A cautious feedback policy from the batch alone. It proves nothing."""

    def __init__(self, problem: Problem, choice: Choice, policy: Policy) -> None:
        self._problem, self._choice, self._policy = problem, choice, policy
        self.model = choice.model
        self._units = choice.model.units
        self._objective = _objective(problem)

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        _ = problem.batch.labels  # refuses `Box` actions, before any training
        objective = _objective(problem)
        choice = choose_model(problem.batch, problem.seed)
        policy = fit_policy(choice.model, objective, problem.seed, choice.tested)
        return cls(problem, choice._replace(tested=None), policy)

    def arrays(self) -> dict[str, Array]:
        return to_arrays(self._choice, self._policy)

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        return cls(problem, *from_arrays(arrays, problem.batch, _objective(problem)))

    def describe(self) -> list[tuple[str, str]]:
        shares = zip(("moves", "rewards", "ends"), self._choice.explained, strict=True)
        explained = [f"{name} {max(share, 0):.1%}" for name, share in shares if not np.isnan(share)]
        lines = [
            ("model", _KINDS[self.model.kind]),
            ("held-out R²", ", ".join(explained) or "not measured"),
            ("ignored columns", ", ".join(map(str, self.model.ignored)) or "none"),
            ("policy", "only imitates the log" if self.imitates else "planned in the model"),
        ]
        if len(noisy := self.model.noisy_sensors):
            lines.append(("sensor noise", f"in columns {', '.join(map(str, noisy))}"))
        if self._policy.legality is not None:
            known = self._problem.batch.action_masks is not None
            lines.append(
                ("actions", "as masked in the log" if known else "restricted as in the log")
            )
        return lines

    @property
    def imitates(self) -> bool:
        return self._policy.imitation is not None

    def act(self, states: Floats, steps_left: Ints | None) -> Ints:
        return self._policy.act(self._units.points(states), steps_left)

    def q_values(self, states: Floats, steps_left: Ints | None) -> Floats:
        return self._units.reward * self._policy.q_values(self._units.points(states), steps_left)

    def optimist(self) -> Callable[[Floats, Ints | None], Floats]:
        policy = optimistic_values(self.model, self._objective, self._policy, self._problem.seed)
        return lambda states, steps_left: policy.q_values(self._units.points(states), steps_left)

    def estimate(self, states: Floats) -> Floats:
        """Rollouts in the model are sharper than the table, except where that is exact."""
        objective, unit = self._objective, self._units.reward
        if self.model.kind == "counts":
            left = None if objective.horizon is None else np.full(len(states), objective.horizon)
            values = self.q_values(states, left).max(axis=1)
            return np.where(self.distances(states) == 0, values, unit * objective.floor(0))
        rng = np.random.default_rng(self._problem.seed)
        steps = rollout_length(objective.horizon, objective.gamma, 1e-3, MOST_SWEEPS)
        draws = rng.random((steps, _ROLLOUTS))
        starts = self._units.points(states).repeat(_ROLLOUTS, axis=0)
        returns = cautious_scores(self.model, objective, [self._policy.act], starts, draws).returns
        return np.asarray(unit * returns.reshape(-1, _ROLLOUTS).mean(axis=1))

    def forecast(self, states: Floats, steps: int) -> Ints:
        actor = closed_loop(self._policy.act, self._objective.horizon)
        return forecast_actions(self.model.standard, actor, self._units.points(states), steps)

    def distances(self, states: Floats) -> Floats:
        """(n,) distances to the nearest logged state, where 1 is the median gap between those.

        A `Discrete` state is at 0 if it was logged, and at inf if not.
        """
        gaps = self.model.support.distances(self._units.points(states))
        return np.where(gaps > 0, np.inf, 0.0) if is_discrete(self._problem.batch) else gaps


def _objective(problem: Problem) -> Objective:
    if (problem.horizon or 0) > MOST_SWEEPS:
        raise ValueError(
            f"horizon is {problem.horizon:,}, past the limit of {MOST_SWEEPS:,} for "
            'method="local-model"; leave it out, for a discounted return.'
        )
    rewards = standard_units(problem.batch).rewards(problem.batch.rewards)
    return Objective.of(problem.horizon, problem.gamma, rewards)
