"""What an agent means to do from a start, and how far it has got."""

import math
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from minmax_agent.arrays import Array, Ints
from minmax_agent.bounds.sequences.upper_bound import Ceiling
from minmax_agent.claims.consistency import SAMPLED
from minmax_agent.claims.horizon import return_range
from minmax_agent.planning.protocol import Floors, Planner, Plans, Problem
from minmax_agent.runtime.digits import rounded_down

_SHOWN = 30  # actions, transitions or plans in print


@dataclass(frozen=True, eq=False)
class Fit:
    """What all the plans of one fitted agent share. Its copies keep the `token`."""

    problem: Problem
    method: str
    planner: Planner
    loaded: bool = False
    token: bytes = field(default_factory=lambda: os.urandom(16))

    @cached_property
    def ceiling(self) -> Ceiling | None:
        """The upper bound on every policy, within the box where the method uses its constants."""
        problem = self.problem
        if problem.lipschitz is None:
            return None
        premises = problem.premises()
        box = getattr(self.planner, "domain", premises.box("holds_in"))
        return Ceiling(premises, problem.horizon, problem.gamma, box)

    def is_same(self, other: "Fit") -> bool:
        """Whether `other` is this fit, a copy, or the same after saving and loading."""
        if self.token == other.token or not (self.loaded or other.loaded):
            return self.token == other.token
        if self._settings != other._settings:
            return False
        ours, theirs = (fit.problem.batch.arrays() | fit.planner.arrays() for fit in (self, other))
        return ours.keys() == theirs.keys() and all(
            np.array_equal(array, theirs[name], equal_nan=array.dtype.kind == "f")
            for name, array in ours.items()
        )

    @property
    def _settings(self) -> tuple[object, ...]:
        problem = self.problem
        return self.method, problem.horizon, problem.gamma, problem.lipschitz, problem.replan


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """A plan from one start, or from n starts, when every attribute gains a first axis of n.

    `predict` returns a new `Plan` at each step and never changes the one that it was given.
    """

    fit: Fit
    plans: Plans
    played: Ints  # (n,)
    single: bool
    precision: float = 0.0  # the coarsest relative rounding of the observations so far

    @cached_property
    def actions(self) -> Array:
        """(T,) labels: the sequence to play or, for a closed-loop policy, a forecast."""
        labels: Array = self._as_played(self.plans.actions())
        return labels[0] if self.single else labels

    @property
    def lower(self) -> Any:
        """A proof: no system that fits the batch and the constants pays less. -inf if none."""
        return self._shaped(np.maximum(self._floors.lower, self._trivial))

    @property
    def confidence(self) -> float:
        """The chance, over the draw of the batch, that the proofs hold: 1 without `noise`.

        With `noise`, `lower` is a floor on the expected return.
        """
        problem = self.fit.problem
        return problem.confidence if problem.lipschitz and problem.lipschitz.noise else 1.0

    @property
    def survival_chance(self) -> Any:
        """With `noise` and `continues_in`, a floor on the chance that the episode does not end.

        It covers the horizon or, without one, the forecast's steps. Otherwise it is None.
        """
        chances = self.plans.survival_chance()
        if chances is None:
            return None
        return self._shaped(np.where(self._floors.lost == "", chances, 0.0))

    @cached_property
    def estimate(self) -> Any:
        """The return that the data suggest. It is no proof."""
        return self._shaped(np.maximum(self.plans.estimate(), self.lower))

    @property
    def step(self) -> Any:
        """How many of the actions have been played."""
        return self._shaped(self.played.copy())

    @property
    def transitions(self) -> Ints | None:
        """(T,) the batch rows that an open-loop plan rests on; None for a closed-loop policy."""
        rows = self.plans.transitions()
        return rows[0] if self.single and rows is not None else rows

    @property
    def optimal(self) -> Any:
        """False where the search met its budget: the plan is the best found, and `lower` holds."""
        return self._shaped(self._floors.optimal.copy())

    @property
    def proved_by(self) -> Any:
        """The method whose bound `lower` is, "reward_range" for the trivial floor, or "nothing"."""
        own, names, *_ = self._floors
        names = np.where(own == -math.inf, "nothing", np.where(names == "", self.fit.method, names))
        return self._shaped(np.where(own < self._trivial, "reward_range", names))

    @property
    def lost(self) -> Any:
        """At which step and why the proof gives way to `reward_range`, or None."""
        reasons = np.array([reason or None for reason in self._floors.lost.tolist()], dtype=object)
        return reasons[0] if self.single else reasons

    @property
    def tube(self) -> Any:
        """For "tube": the policy, and the box that holds the state at each step. A list for n."""
        if not hasattr(self.plans, "proofs"):
            raise ValueError(f'plan.tube needs method="tube", and this is {self.fit.method!r}.')
        tubes = self.plans.proofs(self.precision)
        return tubes[0] if self.single else list(tubes)

    @property
    def margin(self) -> float | None:
        """That of `Lipschitz.estimate`, if the proofs rest on estimated claims."""
        claims = self.fit.problem.lipschitz
        return claims.margin if claims else None

    @property
    def checked_all_pairs(self) -> bool:
        """False if the claims were tested on a sample of the pairs of rows."""
        return self.fit.problem.lipschitz is None or self.fit.problem.premises().checked_all_pairs

    def _as_played(self, choices: Array) -> Array:
        actions = self.fit.problem.batch.to_actions(np.concatenate(choices))
        return actions.reshape(*choices.shape[:2], *actions.shape[1:])

    @cached_property
    def _floors(self) -> Floors:
        return self.plans.floors(self.precision)

    @property
    def _trivial(self) -> float:
        problem = self.fit.problem
        if problem.lipschitz is None:
            return -math.inf
        return return_range(problem.lipschitz, problem.horizon, problem.gamma)[0]

    def _shaped(self, values: Array) -> Any:
        return values[0].item() if self.single else values

    def __repr__(self) -> str:
        problem, count = self.fit.problem, len(self.played)
        length = "no horizon" if problem.horizon is None else f"horizon {problem.horizon}"
        lines = [f"Plan by {self.fit.method}: {self.plans.loop}, {length}, gamma {problem.gamma:g}"]
        estimates = np.atleast_1d(self.estimate)
        for row in range(min(count, _SHOWN)):
            lines += [] if self.single else [f"start {row}"]
            lines += [f"  {name:<9} {text}" for name, text in self._facts(row, estimates[row])]
        if count > _SHOWN:
            lines.append(f"... and {count - _SHOWN:,} more starts")
        about = ", over the draw of the batch, of the expected return" * (self.confidence < 1)
        lines.append(f"  holds     with confidence {self.confidence:.12g}{about}")
        if problem.lipschitz is not None:
            lines.append(f"  assuming  {problem.lipschitz.summary}")
        if not self.checked_all_pairs:
            lines.append(f"  checked   {SAMPLED}")
        return "\n".join(lines)

    def _facts(self, row: int, estimate: float) -> list[tuple[str, str]]:
        def of(values: Any) -> Any:
            return values if self.single else values[row]

        prover, lower = of(self.proved_by), rounded_down(of(self.lower))
        proof = "nothing is proved" if prover == "nothing" else f"proved by {prover}"
        facts = [
            ("actions" if self.transitions is not None else "forecast", _list(of(self.actions))),
            ("lower", f"{lower} ({proof})"),
            ("estimate", f"{estimate:.6g} (no proof)"),
            ("played", f"{self.played[row]} steps"),
        ]
        if (chances := self.survival_chance) is not None:
            facts.append(("survives", f"with a chance of at least {rounded_down(of(chances))}"))
        if self.transitions is not None:
            facts.append(("rests on", f"transitions {_list(of(self.transitions))}"))
        if not of(self.optimal) and not of(self.lost):
            facts.append(("search", "cut short: the best found, and its bound holds"))
        if of(self.lost):
            return [*facts, ("lost", of(self.lost))]
        return facts + self.plans.notes(row, prover not in ("reward_range", "nothing"))


def _list(values: Array) -> str:
    count = _SHOWN if values.ndim == 1 else 4
    shown = " ".join(map(str, values[:count]))
    return shown if len(values) <= count else f"{shown} ... ({len(values):,} in all)"
