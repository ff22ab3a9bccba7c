"""Value iteration over a few actions, which finds rewards that no gradient leads to."""

from itertools import product

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.data.grouping import sample
from minmax_agent.planning.continuous.caution import CautiousModel
from minmax_agent.planning.local_model.values import MOST_SWEEPS, Graph, Objective, solve

_MOST_WIDTH, _MOST_ACTION_WIDTH = 4, 2
_NODES = 5000


def can_iterate(points: Floats, actions: Floats, objective: Objective) -> bool:
    few = points.shape[1] <= _MOST_WIDTH and actions.shape[1] <= _MOST_ACTION_WIDTH
    return few and (objective.horizon or 0) <= MOST_SWEEPS


def best_actions(
    model: CautiousModel, points: Floats, objective: Objective, rng: np.random.Generator
) -> tuple[Floats, Floats, Ints | None]:
    """Some of the logged `points`, and the best actions there with so many steps left.

    The choices are the behaviour's action, and those whose coordinates are all −1, 0 or 1.
    """
    nodes = points[sample(np.arange(len(points)), _NODES)]
    usual, (count, width) = model.behaviour.act(nodes, None), nodes.shape
    grid = np.array(list(product((-1.0, 0.0, 1.0), repeat=usual.shape[1])))
    choices = np.concatenate([usual[:, None], np.tile(grid, (count, 1, 1))], axis=1)
    shape, edges = choices.shape[:2], count * choices.shape[1]

    outcome = model.step(nodes.repeat(shape[1], axis=0), choices.reshape(edges, -1))
    arrivals, rewards, ends, risks, _, penalties = (part.astype(np.float64) for part in outcome)
    graph = Graph(
        nodes,
        ((1 - risks) * (rewards - penalties)).reshape(shape),
        risks.reshape(shape),
        np.arange(edges + 1),
        arrivals,
        (1 - risks) * (1 - ends),
        np.ones((edges, 0), dtype=bool),
    )
    table = solve(graph, objective, np.eye(width))
    left: Ints | None = None
    if objective.horizon is not None:
        left = rng.integers(1, objective.horizon + 1, size=(count,))
    best = table.q_values(nodes, left).argmax(axis=1)
    return nodes, choices[np.arange(count), best], left
