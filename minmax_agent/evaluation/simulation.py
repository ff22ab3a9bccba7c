"""Rolling a policy out in the local model, and judging how far to believe the result.

The interval has three parts:

- *Sampling*: the spread of the returns over the starts and the model's random steps.
- *Model error*: the same rollouts in models that each had half of the batch held out. Half the data
  err more than all of it, so their distance from the estimate overstates its error.
- *Ignorance*: each step far from the data risks losing the rollout, and a lost rollout may earn
  anything from then on.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.evaluation.results import mean_interval
from minmax_agent.evaluation.rollouts import Move, Question, Rollouts, roll_out
from minmax_agent.evaluation.subjects import Subject
from minmax_agent.planning.local_model.model import StepModel
from minmax_agent.runtime.threads import run_each

_ROLLOUTS = 64  # at least, in each model
_CHECKS = 64  # rollouts in each model of half the data
_FEW_STARTS = 10  # fewer are the very starts of interest, not a sample of them
_FEWEST_RUNS, _LONGEST_RUN = 32, 100
_ERRORS = 2.5  # times the model error, on each side
_FEW_REWARDS = 16  # a system that paid no more kinds than these is taken to have no others
_RESOLUTION = 1e-6  # of the model, relative


class Simulation(NamedTuple):
    returns: Floats  # (n,) for each start
    interval: tuple[float, float]  # of their mean
    distances: Floats  # (n,) the mean distance of a step from the data
    unsupported: Floats  # (n,) the share of the return's weight that the data cannot speak for


class Simulator:
    """The models of one batch, which serve any number of policies."""

    def __init__(self, batch: Batch, seed: int) -> None:
        self._seed = seed
        halves = _halves(batch, np.random.default_rng(seed))
        self._models = run_each(StepModel, [batch, *halves])
        rewards = np.unique(batch.rewards).astype(np.float64)
        unseen = float(np.ptp(rewards)) if len(rewards) > _FEW_REWARDS else 0.0
        self._reward_range = float(rewards[0]) - unseen, float(rewards[-1]) + unseen

    def simulate(self, question: Question, subject: Subject) -> Simulation:
        count = len(question.starts)
        origins = np.tile(np.arange(count), -(-_ROLLOUTS // count))
        checked = np.linspace(0, len(origins) - 1, _CHECKS).astype(np.int64)
        rollouts, halves, distances = self._roll_out(question, subject, origins, checked)

        def per_start(values: Floats) -> Floats:
            return np.asarray(values.reshape(-1, count).mean(axis=0))

        returns = per_start(rollouts.returns)
        estimate = float(returns.mean())
        sampling = (
            mean_interval(returns if count >= _FEW_STARTS else rollouts.returns)[1] - estimate
        )
        shifts = (halves - rollouts.returns[checked]).mean(axis=1)
        error = _ERRORS * math.sqrt((shifts**2).mean())
        margin = math.hypot(sampling, error) + _RESOLUTION * np.abs(returns).mean()
        low, high = self._ignorance(rollouts)
        interval = min(low, estimate) - margin, max(high, estimate) + margin
        unsupported = np.minimum(per_start(rollouts.lost_steps) / question.weight_left(0), 1)
        return Simulation(returns, interval, per_start(distances), unsupported)

    def _roll_out(
        self, question: Question, subject: Subject, origins: Ints, checked: Ints
    ) -> tuple[Rollouts, Floats, Floats]:
        """The whole model's rollouts, the (2, checks) returns in the halves, and the distances."""
        count, rng = len(origins), np.random.default_rng(self._seed)
        twins = np.concatenate([np.arange(count), checked, checked])  # who shares whose draws
        edges = count + _CHECKS * np.arange(2)
        distances, visits = np.zeros((2, count))

        def advance(running: Ints, states: Floats, actions: Ints) -> Move:
            draws, cuts = rng.random(count)[twins[running]], [0, *running.searchsorted(edges), None]
            parts = [slice(*ends) for ends in pairwise(cuts)]
            outcomes = [
                model.step(states[part], actions[part], draws[part])
                for model, part in zip(self._models, parts, strict=True)
                if len(running[part])
            ]
            if len(own := running[parts[0]]):
                whole = self._models[0]
                distances[own] += whole.support.distances(whole.units.points(states[parts[0]]))
                visits[own] += 1
            return Move(*(np.concatenate([getattr(o, f) for o in outcomes]) for f in Move._fields))

        rollouts = roll_out(question, subject, origins[twins], advance)
        own = Rollouts(*(field[:count] for field in rollouts))
        return own, rollouts.returns[count:].reshape(2, -1), distances / visits

    def _ignorance(self, rollouts: Rollouts) -> tuple[float, float]:
        """The mean return if lost rollouts fare worst, and best. They may end at once, or never."""
        trusted, once, always = (float(field.mean()) for field in rollouts[1:])
        least, most = self._reward_range
        return trusted + min(least * once, least * always), trusted + max(
            most * once, most * always
        )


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
