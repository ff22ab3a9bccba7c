"""Target policies: a sequence of actions for each start, or a policy that reacts to the state."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from minmax_agent.agents.agent import Agent
from minmax_agent.arguments import check_horizon
from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.data.policies import Player
from minmax_agent.evaluation.offline.masks import LoggedMasks
from minmax_agent.evaluation.offline.task import EvaluationTask
from minmax_agent.models.rollout import Actor

_COPIES = 32


class Target(Protocol):
    """Actions are places in the batch's labels, or points of its `Box`."""

    @property
    def samples(self) -> bool:
        """Whether its actions are drawn at random."""

    def actor(self, origins: Ints, seed: int) -> Actor:
        """For one set of roll-outs, each from the start that `origins` names.

        With one seed, a roll-out's random actions depend on its row and step alone.
        """


@dataclass(frozen=True)
class SequenceTarget:
    """Commits to one sequence from each start."""

    actions: Array  # (starts, T), or (starts, T, k)
    samples = False

    def actor(self, origins: Ints, seed: int) -> Actor:
        return lambda time, rows, states: self.actions[origins[rows], time]


@dataclass(frozen=True)
class FeedbackTarget:
    """A function of the observation, or an object with `predict`."""

    policy: Any
    batch: Batch
    start: Floats  # (d,) where it is probed
    masks: LoggedMasks | None = None
    deterministic: bool | None = None  # None draws from probabilities, but asks `predict` for none

    def actor(self, origins: Ints, seed: int) -> "Playing":
        return Playing(self, len(origins), seed)

    def act(self, states: Floats, step: int = 0, seed: int = 0) -> Array:
        """Actions at (n, d) states met at `step`, with no memory of the way there."""
        policy, rows = self.policy, np.arange(len(states))
        if not self.counts_steps:
            return self.actor(rows, seed)(0, rows, states)
        left = np.full(len(states), policy.horizon - step % policy.horizon)
        masks = self.shown_masks(states)
        chosen = policy.act(states, left, None if masks is None else policy.batch.to_allowed(masks))
        return self.batch.to_choices(policy.batch.to_actions(chosen), "The policy's choice")

    @property
    def counts_steps(self) -> bool:
        """Whether it is one of our closed-loop agents, with a rule for each step of a horizon."""
        policy = self.policy
        return isinstance(policy, Agent) and policy.offers("act") and policy.horizon is not None

    @property
    def remembers(self) -> bool:
        """Whether `act` leaves out something that the policy carries from step to step."""
        return self.probe.playing.player.state is not None and not self.counts_steps

    @property
    def samples(self) -> bool:
        asked = self.deterministic is False and not isinstance(self.policy, Agent)
        return asked or self.probe.varies or self.gives_probabilities

    @property
    def gives_probabilities(self) -> bool:
        return self.probe.playing.probabilities is not None

    @cached_property
    def probe(self) -> "_Probe":
        """A step of several copies at the start. It raises if the policy cannot be played."""
        rows = np.arange(1 if isinstance(self.policy, Agent) else _COPIES)
        playing = self.actor(rows, 0)
        actions = playing(0, rows, np.tile(self.start, (len(rows), 1)))
        return _Probe(playing, not np.allclose(actions, actions[0], atol=1e-5))

    def shown_masks(self, states: Floats) -> Flags | None:
        refuses = isinstance(self.policy, Agent) and not self.policy.offers("q_values")
        if self.masks is None or refuses or not hasattr(self.policy, "predict"):
            return None
        return self.masks.for_policy(states, self.policy)

    def observations(self, states: Floats) -> Any:
        """States as the environment gave them. A copy, which the policy is free to change."""
        if self.batch.observation_space is None:
            if self._logged_integers and (states == np.rint(states).clip(-(2**53), 2**53)).all():
                states = states.astype(np.int64)
            elif not isinstance(self.policy, Agent):  # whose proofs are for the very start
                states = states.astype(self.batch.observations.dtype)
        return self.batch.to_observations(states.copy())

    @cached_property
    def _logged_integers(self) -> bool:
        """If so, a policy may use observations as indices."""
        batch = self.batch
        return bool(batch.observations.dtype == np.float64 and whole_coordinates(batch).all())


