"""The agent that picks the policy whose worst case is best."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.agents.agent import Agent
from minmax_agent.agents.explorer import Explorer
from minmax_agent.agents.methods import chosen_method, planner_of
from minmax_agent.agents.suggestions import suggestions
from minmax_agent.arguments import as_numbers, check_box, check_count, check_size, precision_of
from minmax_agent.arrays import Array, Floats
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.claims.noise.radii import CONFIDENCE
from minmax_agent.data.batch import Batch
from minmax_agent.errors import OptionError
from minmax_agent.planning.protocol import Planner, Problem
from minmax_agent.runtime.threads import serial_blas

if TYPE_CHECKING:
    from minmax_agent.planning.tube.sensitivity import Sensitivity


class MinMaxAgent(Agent):
    """Finds the policy whose worst case is best and, given constants, proves a floor on it.

    Args:
        horizon: the number of steps, or None for an endless, discounted return.
        lipschitz: what is known of the system. Every method that proves a bound needs it.
        method: a key of `methods.METHODS`. "auto" takes the one that uses the most of the claims,
            among those that suit the actions and the dimension.
        gamma: the discount; 1 with a horizon and 0.99 without.
        replan: plan again at every step, over the steps left. The first bound still holds.
        search_budget: how many bounds a search over sequences may compute for one plan.
        time_limit: the seconds that a solver may spend on one bound.
        region: (low, high), the box that "feedback" cuts into cells; the batch's extent if None.
            For "tube", a box of starts that share one tube, found when fitting.
        memory_budget: the bytes that those cells may take.
        confidence: with `noise`, the least chance over the draw of the batch that the proofs hold;
            0.95 if None. Without `noise` they are certain.
    """

    kind = "minmax"

    def __init__(
        self,
        horizon: int | None = None,
        lipschitz: Lipschitz | None = None,
        *,
        method: str = "auto",
        gamma: float | None = None,
        replan: bool = False,
        seed: int = 0,
        search_budget: int | None = None,
        time_limit: float | None = None,
        region: tuple[ArrayLike, ArrayLike] | None = None,
        memory_budget: float | None = None,
        confidence: float | None = None,
    ) -> None:
        super().__init__(horizon, gamma, seed)
        self.lipschitz = lipschitz
        self.confidence = CONFIDENCE if confidence is None else check_size("confidence", confidence)
        noisy = bool(getattr(lipschitz, "noise", None))
        if not 0 < self.confidence <= 1 or (noisy and self.confidence == 1):
            raise OptionError(
                f"confidence is {confidence!r}; pass a chance above 0 and below 1, such as 0.95.",
                "confidence",
            )
        self.confidence = self.confidence if noisy else 1.0
        self.method = chosen_method(method, self.horizon, lipschitz)
        self._asked, self.replan = method, bool(replan)
        self.options: dict[str, Any] = {}
        if search_budget is not None:
            self.options["search_budget"] = check_count("search_budget", search_budget)
        if time_limit is not None:
            self.options["time_limit"] = check_size("time_limit", time_limit)
        if region is not None:
            self.options["region"] = [side.tolist() for side in check_box("region", region)]
        if memory_budget is not None:
            self.options["memory_budget"] = check_size("memory_budget", memory_budget)
        if lipschitz is None or not self._undecided:
            self._check_options(self.method)

    @property
    def _undecided(self) -> bool:
        """Whether the batch has a say in the method."""
        claims = self.lipschitz
        smooth = claims and (claims.curvature or claims.reward_curvature or claims.margin)
        return self._asked == "auto" and (claims is None or bool(smooth))

    def _check_options(self, method: str) -> None:
        planner, lipschitz = planner_of(method, self.horizon), self.lipschitz
        if self.replan and not planner.replans:
            raise ValueError(
                f"replan=True would void the bound of {method!r}, which links the stages; "
                'leave it out, or use method="trust-region".'
            )
        if self.replan and lipschitz and lipschitz.confined and not hasattr(planner, "act"):
            raise ValueError(
                "replan=True could steer out of holds_in and void the bound; leave it out, or use "
                'method="feedback".'
            )
        for name in self.options.keys() - set(planner.options):
            raise ValueError(f"{name} means nothing to method={method!r}; leave it out.")

    def settings(self) -> dict[str, Any]:
        names = ("horizon", "lipschitz", "method", "gamma", "replan", "seed")
        settings = {name: getattr(self, name) for name in names} | self.options
        settings |= {"confidence": self.confidence} if self.confidence < 1 else {}
        # Where the batch decides, a clone must be free to decide anew.
        return settings | {"method": self._asked} if self._undecided else settings

    def restore(self, batch: Batch, arrays: Mapping[str, Array], method: str | None = None) -> Self:
        """The arrays are those of `method`, whatever "auto" would choose in this release."""
        self.method = method or self.method
        asked, self._asked = self._asked, self.method
        super().restore(batch, arrays, method)
        self._asked = asked
        return self

    def findings(self) -> dict[str, str]:
        claims, found = self.lipschitz, super().findings()
        if claims is None or claims.margin is None:
            return found
        unused = "" if self.fitted.problem.lipschitz else "; nothing is proved from them"
        return found | {"assuming": " ".join([f"{claims.summary}{unused}.", *claims.remarks])}

    def suggest(
        self, start: ArrayLike, count: int, allowed: tuple[ArrayLike, ArrayLike] | None = None
    ) -> tuple[Array, Array]:
        """The `count` states and actions to log next, for one start or a stack of them.

        Their outcomes narrow the gap between `lower` and `upper_bound` or, without constants,
        improve the policy. `collect(env, states=, actions=)` runs them. `allowed` is a box
        (low, high) of states, or of states followed by `Box` actions.
        """
        return suggestions(self.fitted, start, count, allowed)

    def explorer(self, seed: int | None = None) -> Explorer:
        """A policy for `collect(env, steps, policy=...)`, optimistic where this one is cautious.

        It is for systems whose state cannot be set. It takes risks, and nothing is proved of it.
        """
        return Explorer(self, seed)

    def distance_to_data(self, observations: ArrayLike) -> Any:
        """How far each observation lies from the batch, if nothing is claimed: a float, or (n,)."""
        states, single = self._states(observations)
        distances: Floats = self._feature("distances", "distance_to_data")(states)
        return float(distances[0]) if single else distances

    @property
    def imitates(self) -> bool:
        """Whether a fit without claims found nothing better than the logging policy's actions."""
        return bool(self._feature("imitates"))

    def lower_over(self, low: ArrayLike, high: ArrayLike) -> float:
        """A proof: the policy earns at least this from every start in the box.

        "tube" finds a tube for the box and keeps it: from then on, and in files saved later, a
        start in the box plays that tube or its own, whichever proves more.
        """
        lower_over = self._feature("lower_over")
        return float(lower_over(*check_box("(low, high)", (low, high), self.batch.width)))

    def sensitivity(
        self, observation: ArrayLike, margins: ArrayLike | None = None
    ) -> "Sensitivity":
        """The proof of the plan from one observation, if the system bends harder than is claimed.

        Each margin multiplies the claimed curvature and slopes; for estimated claims it replaces
        their margin. The default runs from the claims themselves to 16 times as much.
        """
        states, single = self._states(observation)
        if not single:
            raise ValueError(f"observation holds {len(states)} states; pass one.")
        if margins is not None:
            given, margins = margins, np.unique(as_numbers("margins", margins).astype(np.float64))
            if not (len(margins) and margins[0] > 0 and margins[-1] <= 1e9):
                raise ValueError(f"margins is {given!r}; pass numbers above 0, up to 1e9.")
        found: Sensitivity = self._feature("sensitivity")(
            states[0], margins, precision_of(observation)
        )
        return found

    def _method_for(self, batch: Batch) -> str:
        return chosen_method(self._asked, self.horizon, self.lipschitz, batch)

    def fit(self, batch: Batch) -> Self:
        with serial_blas():
            return super().fit(batch)

    def _pose(self, batch: Batch) -> tuple[type[Planner], Problem]:
        self._check_options(method := self._method_for(batch))
        claims = self.lipschitz if planner_of(method, self.horizon).claims else None
        settings = claims, self.seed, self.options, self.replan, self.confidence
        problem = Problem(batch, self.horizon, self.gamma, *settings)
        return planner_of(method, self.horizon), problem
