"""Values for exploring: those of `values.py`, with a hope in place of the floor.

A step that leaves the data is taken to earn more than the node that it leaves is worth:

    hope(x) = V(x) + _HOPE·(V(x) − min V) + _CURIOSITY·Σ γ^t.

So the policy heads for the edge of the data, and first for where that edge is most valuable.
"""

import numpy as np

from minmax_agent.claims.horizon import discounted_steps
from minmax_agent.models.fitted import FittedModel
from minmax_agent.planning.local_model.policy import Policy
from minmax_agent.planning.local_model.values import Objective, build_graph, solve

_HOPE = 0.5
_CURIOSITY = 0.2  # standard rewards a step, which alone guide it while all values are equal


def optimistic_values(
    model: FittedModel, objective: Objective, policy: Policy, seed: int
) -> Policy:
    """The optimistic twin of a cautious `policy`, on the same nodes and in the same metric."""
    table, steps = policy.table, discounted_steps(objective.horizon, objective.gamma)
    graph = build_graph(model, table.nodes, policy.legality, np.random.default_rng(seed))
    values = table.values[-1].max(axis=1, keepdims=True)
    hopes = values + _HOPE * (values - values.min()) + _CURIOSITY * steps
    graph = graph._replace(rewards=graph.rewards + graph.risks * hopes, risks=0 * graph.risks)
    return Policy(solve(graph, objective, table.metric, table), policy.legality)
