"""Rolling a policy out in the local model, and judging how far to believe the result.

The interval has three parts:

- *Sampling*: the spread of the returns over the starts and over the model's random steps.
- *Model error*: the same rollouts in models that each had half of the batch held out. Half the
  data interpolate worse than all of it, so two such models overstate that error. Noise they only
  match, so a noisy system gets many.
- *Ignorance*: each step far from the data risks losing the rollout, and a lost rollout may earn
  anything from then on.
"""

import math
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.evaluation.comparison.results import mean_interval
from minmax_agent.evaluation.offline.repeats import Repeats
from minmax_agent.evaluation.offline.targets import Target, whole_coordinates
from minmax_agent.evaluation.offline.task import EvaluationTask
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.protocol import Outcome
from minmax_agent.models.rollout import roll_out
from minmax_agent.runtime.threads import run_each


class _Effort(NamedTuple):
    rollouts: int  # at least, in the whole model
    halves: int
    checks: int  # rollouts in each half


_USUAL = _Effort(64, 2, 64)
_UNSTEADY = _Effort(256, 6, 64)  # where chance sways the usual estimate
_NOISY = _Effort(1_024, 16, 256)  # where the batch itself shows chance
_STEADY = 0.02  # a standard error from chance, relative to the returns
_FEW_STARTS = 10  # fewer are the very starts of interest, not a sample of them
_FEWEST_RUNS, _LONGEST_RUN = 32, 100  # of steps that are held out together
_ERRORS = 2.5  # times the model error, on each side
_ROUGHNESS = 30  # how much more a far step risks where rewards are as uncertain as they are large
_FEW_REWARDS = 16  # a system that paid no more kinds than these is taken to have no others
_TOLERATED = 0.2  # the share of a return that may rest on steps far from the data
_RESOLUTION = 1e-6  # of the model, relative


class Simulation(NamedTuple):
    returns: Floats  # (n,) for each start
    interval: tuple[float, float]  # of their mean
    supported: bool
    distances: Floats  # (n,) the mean distance of a step from the data
    unsupported: Floats  # (n,) the share of the return's weight that the data cannot speak for


class Rollouts(NamedTuple):
    """Each field is (n,). A rollout is *lost* at each step with the chance that is its risk."""

    returns: Floats  # as if none were lost
    trusted: Floats  # the part of that earned before being lost
    lost: Floats  # Σ γ^t × the chance of being lost at step t
    lost_steps: Floats  # the same, each term times the weight of the steps left


class _Sample(NamedTuple):
    """Rollouts in the whole model, listed by repeat and then by start, and how they fared."""

    rollouts: Rollouts
    distances: Floats
    error: float  # of the model, in their mean return


