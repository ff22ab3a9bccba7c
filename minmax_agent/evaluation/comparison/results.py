"""What a comparison found: each run, and a tidy table over seeds."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.runtime.digits import rounded_down
from minmax_agent.runtime.files import PathLike, atomic_write
from minmax_agent.runtime.text import aligned, as_text_cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Run:
    """One agent, fitted on one batch and played for n episodes.

    Attributes:
        returns: (n,) each episode's true return; empty if the run failed.
        lower: (n,) a proof on each of those returns, or -inf.
        play_seconds: the time of all episodes, which includes the search of an open-loop method.
        trajectories: each episode's observations, with `keep_trajectories=True`.
        error: why the run failed, or None.
        confidence: 1, but for a claim of noise: then `lower` bounds each expected return, with
            this probability.
    """

    agent: str
    batch_size: int
    seed: int
    returns: Floats = field(default_factory=lambda: np.empty(0))
    lower: Floats = field(default_factory=lambda: np.empty(0))
    fit_seconds: float = math.nan
    play_seconds: float = math.nan
    trajectories: list[Array] = field(default_factory=list, repr=False)
    error: str | None = None
    confidence: float = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. It prints as a table.

    Attributes:
        runs: every `Run`, by batch size, then agent, then seed.
        horizon, gamma: those of the returns. With no horizon, an episode runs to its end.
    """

    runs: tuple[Run, ...]
    horizon: int | None
    gamma: float

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One row per batch size and agent, as `pandas.DataFrame` takes them.

        `interval_low` to `interval_high` is Student's 95% interval of `mean_return` over the seeds,
        or over the episodes if there is one seed. It is no proof. `lower` is a proof on
        `mean_return`; where `confidence` is below 1, on its expectation, with that probability.
        Failed runs are counted in `failed` and left out of the rest.
        """
        groups: dict[tuple[str, int], list[Run]] = {}
        for run in self.runs:
            groups.setdefault((run.agent, run.batch_size), []).append(run)
        return [_row(runs) for runs in groups.values()]

    @property
    def failures(self) -> list[Run]:
        return [run for run in self.runs if run.error is not None]

    def to_csv(self, path: PathLike) -> None:
        """Write `rows`. A name that a spreadsheet would run or convert gains an apostrophe."""
        rows = self.rows
        with atomic_write(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            for row in rows:
                writer.writerow(row | {"agent": as_text_cell(row["agent"])})

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Return the learning curves, and save them at `path` if one is given."""
        from minmax_agent.plots.curves import learning_curves
        from minmax_agent.plots.figures import save_figure

        figure = learning_curves(self.rows)
        if path is not None:
            save_figure(figure, path)
        return figure

    def __repr__(self) -> str:
        span = "whole episodes" if self.horizon is None else f"{self.horizon:,} steps"
        header = ["agent", "batch", "runs", "return", "95% interval", "lower (proved)", "fit s"]
        lines = [
            f"Returns over {span}, gamma {self.gamma:g}",
            aligned([header, *map(_cells, self.rows)]),
        ]
        lines += [
            f"failed: {run.agent}, batch {run.batch_size:,}, seed {run.seed}: {run.error}"
            for run in self.failures
        ]
        return "\n".join(lines)


def mean_interval(values: Sequence[float] | Floats) -> tuple[float, float]:
    """Student's 95% interval of a mean. One value gives no information on it."""
    if len(values) < 2:
        return -math.inf, math.inf
    from scipy.special import stdtrit

    margin = stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(len(values))
    return float(np.mean(values) - margin), float(np.mean(values) + margin)


def _row(runs: list[Run]) -> dict[str, Any]:
    done = [run for run in runs if run.error is None]

    def mean(name: str, otherwise: float = math.nan) -> float:
        return float(np.mean([getattr(run, name) for run in done])) if done else otherwise

    low, high = mean_interval(
        done[0].returns if len(done) == 1 else [r.returns.mean() for r in done]
    )
    return {
        "agent": runs[0].agent,
        "batch_size": runs[0].batch_size,
        "runs": len(done),
        "failed": len(runs) - len(done),
        "mean_return": mean("returns"),
        "interval_low": low,
        "interval_high": high,
        "lower": mean("lower", -math.inf),
        "confidence": max(1 - sum(1 - run.confidence for run in done), 0.0),  # the union bound
        "fit_seconds": mean("fit_seconds"),
        "play_seconds": mean("play_seconds"),
    }


def _cells(row: dict[str, Any]) -> list[str]:
    return [
        row["agent"],
        f"{row['batch_size']:,}",
        str(row["runs"]),
        f"{row['mean_return']:.5g}",
        f"{row['interval_low']:.5g} to {row['interval_high']:.5g}",
        rounded_down(row["lower"])
        + (f" at {row['confidence']:.4g}" if row["confidence"] < 1 else ""),
        f"{row['fit_seconds']:.2f}",
    ]
