"""Value iteration on a finite set of nodes, in standard units.

With Q̄ the weighted mean of Q over a point's nearest nodes, and a step's risk h,

    Q(x, u) = h·floor + (1 − h)·E[ r + γ·(1 − end)·max_v Q̄(y, v) ].

The policy plays the greatest Q̄, so the values are those of the policy that is played.
"""

from typing import NamedTuple, Self

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.claims.horizon import discounted_steps
from minmax_agent.data.grouping import group_sums
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import Tree, build_tree
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.kriging.regression import closeness, weighted_sums
from minmax_agent.models.legality import Legality
from minmax_agent.runtime.compilation import kernel
from minmax_agent.runtime.memory import require_memory
from minmax_agent.runtime.progress import track

MOST_SWEEPS = 10_000

_SURE = 0.999  # a chance of ending above which nothing that follows counts
_PRIOR_TRIES = 2
_NEIGHBOURS = 8
_EXACT_STAGES = 32  # later stages are kept ever further apart, and interpolated
_STAGE_RATIO = 1.25


class Objective(NamedTuple):
    """The return to be maximised, and what a step into the unknown is taken to earn."""

    horizon: int | None
    gamma: float
    worst_reward: float  # once,
    usual_loss: float  # and then at every step

    @classmethod
    def of(cls, horizon: int | None, gamma: float, rewards: Floats) -> Self:
        # The margin makes the unknown strictly worse even where all rewards are 0.
        return cls(horizon, gamma, min(rewards.min(), 0.0) - 1e-3, min(rewards.mean(), 0.0))

    def floor(self, played: int) -> float:
        left = None if self.horizon is None else self.horizon - played
        return self.worst_reward + self.usual_loss * discounted_steps(left, self.gamma)

    def stages(self) -> Ints:
        """The numbers of steps left whose values are kept."""
        last, stages = self.horizon or 1, [1]
        while stages[-1] < last:
            ratio = 1 if stages[-1] < _EXACT_STAGES else _STAGE_RATIO
            stages.append(min(max(int(ratio * stages[-1]), stages[-1] + 1), last))
        return np.array(stages)


class Graph(NamedTuple):
    """What each action does at each of n nodes: e edges, in the order of nodes and actions."""

    nodes: Floats  # (n, d)
    rewards: Floats  # (n, m) expected, times the chance that the model holds
    risks: Floats  # (n, m)
    firsts: Ints  # (n·m + 1,) where the edges of each node and action start
    arrivals: Floats  # (e, d)
    chances: Floats  # (e,) that the model holds and the episode goes on along the edge
    allowed: Flags  # (e, m) the legal actions at the arrivals, or (e, 0) if all are


class QTable(NamedTuple):
    """Action values at nodes, read at any point through the nodes nearest in a metric."""

    nodes: Floats  # (n, d)
    metric: Floats  # (d, d)
    tree: Tree  # of the nodes times the metric
    stages: Ints  # (s,)
    values: Floats  # (s, n, m)

    def q_values(self, points: Floats, steps_left: Ints | None) -> Floats:
        distances, rows = nearest(self.tree, points @ self.metric, _NEIGHBOURS)
        weights = closeness(distances)
        if steps_left is None:
            return weighted_sums(weights, rows, self.values[0])
        stages, nodes, actions = self.values.shape
        place = np.interp(steps_left, self.stages, np.arange(stages))[:, None]
        flat, below = self.values.reshape(-1, actions), place.astype(np.int64)
        values = weighted_sums(weights, rows + nodes * below, flat)
        if (place > below).any():
            above = np.minimum(below + 1, stages - 1)
            values += (place - below) * (
                weighted_sums(weights, rows + nodes * above, flat) - values
            )
        return values


def build_graph(
    model: FittedModel, nodes: Floats, legality: Legality | None, rng: np.random.Generator
) -> Graph:
    require_memory(
        len(nodes) * model.action_count * 8 * (8 * nodes.shape[1] + 40),
        f"Modelling {model.action_count:,} actions at {len(nodes):,} states",
        "pass fewer transitions or fewer actions",
    )
    count, shape = len(nodes) * model.action_count, (len(nodes), model.action_count)
    sources, actions = np.divmod(np.arange(count), model.action_count)
    owners, counts, outcome = model.standard.branches(nodes[sources], actions, rng.random(count))
    tries = group_sums(owners, counts)
    sampling = _sampling_risks(counts, tries.reshape(shape)).ravel()
    trusted = counts * ((1 - sampling) / tries)[owners] * (1 - outcome.risks)
    chances = trusted * (1 - outcome.ends)
    edges = (chances > 0) & (outcome.ends < _SURE)
    arrivals = outcome.next_states[edges]
    return Graph(
        nodes,
        group_sums(owners, trusted * (outcome.rewards - outcome.penalties)).reshape(shape),
        1 - group_sums(owners, trusted).reshape(shape),
        np.searchsorted(owners[edges], np.arange(count + 1)),
        arrivals,
        chances[edges],
        legality.allowed(arrivals) if legality else np.ones((len(arrivals), 0), dtype=bool),
    )


