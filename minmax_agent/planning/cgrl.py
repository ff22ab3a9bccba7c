"""Planning for the best CGRL bound: the recursion of `sequences/cgrl.py`, over all actions.

W does not depend on the start, so one fit serves all starts.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.sequences.cgrl import CLAIMS, endless_stage, observation_loss, stage_table
from minmax_agent.bounds.sequences.containment import Containment
from minmax_agent.bounds.sequences.fixed_point import settle
from minmax_agent.errors import OptionError
from minmax_agent.geometry.envelope import Cones, envelope, raise_cones
from minmax_agent.geometry.sweep import Sweep
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.rollout import (
    closed_loop,
    estimate_returns,
    forecast_actions,
    in_model,
    rollout_length,
    step_weights,
)
from minmax_agent.planning.open_loop import OpenLoop, Sequences
from minmax_agent.planning.protocol import ClosedLoop, Floors, Problem, stored
from minmax_agent.runtime.memory import require_memory
from minmax_agent.runtime.progress import track

_LONGEST = 2000  # steps of the roll-out that estimates an endless return


class _Transitions:
    """The transitions of all actions in one tree, listed by position."""

    def __init__(self, problem: Problem) -> None:
        self.premises = problem.premises()
        CLAIMS.check(self.premises.lipschitz, "cgrl")
        self.tree = build_tree(self.premises.states)
        self.actions = self.premises.actions[self.tree.order]
        self.rewards = self.premises.rewards[self.tree.order]

    def next_states(self) -> Sweep:
        return Sweep(self.premises.next_states.take(self.tree.order, axis=0), repeated=True)

    def best(self, cones: Cones, slope: float, states: Floats) -> tuple[Floats, Ints]:
        return envelope(cones, slope, self.premises.scaled(states))


class Cgrl(OpenLoop):
    """Row N − 1 of `heights` is W_N. That of `successors` holds the winners at y, N steps left."""

    def __init__(
        self, problem: Problem, transitions: _Transitions, heights: Floats, successors: Array
    ) -> None:
        self._transitions = transitions
        self._heights, self._successors = heights, successors
        self._stages = stage_table(transitions.premises, len(heights), problem.gamma)
        self._cones: dict[int, Cones] = {}

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        horizon, count = problem.required_horizon("cgrl"), len(problem.premises().batch)
        require_memory(
            count * (12 * horizon + 80 * problem.batch.width + 100),
            f"A fit of {count:,} transitions with horizon={horizon:,}",
            "shorten the horizon, use horizon=None with a gamma, or pass fewer transitions",
        )
        transitions = _Transitions(problem)
        heights = np.empty((horizon, count))
        successors = np.empty((horizon - 1, count), dtype=np.int32)
        planner = cls(problem, transitions, heights, successors)
        slopes, margins = planner._stages
        np.subtract(transitions.rewards, margins[:, None], out=heights)
        sweep = transitions.next_states()
        for row, slope in enumerate(track(slopes[:-1].tolist(), "Fitting CGRL")):
            later, successors[row] = sweep.over(raise_cones(transitions.tree, heights[row]), slope)
            with np.errstate(over="ignore"):
                heights[row + 1] += problem.gamma * later if problem.gamma else 0.0
        return planner

    def arrays(self) -> dict[str, Array]:
        order = self._transitions.tree.order
        return {"order": order, "heights": self._heights, "successors": self._successors}

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        horizon, count = problem.required_horizon("cgrl"), len(problem.premises().batch)
        transitions = _Transitions(problem)
        # A file lists its own order, so that it outlives any change in how trees are built.
        order = stored(arrays, "order", (count,), below=count)
        columns = np.argsort(order)[transitions.tree.order]
        renamed = np.argsort(columns).astype(np.int32)
        heights = stored(arrays, "heights", (horizon, count)).take(columns, axis=1)
        successors = stored(arrays, "successors", (horizon - 1, count), below=count)
        return cls(problem, transitions, heights, renamed[successors.take(columns, axis=1)])

    def sequences(self, states: Floats, steps: int, tails: Ints | None = None) -> Sequences:
        transitions = self._transitions
        if steps not in self._cones:
            self._cones[steps] = raise_cones(transitions.tree, self._heights[steps - 1])
        lower, winners = transitions.best(self._cones[steps], self._stages[0, steps - 1], states)
        path = [winners]
        for row in range(steps - 2, -1, -1):
            path.append(self._successors[row][path[-1]])
        positions = np.array(path).T
        return Sequences(
            transitions.actions[positions],
            lower,
            states,
            transitions.tree.order[positions],
            np.ones(len(states), dtype=bool),
            np.full(len(states), "cgrl"),
        )


class EndlessCgrl(ClosedLoop):
    """Plays the winning cone's action. W ≤ r − m + γ·V(y) makes V a floor on what that earns."""

    claims, chained = CLAIMS, True

    def __init__(self, problem: Problem, transitions: _Transitions, heights: Floats) -> None:
        self._problem, self._transitions = problem, transitions
        self._cones = raise_cones(transitions.tree, heights)
        self._slope = endless_stage(transitions.premises, problem.gamma).slope

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        transitions, gamma = _stable_transitions(problem), problem.gamma
        stage, sweep = endless_stage(transitions.premises, gamma), transitions.next_states()

        def improve(heights: Floats) -> tuple[Floats, Ints]:
            later, winners = sweep.over(raise_cones(transitions.tree, heights), stage.slope)
            return stage.heights(transitions.rewards, gamma, later)[None], winners[None]

        return cls(problem, transitions, settle(improve, len(problem.premises().batch), gamma))

    def arrays(self) -> dict[str, Array]:
        return {"heights": self._cones.heights[np.argsort(self._transitions.tree.order)]}

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        transitions = _stable_transitions(problem)
        heights = stored(arrays, "heights", (len(problem.premises().batch),))
        return cls(problem, transitions, heights[transitions.tree.order])

    def act(self, states: Floats, steps_left: Ints | None) -> Ints:
        _, winners = self._transitions.best(self._cones, self._slope, states)
        return self._transitions.actions[winners]

    def lower(self, states: Floats) -> Floats:
        return self._transitions.best(self._cones, self._slope, states)[0]

    def proofs(self, states: Floats, precision: float) -> Floors:
        premises, gamma = self._transitions.premises, self._problem.gamma
        starts = premises.scaled(states)
        lower = self.lower(states) - observation_loss(
            premises, starts, precision, None, gamma, True
        )
        if not premises.lipschitz.confined:
            return Floors.of(lower)
        inside = self._containment.holds(starts, premises.observation_errors(starts, precision))
        lost = np.where(inside, "", 'the state may leave holds_in; try method="feedback"')
        return Floors.of(np.where(inside, lower, -np.inf), lost)

    @cached_property
    def _containment(self) -> Containment:
        premises = self._transitions.premises
        return Containment(premises, premises.box("holds_in"), None)

    def estimate(self, states: Floats) -> Floats:
        gamma, model = self._problem.gamma, in_model(self._problem.nearest_model)
        weights = step_weights(None, gamma, rollout_length(None, gamma, 1e-5, _LONGEST))
        return estimate_returns(model, closed_loop(self.act, None), states, weights)

    def forecast(self, states: Floats, steps: int) -> Ints:
        model = self._problem.nearest_model
        return forecast_actions(model, closed_loop(self.act, None), states, steps)


def _stable_transitions(problem: Problem) -> _Transitions:
    CLAIMS.check(problem.premises().lipschitz, "cgrl")
    growth = problem.gamma * problem.premises().step.dynamics.slope
    if growth >= 1:
        raise OptionError(
            f"gamma × dynamics is {growth:g}, and CGRL with no horizon needs it below 1; "
            'pass a horizon, a smaller gamma, or method="feedback".',
            "horizon",
            "gamma",
            "method",
        )
    return _Transitions(problem)
