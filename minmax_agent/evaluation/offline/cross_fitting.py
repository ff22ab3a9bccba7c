"""The optimism of scoring an agent on the batch that it learnt from.

The agent is fitted again on each half of the episodes. Each such agent is scored on its own half
and on the other, and the gap is its optimism. The estimate falls to their held-out score, but by no
more than twice that gap: the rest is what they lack for having had less to learn from.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from minmax_agent.agents.table import TableAgent
from minmax_agent.arrays import Flags, Floats
from minmax_agent.data.batch import COLUMNS, Batch
from minmax_agent.data.grouping import distinct
from minmax_agent.evaluation.offline.intervals import Estimate
from minmax_agent.evaluation.offline.resampling import Half
from minmax_agent.evaluation.offline.simulation import Simulator
from minmax_agent.evaluation.offline.targets import Target

_ROLLOUTS = 256


def same_batch(policy: Any, batch: Batch) -> bool:
    """Whether `policy` was fitted on these very transitions."""
    own = getattr(policy, "batch", None)
    return isinstance(own, Batch) and all(
        np.array_equal(column, getattr(batch, name), equal_nan=column.dtype.kind == "f")
        for name in COLUMNS
        for column in [getattr(own, name)]
    )


def can_cross_fit(policy: Any, batch: Batch) -> bool:
    learns = hasattr(policy, "clone") and hasattr(policy, "fit") and getattr(policy, "refits", True)
    return learns and not isinstance(policy, TableAgent) and same_batch(policy, batch)


def optimism(
    simulator: Simulator,
    estimate: float,
    refitted: Sequence[Target],
    estimator: Callable[[Target, Half], Floats] | None = None,
) -> float:
    """How much too high the whole agent's `estimate` is. `refitted` learnt from the two halves.

    `estimator` gives (n,) returns from one half, in place of roll-outs in its model.
    """
    halves, origins = simulator.models.halves, simulator.origins(_ROLLOUTS)
    seen = np.array([_logged(simulator.task.starts, half.batch) for half in halves])
    # The whole agent has seen every logged start, so each goes to the agent that has too.
    shares = np.where(seen[0] == seen[1], 0.5, seen)
    gap = held_out = 0.0
    for target, pair, share in zip(refitted, (halves, halves[::-1]), shares, strict=True):
        runs = [simulator.rollouts(target, half.model, origins) for half in pair]
        own, other = (run.returns for run in runs)
        if estimator is not None:
            own, other = (estimator(target, half)[origins] for half in pair)
        # Where a half lacks the data to follow the agent, its score is no evidence.
        trust = np.average(runs[0].trust * runs[1].trust)
        gap += float(np.mean(share[origins] * (own - other)) * trust)
        held_out += float(np.mean(share[origins] * other))
    return max(min(2 * gap, estimate - held_out), 0.0)


def corrected(estimate: Estimate, optimism: float) -> Estimate:
    """The whole agent may be better than those of the halves, so the interval reaches higher."""
    return replace(
        estimate, returns=estimate.returns - optimism, above=estimate.above + optimism / 2
    )


def _logged(states: Floats, batch: Batch) -> Flags:
    places = distinct(np.vstack([states, batch.observations]))[1]
    return np.isin(places[: len(states)], places[len(states) :])