def _sampling_risks(counts: Floats, tries: Floats) -> Floats:
    """(n, m) the risk that an action seems good by chance, having fewer `tries` than another.

    Each gets prior tries, which fail as often as the batch's repeated tries differ.
    """
    repeats = (tries * (tries - 1)).sum()
    differ = 1 - (counts * (counts - 1)).sum() / repeats if repeats else 0.0
    losses = differ * _PRIOR_TRIES / (tries + _PRIOR_TRIES)
    risks: Floats = losses - losses.min(axis=1, keepdims=True)
    return risks


def joined(first: Graph, second: Graph) -> Graph:
    second = second._replace(firsts=second.firsts[1:] + first.firsts[-1])
    return Graph._make(np.concatenate(parts) for parts in zip(first, second, strict=True))


def solve(
    graph: Graph,
    objective: Objective,
    metric: Floats,
    guess: QTable | None = None,
    plays: Ints | None = None,
    tolerance: float = 0.03,
) -> QTable:
    """The best policy's values or, given the action that one `plays` at each arrival, its own.

    Without a horizon they are within `tolerance` times their range of the limit, or `MOST_SWEEPS`
    steps deep.
    """
    require_memory(
        8 * (len(objective.stages()) + 4 * _NEIGHBOURS) * graph.rewards.size,
        f"Planning {graph.rewards.shape[1]:,} actions at {len(graph.nodes):,} states",
        "pass fewer transitions, fewer actions or no horizon",
    )
    tree = build_tree(graph.nodes @ metric)
    distances, rows = nearest(tree, graph.arrivals @ metric, _NEIGHBOURS)
    weights = objective.gamma * graph.chances[:, None] * closeness(distances)
    links = graph.firsts, rows.astype(np.uint32), weights, graph.allowed
    fixed, plays = plays is not None, np.zeros(len(rows), np.int64) if plays is None else plays
    stages = objective.stages()
    values = np.zeros((len(stages), *graph.rewards.shape))

    if objective.horizon is None:
        gains, q = graph.rewards + graph.risks * objective.floor(0), values[0]
        if guess is not None:  # its nodes are the first of the graph's
            known = len(guess.nodes)
            q[:known], q[known:] = guess.values[0], guess.q_values(graph.nodes[known:], None)
        for sweep in track(range(MOST_SWEEPS), "Planning"):
            # Most sweeps keep the next actions of the last, at a fraction of the cost.
            choosing = sweep % 8 == 0
            change = _sweep(gains, *links, plays, choosing and not fixed, q, q)
            if choosing:
                extent = max(np.ptp(q), 0.01 * abs(q[0, 0]))
                if change * objective.gamma <= tolerance * (1 - objective.gamma) * extent:
                    break
    else:
        q = np.zeros_like(graph.rewards)
        for left in track(range(1, objective.horizon + 1), "Planning"):
            later, q = q, np.empty_like(q)
            gains = graph.rewards + graph.risks * objective.floor(objective.horizon - left)
            _sweep(gains, *links, plays, not fixed, later, q)
            values[stages == left] = q
    return QTable(graph.nodes, metric, tree, stages, values)


@kernel
def _sweep(
    gains: Floats,
    firsts: Ints,
    rows: Array,
    weights: Floats,
    allowed: Flags,
    plays: Ints,
    choosing: bool,
    later: Floats,
    values: Floats,
) -> float:
    """Back up from `later` into `values`, which may be one array; return the greatest change.

    Nodes go from last to first, so that values flow down a logged episode in one sweep. Among many
    actions that are all legal, only the last choice and each neighbour's best are tried.
    """
    (count, actions), neighbours, masked = gains.shape, rows.shape[1], allowed.shape[1] > 0
    shortlisting = choosing and not masked and actions > 2 * neighbours
    tries = neighbours + 1 if shortlisting else actions if choosing else 1
    change, bests = 0.0, np.zeros(count, dtype=np.int64)
    for node in range(count if shortlisting else 0):
        for action in range(actions):
            bests[node] = action if later[node, action] > later[node, bests[node]] else bests[node]
    for node in range(count - 1, -1, -1):
        for action in range(actions):
            pair, total = node * actions + action, gains[node, action]
            for edge in range(np.uint64(firsts[pair]), np.uint64(firsts[pair + 1])):
                best, winner = -np.inf, plays[edge]
                for turn in range(tries):
                    following = np.uint64(turn if choosing and not shortlisting else plays[edge])
                    if shortlisting and turn:
                        following = np.uint64(bests[rows[edge, turn - 1]])
                    if choosing and masked and not allowed[edge, following]:
                        continue
                    mean = 0.0
                    for j in range(neighbours):
                        mean += weights[edge, j] * later[rows[edge, j], following]
                    winner = np.int64(following) if mean > best else winner
                    best = max(best, mean)
                plays[edge] = winner
                total += best
            change = max(change, abs(total - later[node, action]))
            values[node, action] = total
    return change
