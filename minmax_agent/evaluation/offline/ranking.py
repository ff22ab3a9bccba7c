"""Several policies side by side, and how far each lies from the best and from the log."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from minmax_agent.evaluation.offline.intervals import Estimate
from minmax_agent.evaluation.offline.results import Estimated, Evaluation, proved, span, title
from minmax_agent.runtime.files import PathLike
from minmax_agent.runtime.text import aligned

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Ranking(Mapping[Any, Evaluation]):
    """Each policy's `Evaluation` by its name, from the greatest estimate down.

    Attributes:
        logging: the return of the policy that wrote the log.
        from_best, from_logging: by name, each policy's return less that of the other.
    """

    def __init__(
        self,
        found: Mapping[Any, tuple[Evaluation, Estimate]],
        logging: tuple[Estimated, Estimate],
    ) -> None:
        names = sorted(found, key=lambda n: (-found[n][0].estimate, -found[n][0].interval[0]))
        self._ranked, self.logging = {name: found[name][0] for name in names}, logging[0]
        others = max(len(names) - 1, 1)  # the best owes its place partly to a lucky error
        self.from_best = {n: _difference(found[n], found[self.best], others) for n in names}
        self.from_best[self.best] = Estimated(0.0, (0.0, 0.0))
        self.from_logging = {name: _difference(found[name], logging) for name in names}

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
        """The name of the supported policy whose interval starts highest, or None."""
        supported = (name for name in self if self[name].supported)
        return max(supported, key=lambda name: self[name].interval[0], default=None)

    @property
    def beat_logging(self) -> list[Any]:
        """The supported policies whose whole interval of gain over the log lies above 0."""
        return [n for n in self if self[n].supported and self.from_logging[n].interval[0] > 0]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One row per policy, as `pandas.DataFrame` takes them."""
        return [self._row(name) for name in self]

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the returns and both differences with their intervals, and save them at `path`."""
        from minmax_agent.plots.figures import save_figure
        from minmax_agent.plots.rankings import ranked_intervals

        figure = ranked_intervals(self.rows, self.logging.estimate)
        if path is not None:
            save_figure(figure, path)
        return figure

    def _row(self, name: Any) -> dict[str, Any]:
        found = self[name]
        row = {"policy": name, "estimate": found.estimate}
        row["interval_low"], row["interval_high"] = found.interval
        for key, differences in (
            ("from_best", self.from_best),
            ("from_logging", self.from_logging),
        ):
            row[key], (row[f"{key}_low"], row[f"{key}_high"]) = differences[name]
        fields = "lower upper confidence distance unsupported supported reason deterministic"
        row |= {field: getattr(found, field) for field in [*fields.split(), "cross_fitted"]}
        second, table = found.doubly_robust, found.table
        row["doubly_robust"], row["effective_sample_size"] = second[:2] if second else (None, None)
        row["table_lower"], row["table_upper"] = (table.lower, table.upper) if table else [None] * 2
        return row

    def __repr__(self) -> str:
        results = list(self.values())
        columns = {
            "policy": [_label(name, found) for name, found in self.items()],
            "estimate": [f"{found.estimate:.6g}" for found in results],
            "95% interval": [span(found.interval) for found in results],
            "from the best": ["", *(span(d.interval) for d in list(self.from_best.values())[1:])],
            "from the log": [span(gain.interval) for gain in self.from_logging.values()],
            "proved": [proved(found) for found in results],
            "proved of its table": [proved(f.table.evaluation) if f.table else "" for f in results],
            "doubly robust": [f"{f.doubly_robust or ''}" for f in results],
            "supported": ["yes" if found.supported else "no" for found in results],
        }
        shown = [[key, *cells] for key, cells in columns.items() if set(cells) - {"", "nothing"}]
        beaten = ", ".join(map(str, self.beat_logging)) or "none"
        lines = [
            title(results[0]),
            aligned(list(zip(*shown, strict=True))),
            f"The logging policy earns {self.logging}. Clearly better than it: {beaten}.",
            *(f"Note: {caveat}." for caveat in results[0].caveats),
        ]
        if not results[0].supported:
            safest = "" if self.safest is None else f" The safest is {self.safest}."
            lines.append(f"The batch cannot speak for the first: {results[0].reason}.{safest}")
        return "\n".join(lines)


def _label(name: Any, found: Evaluation) -> str:
    marks = ["sampled"] * (not found.deterministic) + ["cross-fitted"] * found.cross_fitted
    return f"{name} ({', '.join(marks)})" if marks else str(name)


def _difference(
    first: tuple[Evaluation, Estimate],
    second: tuple[Evaluation | Estimated, Estimate],
    among: int = 1,
) -> Estimated:
    """The paired interval, which is never wider than the two separate ones allow."""
    (one, own), (other, theirs) = first, second
    widest = one.interval[0] - other.interval[1], one.interval[1] - other.interval[0]
    estimate = one.estimate - other.estimate
    ends = np.clip([*(own - theirs).interval(among), estimate], *widest)
    return Estimated(estimate, (float(ends.min()), float(ends.max())))
