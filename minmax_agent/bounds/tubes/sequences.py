"""The tube of a given action sequence: errors grow by the system's own Jacobians."""

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.bounds.tubes.policy import AffinePolicy, follow
from minmax_agent.bounds.tubes.proof import Tube, prove_tube
from minmax_agent.claims.curvature import UNKNOWN
from minmax_agent.claims.smooth import SmoothSystem


def sequence_tube(system: SmoothSystem, starts: Floats, choices: Array, gamma: float) -> Tube:
    """Prove (T,) indices or (T, k) actions, played open loop from the (2, d) box `starts`."""
    if system.continuous:
        beyond = np.abs(choices - np.clip(choices, *system.action_box)) > system.action_error
        for t in np.flatnonzero(beyond.any(axis=1))[:1]:
            raise ValueError(
                f"actions holds {choices[t].tolist()} at step {t}, beyond the range in which the "
                f"claims are used, {system.action_box.tolist()}; pass a bounded action_space."
            )
    policy = AffinePolicy.open_loop(system, np.mean(starts, axis=0), choices)
    policy, enclosures = follow(system, policy, UNKNOWN)
    return prove_tube(system, policy, starts, gamma, enclosures)
