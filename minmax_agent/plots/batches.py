"""A batch at a glance."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from minmax_agent.data.batch import Batch
from minmax_agent.plots.figures import literal

_POINTS = 5_000
_BINS = 30
_NAMED_ACTIONS = 10  # as many as there are colours


def batch_overview(batch: Batch, anomalies: Sequence[int] = ()) -> Figure:
    """Draw the states by action, with `anomalies` crossed, the actions and the returns."""
    figure = Figure(figsize=(13, 4), layout="constrained")
    states, actions, returns = figure.subplots(1, 3)
    _draw_states(states, batch, list(anomalies[:_POINTS]))
    _draw_actions(actions, batch)
    returns.plot(batch.episode_returns, ".", color="0.3")
    returns.set(xlabel="episode", ylabel="return")
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_actions(panel: Axes, batch: Batch) -> None:
    panel.set(xlabel="action", ylabel="transitions")
    if batch.continuous:
        panel.hist(batch.actions[:, :_NAMED_ACTIONS], _BINS, histtype="step")
        return
    places = np.arange(len(batch.labels))
    panel.bar(places, np.bincount(batch.action_indices), color=[f"C{i}" for i in places])
    named = places[:: len(places) // _NAMED_ACTIONS + 1]
    panel.set_xticks(named, [literal(label) for label in batch.labels[named]])


def _draw_states(panel: Axes, batch: Batch, anomalies: list[int]) -> None:
    across = batch.observations[:, 0]
    up = batch.observations[:, 1] if batch.width > 1 else batch.next_observations[:, 0]
    rows = np.random.default_rng(0).permutation(len(batch))[:_POINTS]
    if batch.continuous:  # by the first coordinate of the action
        panel.scatter(across[rows], up[rows], 4, batch.actions[rows, 0], cmap="coolwarm", alpha=0.6)
    else:
        colours = [f"C{index}" for index in batch.action_indices[rows]]
        panel.scatter(across[rows], up[rows], 4, colours, alpha=0.6)
    panel.set(xlabel="coordinate 0", ylabel="coordinate 1" if batch.width > 1 else "next state")
    if anomalies:
        panel.plot(across[anomalies], up[anomalies], "kx", label="looks like a missed end")
        panel.legend(loc="upper right")
