"""Calling any policy in one way: on a stack of observations, with its memory kept."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np

from minmax_agent.arrays import Array, Flags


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
Player: TypeAlias = Callable[[Array, Flags], Array]


def player(policy: Policy) -> Player:
    """Return a function from n observations and their episode-start flags to (n,) actions.

    It carries the policy's state from call to call, so make one per set of rollouts.
    """
    if not hasattr(policy, "predict") and not callable(policy):
        raise ValueError(
            f"policy is a {type(policy).__name__}; pass an object with `predict`, "
            "or a function from one observation to an action."
        )
    state = None

    def play(observations: Array, episode_start: Flags) -> Array:
        nonlocal state
        if hasattr(policy, "predict"):
            chosen, state = policy.predict(
                observations, state=state, episode_start=episode_start, deterministic=True
            )
        else:
            chosen = [policy(observation) for observation in observations]
        actions, count = np.asarray(chosen), len(observations)
        if actions.shape not in ((count,), (count, 1)):
            raise ValueError(
                f"policy returned actions of shape {actions.shape} for {count} observations; "
                "it must return one action label for each."
            )
        return actions.reshape(count)

    return play
