"""The evaluation task: which return is wanted."""

from dataclasses import dataclass

from minmax_agent.arguments import MAX_HORIZON
from minmax_agent.arrays import Floats
from minmax_agent.claims.horizon import discounted_steps
from minmax_agent.data.batch import Batch
from minmax_agent.models.rollout import rollout_length, step_weights

_NEGLIGIBLE = 1e-3  # the discount at which a roll-out without a horizon stops


@dataclass(frozen=True)
class EvaluationTask:
    """The mean return from (n, d) starts, over a horizon or without end."""

    batch: Batch
    starts: Floats
    horizon: int | None
    gamma: float

    @property
    def steps(self) -> int:
        """How many steps count."""
        steps = self.horizon or rollout_length(None, self.gamma, _NEGLIGIBLE, 10**18)
        if steps > MAX_HORIZON:
            raise ValueError(f"gamma={self.gamma!r} needs {steps:,} steps; pass a horizon.")
        return steps

    @property
    def weights(self) -> Floats:
        """(steps,) the weight of each reward in the return."""
        return step_weights(self.horizon, self.gamma, self.steps)

    def weight_left(self, step: int) -> float:
        """Σ γ^t over this step and those after it, counted from this one."""
        return discounted_steps(None if self.horizon is None else self.horizon - step, self.gamma)
