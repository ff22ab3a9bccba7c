"""What the methods that commit to a sequence of actions share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.bounds.sequences.cgrl import CLAIMS, observation_loss
from minmax_agent.bounds.sequences.prover import TIME_LIMIT, Prover
from minmax_agent.models.rollout import (
    estimate_returns,
    in_model,
    open_loop,
    step_weights,
)
from minmax_agent.planning.protocol import Floors, Planner, Plans, Problem


class Sequences(NamedTuple):
    """One sequence for each of n starts."""

    actions: Ints  # (n, steps)
    lower: Floats  # (n,) a proof
    starts: Floats  # (n, d)
    transitions: Ints  # (n, steps) the rows of the premises that each stage leans on most
    optimal: Flags  # (n,) false where a search was cut short
    proved_by: Array  # (n,) strings: the method whose bound `lower` is


class OpenLoop(Planner):
    """A method that commits to a sequence of actions."""

    claims, chained = CLAIMS, True
    sequence_prover = "trust-region", TIME_LIMIT  # at least as tight as the plan's, and its seconds

    @abstractmethod
    def sequences(self, states: Floats, steps: int, tails: Ints | None = None) -> Sequences:
        """Plan `steps` actions from each state, no worse than the (n, steps) `tails` if given."""

    def plans(self, problem: Problem, states: Floats, steps: int | None = None) -> "SequencePlans":
        if steps not in (None, problem.horizon):
            raise ValueError(f"steps is {steps!r}, but this plan spans the horizon; omit it.")
        assert problem.horizon is not None
        return SequencePlans(self, problem, self.sequences(states, problem.horizon))


@dataclass(frozen=True)
class SequencePlans(Plans):
    loop = "open loop"
    planner: OpenLoop
    problem: Problem
    found: Sequences

    def play(self, states: Floats, played: Ints) -> Array:
        return self.found.actions[np.arange(len(played)), played]

    def restarted(self, rows: Flags, states: Floats) -> Self:
        fields, fresh = [], self.planner.sequences(states[rows], self.found.actions.shape[1])
        for old, new in zip(self.found, fresh, strict=True):
            fields.append(old.astype(np.result_type(old, new)))
            fields[-1][rows] = new
        return replace(self, found=Sequences(*fields))

    def replanned(self, states: Floats, played: Ints) -> Self:
        """The first bound stays, and still holds."""
        actions, transitions = self.found.actions.copy(), self.found.transitions.copy()
        for step in set(played.tolist()) - {0}:
            rows, left = played == step, actions.shape[1] - step
            rest = self.planner.sequences(states[rows], left, actions[rows, step:])
            actions[rows, step:], transitions[rows, step:] = rest.actions, rest.transitions
        found = self.found._replace(actions=actions, transitions=transitions)
        return replace(self, found=found)

    def actions(self) -> Array:
        return self.found.actions

    def floors(self, precision: float) -> Floors:
        problem, found, premises = self.problem, self.found, self.problem.premises()
        starts = premises.scaled(found.starts)
        if premises.lipschitz.confined:
            return self._confined(starts, premises.observation_errors(starts, precision))
        objective = problem.horizon, problem.gamma, problem.replan
        lower = found.lower - observation_loss(premises, starts, precision, *objective)
        return Floors.of(lower)._replace(proved_by=found.proved_by, optimal=found.optimal)

    def _confined(self, starts: Floats, errors: Floats) -> Floors:
        """Whether a plan stays in `holds_in` depends on its start's error, so it is proved anew."""
        premises, (method, seconds) = self.problem.premises(), self.planner.sequence_prover
        proved = []
        for row, (start, error) in enumerate(zip(starts, errors.tolist(), strict=True)):
            prover = Prover(premises, start, self.found.actions[row], self.problem.gamma, error)
            proof = prover.prove(method, 1.0, seconds)
            optimal = self.found.optimal[row] and not prover.lost
            proved.append((proof.value, proof.method, optimal, prover.lost))
        return Floors(*map(np.array, zip(*proved, strict=True)))

    def estimate(self) -> Floats:
        problem, (actions, _, starts, *_) = self.problem, self.found
        weights = step_weights(problem.horizon, problem.gamma, actions.shape[1])
        model = in_model(problem.nearest_model)
        return estimate_returns(model, open_loop(actions), starts, weights)

    def transitions(self) -> Ints:
        return self.problem.premises().rows[self.found.transitions]

    def notes(self, row: int, proved: bool) -> list[tuple[str, str]]:
        hint = "hint", 'open-loop errors grow too fast here; try method="feedback"'
        return [] if proved else [hint]
