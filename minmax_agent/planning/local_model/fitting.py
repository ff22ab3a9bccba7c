"""Planning in rounds, then choosing between the plans and the logging policy's own actions."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import distinct, evenly
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.kriging.metric import refined_metric
from minmax_agent.models.rollout import rollout_length
from minmax_agent.planning.local_model.imitation import Imitation, imitate
from minmax_agent.planning.local_model.nodes import first_nodes, node_share
from minmax_agent.planning.local_model.rollouts import Scores, cautious_scores, explore
from minmax_agent.planning.local_model.values import (
    Graph,
    Objective,
    QTable,
    build_graph,
    joined,
    solve,
)
from minmax_agent.runtime.progress import track

_ROUNDS = 5
_GROWING_ROUNDS = 3  # the last ones, which add nodes where the policy goes
_FINALISTS = (0, -2, -1)  # the round in the standard metric, and the last two
_GRADIENTS = 1000
_EXPLORERS = 30
_ROLLOUTS = 48
_MOST_STEPS = 1000


class Policy(NamedTuple):
    """Plays what `imitation` plays if there is one, else the greatest of `table`'s values."""

    table: QTable
    imitation: Imitation | None = None

    def act(self, points: Floats, steps_left: Ints | None) -> Ints:
        if self.imitation is not None:
            return self.imitation.act(points)
        actions: Ints = self.table.q_values(points, steps_left).argmax(axis=1)
        return actions

    def q_values(self, points: Floats, steps_left: Ints | None) -> Floats:
        """An imitation's values are capped, so that they rank the actions as it does."""
        values = self.table.q_values(points, steps_left)
        if self.imitation is None:
            return values
        rows, played = np.arange(len(points)), self.imitation.act(points)
        chances, own = self.imitation.chances(points), values[rows, played, None]
        shortfalls = (chances.max(axis=1, keepdims=True) - chances + 1e-6) * (1 + np.abs(own))
        capped: Floats = np.minimum(values, own - 1e-3 * shortfalls)
        capped[rows, played] = own[:, 0]
        return capped


def fit_policy(batch: Batch, model: FittedModel, objective: Objective, seed: int) -> Policy:
    rng = np.random.default_rng(seed)
    points = model.units.points(batch.observations)
    reached = np.vstack([points, model.units.points(batch.next_observations[~batch.terminated])])
    graph = build_graph(model, first_nodes(reached, model.support, rng), rng)
    standard = np.eye(points.shape[1])
    if model.support.discrete:  # every logged state is a node, and no distance counts
        return Policy(solve(graph, objective, standard, tolerance=1e-7))

    def starts(count: int) -> Floats:
        """Mostly where episodes start, and a quarter anywhere in the batch."""
        openings = rng.choice(np.flatnonzero(batch.episode_starts), count - count // 4)
        return points[np.append(openings, rng.choice(len(points), count // 4))]

    def rounds(graph: Graph) -> Iterator[QTable]:
        table = solve(graph, objective, standard)
        yield table
        for rounds_left in range(_ROUNDS - 1, 0, -1):
            centres = evenly(np.arange(len(table.nodes)), _GRADIENTS)
            values = table.values[-1].max(axis=1)
            metric = refined_metric(table.tree, table.metric, values, centres)
            if rounds_left <= _GROWING_ROUNDS:
                explorers = starts(math.ceil(_EXPLORERS * node_share(model.action_count)))
                visited = explore(model, objective, Policy(table).act, explorers, rng)
                graph = joined(graph, build_graph(model, _novel(visited, graph.nodes), rng))
            table = solve(graph, objective, metric, table)
            yield table

    tables = list(track(rounds(graph), "Planning", _ROUNDS))
    imitation, accuracy = imitate(points, batch.action_indices, model.action_count, rng)
    policies = [Policy(tables[0], imitation), *(Policy(tables[i]) for i in _FINALISTS)]
    steps = rollout_length(objective.horizon, objective.gamma, 0.02, _MOST_STEPS)
    draws = rng.random((steps, _ROLLOUTS))
    acts = [policy.act for policy in policies]
    scores = cautious_scores(model, objective, acts, starts(_ROLLOUTS), draws, imitation)
    winner = choose(scores, accuracy)
    if winner:
        return policies[winner]
    plays = imitation.act(graph.arrivals)
    return Policy(solve(graph, objective, standard, tables[0], plays), imitation)


def choose(scores: Scores, accuracy: float) -> int:
    """The best policy, if it beats policy 0, the imitation, by more than its errors.

    That margin is scaled by the cloning `accuracy`, so a random logging policy gets none.
    """
    gains = scores.returns - scores.returns[0]
    best = int(gains.mean(axis=1).argmax())
    margin = 2 * gains[best].std() / math.sqrt(gains.shape[1]) + scores.errors[best].mean()
    return best if gains[best].mean() > accuracy * margin + 1e-9 else 0


def _novel(visited: Floats, nodes: Floats) -> Floats:
    """The visited points that are no nodes yet, once each."""
    firsts = np.sort(distinct(np.vstack([nodes, visited]))[0])
    return visited[firsts[firsts >= len(nodes)] - len(nodes)]