class Playing:
    """The `Actor` of a `FeedbackTarget`.

    Attributes:
        probabilities: (k, m) over the labels, if the last actions were drawn from such.
    """

    def __init__(self, target: FeedbackTarget, count: int, seed: int) -> None:
        batch, self._target, self._seed = target.batch, target, seed
        shape = () if batch.action_space is None else batch.action_space.shape or ()
        labels = None if batch.continuous else batch.labels
        self.player = Player(target.policy, shape, target.deterministic is not False, labels, seed)
        self.probabilities: Floats | None = None
        self._states = np.empty((count, batch.width))

    def __call__(self, time: int, rows: Ints, states: Floats) -> Array:
        target, batch = self._target, self._target.batch
        # What `predict` remembers has a row for each roll-out, so it must see them all.
        self._states[rows] = states
        shown, own = (self._states, rows) if hasattr(target.policy, "predict") else (states, ...)
        rng = np.random.default_rng([self._seed, time])
        with _seeded_torch(int(rng.integers(2**31)), target.deterministic is False):
            firsts = np.full(len(shown), time == 0)
            actions = self.player(target.observations(shown), firsts, target.shown_masks(shown))
        chances = self.player.probabilities
        if chances is None or target.deterministic:
            actions = actions[own]
            if batch.continuous:  # environments clip what a policy's noise carries too far
                actions = batch.to_actions(actions.reshape(len(rows), -1))
            return batch.to_choices(actions, "The policy's choice")

        chances = chances[own]
        if chances.shape[1] != len(batch.labels):  # over the whole space
            batch.to_choices(np.flatnonzero(chances.any(axis=0)), "The policy's choice")
            chances = chances[:, batch.labels]
        self.probabilities, sums = chances, np.cumsum(chances, axis=1)
        return np.asarray((sums <= rng.random((len(self._states), 1))[rows] * sums[:, -1:]).sum(1))


class _Probe(NamedTuple):
    playing: Playing
    varies: bool  # from copy to copy, as a function with random numbers of its own does


@contextmanager
def _seeded_torch(seed: int, wanted: bool) -> Iterator[None]:
    """Stable-Baselines3 and d3rlpy sample from torch's global generator, which is put back."""
    torch = sys.modules.get("torch")
    if torch is None or not wanted:
        yield
        return
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def whole_coordinates(batch: Batch) -> Flags:
    """(d,) which coordinates were whole numbers in every state of the log."""
    states = np.vstack([batch.observations, batch.next_observations[~batch.terminated]])
    return np.asarray((states == np.rint(states)).all(axis=0))


def is_sequence(policy: object) -> bool:
    return isinstance(policy, list | tuple | range) or hasattr(policy, "__array__")


def own_horizon(policy: Any, batch: Batch) -> int | None:
    """The length of a sequence, or the horizon of one of our agents."""
    if is_sequence(policy):
        return len(_sequence(policy, batch))
    return policy.horizon if isinstance(policy, Agent) else None


def own_discount(policy: Any, horizon: int | None) -> float | None:
    """The discount of one of our agents. One left at its default goes with its own horizon only."""
    if not isinstance(policy, Agent):
        return None
    chosen = policy.gamma != check_horizon(policy.horizon, None)[1]
    return policy.gamma if chosen or horizon == policy.horizon else None


def target_of(
    policy: Any, task: EvaluationTask, masks: LoggedMasks | None, deterministic: bool | None
) -> SequenceTarget | FeedbackTarget:
    """Refuse a policy that cannot be played, before any long work."""
    batch, horizon = task.batch, task.horizon
    if is_sequence(policy):
        actions = _sequence(policy, batch)[:horizon]
        if horizon != len(actions):
            raise ValueError(
                f"horizon is {horizon}, but the sequence has {len(actions)} actions; leave it out."
            )
        return SequenceTarget(np.broadcast_to(actions, (len(task.starts), *actions.shape)))
    target = FeedbackTarget(policy, batch, task.starts[0], masks, deterministic)
    commits = isinstance(policy, Agent) and policy.offers("sequence_prover") and not policy.replan
    if commits and horizon is not None and horizon <= policy.horizon:
        planned = policy.plan(target.observations(task.starts)).actions[:, :horizon]
        actions = batch.to_choices(np.concatenate(planned), "The policy's plan")
        return SequenceTarget(actions.reshape(len(planned), horizon))
    target.probe  # noqa: B018
    return target


def _sequence(actions: Any, batch: Batch) -> Array:
    shape = np.shape(np.array(actions, dtype=object))
    if not shape or not shape[0] or (len(shape) > 1 and batch.actions.ndim == 1):
        raise ValueError(f"policy has shape {shape}; pass a sequence of one action or more.")
    return batch.to_choices(actions, "policy")
