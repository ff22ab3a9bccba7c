"""The trust-region bound. D_t(k) bounds the distance from the state at stage t to x_k:

    D_0(k) = ‖x_0 − x_k‖      R_t(j) = L_f·(D_t(j) + e) + 2e      D_{t+1}(k) = min_j [R_t(j) + ‖y_j − x_k‖]

over the transitions of each stage's action. The reward is within L_ρ·(D_t(k) + e) + 2e_r of every
r_k, and the bound adds up the best of these, stage by stage.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.bounds.premises import Group, Premises
from minmax_agent.geometry.envelope import Sweep, drop, raise_cones
from minmax_agent.geometry.tree import build_tree
from minmax_agent.runtime.progress import track


class Balls(NamedTuple):
    """The state lies in every one of these."""

    centres: Floats  # (j, d)
    radii: Floats  # (j,)

    @staticmethod
    def at(state: Floats) -> "Balls":
        return Balls(state[None], np.zeros(1))

    def reach(self, points: Floats) -> tuple[Floats, Ints]:
        """D at (k, d) points, listed with near ones together, and the ball that sets each."""
        tree = build_tree(self.centres)
        cones = raise_cones(tree, -self.radii[tree.order])
        values, winners = Sweep(points, np.arange(len(points))).over(cones, 1.0)
        return -values, tree.order[winners]


class Region(NamedTuple):
    """What is known at one stage, for each transition of its action."""

    group: Group
    distances: Floats  # (k,) D
    parents: Ints  # (k,) the transition of the stage before that sets D


def next_radii(premises: Premises, distances: Floats) -> Floats:
    """R from D."""
    error = premises.state_error
    return drop(premises.lipschitz.dynamics, distances + error) + 2 * error


def reward_radii(premises: Premises, distances: Floats) -> Floats:
    """How far the reward can be from each r_k."""
    spread = drop(premises.lipschitz.reward, distances + premises.state_error)
    return spread + 2 * premises.reward_error


def regions(premises: Premises, start: Floats, actions: Ints) -> Iterator[Region]:
    """Yield each stage of the (T,) action indices from the scaled (d,) start."""
    balls = Balls.at(start)
    for action in track(actions, "Trust-region bound"):
        group = premises.groups[action]
        region = Region(group, *balls.reach(group.states))
        yield region
        balls = Balls(group.next_states, next_radii(premises, region.distances))


def reward_limits(premises: Premises, region: Region) -> tuple[float, float]:
    """A proved floor and ceiling on the stage's reward."""
    rewards, radii = region.group.rewards, reward_radii(premises, region.distances)
    return float((rewards - radii).max()), float((rewards + radii).min())


def discounted(rewards: Floats, gamma: float) -> float:
    """Σ γ^t·rewards[t], where infinities are of one sign and count unless γ is 0."""
    rewards = rewards if gamma else rewards[:1]
    if not np.isfinite(rewards).all():
        return float(rewards[~np.isfinite(rewards)][0])
    with np.errstate(over="ignore"):
        return float((rewards * gamma ** np.arange(len(rewards))).sum())
