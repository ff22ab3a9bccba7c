"""Fitted Q evaluation: fitted Q iteration, with the policy's action in place of the best one.

Q_N(·, u) = the regression of r_k + γ·Q_{N−1}(y_k, π(y_k)) on x_k, over the transitions of u.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.evaluation.offline.rollouts import Question
from minmax_agent.evaluation.offline.targets import Reactive, Scripted, Subject
from minmax_agent.planning.fqi import iterate_q, predict_q
from minmax_agent.runtime.progress import track

_MOST_SEQUENCES = 20  # each is a fit of its own


def check_fitted_q(question: Question, subject: Subject) -> None:
    """Refuse a subject whose action is no function of the state and the step."""
    if isinstance(subject, Scripted):
        sequences = len(np.unique(subject.actions, axis=0))
        if sequences > _MOST_SEQUENCES:
            raise ValueError(
                f'The policy plays {sequences:,} sequences, and method="fqe" fits at most '
                f"{_MOST_SEQUENCES}; pass fewer starts, or use the default method."
            )
    elif subject.remembers(question.starts[:2]):
        raise ValueError(
            'The policy carries a state from step to step, which method="fqe" cannot follow; '
            "use the default method."
        )


def fitted_q_returns(question: Question, subject: Subject, regressor: Any, seed: int) -> Floats:
    """(n,) estimates, one for each start."""
    if isinstance(subject, Reactive):
        reached = question.batch.next_observations[~question.batch.terminated].astype(np.float64)
        act = lru_cache(1)(partial(subject.act, reached))
        values = _first_values(question, lambda t: act(t * subject.counts_steps), regressor, seed)
        return values[np.arange(len(values)), subject.act(question.starts)]
    sequences, places = np.unique(subject.actions, axis=0, return_inverse=True)
    returns = np.empty(len(places))
    for place, sequence in enumerate(sequences):
        values = _first_values(question, sequence.__getitem__, regressor, seed)
        returns[places == place] = values[places == place, sequence[0]]
    return returns


def _first_values(
    question: Question, later: Callable[[int], Ints], regressor: Any, seed: int
) -> Floats:
    """(n, m) Q at the starts. `later(step)` gives the actions then, at the logged next states."""
    steps = iter(range(question.steps - 1, 0, -1))

    def follow(values: Floats) -> Floats:
        return values[np.arange(len(values)), later(next(steps))]

    fits = iterate_q(question.batch, question.gamma, regressor, seed, follow)
    for _ in track(range(question.steps), "Fitted Q evaluation"):
        models = next(fits)
    return predict_q(models, question.starts)
