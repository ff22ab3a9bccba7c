"""The three planners. Each starts from the plan of the one before, so it is never worse."""

from collections.abc import Mapping
from itertools import islice, product
from typing import ClassVar, NamedTuple, Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.bounds.sequences.prover import TIME_LIMIT, Proof, Prover, check_reach
from minmax_agent.bounds.sequences.trust_region import reward_floors
from minmax_agent.bounds.sequences.upper_bound import Ceiling
from minmax_agent.planning.cgrl import Cgrl
from minmax_agent.planning.open_loop import OpenLoop, Sequences
from minmax_agent.planning.protocol import Problem, stored
from minmax_agent.planning.search.branching import Actions, Branching, OptimisticBound, Scored
from minmax_agent.planning.search.candidates import find_candidates
from minmax_agent.planning.search.optimistic import optimistic_heights
from minmax_agent.runtime.memory import require_memory
from minmax_agent.runtime.progress import track

BUDGET = 20_000  # trust-region bounds on prefixes, by default
SOLVER_BUDGET = 5_000  # over T², the sequences that go to a solver by default
_MOST_SEQUENCES = 1_000_000  # past these, ceilings are not expected to rule out enough
_REMEMBERED = 1_024  # plans


class _Found(NamedTuple):
    """One row of `Sequences`."""

    actions: Ints
    lower: float
    start: Floats
    transitions: list[int]
    optimal: bool
    proved_by: str


class TrustRegionSearch(OpenLoop):
    """A fit prepares CGRL and the optimistic bound. The search runs once for each start."""

    method: ClassVar[str] = "trust-region"
    options: ClassVar[tuple[str, ...]] = ("search_budget",)

    def __init__(self, problem: Problem, cgrl: Cgrl, heights: Floats) -> None:
        self._problem, self._premises, self._cgrl = problem, problem.premises(), cgrl
        self.sequence_prover = self.method, problem.options.get("time_limit", TIME_LIMIT)
        self._optimistic = OptimisticBound(self._premises, heights, problem.gamma)
        self._plans: dict[tuple[bytes, int, Actions], _Found] = {}
        self._ceilings: dict[int, Ceiling] = {}

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        horizon = cls._checked_horizon(problem)
        require_memory(
            28 * len(problem.batch) * horizon,
            f"A search on {len(problem.batch):,} transitions with horizon={horizon:,}",
            "shorten the horizon, or pass fewer transitions",
        )
        return cls(problem, Cgrl.fit(problem), optimistic_heights(problem.premises(), horizon))

    @classmethod
    def _checked_horizon(cls, problem: Problem) -> int:
        horizon = problem.required_horizon(cls.method)
        check_reach(problem.premises(), cls.method, horizon)
        return horizon

    def arrays(self) -> dict[str, Array]:
        order = np.argsort(np.concatenate([group.rows for group in self._premises.groups]))
        return self._cgrl.arrays() | {"outlook": np.concatenate(self._optimistic.heights)[order].T}

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        heights = stored(
            arrays, "outlook", (cls._checked_horizon(problem), len(problem.premises().batch))
        )
        return cls(problem, Cgrl.restore(problem, arrays), heights)

    def sequences(self, states: Floats, steps: int, tails: Ints | None = None) -> Sequences:
        keys = [
            (state.tobytes(), steps, () if tails is None else tuple(tails[row].tolist()))
            for row, state in enumerate(states)
        ]
        plans = {}
        for key, state in track(dict(zip(keys, states, strict=True)).items(), "Planning"):
            plans[key] = self._plans.get(key) or self._plan(state, steps, key[2])
        self._plans = dict(list((self._plans | plans).items())[-_REMEMBERED:])
        return Sequences(*map(np.array, zip(*(plans[key] for key in keys), strict=True)))

    def _plan(self, state: Floats, steps: int, tail: Actions) -> _Found:
        start = self._premises.scaled(state[None])[0]
        first = tuple(self._cgrl.sequences(state[None], steps).actions[0].tolist())
        seed = max(self._scored(start, actions) for actions in (first, tail) if actions)
        if self._problem.gamma == 0:
            # Only the first reward counts, and CGRL's bound on it is exact.
            prover = self._prover(start, seed[1])
            proof, optimal = prover.prove("trust-region"), True
        else:
            prover, proof, optimal = self._search(start, seed)
        rows = [
            region.group.rows[region.positions[reward_floors(self._premises, region).argmax()]]
            for region in prover.stages
        ]
        return _Found(prover.actions, proof.value, state, rows, optimal, proof.method)

    def _search(self, start: Floats, seed: Scored) -> tuple[Prover, Proof, bool]:
        budget = self._problem.options.get("search_budget", BUDGET)
        ranked, optimal = Branching(self._optimistic, [seed]).run(start, budget)
        prover = self._prover(start, ranked[0][1])
        return prover, prover.prove("trust-region"), optimal

    def _prover(self, start: Floats, actions: Actions) -> Prover:
        return Prover(self._premises, start, np.array(actions), self._problem.gamma)

    def _scored(self, start: Floats, actions: Actions) -> Scored:
        return self._prover(start, actions).prove("trust-region").value, actions


