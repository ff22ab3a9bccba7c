"""A ranking of policies: each return, and its differences from the best and from the log."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from minmax_agent.plots.figures import literal

_PANELS = (
    ("estimate", "interval", "return (dashed: the log's)"),
    ("from_best", "from_best", "difference from the best"),
    ("from_logging", "from_logging", "difference from the logging policy"),
)


def ranked_intervals(rows: Sequence[Mapping[str, Any]], logging: float) -> Figure:
    """Draw a ranking's rows. Unsupported intervals are grey, and may run off their panel."""
    figure = Figure(figsize=(11, 1.4 + 0.35 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    places, supported = np.arange(len(rows)), np.array([row["supported"] for row in rows])
    colours = np.where(supported, "C0", "0.65")
    for panel, (middle, ends, label), mark in zip(panels, _PANELS, (logging, 0, 0), strict=True):
        centres, *spans = np.array(
            [[row[name] for row in rows] for name in (middle, f"{ends}_low", f"{ends}_high")]
        )
        framed = np.array(spans)[:, supported | ~supported.any()]
        seen = np.concatenate([centres, framed[np.isfinite(framed)], [mark]])
        margin = 0.08 * (np.ptp(seen) or 1)
        limits = seen.min() - margin, seen.max() + margin
        panel.hlines(places, *np.clip(spans, *limits), colors=colours, linewidth=2)
        panel.scatter(centres, places, c=colours, zorder=3)
        panel.axvline(mark, color="0.3", linestyle="--", linewidth=1)
        panel.set(xlabel=label, xlim=limits)
        panel.spines[["top", "right"]].set_visible(False)
    names = [
        literal(row["policy"]) + ("" if row["supported"] else " (unsupported)") for row in rows
    ]
    panels[0].set_yticks(places, names)
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    figure.suptitle("Offline estimates with 95% intervals", fontsize="medium")
    return figure
