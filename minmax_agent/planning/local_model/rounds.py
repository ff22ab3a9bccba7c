"""Planning in rounds, each with a metric that suits the last round's values better."""

import math
from collections.abc import Iterator

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.data.grouping import distinct, evenly
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.kriging.metric import refined_metric
from minmax_agent.models.legality import Legality
from minmax_agent.planning.local_model.nodes import first_nodes, node_share
from minmax_agent.planning.local_model.policy import Policy
from minmax_agent.planning.local_model.rollouts import explore, sample_starts, score_policies
from minmax_agent.planning.local_model.values import Objective, QTable, build_graph, joined, solve
from minmax_agent.runtime.progress import track

_ROUNDS = 5
_GROWING_ROUNDS = 3  # the last ones, which add nodes where the policy goes
_FINALISTS = (-1, -2, 0)  # the last two rounds, and that in the standard metric
_GRADIENTS = 1000  # behind each metric
_GRADIENT_ENTRIES = 16_000  # of all those, since each costs the cube of the width
_EXPLORERS = 30


def plan(
    model: FittedModel, objective: Objective, legality: Legality | None, rng: np.random.Generator
) -> QTable:
    """The values of the round whose policy does best in the model. The first must surely do so."""
    standard = np.eye(len(model.units.columns))

    def rounds() -> Iterator[QTable]:
        graph = build_graph(model, first_nodes(model, rng), legality, rng)
        table = solve(graph, objective, standard)
        yield table
        for rounds_left in range(_ROUNDS - 1, 0, -1):
            count = min(_GRADIENTS, _GRADIENT_ENTRIES // len(standard))
            centres = evenly(np.arange(len(table.nodes)), count)
            values = table.values[-1].max(axis=1)
            metric = refined_metric(table.tree, table.metric, values, centres)
            if rounds_left <= _GROWING_ROUNDS:
                starts = sample_starts(model, math.ceil(_EXPLORERS * node_share(model)), rng)
                visited = explore(model, objective, Policy(table, legality).act, starts, rng)
                if len(nodes := _novel(visited, graph.nodes)):
                    graph = joined(graph, build_graph(model, nodes, legality, rng))
            table = solve(graph, objective, metric, table)
            yield table

    tables = list(track(rounds(), "Planning", _ROUNDS))
    if model.ensemble is not None:  # noisy roll-outs cannot tell the rounds apart
        return tables[-1]
    acts = [Policy(tables[i], legality).act for i in _FINALISTS]
    returns = score_policies(model, objective, acts, rng).returns
    means = returns.mean(axis=1)
    means[-1] -= 2 * (returns[-1] - returns[0]).std() / math.sqrt(returns.shape[1])
    return tables[_FINALISTS[means.argmax()]]


def _novel(visited: Floats, nodes: Floats) -> Floats:
    """The visited points that are no nodes yet, once each."""
    firsts = np.sort(distinct(np.vstack([nodes, visited]))[0])
    return visited[firsts[firsts >= len(nodes)] - len(nodes)]
