"""The planner: one tube for each start, or one for a whole box of starts."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from minmax_agent.arguments import check_box, check_finite
from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.bounds.tubes.policy import AffinePolicy
from minmax_agent.bounds.tubes.proof import CLAIMS, Tube, padded, prove_tube
from minmax_agent.claims.smooth import SmoothSystem
from minmax_agent.errors import OptionError
from minmax_agent.planning.protocol import Floors, Planner, Plans, Problem, stored
from minmax_agent.planning.tube.open_loop import best_sequence
from minmax_agent.planning.tube.sensitivity import FACTORS, Sensitivity
from minmax_agent.planning.tube.setting import Setting, merit
from minmax_agent.planning.tube.sketch import Sketch
from minmax_agent.planning.tube.steering import Steering
from minmax_agent.runtime.progress import track

MAX_HORIZON = 10_000  # a plan takes about 10 ms a step
_REMEMBERED = 256  # tubes, so that an episode from a known start needs no search
_changing = threading.Lock()  # guards every planner's tubes, and leaves planners free to be copied


class TubePlanner(Planner):
    """Fitting makes the surrogate. Each new start then costs a search, unless it is in `region`."""

    claims = CLAIMS
    options = ("region",)
    replans = False

    def __init__(self, problem: Problem, system: SmoothSystem, sketch: Sketch) -> None:
        self.problem, self.system, self.sketch = problem, system, sketch
        self.horizon = problem.required_horizon("tube")
        self.kept: tuple[Tube, ...] = ()  # for boxes; the region's comes first
        self._remembered: dict[bytes, Tube] = {}

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        if problem.horizon is None:
            raise OptionError('horizon is None, and "tube" needs one; pass a horizon.', "horizon")
        if problem.horizon > MAX_HORIZON:
            raise ValueError(
                f'horizon is {problem.horizon:,}, past the limit of {MAX_HORIZON:,} for "tube"; '
                "pass less."
            )
        system = _system(problem)
        planner = cls(problem, system, Sketch.fit(system, problem.seed))
        if "region" in problem.options:
            planner.lower_over(*check_box("region", problem.options["region"], system.width))
        return planner

    def arrays(self) -> dict[str, Array]:
        arrays, kept = self.sketch.arrays(), self.kept
        for i, tube in enumerate(kept):
            parts = {"starts": tube.starts} | tube.policy._asdict()
            arrays |= {f"tube.{i}.{name}": parts[name] for name in parts if name != "limits"}
        return arrays

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        """A file holds policies alone, and they are proved again."""
        system = _system(problem)
        planner = cls(problem, system, Sketch.restore(system, arrays))
        steps, d, k = planner.horizon, system.width, system.action_box.shape[1]
        choices = ((steps, k), None) if k else ((steps,), len(system.samples))
        while f"{(name := f'tube.{len(planner.kept)}')}.starts" in arrays:
            states = np.clip(stored(arrays, f"{name}.states", (steps + 1, d)), *system.holds_in)
            actions = stored(arrays, f"{name}.actions", *choices)
            actions = np.clip(actions, *system.action_box) if k else actions
            gains = stored(arrays, f"{name}.gains", (steps, k, d))
            policy = AffinePolicy(states, actions, gains, system.action_box)
            starts = stored(arrays, f"{name}.starts", (2, d))
            planner.kept += (prove_tube(system, policy, starts, problem.gamma),)
        return planner

    def plans(self, problem: Problem, states: Floats, steps: int | None = None) -> "TubePlans":
        if steps not in (None, self.horizon):
            raise ValueError(f"steps is {steps!r}, but this plan spans the horizon; omit it.")
        return TubePlans(self, tuple(map(self.tube, track(states, "Planning"))), states)

    def tube(self, state: Floats) -> Tube:
        """The tube that is played from a (d,) first observation."""
        # A start is planned for as float32 has it, so that casting an observation changes nothing.
        fractions, powers = np.frexp(state)
        start = np.ldexp(fractions.astype(np.float32).astype(np.float64), powers) + 0.0
        box, key = np.array([start, start]), start.tobytes()
        if (own := self._regional(box) or self._remembered.get(key)) is None:
            own = self._search(box)
            with _changing:
                self._remembered = dict([*self._remembered.items(), (key, own)][-_REMEMBERED:])
        return max([own, *(tube for tube in self.kept if tube.covers(box))], key=merit)

    def lower_over(self, low: Floats, high: Floats) -> float:
        """A proof for every start in the box. Its tube is kept, so that it holds for `predict`."""
        check_finite("(low, high)", np.array([low, high]), "pass a finite box")
        box = padded(self.system, np.array([low, high]))  # all that may be observed of those starts
        if not (self._regional(box) or any((tube.starts == box).all() for tube in self.kept)):
            found = self._search(box)
            with _changing:
                self.kept += (found,)
        return max(tube.lower for tube in self.kept if tube.covers(box))

    def sensitivity(self, state: Floats, margins: Floats | None, precision: float) -> Sensitivity:
        """Prove the policy from a (d,) observation again, at each of the ascending `margins`."""
        problem, tube = self.problem, self.tube(state)
        claimed = getattr(problem.lipschitz, "margin", None) or 1.0
        margins = claimed * FACTORS if margins is None else margins
        tubes = [
            prove_tube(
                _system(problem, margin / claimed, precision),
                tube.policy,
                tube.starts,
                problem.gamma,
            )
            for margin in track(margins, "Proving")
        ]
        # What holds for a wider class of systems holds for a narrower one.
        lower = np.maximum.accumulate([tube.lower for tube in tubes[::-1]])[::-1]
        return Sensitivity(margins, lower, tuple(tube.lost for tube in tubes), claimed)

    def describe(self) -> list[tuple[str, str]]:
        rows = sum(len(samples.inputs) for samples in self.system.samples if samples)
        lines = [("evidence", f"{rows:,} of {len(self.problem.batch):,} transitions")]
        if "region" in self.problem.options:
            lines.append(("region", repr(self.kept[0])))
        return lines

    def _regional(self, box: Floats) -> Tube | None:
        """The region's tube, if it is held to the end and covers `box`."""
        given = self.kept[: "region" in self.problem.options]
        return next((tube for tube in given if tube.covers(box) and not tube.lost), None)

    def _search(self, starts: Floats) -> Tube:
        setting = Setting(self.system, self.sketch, starts, self.horizon, self.problem.gamma)
        with np.errstate(over="ignore", invalid="ignore"):  # of proposals that diverge, and lose
            if not self.system.continuous:
                return best_sequence(setting)
            return Steering(setting, np.random.default_rng(self.problem.seed)).best_tube()


