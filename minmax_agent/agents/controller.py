"""An agent in a hand-written loop."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.agents.plan import Plan
from minmax_agent.arrays import Flags
from minmax_agent.data.autoreset import autoreset_mode


class Controller:
    """Keeps `predict`'s state, so that the agent plays the policy that its bound is about.

    Call it with each observation, and with what the last step said of the episode's end:

        ended = False
        while ...:
            observation, reward, terminated, truncated, _ = env.step(control(observation, ended))
            ended = terminated | truncated

    Attributes:
        plan: the `Plan` under way; None before the first action, and for an agent with no horizon.
    """

    def __init__(self, predict: Callable[..., tuple[Any, Plan | None]], env: Any = None) -> None:
        self._predict, self._env = predict, env
        self.reset()

    def reset(self) -> None:
        """Start afresh at the next call, as after `env.reset()`."""
        self.plan: Plan | None = None
        self._resetting: Flags | bool = False

    def __call__(
        self, observation: Any, ended: ArrayLike = False, *, action_masks: ArrayLike | None = None
    ) -> Any:
        """The action for one observation, or a stack for a vector of environments."""
        flags = np.asarray(ended, dtype=bool)
        starts, resetting = flags | self._resetting, self._resetting
        if self.plan is not None and not self.plan.single:
            # Under next-step autoreset, the action after an end is ignored, and a start follows.
            delayed = bool(flags.any()) and _resets_on_next_step(self._env)
            starts, resetting = flags & (not delayed) | self._resetting, flags & delayed
        action, self.plan = self._predict(observation, self.plan, starts, action_masks=action_masks)
        self._resetting = resetting
        return action


def _resets_on_next_step(env: Any) -> bool:
    if env is None:
        raise ValueError(
            "An episode ended in a vector of environments, and what follows depends on its "
            "autoreset mode; make the controller with agent.controller(envs)."
        )
    return autoreset_mode(env) == "NextStep"