class Simulator:
    """The models of one batch, which serve any number of policies."""

    def __init__(self, batch: Batch, seed: int) -> None:
        self._batch, self._seed, self._repeats = batch, seed, Repeats(batch)
        self._models = run_each(FittedModel, [batch, *_halves(batch, np.random.default_rng(seed))])
        self._whole = whole_coordinates(batch)
        self._jitter = _RESOLUTION * batch.observations.std(axis=0, dtype=np.float64) * ~self._whole
        rewards = np.unique(batch.rewards).astype(np.float64)
        self._continuous = len(rewards) > _FEW_REWARDS
        unseen = float(np.ptp(rewards)) * self._continuous
        self._rewards = float(rewards[0]) - unseen, float(rewards[-1]) + unseen

    def _with_halves(self, count: int) -> list[FittedModel]:
        """Each further half has a split of its own, since the two of one mirror each other."""
        places = range(len(self._models), 1 + count)
        halves = [_halves(self._batch, np.random.default_rng([self._seed, i]))[0] for i in places]
        self._models += run_each(FittedModel, halves)
        return self._models[: 1 + count]

    def simulate(self, task: EvaluationTask, target: Target) -> Simulation:
        count = len(task.starts)
        trial = self._try(task, target, _NOISY if self._repeats.noisy else _USUAL)
        if not self._repeats.noisy and _unsteady(trial.rollouts.returns.reshape(-1, count)):
            trial = self._try(task, target, _UNSTEADY)

        def per_start(values: Floats) -> Floats:
            return np.asarray(values.reshape(-1, count).mean(axis=0))

        rollouts, weight = trial.rollouts, task.weight_left(0)
        returns, estimate = per_start(rollouts.returns), float(rollouts.returns.mean())
        sampling = (
            mean_interval(returns if count >= _FEW_STARTS else rollouts.returns)[1] - estimate
        )
        margin = math.hypot(sampling, _ERRORS * trial.error) + _RESOLUTION * np.abs(returns).mean()
        trusted, once, always = (float(field.mean()) for field in rollouts[1:])
        (worst, best), (floor, ceiling) = self._range(once, always), self._range(1.0, weight)
        low = max(min(trusted + worst, estimate) - margin, floor)
        high = min(max(trusted + best, estimate) + margin, ceiling)
        unsupported = np.minimum(per_start(rollouts.lost_steps) / weight, 1)
        size = max(abs(estimate), weight * self._models[0].units.reward)
        supported = bool(unsupported.mean() <= _TOLERATED and best - worst <= size)
        if self._continuous and not supported:  # a hole in the data may hide any reward
            low, high = -math.inf, math.inf
        return Simulation(returns, (low, high), supported, per_start(trial.distances), unsupported)

    def _range(self, once: float, always: float) -> tuple[float, float]:
        """The least and the most that an episode earns, if it may end after one step or never."""
        least, most = self._rewards
        return min(least * once, least * always), max(most * once, most * always)

    def _try(self, task: EvaluationTask, target: Target, effort: _Effort) -> _Sample:
        """Roll out in all the models at once, so that the policy sees one stack a step."""
        starts, checks, models = (
            len(task.starts),
            effort.checks,
            self._with_halves(effort.halves),
        )
        count, rng = starts * -(-effort.rollouts // starts), np.random.default_rng(self._seed)
        checked = np.linspace(0, count - 1, checks).astype(np.int64)
        twins = np.concatenate([np.arange(count), np.tile(checked, len(models) - 1)])
        edges = count + checks * np.arange(len(models) - 1)  # twins share a start and draws
        distances, visits, doubts, unseen = np.zeros((4, count))

        def advance(time: int, running: Ints, states: Floats, actions: Ints) -> Outcome:
            cuts = [0, *running.searchsorted(edges), len(running)]
            draws, parts = rng.random(count)[twins[running]], list(map(slice, cuts, cuts[1:]))
            moves = [
                self._move(model, states[part], actions[part], draws[part])
                for model, part in zip(models, parts, strict=True)
                if part.stop > part.start
            ]
            move = Outcome(*map(np.concatenate, zip(*moves, strict=True)))
            # A policy that switches on the very lattice of the states could go either way.
            blurred = move.next_states[cuts[1] :]
            blurred += self._jitter * rng.normal(size=blurred.shape)
            if cuts[1]:
                own, model = running[: cuts[1]], self._models[0]
                distances[own] += model.support.distances(model.units.points(states[parts[0]]))
                doubts[own] += (task.gamma ** visits[own] * moves[0].reward_errors) ** 2
                missed = self._repeats.unseen(states[parts[0]], actions[parts[0]])
                unseen[own] += task.gamma ** visits[own] * missed
                visits[own] += 1
            return move

        origins, weights = twins % starts, task.weights
        rollouts, trust = Rollouts(*np.zeros((4, len(twins)))), np.ones(len(twins))
        for step in roll_out(advance, target.actor(origins), task.starts[origins], len(weights)):
            rows, rewards = step.rows, weights[step.time] * step.outcome.rewards
            lost = task.gamma**step.time * trust[rows] * step.outcome.risks
            trust[rows] *= 1 - step.outcome.risks
            terms = rewards, trust[rows] * rewards, lost, lost * task.weight_left(step.time)
            for total, term in zip(rollouts, terms, strict=True):
                total[rows] += step.alive * term
        shifts = (rollouts.returns[count:].reshape(-1, checks) - rollouts.returns[checked]).mean(
            axis=1
        )
        variance = (shifts**2).mean() + doubts.mean() / len(np.unique(task.starts, axis=0))
        own = Rollouts(*(field[:count] for field in rollouts))
        return _Sample(own, distances / visits, math.sqrt(variance + unseen.mean() ** 2))

    def _move(self, model: FittedModel, states: Floats, actions: Ints, draws: Floats) -> Outcome:
        """One step, which risks more where the rewards are hard to predict."""
        outcome = model.step(states, actions, draws)
        reached, errors = outcome.next_states, outcome.reward_errors
        risks = 1 - (1 - np.minimum(outcome.risks, 1)) ** (
            1 + _ROUGHNESS * errors / model.units.reward
        )
        reached = np.where(self._whole, np.rint(reached), reached)
        return outcome._replace(next_states=reached, risks=risks)


def _unsteady(returns: Floats) -> bool:
    """Whether chance sways the mean of (repeats, starts) returns."""
    if len(returns) == 1:
        return False
    chance = math.sqrt(returns.var(axis=0, ddof=1).mean() / returns.size)
    return bool(chance > _STEADY * np.abs(returns).mean())


def _halves(batch: Batch, rng: np.random.Generator) -> list[Batch]:
    """Deal out runs of consecutive steps, which are too alike to split. Both get every action."""
    run = int(np.clip(len(batch) // _FEWEST_RUNS, 1, _LONGEST_RUN))
    runs = np.cumsum(batch.episode_starts | (np.arange(len(batch)) % run == 0)) - 1
    first = (rng.permutation(runs[-1] + 1) % 2 == 0)[runs]
    examples = np.unique(batch.action_indices, return_index=True)[1]
    halves = []
    for side in (first, ~first):
        lacking = np.bincount(batch.action_indices[side], minlength=len(examples)) == 0
        halves.append(batch[np.append(np.flatnonzero(side), examples[lacking])])
    return halves
