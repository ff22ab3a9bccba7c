"""What planning and evaluation ask of a one-step model."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints


class Outcome(NamedTuple):
    """What follows n states and actions. Estimates, never proofs."""

    next_states: Floats  # (n, d) if the episode goes on
    rewards: Floats  # (n,) expected, over ending and going on
    ends: Floats  # (n,) the chance that the episode terminates
    risks: Floats  # (n,) 0 where the batch supports the prediction, up to 1 where it says nothing
    reward_errors: Floats  # (n,) the typical size of the model's error in the reward
    penalties: Floats  # (n,) the part of the reward that is too uncertain to plan on

    @classmethod
    def certain(cls, next_states: Floats, rewards: Floats, ends: Array | float = 0.0) -> Self:
        """An outcome with no risk, error or penalty."""
        return cls(
            next_states, rewards, ends + np.zeros(len(rewards)), *np.zeros((3, len(rewards)))
        )


class Model(Protocol):
    """A fitted one-step model. It is read-only, so threads can share it."""

    def step(self, states: Floats, actions: Array, draws: Floats | None = None) -> Outcome:
        """Predict from (n, d) states, and (n,) action indices or (n, k) `Box` actions.

        `draws`, (n,) uniform on [0, 1), are the only source of randomness, so equal draws give
        common random numbers. Without them the step is the typical one.
        """


class BranchingModel(Model, Protocol):
    """A model that can also list its outcomes, as value iteration needs."""

    def branches(
        self, states: Floats, actions: Array, draws: Floats
    ) -> tuple[Ints, Floats, Outcome]:
        """The row of `states` that each outcome follows, in order, its count, and itself."""

    def means(self, states: Floats, actions: Array) -> tuple[Floats, Floats, Floats]:
        """The expected next states (if the episode goes on), rewards and ends."""
