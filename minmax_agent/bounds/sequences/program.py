"""The worst case as a quadratic program, whose constraints are added as they are violated.

The unknowns are the rows of X: one for each state after the first, then one for each reward. They
are centred and scaled so that the trust region proves ‖X_i‖ ≤ 1, whatever the user's units. Stack
the identity of size d + 1 on X: any state, reward or difference of them is then a *form* `a`
times that stack, with states in the first d columns and rewards in the last. Every constraint
says that ‖a‖ ≤ L·‖b‖ + c. With c > 0 it is replaced by its tangent at a length δ of b,

    ‖a‖² ≤ (L² + L·c/δ)·‖b‖² + c² + L·c·δ,

which it implies for every δ > 0, and which is linear in the stack's Gram matrix M.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.bounds.sequences.trust_region import Region, lengths, reward_floors
from minmax_agent.claims.premises import Premises
from minmax_agent.claims.step import PADDED

_VIOLATED = 1e-6  # relative to the trust region's size
_LEAST_ANCHOR = 1e-3  # of c/L; a tangent at zero would be vertical
_DYNAMICS, _REWARD = 0, 1


class Rows(NamedTuple):
    """Constraints ‖outcome‖² − ‖cause‖² ≤ slack on forms, each scaled to a size of 1."""

    outcomes: Floats  # (rows, n)
    causes: Floats  # (rows, n)
    slacks: Floats  # (rows,)
    links_rewards: Flags  # (rows,) whether it compares the rewards of two stages


class Point(NamedTuple):
    """A solution: X, and M − X·Xᵀ over its rows, which is 0 unless the solution is relaxed."""

    unknowns: Floats  # (2T − 1, d + 1)
    excess: Floats  # (2T − 1, 2T − 1)


class Program:
    """The constraints on one sequence from one start. Any subset of them is a relaxation."""

    def __init__(self, premises: Premises, start: Floats, stages: list[Region], gamma: float):
        self.premises, self.stages, self.limits = premises, stages, premises.step_with(PADDED)[:2]
        self.steps, self.width = steps, width = len(stages), len(start)
        self.weights = gamma ** np.arange(steps)
        self.fixed, self.size = width + 1, width + 2 * steps
        self.state_forms, self.reward_forms = self._forms(start)
        # Two stages split, as in the talk's cone program; later ones that share an action link.
        self.links = [
            (late, early)
            for late in range(steps if steps > 2 else 0)
            for early in range(late)
            if stages[late].group is stages[early].group
        ]
        units = np.eye(self.size - self.fixed, self.size, self.fixed)
        self._parts = [Rows(units, 0 * units, np.ones(len(units)), np.zeros(len(units), bool))]
        self._anchors: dict[tuple[int, int, int], float] = {}

    @property
    def reward_scales(self) -> Floats:
        """(T,) how far each reward can be from its centre."""
        return self.reward_forms[:, -self.steps :].diagonal()

    @property
    def state_scales(self) -> Floats:
        """(T,) the same for the states."""
        return np.asarray(self.state_forms[:, self.fixed :].sum(axis=1))

    @property
    def span(self) -> float:
        """How far the return can be from `centre`."""
        return float(self.weights @ self.reward_scales)

    @property
    def centre(self) -> float:
        return float(self.weights @ self.reward_forms[:, self.width])

    def costs(self, sign: float) -> Floats:
        """(T,) sign × the return is sign × `centre` + `span` × these times the unknown rewards."""
        return sign * self.weights * self.reward_scales / self.span

    def rows(self) -> Rows:
        self._parts = [Rows(*map(np.concatenate, zip(*self._parts, strict=True)))]
        return self._parts[0]

    def entries(self) -> tuple[Ints, Ints]:
        """The unknown entries (i, j), j ≤ i, of M. Those between a state and a reward are 0."""
        of_reward = np.arange(self.size) >= self.size - self.steps
        of_reward[self.width] = True
        later, earlier = np.nonzero(of_reward[self.fixed :, None] == of_reward)
        lower = earlier <= later + self.fixed
        return later[lower] + self.fixed, earlier[lower]

    def linear(self) -> tuple[Floats, Floats]:
        """The rows as A·v ≤ b, where v lists M at `entries`."""
        outcomes, causes, slacks, _ = self.rows()
        later, earlier = self.entries()
        matrix = outcomes[:, later] * outcomes[:, earlier] - causes[:, later] * causes[:, earlier]
        known = (outcomes[:, : self.fixed] ** 2 - causes[:, : self.fixed] ** 2).sum(axis=1)
        return matrix * np.where(later == earlier, 1, 2), slacks - known

    def states(self, point: Point) -> Floats:
        """(T, d) the point's states, scaled as the premises are."""
        return self._values(self.state_forms, point)[0][:, : self.width]

    def seed(self) -> None:
        """Add the constraints that the trust region rests on, and those of the nearest states."""
        inherited = np.empty(0, dtype=np.int64)
        for stage in range(self.steps - 1, -1, -1):
            region = self.stages[stage]
            best = [reward_floors(self.premises, region, sign).argmax() for sign in (1, -1)]
            chosen = np.unique([*best, *inherited, *_greatest(-region.distances, self._batch)])
            for kind in self._kinds(stage):
                self._add(kind, stage, region.positions[chosen], region.distances[chosen])
            inherited = region.parents[[*best, *inherited, region.distances.argmin()]]

    def tighten(self, point: Point, link_rewards: bool = True) -> bool:
        """Add the constraints that `point` violates most, and say whether any were new."""
        before = len(self._parts)
        for kind, stage, others, causes, violations in self._violations(point, link_rewards):
            worst = _greatest(violations, self._batch)
            worst = worst[violations[worst] > _VIOLATED * self._scale(kind, stage)]
            self._add(kind, stage, others[worst], causes[worst])
        return len(self._parts) > before

    @property
    def _batch(self) -> int:
        """Rows added at once to a stage. In a short program, a round costs more than its rows."""
        return 2 * min(self.width, 20) + 4 + 64 // self.steps

    def _kinds(self, stage: int) -> tuple[int, ...]:
        return (_DYNAMICS, _REWARD) if stage < self.steps - 1 else (_REWARD,)

    def _scale(self, kind: int, stage: int) -> float:
        return float(self.reward_scales[stage] if kind else self.state_scales[stage + 1])

    def _outcome_forms(self, kind: int) -> Floats:
        return self.reward_forms if kind else self.state_forms[1:]

    def _forms(self, start: Floats) -> tuple[Floats, Floats]:
        """Centre each unknown on its smallest ball, widened as the constraints are."""
        dynamics, reward = self.limits
        states, rewards = np.zeros((2, self.steps, self.size))
        states[0, : self.width] = start
        chain = []  # the transitions that set the least D of each stage, from the first on
        for stage, region in enumerate(self.stages):
            chain = [int(region.distances.argmin())]
            for later in self.stages[stage:0:-1]:
                chain.insert(0, int(later.parents[chain[0]]))
            centre, radius = start, 0.0
            for earlier, link in zip(self.stages, chain, strict=False):
                position = earlier.positions[link]
                distance = radius + float(np.linalg.norm(earlier.group.states[position] - centre))
                centre = earlier.group.next_states[position]
                radius = float(dynamics.radius(distance))
            rewards[stage, self.width] = region.group.rewards[position]
            rewards[stage, stage - self.steps] = reward.radius(distance)
            if stage + 1 < self.steps:
                states[stage + 1, : self.width] = centre
                states[stage + 1, self.fixed + stage] = radius
        return states, rewards

    def _values(self, forms: Floats, point: Point) -> tuple[Floats, Floats]:
        """The forms' values (k, d + 1), and what a relaxed point adds to their squared lengths."""
        free = forms[:, self.fixed :]
        added = np.maximum(((free @ point.excess) * free).sum(axis=1), 0)
        return forms[:, : self.fixed] + free @ point.unknowns, added

    def _violations(
        self, point: Point, link_rewards: bool
    ) -> Iterator[tuple[int, int, Ints, Floats, Floats]]:
        """Yield a kind, a stage, what it is compared with, ‖b‖ and ‖a‖ − L·‖b‖ − c."""
        states, state_excess = self._values(self.state_forms, point)
        rewards, reward_excess = self._values(self.reward_forms, point)
        for stage, (group, *_) in enumerate(self.stages):
            causes = np.sqrt(lengths(group.states, states[stage, :-1]) ** 2 + state_excess[stage])
            for kind in self._kinds(stage):
                if kind == _REWARD:
                    squares = (group.rewards - rewards[stage, -1]) ** 2 + reward_excess[stage]
                else:
                    squares = lengths(group.next_states, states[stage + 1, :-1]) ** 2
                    squares += state_excess[stage + 1]
                violations = np.sqrt(squares) - self.limits[kind].radius(causes)
                yield kind, stage, np.arange(len(causes)), causes, violations

            others = ~np.array([early for late, early in self.links if late == stage], dtype=int)
            for kind in self._kinds(stage):
                if len(others) and (link_rewards or kind == _DYNAMICS):
                    outcomes, causes = (
                        np.sqrt((values**2).sum(axis=1) + added)
                        for forms in self._differences(kind, stage, others)
                        for values, added in [self._values(forms, point)]
                    )
                    slope, offset = self.limits[kind].slope, self.limits[kind].offset(logged=0)
                    yield kind, stage, others, causes, outcomes - slope * causes - offset

    def _differences(self, kind: int, stage: int, others: Ints) -> tuple[Floats, Floats]:
        """The forms a and b between a stage and transitions, or earlier stages s given as ~s."""
        forms, group = self._outcome_forms(kind), self.stages[stage].group
        if others[0] < 0:
            return forms[stage] - forms[~others], self.state_forms[stage] - self.state_forms[
                ~others
            ]
        outcomes = np.tile(forms[stage], (len(others), 1))
        causes = np.tile(self.state_forms[stage], (len(others), 1))
        causes[:, : self.width] -= group.states[others]
        if kind == _REWARD:
            outcomes[:, self.width] -= group.rewards[others]
        else:
            outcomes[:, : self.width] -= group.next_states[others]
        return outcomes, causes

    def _add(self, kind: int, stage: int, others: Ints, anchors: Floats) -> None:
        """Add tangents at the lengths `anchors`, unless an earlier tangent is as good there."""
        if not len(others):
            return
        slope, offset = self.limits[kind].slope, self.limits[kind].offset(int(others[0] >= 0))
        if slope:
            anchors = np.maximum(anchors, max(_LEAST_ANCHOR * offset / slope, 1e-300))
        fresh = np.ones(len(others), dtype=bool)
        for row, (other, anchor) in enumerate(zip(others.tolist(), anchors.tolist(), strict=True)):
            if (old := self._anchors.get((kind, stage, other))) is not None:
                loss = slope * offset * (anchor - old) ** 2  # of the old tangent, times `old`
                allowed = _VIOLATED * self._scale(kind, stage) * (slope * anchor + offset)
                fresh[row] = loss > allowed * old
            if fresh[row]:
                self._anchors[kind, stage, other] = anchor
        if not fresh.any():
            return
        outcomes, causes = self._differences(kind, stage, others[fresh])
        anchors, mixed = anchors[fresh], slope * offset
        causes *= np.sqrt(slope**2 + (mixed / anchors if mixed else 0 * anchors))[:, None]
        slacks = offset**2 + mixed * anchors
        sizes = np.sqrt((outcomes**2 + causes**2).sum(axis=1) + slacks)
        sizes[sizes == 0] = 1
        links_rewards = np.full(len(sizes), kind == _REWARD and others[0] < 0)
        scaled = outcomes / sizes[:, None], causes / sizes[:, None], slacks / sizes**2
        self._parts.append(Rows(*scaled, links_rewards))


def _greatest(values: Floats, count: int) -> Ints:
    if len(values) <= count:
        return np.arange(len(values))
    return np.sort(np.argpartition(values, -count)[-count:])
