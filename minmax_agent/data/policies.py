"""Calling any policy in one way: on a stack of observations, with its memory kept."""

import math
from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any, Protocol, TypeAlias

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data.labels import numbered_within
from minmax_agent.data.spaces import unstack


class Predictor(Protocol):
    """Anything with Stable-Baselines3's `predict`."""

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[Any, Any]: ...


Policy: TypeAlias = Predictor | Callable[[Any], Any]


class Player:
    """Plays `policy` on stacks of observations, carrying its state from call to call.

    A policy is a function of one observation, or has a `predict` like Stable-Baselines3's or
    d3rlpy's. It returns actions of `shape`, or probabilities over `labels`, of which the likeliest
    is played if `deterministic`.

    Attributes:
        probabilities: (n, m) as the policy gave them in the last call, or None.
    """

    def __init__(
        self,
        policy: Any,
        shape: tuple[int, ...] = (),
        deterministic: bool = True,
        labels: Array | None = None,
        seed: int = 0,
    ) -> None:
        if not hasattr(policy, "predict") and not callable(policy):
            raise ValueError(
                f"policy is a {type(policy).__name__}; pass an object with `predict`, "
                "or a function from one observation to an action."
            )
        self.policy, self.shape, self.labels = policy, shape, labels
        self.deterministic, self.rng = deterministic, np.random.default_rng([seed, 2])
        self.state: Any = None
        self.probabilities: Floats | None = None
        self._takes = signature(policy.predict).parameters if hasattr(policy, "predict") else {}

    def __call__(
        self, observations: Any, episode_start: Flags, masks: Flags | None = None
    ) -> Array:
        """Return (n, *shape) actions. `masks` go to a `predict` that takes `action_masks`."""
        count = len(episode_start)
        chosen = np.asarray(self._ask(observations, episode_start, masks))
        if chosen.shape == (count, *self.shape):
            return chosen
        if chosen.shape[:1] == (count,) and chosen.size == count * math.prod(self.shape):
            return chosen.reshape(count, *self.shape)
        labels = self._labels_of(chosen) if chosen.shape[:1] == (count,) else None
        if labels is None:
            wanted = f"action of shape {self.shape}" if self.shape else "action label"
            raise ValueError(
                f"policy returned actions of shape {chosen.shape} for {count} observations; it "
                f"must return one {wanted} for each, or probabilities that sum to 1."
            )
        self.probabilities = chosen / chosen.sum(axis=1, keepdims=True, dtype=np.float64)
        picks = chosen.argmax(axis=1) if self.deterministic else draw(chosen, self.rng)
        return np.asarray(labels[picks]).reshape(count, *self.shape)

    def _ask(self, observations: Any, episode_start: Flags, masks: Flags | None) -> Any:
        policy = self.policy
        if not hasattr(policy, "predict"):
            return [policy(observation) for observation in unstack(observations)]
        if len(self._takes) == 1 and hasattr(policy, "sample_action"):  # d3rlpy's
            rows = observations[:, None] if np.ndim(observations) == 1 else observations
            return (policy.predict if self.deterministic else policy.sample_action)(rows)
        masked = masks is not None and "action_masks" in self._takes
        predict = partial(policy.predict, action_masks=masks) if masked else policy.predict
        chosen, self.state = predict(
            observations,
            state=self.state,
            episode_start=episode_start,
            deterministic=self.deterministic,
        )
        return chosen

    def _labels_of(self, chances: Array) -> Array | None:
        """The actions that the columns of `chances` stand for, if they are probabilities."""
        if self.labels is None or chances.ndim != 2 or chances.dtype.kind not in "biuf":
            return None
        if (chances < 0).any() or not np.allclose(chances.sum(axis=1), 1, atol=1e-3):
            return None
        if chances.shape[1] == len(self.labels):
            return self.labels
        return (
            np.arange(chances.shape[1]) if numbered_within(self.labels, chances.shape[1]) else None
        )


def draw(weights: Array, rng: np.random.Generator) -> Ints:
    """One column for each row of (n, m) `weights`, drawn in proportion to them."""
    sums = np.cumsum(weights, axis=1, dtype=np.float64)
    return np.asarray((sums <= rng.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1))
