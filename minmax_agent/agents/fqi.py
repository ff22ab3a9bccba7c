"""The baseline: fitted Q iteration."""

from typing import Any

from minmax_agent.agents.agent import Agent
from minmax_agent.arguments import MAX_HORIZON, check_count, check_regressor
from minmax_agent.data.batch import Batch
from minmax_agent.planning.protocol import Planner, Problem


class FQIAgent(Agent):
    """Fitted Q iteration (Ernst, Geurts and Wehenkel, 2005). It proves nothing.

    Args:
        horizon: the number of steps, each with models of its own; None for a discounted return.
        gamma: the discount; 1 with a horizon and 0.99 without.
        regressor: any scikit-learn regressor; 50 Extra-Trees by default. Only trees and forests
            of them can be saved.
        iterations: without a horizon; by default 3/(1 − gamma), and at most 100.
    """

    kind = "fqi"
    method = "fqi"

    def __init__(
        self,
        horizon: int | None = None,
        *,
        gamma: float | None = None,
        regressor: Any = None,
        iterations: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(horizon, gamma, seed)
        check_regressor(regressor)
        if iterations is not None:
            iterations = check_count("iterations", iterations, most=MAX_HORIZON)
            if horizon is not None and iterations != horizon:
                raise ValueError(f"iterations is {iterations}, but a horizon sets it; pass one.")
        self.regressor, self.iterations = regressor, iterations

    def settings(self) -> dict[str, Any]:
        names = ("horizon", "gamma", "regressor", "iterations", "seed")
        return {name: getattr(self, name) for name in names}

    def _pose(self, batch: Batch) -> tuple[type[Planner], Problem]:
        from minmax_agent.planning.fqi import FittedQ

        options = {"regressor": self.regressor, "iterations": self.iterations}
        return FittedQ, Problem(batch, self.horizon, self.gamma, None, self.seed, options)

    def _saved_settings(self) -> dict[str, Any]:
        return self.settings() | {"regressor": None}  # its fitted trees are saved as arrays
