"""What offline evaluation found for one policy."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from minmax_agent.agents.table import TableAgent
from minmax_agent.arrays import Floats
from minmax_agent.evaluation.offline.doubly_robust import DoublyRobust
from minmax_agent.runtime.digits import rounded_down, rounded_up


class Estimated(NamedTuple):
    """A return, or a difference of two, with its 95% interval. No proof."""

    estimate: float
    interval: tuple[float, float]

    def __str__(self) -> str:
        return f"{self.estimate:.6g} ({span(self.interval)})"


class PerStart(NamedTuple):
    """The (n, d) starts, and (n,) arrays whose means `Evaluation` gives. `["lower"]` works too."""

    starts: Floats
    estimate: Floats
    lower: Floats
    upper: Floats
    distance: Floats
    unsupported: Floats

    def __getitem__(self, key: Any) -> Any:
        return self._asdict()[key] if isinstance(key, str) else tuple.__getitem__(self, key)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A policy's mean return over the starts.

    Attributes:
        interval: a 95% statistical interval around `estimate`. It is no proof.
        model: the kind of model that the batch chose.
        reason: why the batch cannot speak for the policy, or None.
        deterministic: false if the policy was scored as it samples its actions.
        cross_fitted: whether the optimism of an agent on its own batch was taken off.
        doubly_robust: a second opinion, if the log has action probabilities.
        table: the policy's table on cells, which has proofs where the policy has none.
        confidence: the probability with which `lower` and `upper` hold.
        caveats: what those proofs rest on, beside the claims.
    """

    method: str
    model: str
    horizon: int | None
    gamma: float
    interval: tuple[float, float]
    reason: str | None
    per_start: PerStart
    deterministic: bool
    cross_fitted: bool
    doubly_robust: DoublyRobust | None
    table: "EvaluatedTable | None"
    confidence: float
    caveats: tuple[str, ...]

    @property
    def supported(self) -> bool:
        """Whether the batch can speak for the policy. If not, go by `interval`."""
        return self.reason is None

    @property
    def estimate(self) -> float:
        """The return that the data suggest. It is no proof."""
        return float(self.per_start.estimate.mean())

    @property
    def lower(self) -> float:
        """A proof: no system that fits the batch and the constants pays less. -inf if none."""
        return float(self.per_start.lower.mean())

    @property
    def upper(self) -> float:
        """A proof: none pays more. inf if none."""
        return float(self.per_start.upper.mean())

    @property
    def distance(self) -> float:
        """How far the policy's states lie from logged ones; 1 is the median gap between those."""
        return float(self.per_start.distance.mean())

    @property
    def unsupported(self) -> float:
        """The share of the horizon that is played after leaving what the batch has tried."""
        return float(self.per_start.unsupported.mean())

    def __repr__(self) -> str:
        version = "its deterministic actions" if self.deterministic else "actions that it samples"
        facts = [
            ("policy", f"scored on {version}" + ", by cross-fitting" * self.cross_fitted),
            ("estimate", f"{self.estimate:.6g} (no proof)"),
            ("interval", f"{span(self.interval)} (95%, statistical, no proof)"),
            ("proved", proved(self)),
            ("model", self.model),
            ("distance", f"{self.distance:.3g} times the usual gap between logged states"),
        ]
        if self.doubly_robust is not None:
            facts.append(("check", f"doubly robust, from the log's starts: {self.doubly_robust}"))
        if self.table is not None:
            about = "for the policy's table on cells; to have that proof, deploy .table"
            facts.append(("table", f"proved {proved(self.table.evaluation)} {about}"))
        facts += [("note", caveat) for caveat in self.caveats]
        if not self.supported:
            facts.append(("warning", f"the batch cannot speak for this policy: {self.reason}"))
        return "\n".join([title(self), *(f"  {name:<9} {text}" for name, text in facts)])


class EvaluatedTable(TableAgent):
    """A policy's table on cells, as an agent, with its own `evaluation` from the same starts."""

    evaluation: Evaluation

    @property
    def lower(self) -> float:
        """A proof about the table, and not about the policy that it copies."""
        return self.evaluation.lower

    @property
    def upper(self) -> float:
        return self.evaluation.upper

    @property
    def estimate(self) -> float:
        return self.evaluation.estimate

    @property
    def per_start(self) -> PerStart:
        return self.evaluation.per_start


def title(found: Evaluation) -> str:
    length = "no horizon" if found.horizon is None else f"horizon {found.horizon}"
    count = len(found.per_start.starts)
    starts = "1 start" if count == 1 else f"{count:,} starts"
    return f"Return by {found.method} from {starts}: {length}, gamma {found.gamma:g}"


def span(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.6g} to {interval[1]:.6g}"


def proved(found: Evaluation) -> str:
    if found.lower == -math.inf and found.upper == math.inf:
        return "nothing"
    bounds = f"{rounded_down(found.lower)} to {rounded_up(found.upper)}"
    return f"{bounds} (confidence {found.confidence:g})"
