"""The agent that picks the policy whose worst case is best."""

from typing import Any

from numpy.typing import ArrayLike

from minmax_agent.agents.agent import Agent
from minmax_agent.agents.methods import chosen_method, planner_of
from minmax_agent.arguments import check_box, check_count, check_size
from minmax_agent.arrays import Floats
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.data.batch import Batch
from minmax_agent.planning.protocol import Planner, Problem


class MinMaxAgent(Agent):
    """Finds the policy whose worst case is best and, given constants, proves a floor on it.

    Args:
        horizon: the number of steps, or None for an endless, discounted return.
        lipschitz: what is known of the system. Every method but "local-model" needs it.
        method: a key of `methods.METHODS`. "auto" is "cgrl" with constants, "feedback" if they
            declare `continues_in`, and "local-model" without them.
        gamma: the discount; 1 with a horizon and 0.99 without.
        replan: plan again at every step, over the steps left. The first bound still holds.
        search_budget: how many bounds a search over sequences may compute for one plan.
        time_limit: the seconds that a solver may spend on one bound.
        region: (low, high), the box that "feedback" cuts into cells; the batch's extent if None.
        memory_budget: the bytes that those cells may take.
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
    ) -> None:
        super().__init__(horizon, gamma, seed)
        self.lipschitz = lipschitz
        self.method = chosen_method(method, self.horizon, lipschitz)
        planner = planner_of(self.method, self.horizon)
        self.replan = bool(replan)
        if self.replan and not planner.replans:
            raise ValueError(
                f"replan=True would void the bound of {self.method!r}, which links the stages; "
                'leave it out, or use method="trust-region".'
            )
        if self.replan and lipschitz and lipschitz.confined and not hasattr(planner, "act"):
            raise ValueError(
                "replan=True could steer out of holds_in and void the bound; leave it out, or use "
                'method="feedback".'
            )
        self.options: dict[str, Any] = {}
        if search_budget is not None:
            self.options["search_budget"] = check_count("search_budget", search_budget)
        if time_limit is not None:
            self.options["time_limit"] = check_size("time_limit", time_limit)
        if region is not None:
            self.options["region"] = [side.tolist() for side in check_box("region", region)]
        if memory_budget is not None:
            self.options["memory_budget"] = check_size("memory_budget", memory_budget)
        for name in self.options.keys() - set(planner.options):
            raise ValueError(f"{name} means nothing to method={self.method!r}; leave it out.")

    def settings(self) -> dict[str, Any]:
        names = ("horizon", "lipschitz", "method", "gamma", "replan", "seed")
        return {name: getattr(self, name) for name in names} | self.options

    def distance_to_data(self, observations: ArrayLike) -> Any:
        """How far "local-model" finds each observation from the batch: a float, or (n,)."""
        states, single = self._states(observations)
        distances: Floats = self._feature("distances", "distance_to_data")(states)
        return float(distances[0]) if single else distances

    @property
    def imitates(self) -> bool:
        """Whether "local-model" found nothing better than the logging policy's likeliest action."""
        return bool(self._feature("imitates"))

    def lower_over(self, low: ArrayLike, high: ArrayLike) -> float:
        """A proof: the "feedback" policy earns at least this from every start in the box."""
        lower_over = self._feature("lower_over")
        return float(lower_over(*check_box("(low, high)", (low, high), self.batch.width)))

    def _pose(self, batch: Batch) -> tuple[type[Planner], Problem]:
        problem = Problem(
            batch, self.horizon, self.gamma, self.lipschitz, self.seed, self.options, self.replan
        )
        return planner_of(self.method, self.horizon), problem
