"""A given policy's table on cells, as an agent that can be played, asked for proofs and saved."""

from collections.abc import Callable
from typing import Any, Self

from minmax_agent.agents.agent import Agent
from minmax_agent.agents.plan import Fit
from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.data.batch import Batch
from minmax_agent.planning.protocol import Planner, Problem


class TableAgent(Agent):
    """Plays, in each cell, what another policy plays at its centre. `evaluate_offline` makes it."""

    kind = "table"
    method = "feedback"

    def __init__(self, horizon: int | None, lipschitz: Lipschitz, gamma: float) -> None:
        super().__init__(horizon, gamma, 0)
        self.lipschitz = lipschitz

    def tabulate(self, batch: Batch, policy: Callable[[Floats], Ints]) -> Self:
        """Become the table of `policy`, a function from (n, d) states to indices of actions."""
        from minmax_agent.planning.feedback import certify

        problem = self._pose(batch)[1]
        self._fitted = Fit(problem, self.method, certify(problem, policy))
        return self

    def settings(self) -> dict[str, Any]:
        return {"horizon": self.horizon, "lipschitz": self.lipschitz, "gamma": self.gamma}

    def _pose(self, batch: Batch) -> tuple[type[Planner], Problem]:
        from minmax_agent.planning.feedback import Certified

        return Certified, Problem(batch, self.horizon, self.gamma, self.lipschitz)
