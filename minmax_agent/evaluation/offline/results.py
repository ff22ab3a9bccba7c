"""What offline evaluation found, for one policy and for several."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from minmax_agent.agents.table import TableAgent
from minmax_agent.arrays import Floats
from minmax_agent.runtime.digits import rounded_down, rounded_up
from minmax_agent.runtime.text import aligned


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
        supported: whether the batch can speak for the policy. If not, go by `interval`.
        table: the policy's table on cells, if a proof needed one. Every figure here is then about
            the table, so that is the policy to deploy. It has `predict`, `plan` and `save`.
    """

    method: str
    horizon: int | None
    gamma: float
    interval: tuple[float, float]
    supported: bool
    per_start: PerStart
    table: TableAgent | None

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
        facts = [
            ("estimate", f"{self.estimate:.6g} (no proof)"),
            ("interval", f"{_span(self.interval)} (95%, statistical, no proof)"),
            ("proved", _proved(self)),
            ("distance", f"{self.distance:.3g} times the usual gap between logged states"),
        ]
        if not self.supported:
            share = f"{self.unsupported:.0%} of its steps come after it leaves the data"
            facts.append(("warning", f"the batch cannot speak for this policy: {share}"))
        if self.table is not None:
            facts.append(("about", "the policy's table on cells, not the policy: deploy .table"))
        return "\n".join([_title(self), *(f"  {name:<9} {text}" for name, text in facts)])


class Ranking(Mapping[Any, Evaluation]):
    """Each policy's `Evaluation` by its name, from the greatest estimate down."""

    def __init__(self, evaluations: Mapping[Any, Evaluation]) -> None:
        def rank(name: Any) -> tuple[float, float]:
            return -evaluations[name].estimate, -evaluations[name].interval[0]

        self._ranked = {name: evaluations[name] for name in sorted(evaluations, key=rank)}

    def __getitem__(self, name: Any) -> Evaluation:
        return self._ranked[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._ranked)

    def __len__(self) -> int:
        return len(self._ranked)

    @property
    def best(self) -> Any:
        """The name of the policy with the greatest estimate."""
        return next(iter(self))

    @property
    def safest(self) -> Any:
        """The name of the policy whose interval starts highest: the cautious choice."""
        return max(self, key=lambda name: self[name].interval[0])

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One row per policy, as `pandas.DataFrame` takes them."""
        fields = ("lower", "upper", "distance", "unsupported", "supported")
        return [
            {"policy": name, "estimate": found.estimate}
            | dict(zip(("interval_low", "interval_high"), found.interval, strict=True))
            | {field: getattr(found, field) for field in fields}
            | {"about_table": found.table is not None}
            for name, found in self.items()
        ]

    def __repr__(self) -> str:
        header = ["policy", "estimate", "95% interval", "proved", "distance", "supported"]
        rows = [
            [
                f"{name}{'' if found.table is None else ' (its table)'}",
                f"{found.estimate:.6g}",
                _span(found.interval),
                _proved(found),
                f"{found.distance:.3g}",
                "yes" if found.supported else "no",
            ]
            for name, found in self.items()
        ]
        lines = [_title(self[self.best]), aligned([header, *rows])]
        if not self[self.best].supported:
            lines.append(f"The batch cannot speak for the first. The safest is {self.safest}.")
        return "\n".join(lines)


def _title(found: Evaluation) -> str:
    length = "no horizon" if found.horizon is None else f"horizon {found.horizon}"
    count = len(found.per_start.starts)
    starts = "1 start" if count == 1 else f"{count:,} starts"
    return f"Return by {found.method} from {starts}: {length}, gamma {found.gamma:g}"


def _span(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.6g} to {interval[1]:.6g}"


def _proved(found: Evaluation) -> str:
    if found.lower == -math.inf and found.upper == math.inf:
        return "nothing"
    return f"{rounded_down(found.lower)} to {rounded_up(found.upper)}"