@dataclass(frozen=True)
class TubePlans(Plans):
    loop = "nominal trajectory and gains"
    planner: TubePlanner
    tubes: tuple[Tube, ...]
    starts: Floats

    def play(self, states: Floats, played: Ints) -> Array:
        rows = zip(self.tubes, played.tolist(), states, strict=True)
        return np.array([tube.policy.act(step, state) for tube, step, state in rows])

    def restarted(self, rows: Flags, states: Floats) -> Self:
        each = zip(self.tubes, rows, states, strict=True)
        tubes = tuple(self.planner.tube(state) if anew else old for old, anew, state in each)
        return replace(self, tubes=tubes, starts=np.where(rows[:, None], states, self.starts))

    def actions(self) -> Array:
        return np.array([tube.policy.actions for tube in self.tubes])

    def floors(self, precision: float) -> Floors:
        tubes = self.proofs(precision)
        return Floors.of(np.array([t.lower for t in tubes]), [t.lost or "" for t in tubes])

    def upper(self, precision: float) -> Floats:
        return np.array([tube.upper for tube in self.proofs(precision)])

    def estimate(self) -> Floats:
        system, sketch, gamma = self.planner.system, self.planner.sketch, self.planner.problem.gamma
        return np.array(
            [
                min(sketch.estimate(system, tube.policy, start, gamma), tube.upper)
                for tube, start in zip(self.tubes, self.starts, strict=True)
            ]
        )

    def proofs(self, precision: float) -> tuple[Tube, ...]:
        """The tubes, proved again if the observations are coarser than was allowed for."""
        problem = self.planner.problem
        if precision <= self.planner.system.precision:
            return self.tubes
        system = _system(problem, precision=precision)
        return tuple(prove_tube(system, t.policy, t.starts, problem.gamma) for t in self.tubes)


def _system(problem: Problem, factor: float = 1.0, precision: float = 0.0) -> SmoothSystem:
    premises = problem.premises()
    CLAIMS.check(premises.lipschitz, "tube")
    return SmoothSystem(premises.batch, premises.lipschitz, factor, precision)