class LagrangianSearch(TrustRegionSearch):
    """Hands the solver one sequence after another, in the order of their trust-region bounds."""

    method = "lagrangian"
    options = ("search_budget", "time_limit")
    replans = False  # its bound links the stages

    def _search(self, start: Floats, seed: Scored) -> tuple[Prover, Proof, bool]:
        steps, options = len(seed[1]), self._problem.options
        budget = options.get("search_budget", max(SOLVER_BUDGET // steps**2, 1))
        _, seconds = self.sequence_prover
        (first,), _ = Branching(self._optimistic, [seed]).run(start, BUDGET)
        best = self._prover(start, first[1])
        proof = best.prove(self.method, 1.0, seconds)
        candidates, optimal = self._candidates(start, first[1], proof.value, budget)
        optimal &= proof.complete
        for ceiling, actions in track(candidates, "Searching"):
            if actions == first[1] or ceiling <= proof.value:
                continue
            if (budget := budget - 1) == 0:
                return best, proof, False
            prover = self._prover(start, actions)
            other = prover.prove(self.method, 1.0, seconds, cutoff=proof.value)
            optimal &= other.complete
            if other.value > proof.value:
                best, proof = prover, other
        return best, proof, optimal

    def _candidates(
        self, start: Floats, first: Actions, incumbent: float, budget: int
    ) -> tuple[list[Scored], bool]:
        """Sequences to try, with their ceilings, and whether they include all that could win."""
        steps, choices = len(first), range(len(self._premises.groups))
        if len(choices) ** steps <= max(_MOST_SEQUENCES, budget):
            weights = self._optimistic.weights[:steps]
            with np.errstate(over="ignore", invalid="ignore"):
                candidates = find_candidates(
                    self._premises, start, weights, incumbent, self._tail, max(BUDGET, 100 * budget)
                )
            if candidates is not None:
                return [(candidate.ceiling, candidate.actions) for candidate in candidates], True
        # Any distinct sequences will do to start from; those that end differently are good ones.
        turns = islice(product(choices, repeat=steps), min(budget, BUDGET // steps))
        seeds = [
            self._scored(start, tuple((np.add(first, turn) % len(choices)).tolist()))
            for turn in turns
        ]
        ranked, _ = Branching(self._optimistic, seeds).run(start, BUDGET)
        return [(np.inf, actions) for _, actions in ranked], False

    def _tail(self, steps: int, states: Floats) -> Floats:
        if steps not in self._ceilings:
            self._ceilings[steps] = Ceiling(self._premises, steps, self._problem.gamma)
        return self._ceilings[steps].at(states * self._premises.scale)


class ExactSearch(LagrangianSearch):
    """The same search, which leaves a sequence as soon as it has a trajectory below the best."""

    method = "exact"
