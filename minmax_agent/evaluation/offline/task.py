"""The evaluation task: which return is wanted, and the range in which it can lie."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from minmax_agent.arguments import MAX_HORIZON
from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.claims.horizon import discounted_steps
from minmax_agent.data.batch import Batch
from minmax_agent.errors import OptionError
from minmax_agent.models.rollout import rollout_length, step_weights

_NEGLIGIBLE = 1e-3  # the discount at which a roll-out without a horizon stops
_FEW_REWARDS = 16  # a system that paid no more kinds than these is taken to have no others
_TAIL = 0.005  # the share of the rewards that make up each tail
_LONG_TAIL = 0.1  # the share of their range past which a tail shows no limit


@dataclass(frozen=True)
class EvaluationTask:
    """The mean return from (n, d) starts, over a horizon or without end."""

    batch: Batch
    starts: Floats
    horizon: int | None
    gamma: float
    seed: int
    start_rows: Ints | None = None  # in the batch, if the starts are those of its episodes

    @cached_property
    def steps(self) -> int:
        """How many steps are rolled out."""
        steps = self.horizon or rollout_length(None, self.gamma, _NEGLIGIBLE, 10**18)
        if steps > MAX_HORIZON:
            message = f"gamma={self.gamma!r} needs {steps:,} steps; pass a horizon."
            raise OptionError(message, "gamma", "horizon")
        return steps

    @cached_property
    def weights(self) -> Floats:
        """(steps,) the weight of each reward in the return."""
        return step_weights(self.horizon, self.gamma, self.steps)

    def weight_left(self, step: int) -> float:
        """Σ γ^t over this step and those after it, counted from this one."""
        return discounted_steps(None if self.horizon is None else self.horizon - step, self.gamma)

    def return_range(self, once: float = 1.0, always: float | None = None) -> tuple[float, float]:
        """The least and the most that the logged range of rewards allows an episode. No proof.

        The rewards weigh `once` if it ends after one step, and `always` if it never does.
        """
        always = self.weight_left(0) if always is None else always
        (least, most), (least_last, most_last) = self._reward_ranges
        return (
            min(least_last * once, least * always + min(least_last - least, 0) * once),
            max(most_last * once, most * always + max(most_last - most, 0) * once),
        )

    @cached_property
    def long_tails(self) -> tuple[bool, bool]:
        """Whether the losses and the gains thin out with no sign of a limit."""
        rewards = np.sort(self.batch.rewards).astype(np.float64)
        if len(np.unique(rewards)) <= _FEW_REWARDS:
            return False, False
        tail, wide = max(math.ceil(_TAIL * len(rewards)), 4), _LONG_TAIL * np.ptp(rewards)
        low, high = (
            side[0] > 0 and side[0] - side[tail] > wide for side in (-rewards, rewards[::-1])
        )
        return bool(low), bool(high)

    @cached_property
    def _reward_ranges(self) -> list[tuple[float, float]]:
        """Of the steps that go on, and of those that end an episode, which often pay otherwise."""
        rewards, ended = self.batch.rewards, self.batch.terminated
        going_on = _range(rewards[~ended]) if not ended.all() else (0.0, 0.0)
        if len(np.unique(rewards)) <= _FEW_REWARDS and ended.any():
            return [going_on, _range(rewards[ended])]
        return [going_on, _range(rewards)]


def _range(rewards: Array) -> tuple[float, float]:
    """A sample's extreme falls short of the limit by about the gap to its next values."""
    values = np.sort(rewards).astype(np.float64)
    if len(np.unique(values)) <= _FEW_REWARDS:
        return values[0], values[-1]
    low, high = 2 * values[0] - values[2], 2 * values[-1] - values[-3]
    return max(low, 0) if values[0] >= 0 else low, min(high, 0) if values[-1] <= 0 else high
