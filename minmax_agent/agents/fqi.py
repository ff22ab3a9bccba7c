"""The baseline: fitted Q iteration."""

from collections.abc import Mapping
from typing import Any, Self

from minmax_agent.agents.agent import Agent
from minmax_agent.arguments import MAX_HORIZON, check_count, check_regressor
from minmax_agent.arrays import Array
from minmax_agent.data.batch import Batch
from minmax_agent.data.labels import MAX_ACTIONS
from minmax_agent.planning.protocol import Planner, Problem


class FQIAgent(Agent):
    """Fitted Q iteration (Ernst, Geurts and Wehenkel, 2005). It proves nothing.

    Args:
        horizon: the number of steps, each with models of its own; None for a discounted return.
        gamma: the discount; 1 with a horizon and 0.99 without.
        regressor: any scikit-learn regressor; 50 Extra-Trees by default. It gets standardised
            values and, unless it is a `Pipeline`, standardised states. Only trees and forests of
            them can be saved.
        iterations: without a horizon; by default 3/(1 − gamma), and at most 100.
        action_clusters: for `Box` actions, the number of k-means clusters of the logged actions,
            whose means are played; by default 5 for each coordinate, and at most 25.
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
        action_clusters: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(horizon, gamma, seed)
        if not (isinstance(regressor, dict) and "trees" in regressor):  # as a file describes one
            check_regressor(regressor)
        if iterations is not None:
            iterations = check_count("iterations", iterations, most=MAX_HORIZON)
            if horizon is not None and iterations != horizon:
                raise ValueError(f"iterations is {iterations}, but a horizon sets it; pass one.")
        if action_clusters is not None:
            action_clusters = check_count("action_clusters", action_clusters, most=MAX_ACTIONS)
        self.regressor, self.iterations = regressor, iterations
        self.action_clusters = action_clusters

    def settings(self) -> dict[str, Any]:
        names = ("horizon", "gamma", "regressor", "iterations", "action_clusters", "seed")
        return {name: getattr(self, name) for name in names}

    @property
    def refits(self) -> bool:
        """False for an agent whose file did not name its regressor, until one is set."""
        return not isinstance(self.regressor, dict) or self.regressor["trees"] is not None

    def restore(self, batch: Batch, arrays: Mapping[str, Array], method: str | None = None) -> Self:
        if "planner.state_units" not in arrays:  # format 1, which does not name its regressor
            self.regressor = {"trees": None}
        return super().restore(batch, arrays)

    def _pose(self, batch: Batch) -> tuple[type[Planner], Problem]:
        from minmax_agent.planning.discretised import DiscretisedQ
        from minmax_agent.planning.fqi import FittedQ

        names = ("regressor", "iterations", "action_clusters")
        options = {name: getattr(self, name) for name in names}
        problem = Problem(batch, self.horizon, self.gamma, None, self.seed, options)
        return (DiscretisedQ if batch.continuous else FittedQ), problem

    def _saved_settings(self) -> dict[str, Any]:
        from minmax_agent.planning.forest import describe_regressor

        return self.settings() | {"regressor": describe_regressor(self.regressor)}
