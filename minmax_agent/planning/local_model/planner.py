"""The planner that the agent calls. It converts between the user's units and standard ones."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.rollout import closed_loop, forecast_actions, rollout_length
from minmax_agent.models.units import is_discrete, standard_units
from minmax_agent.planning.local_model.fitting import Policy, fit_policy
from minmax_agent.planning.local_model.imitation import Imitation, layer_shapes
from minmax_agent.planning.local_model.rollouts import cautious_scores
from minmax_agent.planning.local_model.values import MOST_SWEEPS, Objective, QTable
from minmax_agent.planning.protocol import Problem, Valuing, stored

_ROLLOUTS = 8  # behind each estimate


class LocalModel(Valuing):
    """A cautious feedback policy from the batch alone. It proves nothing."""

    _policy: Policy

    def __init__(self, problem: Problem) -> None:
        if (problem.horizon or 0) > MOST_SWEEPS:
            raise ValueError(
                f"horizon is {problem.horizon:,}, past the limit of {MOST_SWEEPS:,} for "
                'method="local-model"; leave it out, for a discounted return.'
            )
        self._problem, self._units = problem, standard_units(problem.batch)
        rewards = self._units.rewards(problem.batch.rewards)
        self._objective = Objective.of(problem.horizon, problem.gamma, rewards)

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        planner = cls(problem)
        planner._policy = fit_policy(problem.batch, planner.model, planner._objective, problem.seed)
        return planner

    def arrays(self) -> dict[str, Array]:
        table, imitation = self._policy
        arrays = {"nodes": table.nodes, "metric": table.metric, "values": table.values}
        layers = () if imitation is None else imitation.layers
        return arrays | {f"layer{depth}": layer for depth, layer in enumerate(layers)}

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        planner = cls(problem)
        width, actions = len(planner._units.columns), len(problem.batch.labels)
        stages = planner._objective.stages()
        nodes = stored(arrays, "nodes", (None, width))
        metric = stored(arrays, "metric", (width, width))
        values = stored(arrays, "values", (len(stages), max(len(nodes), 1), actions))
        if len(nodes) == 0 or not np.isfinite(nodes @ metric).all():
            raise ValueError("its array 'nodes' is damaged")
        imitation = None
        if "layer0" in arrays:
            shapes = enumerate(layer_shapes(width, actions))
            imitation = Imitation(tuple(stored(arrays, f"layer{i}", shape) for i, shape in shapes))
        table = QTable(nodes, metric, build_tree(nodes @ metric), stages, values)
        planner._policy = Policy(table, imitation)
        return planner

    @cached_property
    def model(self) -> FittedModel:
        """Acting needs no model, so a loaded agent refits it on first use."""
        return FittedModel(self._problem.batch)

    @property
    def imitates(self) -> bool:
        return self._policy.imitation is not None

    def act(self, states: Floats, steps_left: Ints | None) -> Ints:
        return self._policy.act(self._units.points(states), steps_left)

    def q_values(self, states: Floats, steps_left: Ints | None) -> Floats:
        return self._units.reward * self._policy.q_values(self._units.points(states), steps_left)

    def estimate(self, states: Floats) -> Floats:
        """Rollouts in the model are sharper than the table, except where that is exact."""
        objective, unit = self._objective, self._units.reward
        if is_discrete(self._problem.batch):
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
        return self.model.support.distances(self._units.points(states))
