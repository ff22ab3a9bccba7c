"""Proved bounds on a target's return from each start."""

from typing import Any, NamedTuple

import numpy as np

from minmax_agent.agents.minmax import MinMaxAgent
from minmax_agent.agents.table import TableAgent
from minmax_agent.arrays import Floats
from minmax_agent.bounds.sequences.prover import TIME_LIMIT, check_reach
from minmax_agent.bounds.sequences.returns import sequence_bounds
from minmax_agent.claims.consistency import checked_premises
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.data.batch import COLUMNS
from minmax_agent.evaluation.offline.targets import SequenceTarget, Target
from minmax_agent.evaluation.offline.task import EvaluationTask
from minmax_agent.planning.protocol import OpenLoop
from minmax_agent.runtime.progress import track


class Proofs(NamedTuple):
    lower: Floats  # (n,)
    upper: Floats  # (n,)
    table: TableAgent | None = None  # what they are about, if not the policy itself


def prove(task: EvaluationTask, policy: Any, target: Target, lipschitz: Lipschitz | None) -> Proofs:
    """Directly for sequences and for agents that hold a proof; otherwise for a table on cells."""
    starts = task.starts
    if lipschitz is None:
        return Proofs(np.full(len(starts), -np.inf), np.full(len(starts), np.inf))
    if isinstance(target, SequenceTarget):
        return _of_sequences(task, policy, target, lipschitz)
    if _holds_proof(policy, task, lipschitz):
        if isinstance(policy, TableAgent):
            return Proofs(*policy.bounds(starts))
        return Proofs(policy.plan(starts).lower, policy.upper_bound(starts))
    if isinstance(policy, MinMaxAgent) and isinstance(policy.fitted.planner, OpenLoop):
        raise ValueError(
            "The agent plans again as it goes, so its proof holds for its own batch, lipschitz, "
            "horizon and gamma alone; pass those, or leave out lipschitz."
        )
    table = TableAgent(task.horizon, lipschitz, task.gamma)
    return Proofs(*table.tabulate(task.batch, target.act).bounds(starts), table)


def _of_sequences(
    task: EvaluationTask, policy: Any, target: SequenceTarget, lipschitz: Lipschitz
) -> Proofs:
    premises = checked_premises(task.batch, lipschitz)
    method, seconds = "trust-region", TIME_LIMIT
    if isinstance(policy, MinMaxAgent) and policy.method != "cgrl":
        method, seconds = policy.method, policy.options.get("time_limit", seconds)
    check_reach(premises, method, task.steps)
    _, firsts, places = np.unique(task.starts, True, True, axis=0)
    found = [
        sequence_bounds(
            premises, task.starts[row], target.actions[row], task.gamma, method, seconds
        )
        for row in track(firsts, "Proving")
    ]
    lower, upper = np.array([(bounds.lower, bounds.upper) for bounds in found])[places].T
    return Proofs(lower, upper)


def _holds_proof(policy: Any, task: EvaluationTask, lipschitz: Lipschitz) -> bool:
    return (
        isinstance(policy, MinMaxAgent | TableAgent)
        and policy.lipschitz == lipschitz
        and (policy.horizon, policy.gamma) == (task.horizon, task.gamma)
        and all(
            np.array_equal(own, getattr(task.batch, name), equal_nan=own.dtype.kind == "f")
            for name in COLUMNS
            for own in [getattr(policy.batch, name)]
        )
    )
