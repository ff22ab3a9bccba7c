"""Choosing the points at which values are computed."""

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.data.grouping import distinct
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.models.fitted import FittedModel

# Each budget is so many nodes, and a share of the batch.
_LOGGED = 3000, 1 / 6
_SCATTERED = 4000, 1 / 10
_MOST_ROWS = 300_000  # more rows than these sharpen the model, and add no nodes
_NOISY_SHARE = 0.25  # noise smooths values, and each of its nodes has many successors
_FEW_ACTIONS = 6  # beyond these, nodes make way for actions


def node_share(model: FittedModel) -> float:
    """The part of every budget of nodes that is affordable with the model's actions and noise."""
    return min(1.0, _FEW_ACTIONS / model.action_count) * (_NOISY_SHARE if model.ensemble else 1)


def first_nodes(model: FittedModel, rng: np.random.Generator) -> Floats:
    """Points scattered around the logged ones, then some of those, in their order.

    Both favour sparse regions. Scattered nodes give values to the places next to the data, which a
    better policy may pass through or must keep out of.
    """
    support, (points, _, _, arrivals, ended) = model.support, model.logged
    reached = np.vstack([points, arrivals[~ended]])
    firsts, places = distinct(reached)
    logged = reached[np.sort(firsts)]
    if support.discrete:
        return logged
    rows, share = min(len(logged), _MOST_ROWS), node_share(model)
    kept, count = (int(share * (least + rate * rows)) for least, rate in (_LOGGED, _SCATTERED))
    gaps = nearest(support.everywhere, logged, 5)[0].mean(axis=1) + 1e-12
    gaps = np.minimum(gaps, np.quantile(gaps, 0.99))

    # The model replays states that recur exactly, and a lattice must not be thinned.
    recurs = np.bincount(places)[places[np.sort(firsts)]] > 2
    chosen = np.argsort(rng.exponential(size=len(logged)) / gaps, kind="stable")[:kept]
    chosen = np.union1d(chosen, np.flatnonzero(recurs))

    scattered = logged[rng.choice(len(logged), min(count, 4 * rows), p=gaps / gaps.sum())]
    scattered += rng.random((len(scattered), 1)) * rng.normal(size=scattered.shape)
    return np.vstack([np.clip(scattered, support.low, support.high), logged[chosen]])
