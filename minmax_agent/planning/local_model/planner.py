"""Planning in the model under several metrics, and playing what rehearses best."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.planning.local_model.imitation import Imitation, imitate, layer_shapes
from minmax_agent.planning.local_model.metric import refined_metric
from minmax_agent.planning.local_model.model import StepModel
from minmax_agent.planning.local_model.regression import evenly
from minmax_agent.planning.local_model.rehearsal import Act, rehearse
from minmax_agent.planning.local_model.support import distinct
from minmax_agent.planning.local_model.units import is_discrete, standard_units
from minmax_agent.planning.local_model.values import Graph, Objective, Table, build_graph, solve
from minmax_agent.planning.protocol import Problem, Valuing, stored
from minmax_agent.runtime.progress import track

_ROUNDS = 6
_GRADIENTS = 1000
_STARTS = 16
_MOST_NODES = 60_000
_EXTRA = 0.5
_JITTER = 1.0
_MARGIN = 1.0


class LocalModel(Valuing):
    """Plays the greatest value of `table`, or what `imitation` plays if there is one."""

    def __init__(
        self, problem: Problem, nodes: Floats, table: Table, imitation: Imitation | None
    ) -> None:
        self._problem, self._nodes, self._table, self._imitation = problem, nodes, table, imitation
        self._units = standard_units(problem.batch)

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        batch, rng = problem.batch, np.random.default_rng(problem.seed)
        model = StepModel(batch)
        objective = _objective(problem, model)
        points = model.units.points(batch.observations)
        graph = build_graph(model, _nodes(batch, model, points, rng), rng)
        if is_discrete(batch):
            return cls(problem, graph.nodes, solve(graph, objective, np.eye(1)), None)

        tables = list(track(_rounds(graph, objective), "Planning", _ROUNDS))
        imitation = imitate(points, batch.action_indices, model.action_count, rng)
        policies: list[Act] = [lambda x, _: imitation.act(x), *(table.act for table in tables)]
        openings = np.flatnonzero(batch.episode_starts)
        starts = points[np.append(rng.choice(openings, _STARTS), rng.choice(len(batch), _STARTS))]
        returns = rehearse(model, objective, policies, starts, rng)
        gains = returns[1:] - returns[0]
        best = int(gains.mean(axis=1).argmax())
        if gains[best].mean() > _MARGIN * gains[best].std() / np.sqrt(len(starts)) + 1e-9:
            return cls(problem, graph.nodes, tables[best], None)
        table = solve(graph, objective, tables[0].metric, plays=imitation.act(graph.arrivals))
        return cls(problem, graph.nodes, table, imitation)

    def arrays(self) -> dict[str, Array]:
        table, layers = self._table, self._imitation.layers if self._imitation else ()
        arrays = {"nodes": self._nodes, "metric": table.metric, "values": table.values}
        return arrays | {f"layer{depth}": layer for depth, layer in enumerate(layers)}

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        width, actions = len(standard_units(problem.batch).columns), len(problem.batch.labels)
        stages = Objective(problem.horizon, problem.gamma, 0, 0).stages()
        nodes = stored(arrays, "nodes", (None, width))
        metric = stored(arrays, "metric", (width, width))
        values = stored(arrays, "values", (len(stages), len(nodes), actions))
        imitation = None
        if "layer0" in arrays:
            shapes = enumerate(layer_shapes(width, actions))
            imitation = Imitation(tuple(stored(arrays, f"layer{i}", shape) for i, shape in shapes))
        return cls(
            problem, nodes, Table(metric, build_tree(nodes @ metric), stages, values), imitation
        )

    @cached_property
    def model(self) -> StepModel:
        return StepModel(self._problem.batch)

    def act(self, states: Floats, steps_left: Ints | None) -> Ints:
        return self._act(self._units.points(states), steps_left)

    def q_values(self, states: Floats, steps_left: Ints | None) -> Floats:
        points = self._units.points(states)
        return self._units.reward * self._table.q_values(points, steps_left)

    def assess(self, states: Floats) -> tuple[Floats, Floats]:
        horizon = self._problem.horizon
        left = None if horizon is None else np.full(len(states), horizon)
        return np.full(len(states), -np.inf), self.q_values(states, left).max(axis=1)

    def forecast(self, states: Floats, steps: int) -> Ints:
        horizon, points = self._problem.horizon, self._units.points(states)
        actions = np.empty((len(states), steps), dtype=np.int64)
        for step in track(range(steps), "Forecasting"):
            left = None if horizon is None else np.full(len(states), horizon - step)
            actions[:, step] = self._act(points, left)
            points = self.model.advance(points, actions[:, step]).next_states
        return actions

    def distances(self, states: Floats) -> Floats:
        """(n,) distances to the nearest logged state; 1 is the median gap between those."""
        return self.model.support.distances(self._units.points(states))

    def _act(self, points: Floats, steps_left: Ints | None) -> Ints:
        if self._imitation is None:
            return self._table.act(points, steps_left)
        return self._imitation.act(points)


def _objective(problem: Problem, model: StepModel) -> Objective:
    rewards = model.units.rewards(problem.batch.rewards)
    worst, usual = min(rewards.min(), 0) - 1e-3, min(rewards.mean(), 0)
    return Objective(problem.horizon, problem.gamma, float(worst), float(usual))


def _nodes(batch: Batch, model: StepModel, points: Floats, rng: np.random.Generator) -> Floats:
    reached = np.vstack([points, model.units.points(batch.next_observations[~batch.terminated])])
    logged = reached[np.sort(distinct(reached)[0])]
    if is_discrete(batch):
        return logged
    gaps = nearest(model.support.everywhere, logged, 5)[0].mean(axis=1) + 1e-12
    count = int(_EXTRA * min(len(logged), _MOST_NODES))
    extra = logged[rng.choice(len(logged), count, p=gaps / gaps.sum())]
    extra += _JITTER * rng.random((count, 1)) * rng.normal(size=extra.shape)
    keep = np.sort(np.argsort(rng.exponential(size=len(logged)) / gaps)[:_MOST_NODES])
    return np.vstack([np.clip(extra, model.support.low, model.support.high), logged[keep]])


def _rounds(graph: Graph, objective: Objective) -> Iterator[Table]:
    table = solve(graph, objective, np.eye(graph.nodes.shape[1]))
    yield table
    centres = evenly(np.arange(len(graph.nodes)), _GRADIENTS)
    for _ in range(_ROUNDS - 1):
        metric = refined_metric(table.tree, table.metric, table.values[-1].max(axis=1), centres)
        table = solve(graph, objective, metric, table)
        yield table
