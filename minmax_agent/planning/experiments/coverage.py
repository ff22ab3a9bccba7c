"""How far a state and an action lie from what was logged.

A *pair* is a state with a choice: the index of an action, or a point of a `Box`. Its *gap* is its
distance to the nearest logged pair, of the same action if there are finitely many.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data.grouping import by_action, sample
from minmax_agent.data.policies import draw
from minmax_agent.geometry.farthest import farthest_points
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.planning.protocol import Problem

_SAMPLE = 10_000  # rows that show each coordinate's spread


class Pairs(NamedTuple):
    states: Floats  # (n, d) in the user's units
    choices: Array  # (n,) or (n, k)
    weights: Floats  # (n,) in proportion to what a gap of 1 costs there

    @classmethod
    def joined(cls, parts: Iterable["Pairs"]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Flags | Ints | slice) -> "Pairs":
        return Pairs(*(field[rows] for field in self))


class Coverage:
    """The gaps in a problem's evidence.

    Attributes:
        scale: (d + k,) the unit of each coordinate of a state, then of a `Box` action: that of the
            constants where they alone give the proof, or else the batch's spread.
        resolution: the gap below which a pair counts as logged.
    """

    def __init__(self, problem: Problem) -> None:
        claims = problem.lipschitz
        self.batch = batch = problem.premises().batch if claims else problem.batch
        inputs = self._inputs(batch.observations, batch.choices)
        spreads = inputs[sample(np.arange(len(batch)), _SAMPLE)].std(axis=0)
        self.scale = np.where(spreads > 0, spreads, 1.0)
        if claims and not (batch.continuous or claims.slopes or claims.curvature):
            self.scale = problem.premises().scale
        points = inputs / self.scale
        self._groups = {
            group: (rows, build_tree(points[rows]))
            for group, rows in by_action(batch.action_groups)
        }
        rounding = float(np.linalg.norm(batch.rounding.states / self.scale[: batch.width]))
        self.resolution = rounding + (batch.precision[0] + 1e-11) * np.abs(points).max()

    def gaps(self, states: Floats, choices: Array, rank: int = 1) -> Floats:
        """(n,) the gap of each pair, or its distance to the logged pair of that `rank`."""
        points, gaps = self._inputs(states, choices) / self.scale, np.empty(len(states))
        for group, own in by_action(self._groups_of(choices)):
            gaps[own] = nearest(self._groups[group][1], points[own], rank)[0][:, -1]
        return gaps

    def gaps_by_action(self, states: Floats) -> Floats:
        """(n, m) the gap of each of finitely many actions."""
        points = states / self.scale
        return np.hstack([nearest(tree, points, 1)[0] for _, tree in self._groups.values()])

    def any_actions(self, states: Floats, rng: np.random.Generator) -> Ints:
        """(n,) random actions, among those that the log's masks allow at the nearest state."""
        masks = self.batch.action_masks
        if masks is None:
            return rng.integers(len(self._groups), size=len(states))
        least, found = np.full(len(states), np.inf), np.zeros(len(states), dtype=np.int64)
        for rows, tree in self._groups.values():
            distances, places = nearest(tree, states / self.scale, 1)
            found = np.where(distances[:, 0] < least, rows[places[:, 0]], found)
            least = np.minimum(least, distances[:, 0])
        return draw(masks[found], rng)

    def points(self, pairs: Pairs) -> Floats:
        """Pairs in units of `scale`. Those of different actions lie out of reach."""
        points = self._inputs(pairs.states, pairs.choices) / self.scale
        return np.column_stack([points, 1e120 * self._groups_of(pairs.choices)])

    def fill(self, chosen: Pairs, candidates: Pairs, count: int) -> Pairs:
        """`chosen`, then up to `count` candidates: each time the one with the costliest gap."""
        if count < 1 or not len(candidates.states):
            return chosen
        points, gaps = self.points(candidates), self.gaps(*candidates[:2])
        if len(chosen.states):
            gaps = np.minimum(gaps, nearest(build_tree(self.points(chosen)), points, 1)[0][:, 0])
        rows = farthest_points(points, gaps, candidates.weights, count, self.resolution)
        return Pairs.joined([chosen, candidates.take(rows)])

    def _inputs(self, states: Array, choices: Array) -> Floats:
        inputs = np.column_stack([states, choices]) if self.batch.continuous else states
        return np.asarray(inputs, dtype=np.float64)

    def _groups_of(self, choices: Array) -> Ints:
        return np.zeros(len(choices), dtype=np.int64) if self.batch.continuous else choices
