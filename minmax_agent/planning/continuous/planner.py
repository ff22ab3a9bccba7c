"""The planner that the agent calls. It converts between the user's units and standard ones."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.errors import OptionError
from minmax_agent.models.rollout import (
    closed_loop,
    estimate_returns,
    forecast_actions,
    in_model,
    rollout_length,
    step_weights,
)
from minmax_agent.models.units import standard_units
from minmax_agent.planning.continuous.actor import Actor
from minmax_agent.planning.continuous.fitting import CANDIDATES, ChosenActor, choose_actor
from minmax_agent.planning.continuous.model import BoxModel, fit_model
from minmax_agent.planning.local_model.saving import (
    ensemble_arrays,
    named_layers,
    stored_ensemble,
    stored_layers,
)
from minmax_agent.planning.local_model.values import Objective
from minmax_agent.planning.protocol import ClosedLoop, Problem, stored

_ROLLOUTS = 8  # behind each estimate
_MOST_STEPS = 1000


class EnsemblePlanner(ClosedLoop):
    """A cautious feedback policy for `Box` actions, from the batch alone. It proves nothing."""

    def __init__(self, problem: Problem, model: BoxModel, choice: ChosenActor) -> None:
        self._problem, self.model, self._choice = problem, model, choice

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        if not problem.batch.continuous:
            raise OptionError(
                'method="ensemble" needs Box actions, and the batch\'s are labels; use '
                'method="local-model", or pass a Box as the batch\'s action_space.',
                "method",
            )
        model = fit_model(problem.batch, problem.seed)
        objective = Objective.of(problem.horizon, problem.gamma, model.logged.rewards)
        return cls(problem, model, choose_actor(model, objective, problem.seed))

    def arrays(self) -> dict[str, Array]:
        assert self.model.ensemble is not None
        layers = tuple(layer.astype(np.float64) for layer in self._choice.actor.layers)
        own = {"columns": self.model.units.columns, "gains": self._choice.gains}
        return own | named_layers("actor", layers) | ensemble_arrays(self.model.ensemble)

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        batch = problem.batch
        units = standard_units(batch, stored(arrays, "columns", (None,), batch.width), ordered=True)
        width, action_width = len(units.columns), len(batch.action_bounds[0])
        layers = stored_layers(arrays, "actor", width + 1, 2 * action_width)
        gains = stored(arrays, "gains", (None,))
        if not (0 < len(gains) <= len(CANDIDATES) and all(np.isfinite(x).all() for x in layers)):
            raise ValueError("its actor is damaged")
        actor = Actor(tuple(layer.astype(np.float32) for layer in layers))
        model = BoxModel(batch, units, stored_ensemble(arrays, width, action_width))
        return cls(problem, model, ChosenActor(actor, gains))

    def describe(self) -> list[tuple[str, str]]:
        gains = self.model.units.reward * self._choice.gains
        pairs = zip(CANDIDATES[1:], gains[1:], strict=False)
        return [
            ("model", "an ensemble of networks"),
            ("ignored columns", ", ".join(map(str, self.model.ignored)) or "none"),
            ("policy", "only imitates the log" if self.imitates else f"by {self._choice.winner}"),
            (
                "gain on imitation",
                ", ".join(f"{name} {gain:+.3g}" for name, gain in pairs)
                or "none sought: the log hardly explores",
            ),
        ]

    @property
    def imitates(self) -> bool:
        return self._choice.winner == "imitation"

    def act(self, states: Floats, steps_left: Ints | None) -> Array:
        points = self.model.units.points(states)
        return self.model.actions(self._choice.actor.act(points, steps_left))

    def estimate(self, states: Floats) -> Floats:
        horizon, gamma = self._problem.horizon, self._problem.gamma
        steps = rollout_length(horizon, gamma, 0.01, _MOST_STEPS)
        draws = np.random.default_rng(self._problem.seed).random((steps, _ROLLOUTS))
        returns = estimate_returns(
            in_model(self.model, draws),
            closed_loop(self.act, horizon),
            states.repeat(_ROLLOUTS, axis=0),
            step_weights(horizon, gamma, steps),
        )
        return np.asarray(returns.reshape(-1, _ROLLOUTS).mean(axis=1))

    def forecast(self, states: Floats, steps: int) -> Array:
        actor = closed_loop(self.act, self._problem.horizon)
        return forecast_actions(self.model, actor, states, steps)

    def distances(self, states: Floats) -> Floats:
        """(n,) distances to the nearest logged state, where 1 is the median gap between those."""
        return self.model.support.distances(self.model.units.points(states))
