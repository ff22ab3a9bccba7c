"""An estimated return with its errors kept apart, so that those two policies share can cancel."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri, stdtrit

from minmax_agent.arrays import Floats
from minmax_agent.evaluation.comparison.results import mean_interval

FEW_STARTS = 10  # fewer are the very starts of interest, not a sample of them

_MOST_ERRORS = 2.5  # standard errors on each side, where Student's t of so few models is more


@dataclass(frozen=True)
class Estimate:
    """Estimates of one task have common random numbers, row by row and model by model."""

    returns: Floats  # (repeats, starts)
    shifts: Floats = field(default_factory=lambda: np.empty(0))  # of their mean, in other models
    error: float = 0.0  # a further standard error, which no other estimate shares
    below: float = 0.0  # how far bias or missing data may lower the return,
    above: float = 0.0  # and raise it

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    def interval(self, among: int = 1) -> tuple[float, float]:
        """95%, and no proof. It allows for having been picked `among` so many (Bonferroni)."""
        sampled = self.returns.shape[1] >= FEW_STARTS
        sample = self.returns.mean(axis=0) if sampled else self.returns.ravel()
        variance = float((self.shifts**2).sum()) / max(len(self.shifts), 1) + self.error**2
        errors = min(stdtrit(max(len(self.shifts), 1), 0.975), _MOST_ERRORS)
        margin = math.hypot(mean_interval(sample)[1] - self.mean, errors * math.sqrt(variance))
        margin *= ndtri(0.025 / among) / ndtri(0.025)
        return self.mean - margin - self.below, self.mean + margin + self.above

    def __sub__(self, other: "Estimate") -> "Estimate":
        repeats = min(len(self.returns), len(other.returns))
        paired = self.returns[:repeats] - other.returns[:repeats]
        if self.returns.shape[1] >= FEW_STARTS:
            paired = (self.returns.mean(axis=0) - other.returns.mean(axis=0))[None]
        shifts = self.shifts if len(other.shifts) == 0 else -other.shifts
        if models := min(len(self.shifts), len(other.shifts)):
            shifts = self.shifts[:models] - other.shifts[:models]
        return Estimate(
            paired + (self.mean - other.mean - paired.mean()),
            shifts,
            math.hypot(self.error, other.error),
            self.below + other.above,
            self.above + other.below,
        )
