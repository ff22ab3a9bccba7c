"""How a plan's proof fares if the system bends more than is claimed."""

from dataclasses import dataclass

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.runtime.digits import rounded_down

FACTORS = np.array([1, 1.5, 2, 3, 4, 6, 8, 12, 16])  # of the claims' own margin, by default


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """One policy's proofs, under the claimed curvature and slopes times margins / claimed.

    Attributes:
        margins: (n,) ascending.
        lower: (n,) proofs, each for every system within its margin.
        lost: for each margin, None, or at which step the tube was lost and why.
        claimed: the margin of the claims themselves: that of `Lipschitz.estimate`, or else 1.
    """

    margins: Floats
    lower: Floats
    lost: tuple[str | None, ...]
    claimed: float

    def margin_for(self, floor: float) -> float:
        """The greatest of `margins` at which at least `floor` is proved; 0 if there is none."""
        return float(self.margins[self.lower >= floor].max(initial=0.0))

    def __repr__(self) -> str:
        lines = [f"Proved return against the margin (claimed: {self.claimed:g})", "  margin  lower"]
        for margin, lower, lost in zip(self.margins, self.lower, self.lost, strict=True):
            note = f"  (tube lost {lost.partition(',')[0]})" if lost else ""
            lines.append(f"  {margin:<7g} {rounded_down(lower)}{note}")
        return "\n".join(lines)
