"""The trust-region bound. D_t(k) bounds the distance from the state at stage t to x_k:

    D_0(k) = ‖x_0 − x_k‖          D_{t+1}(k) = min_j [ R_t(j) + ‖y_j − x_k‖ ]

over the transitions of each stage's action, where R is the next state's radius at the distance D
(`claims/step.py`). Each transition gives a floor on the reward, and the bound adds up the best.
"""

import math
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.premises import Group, Premises
from minmax_agent.geometry.envelope import raise_cones
from minmax_agent.geometry.sweep import Sweep
from minmax_agent.geometry.tree import build_tree
from minmax_agent.runtime.progress import track

_ROOM = 1 + 1e-9  # so that rounding drops no transition that lies on a cutoff
_FEW = 64  # transitions, which are not worth sifting


class Balls(NamedTuple):
    """The state lies in every one of these."""

    centres: Floats  # (j, d)
    radii: Floats  # (j,)

    @staticmethod
    def at(state: Floats) -> "Balls":
        return Balls(state[None], np.zeros(1))


class Region(NamedTuple):
    """D at one stage, for those transitions of its action that are near enough to matter."""

    group: Group
    positions: Ints  # (k,) in the group
    distances: Floats  # (k,)
    parents: Ints  # (k,) the ball that sets each distance

    @property
    def rewards(self) -> Floats:
        return self.group.rewards[self.positions]

    def select(self, chosen: Ints) -> "Region":
        group, positions, distances, parents = self
        return Region(group, positions[chosen], distances[chosen], parents[chosen])


def lengths(points: Floats, centre: Floats) -> Floats:
    """(k,) distances from (k, d) points to a (d,) centre."""
    if len(centre) > 4:
        offsets = points - centre
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", offsets, offsets)))
    # NumPy is several times slower along short rows than down columns.
    return np.asarray(np.sqrt(sum((points[:, j] - centre[j]) ** 2 for j in range(len(centre)))))


def reach(balls: Balls, group: Group, cutoff: float = math.inf) -> Region:
    """The group's transitions whose D is at most `cutoff`. There may be none."""
    if len(balls.radii) == 1:
        distances = balls.radii[0] + lengths(group.states, balls.centres[0])
        near = np.flatnonzero(distances <= cutoff * _ROOM)
        return Region(group, near, distances[near], np.zeros_like(near))
    near = _candidates(balls, group, cutoff)
    tree = build_tree(balls.centres)
    sweep = Sweep(group.states.take(near, axis=0), np.arange(len(near)))
    values, winners = sweep.over(raise_cones(tree, -balls.radii[tree.order]), 1.0)
    region = Region(group, near, -values, tree.order[winners])
    return region.select(np.flatnonzero(region.distances <= cutoff * _ROOM))


def _candidates(balls: Balls, group: Group, cutoff: float) -> Ints:
    """Positions that may be within the cutoff: D(k) ≥ ‖x_k − c‖ + min_j [R_j − ‖y_j − c‖]."""
    if cutoff == math.inf or len(group.rows) <= _FEW:
        return np.arange(len(group.rows))
    centre = balls.centres[balls.radii.argmin()]
    least = (balls.radii - _ROOM * lengths(balls.centres, centre)).min()
    return np.flatnonzero(lengths(group.states, centre) <= cutoff * _ROOM - least)


def next_balls(premises: Premises, region: Region) -> Balls:
    """Where the next state lies."""
    centres = region.group.next_states.take(region.positions, axis=0)
    return Balls(centres, premises.step.dynamics.radius(region.distances))


def reward_floors(premises: Premises, region: Region, sign: float = 1.0) -> Floats:
    """(k,) proved floors on sign × the stage's reward."""
    return sign * region.rewards - premises.step.reward.radius(region.distances)


def regions(premises: Premises, start: Floats, actions: Ints) -> list[Region]:
    """Each stage of the (T,) action indices from the scaled (d,) start."""
    groups = [premises.groups[action] for action in actions]
    found, balls = [], Balls.at(start)
    stages = list(zip(groups, _cutoffs(premises, start, groups), strict=True))
    for group, cutoff in track(stages, "Trust-region bound"):
        found.append(reach(balls, group, cutoff))
        balls = next_balls(premises, found[-1])
    return found


def _cutoffs(premises: Premises, start: Floats, groups: list[Group]) -> list[float]:
    """For each stage, the D past which a transition sets neither bound, then or later.

    One chain of nearest transitions limits each reward. A transition is of no use if it could not
    improve on that with the best reward of all, and D grows by L_f at least from stage to stage.
    """
    step = premises.step
    if 0 in (step.dynamics.slope, step.reward.slope):
        return [math.inf] * len(groups)
    cutoffs, radius = [], 0.0
    for group in groups:
        apart = lengths(group.states, start)
        nearest = apart.argmin()
        distance, reward = radius + float(apart[nearest]), group.rewards[nearest]
        spread = float(max(group.rewards.max() - reward, reward - group.rewards.min()))
        cutoffs.append(distance + spread / step.reward.slope)
        start, radius = group.next_states[nearest], float(step.dynamics.radius(distance))
    for stage in range(len(groups) - 2, -1, -1):
        cutoffs[stage] = max(cutoffs[stage], cutoffs[stage + 1] / step.dynamics.slope)
    return cutoffs


def trust_region_bound(
    premises: Premises, stages: list[Region], gamma: float, sign: float = 1.0
) -> float:
    """A proved floor on sign × the return."""
    floors = np.array([reward_floors(premises, region, sign).max() for region in stages])
    return discounted(floors, gamma)


def discounted(rewards: Floats, gamma: float) -> float:
    """Σ γ^t·rewards[t]. Unless γ is 0, a -inf counts even where γ^t underflows."""
    rewards = rewards if gamma else rewards[:1]
    if rewards.min() == -math.inf:
        return -math.inf
    with np.errstate(over="ignore"):
        return float((rewards * gamma ** np.arange(len(rewards))).sum())
