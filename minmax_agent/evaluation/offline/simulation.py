"""Rolling a target policy out in the batch's model, and judging how far to believe the result.

The interval has four parts:

- *Sampling*: the spread of the returns over the starts and over the model's random steps.
- *Model error*: the same roll-outs in other models that fit the data.
- *Calibration*: how far the model misses the rewards of held-out episodes.
- *Missing data*: each step far from the data risks losing the roll-out, and a lost roll-out may
  earn anything from then on.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.evaluation.offline.calibration import calibrate
from minmax_agent.evaluation.offline.intervals import Estimate
from minmax_agent.evaluation.offline.logging_policy import Clone
from minmax_agent.evaluation.offline.masks import LoggedMasks
from minmax_agent.evaluation.offline.resampling import Models
from minmax_agent.evaluation.offline.targets import Target, whole_coordinates
from minmax_agent.evaluation.offline.task import EvaluationTask
from minmax_agent.models.protocol import Model, Outcome
from minmax_agent.models.rollout import Step, roll_out
from minmax_agent.runtime.threads import serial_blas


class _Effort(NamedTuple):
    rollouts: int  # at least, in the whole model
    variants: int
    checks: int  # roll-outs in each variant


_USUAL = _Effort(64, 2, 64)
_UNSTEADY = _Effort(256, 6, 64)  # where chance sways the usual estimate
_RANDOM = _Effort(1_024, 16, 256)  # where the system is random
_LEARNED = _Effort(512, 10, 128)
_STEADY = 0.02  # a standard error from chance, relative to the returns
_ROUGHNESS = 30  # how much more a far step risks where rewards are as uncertain as they are large
_TOLERATED = 0.2  # the share of a return that may rest on steps far from the data
_RESOLUTION = 1e-6  # of the model, relative
_MEASURED_STEPS = 25  # at which the distance from the data is taken


class Simulation(NamedTuple):
    estimate: Estimate
    reason: str | None  # why the batch cannot speak for the policy
    distances: Floats  # (n,) the mean distance of a step from the data
    unsupported: Floats  # (n,) the share of the return's weight that comes after leaving the data
    left_the_data: bool
    length: float  # the expected sum of the weights of an episode's steps


class Rollouts:
    """Totals of each of n roll-outs, which is *lost* at each step with the chance of its risk."""

    def __init__(self, count: int) -> None:
        self.returns = np.zeros(count)  # as if none were lost
        self.trusted = np.zeros(count)  # the part of that earned before being lost
        self.lost = np.zeros(count)  # Σ γ^t × the chance of being lost at step t
        self.lost_steps = np.zeros(count)  # the same, each term times the weight of the steps left
        self.lengths = np.zeros(count)
        self.trust = np.ones(count)  # the chance of not being lost so far

    def add(self, task: EvaluationTask, step: Step) -> None:
        rows, weights = step.rows, task.weights[step.time] * step.alive
        lost = step.alive * self.trust[rows] * step.outcome.risks
        self.trust[rows] -= lost / np.maximum(step.alive, 1e-300)
        self.returns[rows] += weights * step.outcome.rewards
        self.trusted[rows] += weights * self.trust[rows] * step.outcome.rewards
        self.lost[rows] += task.gamma**step.time * lost
        self.lost_steps[rows] += task.gamma**step.time * lost * task.weight_left(step.time)
        self.lengths[rows] += weights


class Simulator:
    """Rolls any number of target policies out on one task, with common random numbers."""

    @serial_blas()
    def __init__(self, task: EvaluationTask, masks: LoggedMasks | None) -> None:
        batch, self.task, self._masks = task.batch, task, masks
        self.models = Models(batch, task.seed)
        self.clone = Clone(batch, self.models.fitted.units)
        self.calibration = calibrate(task, self.models, self.clone)
        self._order = np.random.default_rng(task.seed).permutation(len(task.starts))
        spread = batch.observations.std(axis=0, dtype=np.float64)
        self._jitter = _RESOLUTION * spread * ~whole_coordinates(batch)

    @serial_blas()
    def simulate(self, target: Target) -> Simulation:
        if self.models.random:
            return self._simulate(target, _LEARNED if self.models.learned else _RANDOM)
        if target.samples:
            return self._simulate(target, _UNSTEADY._replace(rollouts=_RANDOM.rollouts))
        found = self._simulate(target, _USUAL)
        return self._simulate(target, _UNSTEADY) if _unsteady(found.estimate.returns) else found

    def origins(self, least: int) -> Ints:
        """The starts of at least so many roll-outs, all equally often, in a shuffled order."""
        return np.tile(self._order, -(-least // len(self._order)))

    def by_start(self, values: Floats) -> Floats:
        """(repeats, starts) from values in the order of `origins`."""
        return values.reshape(-1, len(self._order))[:, np.argsort(self._order)]

    def rollouts(self, target: Target, model: Model, origins: Ints) -> Rollouts:
        totals = Rollouts(len(origins))
        for step in self.steps(target, model, origins):
            totals.add(self.task, step)
        return totals

    def steps(
        self, target: Target, model: Model, origins: Ints, starts: Floats | None = None
    ) -> Iterator[Step]:
        """Roll out from `origins` among the task's starts, or among those given."""
        task, unit = self.task, self.models.fitted.units.reward

        def advance(time: int, rows: Ints, states: Floats, actions: Array) -> Outcome:
            rng = np.random.default_rng([task.seed, time, 1])
            outcome = model.step(states, actions, rng.random(len(origins))[rows])
            roughness = 1 + _ROUGHNESS * outcome.reward_errors / unit * (not self.models.learned)
            risks = 1 - (1 - np.minimum(outcome.risks, 1)) ** roughness
            if self._masks is not None:
                risks[self._masks.forbids(states, actions)] = 1
            reached = outcome.next_states
            if model is not self.models.whole:
                # A policy that switches on the very lattice of the states could go either way.
                reached = reached + self._jitter * rng.normal(size=reached.shape)
            return outcome._replace(next_states=reached, risks=risks)

        starts = task.starts if starts is None else starts
        return roll_out(advance, target.actor(origins, task.seed), starts[origins], task.steps)

    def _simulate(self, target: Target, effort: _Effort) -> Simulation:
        task, models, origins = self.task, self.models, self.origins(effort.rollouts)
        totals, forbidden = Rollouts(len(origins)), 0.0
        distances, visits, reward_variances = np.zeros((3, len(origins)))
        uses = np.zeros(len(models.repeats.unseen))
        for step in self.steps(target, models.whole, origins):
            rows, weights = step.rows, task.gamma**step.time * step.alive
            if self._masks is not None:
                illegal = self._masks.forbids(step.states, step.actions)
                forbidden += float((weights * totals.trust[rows]) @ illegal)
            totals.add(task, step)
            reward_variances[rows] += (weights * step.outcome.reward_errors) ** 2
            models.repeats.count(uses, step.states, step.actions, weights / len(origins))
            if step.time % (1 + task.steps // _MEASURED_STEPS) == 0:
                points = models.fitted.units.points(step.states)
                distances[rows] += models.fitted.support.distances(points)
                visits[rows] += 1

        checked, own = origins[: effort.checks], totals.returns[: effort.checks].mean()
        variants = [] if self.calibration.failure else models.variants(effort.variants)
        shifts = [self.rollouts(target, model, checked).returns.mean() - own for model in variants]
        length, gap = float(totals.lengths.mean()), self.calibration.model
        variance = reward_variances.mean() / len(np.unique(task.starts, axis=0))
        if models.random and not models.learned:  # networks pool the pairs
            variance += ((uses * models.repeats.unseen) ** 2).sum() + (length * gap.error) ** 2
        bias = length * gap.bias + _RESOLUTION * np.abs(totals.returns).mean()

        mean, trusted = totals.returns.mean(), totals.trusted.mean()
        worst, best = task.return_range(totals.lost.mean(), totals.lost_steps.mean())
        slack = [max(mean - trusted - worst, 0) + bias, max(trusted + best - mean, 0) + bias]
        unsupported = np.minimum(self.by_start(totals.lost_steps).mean(0) / task.weight_left(0), 1)
        typical = max(abs(mean), task.weight_left(0) * models.fitted.units.reward)
        left = bool(unsupported.mean() > _TOLERATED or best - worst > typical)
        reason = self.calibration.failure
        if reason is not None:
            slack = [math.inf, math.inf]
        elif left:
            masked = forbidden > totals.lost.sum() / 2
            event = "plays an action that the masks forbid" if masked else "leaves the data"
            reason = f"{unsupported.mean():.0%} of its steps come after it {event}"
            slack = np.where(task.long_tails, math.inf, slack).tolist()
        returns = self.by_start(totals.returns)
        estimate = Estimate(returns, np.array(shifts), math.sqrt(variance), *map(float, slack))
        distances = self.by_start(distances / visits).mean(axis=0)
        return Simulation(estimate, reason, distances, unsupported, left, length)


def _unsteady(returns: Floats) -> bool:
    """Whether chance sways the mean of (repeats, starts) returns."""
    if len(returns) == 1:
        return False
    chance = math.sqrt(returns.var(axis=0, ddof=1).mean() / returns.size)
    return bool(chance > _STEADY * np.abs(returns).mean())
