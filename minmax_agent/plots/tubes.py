"""A plan's tube over time, and its proof against the margin."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from minmax_agent.agents.plan import Plan
from minmax_agent.planning.tube.sensitivity import Sensitivity
from minmax_agent.plots.figures import literal
from minmax_agent.runtime.digits import rounded_down

_MOST = 32  # coordinates


def plot_tube(
    plan: Plan, path: ArrayLike | None = None, names: Sequence[str] | None = None
) -> Figure:
    """Draw each coordinate's tube, and beside it the same less the nominal trajectory.

    Args:
        plan: from one start, by `method="tube"`.
        path: the observations of an episode, from its start, to draw inside the tube.
        names: one label for each coordinate of a state.
    """
    if not plan.single:
        raise ValueError(f"plan has {len(plan.played)} starts; pass the plan from one.")
    tube, batch = plan.tube, plan.fit.problem.batch
    labels = [f"coordinate {j}" for j in range(batch.width)] if names is None else list(names)
    if len(labels) != batch.width:
        raise ValueError(f"names is {names!r}; pass one per coordinate, so {batch.width}.")
    nominal = tube.policy.states
    states = None if path is None else batch.to_states(path, "path")[0]
    if states is not None and len(states) > len(nominal):
        raise ValueError(
            f"path holds {len(states)} states; pass at most the plan's {len(nominal)}."
        )

    count = min(batch.width, _MOST)
    figure = Figure(figsize=(9, 1.2 + 1.3 * count), layout="constrained")
    panels = figure.subplots(count, 2, sharex=True, squeeze=False)
    shown = tube.held + (not tube.lost or not tube.held)
    for j, column in product(range(count), range(2)):
        panel, origin = panels[j, column], nominal[:, j] * column
        low, high = ((side[:, j] - origin)[:shown] for side in (tube.low, tube.high))
        panel.fill_between(range(shown), low, high, alpha=0.35, label="proved tube")
        panel.plot(nominal[:, j] - origin, "--", linewidth=1, label="nominal")
        if states is not None:
            panel.plot(states[:, j] - origin[: len(states)], "k", linewidth=1, label="true path")
        if tube.lost:
            panel.axvline(tube.held, color="C3", label="tube lost")
        panel.set_ylabel("" if column else literal(labels[j]))
    for column, title in enumerate(("State", "State less nominal")):
        panels[0, column].set_title(title)
        panels[-1, column].set_xlabel("step")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    rest = f"; the first {count} of {batch.width} coordinates" if count < batch.width else ""
    figure.suptitle(f"Proved return: at least {rounded_down(plan.lower)}{rest}")
    return figure


def plot_sensitivity(sensitivity: Sensitivity) -> Figure:
    """Draw the proved return against the margin. Margins that lose the tube are marked below."""
    margins, lost = sensitivity.margins, np.array([bool(reason) for reason in sensitivity.lost])
    figure = Figure(figsize=(6, 4), layout="constrained")
    panel = figure.subplots()
    panel.plot(margins[~lost], sensitivity.lower[~lost], "o-", label="proved")
    if lost.any():
        panel.margins(y=0.2)
        edge = panel.get_xaxis_transform()
        panel.plot(margins[lost], [0.03] * lost.sum(), "C3x", transform=edge, label="tube lost")
    panel.axvline(sensitivity.claimed, color="0.5", linestyle=":", label="claimed")
    panel.set(xscale="log", xlabel="margin on the curvature", ylabel="proved lower bound")
    panel.set_xticks(margins, [f"{margin:g}" for margin in margins])
    panel.set_xticks([], minor=True)
    panel.set_title("Proved return if the system bends harder")
    panel.legend()
    return figure
