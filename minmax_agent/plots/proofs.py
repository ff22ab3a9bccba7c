"""The return that a feedback policy is proved to earn, over the state space."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.colors import FuncNorm
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from minmax_agent.agents.minmax import MinMaxAgent
from minmax_agent.arguments import as_states
from minmax_agent.arrays import Floats
from minmax_agent.plots.figures import literal

_PIXELS = 400
_UNPROVED = "0.85"


def proved_return(
    agent: MinMaxAgent,
    coordinates: Sequence[int] | None = None,
    through: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> Figure:
    """Draw `plan(x).lower` over the region, in grey where it is the trivial floor.

    Args:
        agent: fitted with `method="feedback"`.
        coordinates: the one or two to vary; by default the first two.
        through: a state that fixes the others; by default the middle of the region.
        names: one label for each coordinate of a state.
    """
    planner: Any = agent.fitted.planner
    width = agent.batch.width
    if not agent.offers("grid"):
        raise ValueError(f'agent has method={agent.method!r}; this plot needs method="feedback".')
    shown = np.ravel(range(min(width, 2)) if coordinates is None else coordinates).tolist()
    if not (len(shown) == len(set(shown) & set(range(width))) and 1 <= len(shown) <= 2):
        raise ValueError(f"coordinates is {coordinates!r}; pass one or two of 0 to {width - 1}.")
    labels = [f"coordinate {j}" for j in range(width)] if names is None else list(names)
    if len(labels) != width:
        raise ValueError(f"names is {names!r}; pass one per coordinate, so {width}.")
    low, high, shown = planner.grid.low, planner.grid.high, [int(j) for j in shown]
    base, single = as_states("through", (low + high) / 2 if through is None else through, (width,))
    if not single:
        raise ValueError(f"through holds {len(base)} states; pass one.")

    mesh = np.meshgrid(*(np.linspace(low[j], high[j], _PIXELS) for j in shown))
    states = base.repeat(mesh[0].size, axis=0)
    states[:, shown] = np.column_stack([axis.ravel() for axis in mesh])
    lower = np.ma.masked_less_equal(planner.proofs(states, 0.0).lower, planner.trivial[0])

    figure = Figure(figsize=(6, 4.6), layout="constrained")
    panel = figure.subplots()
    panel.set(xlabel=literal(labels[shown[0]]), title="Proved return from each start")
    if len(shown) == 1:
        panel.plot(mesh[0], lower, drawstyle="steps-mid")
        panel.update_datalim([(low[shown[0]], 0), (high[shown[0]], 0)], updatey=False)
        panel.set_ylabel("proved lower bound")
        return figure
    panel.set(ylabel=literal(labels[shown[1]]), facecolor=_UNPROVED)
    norm = _colour_scale(lower.compressed())
    image = panel.pcolormesh(*mesh, lower.reshape(mesh[0].shape), norm=norm, rasterized=True)
    figure.colorbar(
        image,
        label="proved lower bound (grey: the trivial floor)",
        ticks=norm and norm.inverse(np.linspace(0, 1, 11)),
        format="%.4g",
    )
    return figure


def _colour_scale(values: Floats) -> FuncNorm | None:
    """Half by value and half by rank, to show both a cliff and the slopes on either side of it."""
    levels = np.unique(np.quantile(values, np.linspace(0, 1, 21))) if len(values) else values
    if len(levels) < 2:
        return None
    shades = (levels - levels[0]) / np.ptp(levels) + np.linspace(0, 1, len(levels))
    maps = partial(np.interp, xp=levels, fp=shades), partial(np.interp, xp=shades, fp=levels)
    return FuncNorm(maps, levels[0], levels[-1])
