"""What offline evaluation is asked about: a sequence for each start, or a policy that reacts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from minmax_agent.agents.agent import Agent
from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.bounds.sequences.returns import action_indices
from minmax_agent.data.batch import Batch
from minmax_agent.data.labels import find_labels
from minmax_agent.data.policies import player
from minmax_agent.models.rollout import Actor
from minmax_agent.planning.protocol import ClosedLoop, OpenLoop


@dataclass(frozen=True)
class SequenceTarget:
    """Commits to one sequence from each start."""

    actions: Ints  # (starts, T)

    def actor(self, origins: Ints) -> Actor:
        """For one set of rollouts, of which each begins at the start that `origins` names."""
        return lambda time, rows, states: self.actions[origins[rows], time]


@dataclass(frozen=True)
class FeedbackTarget:
    """A function of the observation, or an object with `predict`."""

    policy: Any
    batch: Batch

    def actor(self, origins: Ints) -> Actor:
        play, latest = player(self.policy), np.empty((len(origins), self.batch.width))

        def choose(time: int, rows: Ints, states: Floats) -> Ints:
            # What `predict` remembers has a row for each roll-out, so it must see them all.
            whole, latest[rows] = hasattr(self.policy, "predict"), states
            shown = latest if whole else states
            labels = play(self._observations(shown), np.full(len(shown), time == 0))
            return self._indices(labels[rows] if whole else labels)

        return choose

    def act(self, states: Floats, step: int = 0) -> Ints:
        """(n,) actions at (n, d) states met at `step`, with no memory of the way there."""
        policy = self.policy
        if self.counts_steps:
            left = np.full(len(states), policy.horizon - step % policy.horizon)
            return self._indices(policy.labels[policy.fitted.planner.act(states, left)])
        rows = np.arange(len(states))
        return self.actor(rows)(0, rows, states)

    @property
    def counts_steps(self) -> bool:
        """Whether it is one of our closed-loop agents, with a rule for each step of a horizon."""
        policy = self.policy
        ours = isinstance(policy, Agent) and isinstance(policy.fitted.planner, ClosedLoop)
        return ours and policy.horizon is not None

    def remembers(self, states: Floats) -> bool:
        """Whether `act` leaves out something that the policy carries from step to step."""
        if self.counts_steps or not hasattr(self.policy, "predict"):
            return False
        return self.policy.predict(self._observations(states), deterministic=True)[1] is not None

    def _observations(self, states: Floats) -> Array:
        """States as the environment gave them. A copy, which the policy is free to change."""
        shape = self.batch.observation_shape
        if not shape or (self._counts and (states == np.rint(states)).all()):
            shown = np.rint(states).astype(np.int64)
        else:  # one of our agents keeps float64, since its proofs are for the very start
            ours = isinstance(self.policy, Agent)
            shown = states.astype(np.float64 if ours else self.batch.observations.dtype)
        return shown.reshape(len(states), *shape)

    @cached_property
    def _counts(self) -> bool:
        """Whether the log held integers, which a policy may use as indices."""
        batch = self.batch
        return bool(batch.observations.dtype == np.float64 and whole_coordinates(batch).all())

    def _indices(self, labels: Array) -> Ints:
        return find_labels(self.batch.labels, labels, "The policy's choice")


Target: TypeAlias = SequenceTarget | FeedbackTarget


def whole_coordinates(batch: Batch) -> Flags:
    """(d,) which coordinates were whole numbers in every state of the log."""
    states = np.vstack([batch.observations, batch.next_observations[~batch.terminated]])
    return np.asarray((states == np.rint(states)).all(axis=0))


def is_sequence(policy: object) -> bool:
    return isinstance(policy, list | tuple | range) or hasattr(policy, "__array__")


def own_horizon(policy: Any, batch: Batch) -> int | None:
    """The length of a sequence, or the horizon of one of our agents."""
    if is_sequence(policy):
        return len(action_indices(batch, policy, "policy"))
    return policy.horizon if isinstance(policy, Agent) else None


def target_of(policy: Any, batch: Batch, starts: Floats, horizon: int | None) -> Target:
    """Refuse a policy that cannot be played, before any long work."""
    if is_sequence(policy):
        actions = action_indices(batch, policy, "policy")
        if horizon is None or horizon > len(actions):
            raise ValueError(
                f"horizon is {horizon}, but the sequence has {len(actions)} actions; leave it out."
            )
        return SequenceTarget(np.broadcast_to(actions[:horizon], (len(starts), horizon)))
    commits = isinstance(policy, Agent) and isinstance(policy.fitted.planner, OpenLoop)
    if commits and not policy.replan and horizon is not None and horizon <= policy.horizon:
        labels = policy.plan(starts).actions[:, :horizon]
        return SequenceTarget(find_labels(batch.labels, labels, "The policy's plan"))
    target = FeedbackTarget(policy, batch)
    target.act(starts[:2])
    return target
