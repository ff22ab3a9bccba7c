"""A batch at a glance."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from minmax_agent.data.batch import Batch
from minmax_agent.plots.figures import literal

_POINTS = 5_000
_NAMED_ACTIONS = 10  # as many as there are colours


def batch_overview(batch: Batch, suspects: Sequence[int] = ()) -> Figure:
    """Draw the states by action, with the `suspects` rows crossed, the actions and the returns."""
    figure = Figure(figsize=(13, 4), layout="constrained")
    states, actions, returns = figure.subplots(1, 3)
    _draw_states(states, batch, list(suspects[:_POINTS]))
    places = np.arange(len(batch.labels))
    actions.bar(places, np.bincount(batch.action_indices), color=[f"C{i}" for i in places])
    named = places[:: len(places) // _NAMED_ACTIONS + 1]
    actions.set_xticks(named, [literal(label) for label in batch.labels[named]])
    actions.set(xlabel="action", ylabel="transitions")
    returns.plot(batch.episode_returns, ".", color="0.3")
    returns.set(xlabel="episode", ylabel="return")
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_states(panel: Axes, batch: Batch, suspects: list[int]) -> None:
    across = batch.observations[:, 0]
    up = batch.observations[:, 1] if batch.width > 1 else batch.next_observations[:, 0]
    rows = np.random.default_rng(0).permutation(len(batch))[:_POINTS]
    colours = batch.action_indices[rows] % _NAMED_ACTIONS
    panel.scatter(across[rows], up[rows], 4, colours, cmap="tab10", vmin=-0.5, vmax=9.5, alpha=0.6)
    panel.set(xlabel="coordinate 0", ylabel="coordinate 1" if batch.width > 1 else "next state")
    if suspects:
        panel.plot(across[suspects], up[suspects], "kx", label="looks like a missed end")
        panel.legend(loc="upper right")
