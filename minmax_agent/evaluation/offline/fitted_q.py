"""Fitted Q evaluation: fitted Q iteration, with the policy's action in place of the best one.

Q_N(·, u) = the regression of r_k + γ·Q_{N−1}(y_k, π(y_k)) on x_k, over the transitions of u.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.evaluation.offline.targets import FeedbackTarget, SequenceTarget, Target
from minmax_agent.evaluation.offline.task import EvaluationTask
from minmax_agent.planning.fqi import iterate_q, predict_q
from minmax_agent.runtime.progress import track

_MOST_SEQUENCES = 20  # each is a fit of its own


def check_fitted_q(task: EvaluationTask, target: Target) -> None:
    """Refuse a target whose action is no function of the state and the step."""
    if isinstance(target, SequenceTarget):
        sequences = len(np.unique(target.actions, axis=0))
        if sequences > _MOST_SEQUENCES:
            raise ValueError(
                f'The policy plays {sequences:,} sequences, and method="fqe" fits at most '
                f"{_MOST_SEQUENCES}; pass fewer starts, or use the default method."
            )
    elif target.remembers(task.starts[:2]):
        raise ValueError(
            'The policy carries a state from step to step, which method="fqe" cannot follow; '
            "use the default method."
        )


def fitted_q_returns(task: EvaluationTask, target: Target, regressor: Any, seed: int) -> Floats:
    """(n,) estimates, one for each start."""
    if isinstance(target, FeedbackTarget):
        reached = task.batch.next_observations[~task.batch.terminated].astype(np.float64)
        act = lru_cache(1)(partial(target.act, reached))
        values = _first_values(task, lambda t: act(t * target.counts_steps), regressor, seed)
        return values[np.arange(len(values)), target.act(task.starts)]
    sequences, places = np.unique(target.actions, axis=0, return_inverse=True)
    returns = np.empty(len(places))
    for place, sequence in enumerate(sequences):
        values = _first_values(task, sequence.__getitem__, regressor, seed)
        returns[places == place] = values[places == place, sequence[0]]
    return returns


def _first_values(
    task: EvaluationTask, later: Callable[[int], Ints], regressor: Any, seed: int
) -> Floats:
    """(n, m) Q at the starts. `later(step)` gives the actions then, at the logged next states."""
    steps = iter(range(task.steps - 1, 0, -1))

    def follow(values: Floats) -> Floats:
        return values[np.arange(len(values)), later(next(steps))]

    fits = iterate_q(task.batch, task.gamma, regressor, seed, follow)
    for _ in track(range(task.steps), "Fitted Q evaluation"):
        models = next(fits)
    return predict_q(models, task.starts)
