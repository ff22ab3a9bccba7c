"""Playing a subject in anything that can take a step: a model, or the logged transitions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from minmax_agent.arguments import MAX_HORIZON
from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.horizon import discounted_steps
from minmax_agent.data.batch import Batch
from minmax_agent.evaluation.offline.targets import Subject
from minmax_agent.runtime.progress import track

_NEGLIGIBLE = 1e-3  # a weight, from the discount or from the chance of still running


class Move(NamedTuple):
    """What follows n states and actions."""

    next_states: Floats  # (n, d) if the episode goes on
    rewards: Floats  # (n,)
    ends: Floats  # (n,) the chance that the episode terminates
    risks: Floats  # (n,) 0 where the batch supports the move, up to 1 where it says nothing


# From the running rollouts, their states and their actions.
Advance: TypeAlias = Callable[[Ints, Floats, Ints], Move]


@dataclass(frozen=True)
class Question:
    """Which return is wanted: from (n, d) starts, over a horizon or without end."""

    batch: Batch
    starts: Floats
    horizon: int | None
    gamma: float

    @property
    def steps(self) -> int:
        """How many steps count."""
        if self.horizon is not None or self.gamma == 0:
            return self.horizon or 1
        steps = math.ceil(math.log(_NEGLIGIBLE) / math.log(self.gamma))
        if steps > MAX_HORIZON:
            raise ValueError(f"gamma={self.gamma!r} needs {steps:,} steps; pass a horizon.")
        return steps

    def weight_left(self, step: int) -> float:
        """Σ γ^t over this step and those after it, counted from this one."""
        return discounted_steps(None if self.horizon is None else self.horizon - step, self.gamma)


class Rollouts(NamedTuple):
    """Each field is (n,). A rollout is *lost* at each step with the chance that is its risk."""

    returns: Floats  # as if none were lost
    trusted: Floats  # the part of that earned before being lost
    lost: Floats  # Σ γ^t × the chance of being lost at step t
    lost_steps: Floats  # the same, each term times the weight of the steps left


def roll_out(question: Question, subject: Subject, origins: Ints, advance: Advance) -> Rollouts:
    """Roll out once from each start that `origins` names.

    The chance of an end weighs the rest of a rollout down, which is steadier than drawing it.
    """
    states, choose = question.starts[origins], subject.chooser(origins)
    totals = Rollouts(*np.zeros((4, len(origins))))
    running, (alive, trust) = np.arange(len(origins)), np.ones((2, len(origins)))
    steps = question.steps
    for step in track(range(steps), "Rolling out"):
        move = advance(running, states[running], choose(step, states, running))
        weights, left = question.gamma**step * alive, question.weight_left(step)
        # The last reward of an endless return stands for all that follow.
        rewards = move.rewards * (1 + (left - 1) * (1 - move.ends) * (step == steps - 1))
        lost, trust = trust * move.risks, trust * (1 - move.risks)
        for total, term in zip(totals, (rewards, trust * rewards, lost, lost * left), strict=True):
            total[running] += weights * term
        alive = alive * (1 - move.ends)
        going = alive > _NEGLIGIBLE / 10
        running, alive, trust = running[going], alive[going], trust[going]
        states[running] = move.next_states[going]
        if not len(running):
            break
    return totals
