"""Fitted Q evaluation: fitted Q iteration, with the policy's action in place of the best one.

Q_N(·, u) = the regression of r_k + γ·Q_{N−1}(y_k, π(y_k)) on x_k, over the transitions of u.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.evaluation.offline.targets import FeedbackTarget, SequenceTarget
from minmax_agent.evaluation.offline.task import EvaluationTask
from minmax_agent.planning.fqi import iterate_q, predict_q
from minmax_agent.runtime.progress import track

_MOST_SEQUENCES = 20  # each is a fit of its own
_FIRST_DRAWS = 32  # of a policy that samples, at the starts


def check_fitted_q(target: SequenceTarget | FeedbackTarget) -> None:
    """Refuse a target whose action is no function of the state and the step."""
    if isinstance(target, SequenceTarget):
        sequences = len(np.unique(target.actions, axis=0))
        if sequences > _MOST_SEQUENCES:
            raise ValueError(
                f'The policy plays {sequences:,} sequences, and method="fqe" fits at most '
                f"{_MOST_SEQUENCES}; pass fewer starts, or use the default method."
            )
    elif target.remembers:
        raise ValueError(
            'The policy carries a state from step to step, which method="fqe" cannot follow; '
            "use the default method."
        )


def fitted_q_returns(
    task: EvaluationTask, target: SequenceTarget | FeedbackTarget, regressor: Any
) -> Floats:
    """(n,) estimates, one for each start."""
    if isinstance(target, FeedbackTarget):
        reached = task.batch.next_observations[~task.batch.terminated].astype(np.float64)
        act = lru_cache(1)(partial(target.act, reached))
        # A policy that samples draws afresh at each step, so its errors even out.
        values = _first_values(
            task, lambda t: act(t * target.counts_steps, t * target.samples), regressor
        )
        draws = range(_FIRST_DRAWS if target.samples else 1)
        firsts = np.column_stack([target.act(task.starts, 0, task.steps + draw) for draw in draws])
        return np.asarray(np.take_along_axis(values, firsts, axis=1).mean(axis=1))
    sequences, places = np.unique(target.actions, axis=0, return_inverse=True)
    returns = np.empty(len(places))
    for place, sequence in enumerate(sequences):
        values = _first_values(task, sequence.__getitem__, regressor)
        returns[places == place] = values[places == place, sequence[0]]
    return returns


def _first_values(task: EvaluationTask, later: Callable[[int], Ints], regressor: Any) -> Floats:
    """(n, m) Q at the starts. `later(step)` gives the actions then, at the logged next states."""
    steps = iter(range(task.steps - 1, 0, -1))

    def follow(values: Floats) -> Floats:
        return values[np.arange(len(values)), later(next(steps))]

    fits = iterate_q(task.batch, task.gamma, regressor, task.seed, follow)
    for _ in track(range(task.steps), "Fitted Q evaluation"):
        models = next(fits)
    return predict_q(models, task.starts)
