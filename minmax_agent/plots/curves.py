"""Learning curves: return against the size of the batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from minmax_agent.plots.figures import literal

_MOST_TICKS = 8


def learning_curves(rows: Sequence[Mapping[str, Any]]) -> Figure:
    """Draw a comparison's rows. Proved bounds, if there are any, get a panel of their own."""
    proved = any(np.isfinite(row["lower"]) for row in rows)
    figure = Figure(figsize=(11 if proved else 6.5, 4.2), layout="constrained")
    panels = figure.subplots(1, 1 + proved, squeeze=False)[0]
    agents = list(dict.fromkeys(row["agent"] for row in rows))
    lines = []
    for number, agent in enumerate(agents):
        own = sorted((row for row in rows if row["agent"] == agent), key=lambda r: r["batch_size"])
        sizes, means, low, high, lower = (
            np.ma.masked_invalid([row[name] for row in own])
            for name in ("batch_size", "mean_return", "interval_low", "interval_high", "lower")
        )
        colour = f"C{number}"
        lines += panels[0].plot(sizes, means, "o-", color=colour)
        panels[0].fill_between(sizes, low, high, color=colour, alpha=0.15, linewidth=0)
        panels[0].vlines(sizes, low, high, color=colour, alpha=0.4)
        if proved:
            panels[1].plot(sizes, lower, "s--", color=colour)
    titles = ("mean return, with its 95% interval", "proved lower bound")
    for panel, title in zip(panels, titles, strict=False):
        _label(panel, title, sorted({row["batch_size"] for row in rows}))
    # A legend hides names that start with an underscore, so they are set afterwards.
    legend = panels[0].legend(lines, ["agent"] * len(agents), frameon=False)
    for text, agent in zip(legend.get_texts(), agents, strict=True):
        text.set_text(literal(agent))
    return figure


def _label(panel: Axes, title: str, sizes: list[int]) -> None:
    panel.set(xlabel="batch size", ylabel=title, xscale="log")
    ticks = sizes[:: len(sizes) // _MOST_TICKS + 1]
    panel.set_xticks(ticks, [f"{size:,}" for size in ticks])
    panel.xaxis.set_minor_locator(NullLocator())
    panel.spines[["top", "right"]].set_visible(False)
