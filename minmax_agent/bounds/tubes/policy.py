"""A nominal trajectory with feedback gains, and the proved affine maps along it."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.claims.curvature import Enclosure
from minmax_agent.claims.smooth import SmoothSystem


class AffinePolicy(NamedTuple):
    """u = actions[t] + gains[t]·(x − states[t]), clipped to `limits`.

    With finitely many actions k is 0, and `actions` holds (T,) indices.
    """

    states: Floats  # (T + 1, d)
    actions: Array  # (T, k)
    gains: Floats  # (T, k, d)
    limits: Floats  # (2, k)

    @classmethod
    def open_loop(cls, system: SmoothSystem, start: Floats, choices: Array) -> "AffinePolicy":
        states = np.tile(start, (len(choices) + 1, 1))
        gains = np.zeros((len(choices), system.action_box.shape[1], system.width))
        return cls(states, choices, gains, system.action_box)

    def act(self, step: int, state: Floats) -> Array:
        """The choice for a (d,) observed state: a (k,) action, or an index. A stack works too."""
        choice: Array = self.actions[step]
        if self.limits.size:
            choice = choice + (state - self.states[step]) @ self.gains[step].T
            choice = np.minimum(np.maximum(choice, self.limits[0]), self.limits[1])
        return choice


def follow(
    system: SmoothSystem, policy: AffinePolicy, trusted: Floats | float
) -> tuple[AffinePolicy, Enclosure]:
    """Play `policy` on the enclosures' own values, and make that path the nominal one.

    A tube around it stays centred, which keeps the errors least. A value whose error exceeds
    `trusted`, (d,), is not followed. Also returns the enclosure at each step.
    """
    states, actions, steps = np.clip(policy.states, *system.holds_in), policy.actions.copy(), []
    for t in range(len(actions)):
        actions[t] = policy.act(t, states[t])
        steps.append(step := system.enclose(states[t : t + 1], actions[t : t + 1]))
        following = np.where(step.value_error[0, :-1] < trusted, step.value[0, :-1], states[t + 1])
        states[t + 1] = np.clip(following, *system.holds_in)
    enclosures = Enclosure(*map(np.concatenate, zip(*steps, strict=True)))
    return policy._replace(states=states, actions=actions), enclosures
