"""Everything that is found out about one policy, from models that several policies share."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.evaluation.offline import doubly_robust
from minmax_agent.evaluation.offline.cross_fitting import can_cross_fit, corrected, optimism
from minmax_agent.evaluation.offline.fitted_q import check_fitted_q, fitted_q_returns
from minmax_agent.evaluation.offline.intervals import Estimate
from minmax_agent.evaluation.offline.logging_policy import logged_returns
from minmax_agent.evaluation.offline.masks import LoggedMasks
from minmax_agent.evaluation.offline.monte_carlo import monte_carlo_returns
from minmax_agent.evaluation.offline.proofs import Proofs, caveats, has_constants, prove
from minmax_agent.evaluation.offline.resampling import Half
from minmax_agent.evaluation.offline.results import Estimated, EvaluatedTable, Evaluation, PerStart
from minmax_agent.evaluation.offline.simulation import Simulation, Simulator
from minmax_agent.evaluation.offline.targets import FeedbackTarget, SequenceTarget, target_of
from minmax_agent.evaluation.offline.task import EvaluationTask


@dataclass(frozen=True)
class Evaluator:
    """The checked arguments of `evaluate_offline`."""

    task: EvaluationTask
    lipschitz: Lipschitz | None
    method: str
    regressor: Any
    deterministic: bool | None
    cross_fit: bool

    @cached_property
    def _masks(self) -> LoggedMasks | None:
        return None if self.task.batch.action_masks is None else LoggedMasks(self.task.batch)

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self.task, self._masks)

    def target(self, policy: Any) -> SequenceTarget | FeedbackTarget:
        """Refuse what cannot be evaluated. No model is fitted yet."""
        target = target_of(policy, self.task, self._masks, self.deterministic)
        if self.method == "fqe":
            check_fitted_q(target)
        return target

    def evaluate(
        self, policy: Any, target: SequenceTarget | FeedbackTarget
    ) -> tuple[Evaluation, Estimate]:
        """The result, and the errors behind its interval."""
        task, notes = self.task, caveats(self.task, self.lipschitz)
        proofs = prove(task, policy, target, self.lipschitz)
        table = None if proofs.direct else self._table(target)
        simulator = self._simulator
        simulation = simulator.simulate(target)
        estimate = simulation.estimate
        returns = estimate.returns.mean(axis=0)
        if self.method != "local-model":
            returns = self._estimator(target)

        halves, crossed = [target, target], self.cross_fit and can_cross_fit(policy, task.batch)
        if crossed:
            halves = [self.target(policy.clone().fit(h.batch)) for h in simulator.models.halves]
            estimator = None if self.method == "local-model" else self._estimator
            excess = optimism(simulator, returns.mean(), halves, estimator)
            estimate, returns = corrected(estimate, excess), returns - excess
        second = None
        reactive = [half for half in halves if isinstance(half, FeedbackTarget)]
        if reactive and doubly_robust.applies(task.batch):
            second = doubly_robust.doubly_robust(simulator, reactive)

        floors, ceilings = self._limits(proofs, simulation)
        returns = np.clip(returns, floors, ceilings)
        # The other estimators know no error of their own: the model's interval stretches to them.
        ends = np.clip([*estimate.interval(), returns.mean()], floors.mean(), ceilings.mean())
        result = Evaluation(
            method=self.method,
            model=simulator.models.fitted.kind,
            horizon=task.horizon,
            gamma=task.gamma,
            interval=(float(ends.min()), float(ends.max())),
            reason=simulation.reason,
            per_start=PerStart(task.starts, returns, *proofs[:2], *simulation[2:4]),
            deterministic=not target.samples,
            cross_fitted=crossed,
            doubly_robust=second,
            table=table,
            confidence=proofs.confidence,
            caveats=notes,
        )
        return result, estimate

    def logging_policy(self) -> tuple[Estimated, Estimate]:
        """What the log's own episodes earned or, where they do not say, a clone in the model."""
        returns, simulator = logged_returns(self.task), self._simulator
        if returns is not None:
            estimate = Estimate(returns[None])
        else:
            simulation, gap = simulator.simulate(simulator.clone), simulator.calibration.clone
            slack, estimate = simulation.length * abs(gap.mean), simulation.estimate
            estimate = replace(estimate, below=estimate.below + slack, above=estimate.above + slack)
        low, high = np.clip(estimate.interval(), *self.task.return_range())
        return Estimated(estimate.mean, (float(low), float(high))), estimate

    def _estimator(self, target: Any, half: Half | None = None) -> Floats:
        task = self.task if half is None else replace(self.task, batch=half.batch)
        if self.method == "fqe":
            return fitted_q_returns(task, target, self.regressor)
        return monte_carlo_returns(task, target)

    def _limits(self, proofs: Proofs, simulation: Simulation) -> tuple[Floats, Floats]:
        """(n,) the possible returns: those that the logged rewards allow, within the proofs."""
        (floor, ceiling), (below, above) = self.task.return_range(), self.task.long_tails
        if simulation.left_the_data:  # where a long tail may go on
            floor, ceiling = -math.inf if below else floor, math.inf if above else ceiling
        return np.clip(floor, *proofs[:2]), np.clip(ceiling, *proofs[:2])

    def _table(self, target: SequenceTarget | FeedbackTarget) -> EvaluatedTable | None:
        """The table on cells of a policy whose action is a function of the state alone."""
        task = self.task
        if self.lipschitz is None or task.batch.continuous or isinstance(target, SequenceTarget):
            return None
        if target.remembers or target.samples or not has_constants(self.lipschitz):
            return None
        table = EvaluatedTable(task.horizon, self.lipschitz, task.gamma)
        table.tabulate(task.batch, target.act)
        table.evaluation = self.evaluate(table, FeedbackTarget(table, task.batch, task.starts[0]))[
            0
        ]
        return table
