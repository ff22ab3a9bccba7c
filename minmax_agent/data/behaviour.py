"""The logging policy: a user's policy within an action space, mixed with random actions."""

import math
from operator import contains
from typing import Any

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats
from minmax_agent.data import spaces
from minmax_agent.data.actions import action_rows, every_action
from minmax_agent.data.policies import Player, Policy, draw

_AHEAD = 256  # steps whose random actions are drawn in one call


class Behaviour:
    """Plays `policy`, or at random without one, and a share `epsilon` at random.

    Random actions are uniform over those that the masks allow. A policy's actions are clipped to a
    `Box`, as Stable-Baselines3 does.

    Attributes:
        probabilities: (n,) the chance of each action of the last call, or None if it is unknown.
    """

    def __init__(
        self,
        policy: Policy | None,
        space: Any,
        epsilon: float,
        seed: int,
        deterministic: bool = True,
    ) -> None:
        if not 0 <= epsilon <= 1:
            raise ValueError(f"epsilon is {epsilon!r}; pass a share from 0 to 1.")
        self.space, self.epsilon = space, epsilon
        self.boxed = spaces.kind(space) == "Box"
        self.low, self.high = spaces.limits(space)
        self.rng = np.random.default_rng([seed, 1])  # apart from the environment's own stream
        self.labels = None if self.boxed else every_action(space)
        self.player = None
        if policy is not None:
            self.player = Player(policy, space.shape, deterministic, self.labels, seed)
        self.probabilities: Floats | None = None
        self._bounded = bool(np.isfinite([self.low, self.high]).all())
        self._ranges = (
            [] if self.boxed else [*map(range, map(int, self.low), map(int, self.high + 1))]
        )
        self._uniform = 1 / math.prod(map(len, self._ranges))
        self._stack = (-1, *space.shape), space.dtype
        self._drawn: Array = np.empty((0, 1))

    def __call__(
        self, observations: Any, episode_start: Flags, masks: Flags | None = None
    ) -> Array:
        """Return the stack of actions that a vector environment takes."""
        count = len(episode_start)
        if self.player is None:
            rows = self._random(count, masks)
            self.probabilities = None if self.boxed else self._uniform_chances(rows, masks)
        else:
            rows = wanted = self._checked(self.player(observations, episode_start, masks))
            if self.epsilon:
                random = self._random(count, masks)
                rows = np.where(self.rng.random((count, 1)) < self.epsilon, random, wanted)
            if self.player.probabilities is not None:  # a policy may also draw at random by itself
                self.probabilities = self._chances(self.player, rows, wanted, masks)
        shape, dtype = self._stack
        return rows.reshape(shape).astype(dtype)

    def _checked(self, actions: Array) -> Array:
        if self.boxed:
            rows = action_rows(self.space, actions, len(actions), "The policy's choice", None)
            rows = np.clip(rows, self.low, self.high)
            return rows if self.space.dtype.kind == "f" else np.rint(rows)
        rows = actions.reshape(len(actions), -1)
        for place, row in enumerate(rows.tolist()):
            if not all(map(contains, self._ranges, row)):
                raise ValueError(
                    f"policy chose {actions[place].tolist()!r}; it must choose within env's "
                    f"{self.space}."
                )
        return rows.astype(np.int64, copy=False)

    def _random(self, count: int, masks: Flags | None) -> Array:
        if self.boxed and not self._bounded:
            raise ValueError(
                f"env has the unbounded action space {self.space}, from which no action can be "
                "drawn uniformly; bound it, or pass a policy and no epsilon."
            )
        if self.boxed:
            rows = self.rng.uniform(self.low, self.high, (count, len(self.low)))
            return rows if self.space.dtype.kind == "f" else np.rint(rows)
        if masks is not None:
            picks = [draw(part, self.rng) for part in self._by_coordinate(masks)]
            return np.column_stack(picks) + self.low.astype(np.int64)
        if self.player is not None and count == 1:  # the same numbers, in a third of the time
            return np.array([[self.rng.integers(r.start, r.stop) for r in self._ranges]])
        if len(self._drawn) < count:
            size = count * (_AHEAD if self.player is None else 1)
            self._drawn = np.array(
                [self.rng.integers(r.start, r.stop, size) for r in self._ranges]
            ).T
        rows, self._drawn = self._drawn[:count], self._drawn[count:]
        return rows

    def _by_coordinate(self, masks: Flags) -> list[Flags]:
        cuts = np.cumsum(list(map(len, self._ranges)))
        if masks.shape[1] != cuts[-1]:
            raise ValueError(
                f"env gives masks of {masks.shape[1]} flags; {self.space} needs {cuts[-1]}."
            )
        parts = np.split(masks, cuts[:-1], axis=1)
        return [part | ~part.any(axis=1, keepdims=True) for part in parts]

    def _uniform_chances(self, rows: Array, masks: Flags | None) -> Floats:
        chances = np.empty(len(rows))
        chances.fill(self._uniform if masks is None else 1)
        if masks is not None:
            for part, own, values in zip(
                self._by_coordinate(masks), rows.T, self._ranges, strict=True
            ):
                chances *= part[np.arange(len(rows)), own - values.start] / part.sum(axis=1)
        return chances

    def _chances(
        self, player: Player, rows: Array, wanted: Array, masks: Flags | None
    ) -> Floats | None:
        if player.probabilities is None or self.labels is None:
            return None
        own = (rows == wanted).all(axis=1)
        if not player.deterministic:
            played = (self.labels.reshape(1, len(self.labels), -1) == rows[:, None]).all(axis=2)
            own = player.probabilities[played]
        uniform = self._uniform_chances(rows, masks)
        return np.asarray((1 - self.epsilon) * own + self.epsilon * uniform)
