"""One sequence's bounds, from the weakest up, so that a failed solver leaves the last proof."""

import math
import sys
import time
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from minmax_agent.arguments import MAX_MAGNITUDE
from minmax_agent.arrays import Floats, Ints
from minmax_agent.bounds.sequences.cgrl import CLAIMS, cgrl_bound, stage_table
from minmax_agent.bounds.sequences.containment import steps_inside
from minmax_agent.bounds.sequences.program import Program
from minmax_agent.bounds.sequences.trust_region import Region, regions, trust_region_bound
from minmax_agent.bounds.tubes.proof import CLAIMS as TUBE_CLAIMS
from minmax_agent.claims.horizon import return_range
from minmax_agent.claims.premises import Premises
from minmax_agent.errors import OptionError
from minmax_agent.geometry.envelope import drop

if TYPE_CHECKING:
    from minmax_agent.bounds.sequences.trajectory import Path

METHODS = ("cgrl", "trust-region", "lagrangian", "exact")
TIME_LIMIT = 20.0  # seconds for one solver's bound, by default
MAX_MATRIX = 64  # d + T of a semidefinite program
MAX_CONE = 1_000  # d at T = 2
MAX_COORDINATES = 100  # d·(T − 1), on which SCIP branches


class Proof(NamedTuple):
    """A floor on sign × the return."""

    value: float
    method: str
    complete: bool = True  # false if a solver failed or ran out of time
    path: "Path | None" = None


def check_reach(premises: Premises, method: str, steps: int) -> None:
    """Refuse what the method cannot honour, or could not finish."""
    (TUBE_CLAIMS if method == "tube" else CLAIMS).check(premises.lipschitz, method)
    width = len(premises.scale)
    problem = f"{steps:,} steps in {width:,} dimensions are too many for method={method!r}"
    if method == "exact" and width * (steps - 1) > MAX_COORDINATES:
        raise OptionError(
            f"{problem}, which needs dimensions × (steps − 1) ≤ {MAX_COORDINATES}; "
            'use fewer steps, or method="trust-region".',
            "method",
        )
    too_large = width + steps > MAX_MATRIX if steps > 2 else width * (steps - 1) > MAX_CONE
    if method in ("lagrangian", "exact") and too_large:
        raise OptionError(
            f"{problem}, which needs dimensions + steps ≤ {MAX_MATRIX}, or 2 steps in up to "
            f'{MAX_CONE:,} dimensions; use fewer steps, or method="trust-region".',
            "method",
        )
    if method == "exact" and find_spec("pyscipopt") is None:
        raise OptionError(
            'method="exact" needs the solver SCIP, from the extra "exact"; '
            'pip install pyscipopt, or use method="lagrangian".',
            "method",
        )


class Prover:
    """Proves floors on sign × the return of (T,) action indices.

    They are played from anywhere within `error` of a scaled (d,) start.
    """

    def __init__(
        self, premises: Premises, start: Floats, actions: Ints, gamma: float, error: float = 0.0
    ) -> None:
        self.premises, self.start, self.actions, self.gamma = premises, start, actions, gamma
        self._error = error

    @cached_property
    def stages(self) -> list[Region]:
        return regions(self.premises, self.start, self.actions)

    @cached_property
    def inside(self) -> int:
        """How many steps are sure to start where the claims hold."""
        if not self.premises.lipschitz.confined:
            return len(self.actions)
        return steps_inside(self.premises, self.start, self._error, self.stages)

    @property
    def lost(self) -> str:
        if self.inside == len(self.actions):
            return ""
        return f"at step {self.inside} the state may be outside holds_in"

    def prove(
        self, method: str, sign: float = 1.0, seconds: float = TIME_LIMIT, cutoff: float = -math.inf
    ) -> Proof:
        """The best bound up to `method`. "exact" may stop once it cannot rise above `cutoff`."""
        premises, kept, gamma = self.premises, self.inside, self.gamma
        if kept == len(self.actions):
            proof, rest = self._from_start(method, sign, seconds, cutoff), 0.0
        else:  # the steps that may be played outside earn the trivial bound
            proof = Proof(0.0, "reward_range")
            if kept:
                prefix = Prover(premises, self.start, self.actions[:kept], gamma)
                proof = prefix._from_start(method, sign, seconds, -math.inf)._replace(path=None)
            trivial = return_range(premises.lipschitz, len(self.actions) - kept, gamma)
            weight = max(gamma**kept, sys.float_info.min) if gamma else float(not kept)
            rest = float(drop(weight, sign * trivial[sign < 0]))
        if self._error and kept:  # a return is L_T-Lipschitz in its start
            rest -= float(drop(stage_table(premises, kept, gamma)[0, -1], self._error))
        return proof._replace(value=proof.value + rest)

    def _from_start(self, method: str, sign: float, seconds: float, cutoff: float) -> Proof:
        if method != "cgrl":
            value = trust_region_bound(self.premises, self.stages, self.gamma, sign)
            if value > -math.inf:  # else D overflowed, which CGRL's discounted slopes may not
                proof = Proof(value, "trust-region")
                if method == "trust-region":
                    return proof
                return self._solved(proof, method, sign, seconds, cutoff)
        value = cgrl_bound(self.premises, self.start, self.actions, self.gamma, sign)
        return Proof(value, "cgrl", method in METHODS[:2])

    @cached_property
    def _program(self) -> Program | None:
        """None where the squares of its numbers would overflow."""
        program = Program(self.premises, self.start, self.stages, self.gamma)
        if not max(program.state_scales.max(), program.reward_scales.max()) <= MAX_MAGNITUDE:
            return None
        program.seed()
        return program

    def _solved(
        self, proof: Proof, method: str, sign: float, seconds: float, cutoff: float
    ) -> Proof:
        from minmax_agent.bounds.sequences.lagrangian import Relaxed, lagrangian_bound

        deadline, program = time.monotonic() + seconds, self._program
        if program is None:
            return proof._replace(complete=False)
        relaxed = Relaxed(proof.value, None, True)
        if program.steps > 1 and program.span > 0:  # otherwise the trust region is exact
            relaxed = lagrangian_bound(program, sign, deadline)
        if relaxed.value > proof.value:
            proof = Proof(relaxed.value, "lagrangian")
        if method == "lagrangian":
            return proof._replace(complete=relaxed.complete)

        from minmax_agent.bounds.sequences.exact import exact_bound

        solved = exact_bound(program, sign, deadline, relaxed._replace(value=proof.value), cutoff)
        if solved.value > proof.value:
            proof = Proof(solved.value, "exact")
        return proof._replace(complete=solved.complete, path=solved.path)
