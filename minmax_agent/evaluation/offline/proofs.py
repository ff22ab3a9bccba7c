"""Proved bounds on a target policy's return from each start."""

import math
from typing import Any, NamedTuple

import numpy as np

from minmax_agent.agents.agent import Agent
from minmax_agent.arrays import Floats
from minmax_agent.bounds.sequences.returns import bound_return
from minmax_agent.claims.consistency import SAMPLED, checked_premises
from minmax_agent.claims.horizon import return_range
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.evaluation.offline.cross_fitting import same_batch
from minmax_agent.evaluation.offline.targets import FeedbackTarget, SequenceTarget
from minmax_agent.evaluation.offline.task import EvaluationTask
from minmax_agent.runtime.progress import track


class Proofs(NamedTuple):
    lower: Floats  # (n,)
    upper: Floats  # (n,)
    direct: bool = False  # whether they say more than the range of the rewards does
    confidence: float = 1.0


def prove(
    task: EvaluationTask,
    policy: Any,
    target: SequenceTarget | FeedbackTarget,
    lipschitz: Lipschitz | None,
) -> Proofs:
    """For sequences, and for agents that hold a proof. Any other policy may jump anywhere."""
    floor, ceiling = -math.inf, math.inf
    if lipschitz is not None:
        if isinstance(target, SequenceTarget):
            return _of_sequences(task, policy, target, lipschitz)
        if _holds_proof(policy, task, lipschitz) and target.shown_masks(task.starts[:1]) is None:
            lower, upper = policy.bounds(target.observations(task.starts))
            confidence = policy.plan(target.observations(task.starts[:1])).confidence
            return Proofs(lower, upper, True, confidence)
        floor, ceiling = return_range(lipschitz, task.horizon, task.gamma)
    return Proofs(np.full(len(task.starts), floor), np.full(len(task.starts), ceiling))


def caveats(task: EvaluationTask, lipschitz: Lipschitz | None) -> tuple[str, ...]:
    """Check the claims against the batch, and return what the proofs then rest on."""
    if lipschitz is None:
        return ()
    notes = (f"the proofs rest on {lipschitz.summary}",) * (lipschitz.margin is not None)
    sampled = not checked_premises(task.batch, lipschitz).checked_all_pairs
    return notes + (f"the claims were checked {SAMPLED}",) * sampled


def _of_sequences(
    task: EvaluationTask, policy: Any, target: SequenceTarget, lipschitz: Lipschitz
) -> Proofs:
    """The tightest bounds of the methods that the claims allow."""
    batch, provers = task.batch, list[tuple[str, float | None]]()
    if not batch.continuous and has_constants(lipschitz):
        provers += [policy.sequence_prover if isinstance(policy, Agent) else ("trust-region", None)]
    if not provers or not (lipschitz.curvature is None or lipschitz.reward_curvature is None):
        provers += [("tube", None)]
    _, firsts, places = np.unique(task.starts, True, True, axis=0)
    # A logged start keeps its dtype, whose rounding the bounds allow for.
    starts = task.starts if task.start_rows is None else batch.observations[task.start_rows]

    def bounds(row: int) -> tuple[float, float]:
        given = batch, starts[row], batch.to_actions(target.actions[row]), lipschitz
        found = [bound_return(*given, name, gamma=task.gamma, time_limit=s) for name, s in provers]
        return max(each.lower for each in found), min(each.upper for each in found)

    lower, upper = np.array([bounds(row) for row in track(firsts, "Proving")])[places].T
    return Proofs(lower, upper, direct=True)


def has_constants(lipschitz: Lipschitz) -> bool:
    return lipschitz.dynamics is not None and lipschitz.reward is not None


def _holds_proof(policy: Any, task: EvaluationTask, lipschitz: Lipschitz) -> bool:
    return (
        isinstance(policy, Agent)
        and policy.lipschitz == lipschitz
        and (policy.horizon, policy.gamma) == (task.horizon, task.gamma)
        and same_batch(policy, task.batch)
    )
