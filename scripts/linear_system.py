"""The three relaxations on the linear system, as the sample grows.

Draws each method's best proved bound and the true return of its plan, on regular grids and
averaged over uniform batches. Sample i holds both actions at i² states.
"""

import argparse
from collections.abc import Callable

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, ScalarFormatter

from minmax_agent import Batch, MinMaxAgent, collect, compare, grid_states, uniform_states
from minmax_agent.evaluation.comparison.results import Comparison
from minmax_agent.plots.figures import save_figure
from minmax_agent.runtime.digits import rounded_down
from minmax_envs.linear import Linear

ENV = "minmax/Linear-v0"
STYLES = {"cgrl": "o-", "trust-region": "s--", "lagrangian": "^:"}
TICKS = (2, 8, 18, 50, 128, 450)


def on_grid(size: int, seed: int) -> Batch:
    side = round((size / 2) ** 0.5)
    return collect(Linear(), states=grid_states([1 / side] * 2, [1, 1], side))


def at_random(size: int, seed: int) -> Batch:
    return collect(Linear(), states=uniform_states([0, 0], [1, 1], size // 2, seed=seed))


def study(batches: Callable[[int, int], Batch], sizes: list[int], seeds: int) -> Comparison:
    agents = {method: MinMaxAgent(2, Linear().lipschitz, method=method) for method in STYLES}
    result = compare(agents, ENV, sizes, seeds, batches=batches, baselines=(), episodes=1)
    if result.failures:
        raise SystemExit(result.failures[0].error)
    return result


def curve(result: Comparison, method: str, column: str) -> list[float]:
    return [row[column] for row in result.rows if row["agent"] == method]


def draw(results: dict[str, Comparison], sizes: list[int]) -> Figure:
    world = Linear()
    best = world.start.sum() + world.transition([world.start] * 2, [0, 1])[0].sum(axis=1).max()
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey="row")
    for column, (title, result) in zip(panels.T, results.items(), strict=True):
        column[0].set_title(title)
        column[1].set(xlabel="transitions", xscale="log")
        for panel, name in zip(column, ("lower", "mean_return"), strict=True):
            panel.axhline(best, color="0.6", linewidth=1, label="best true return")
            for method, style in STYLES.items():
                panel.plot(
                    sizes, curve(result, method, name), style, fillstyle="none", label=method
                )
            panel.spines[["top", "right"]].set_visible(False)
            panel.set_xticks([size for size in sizes if size in TICKS])
            panel.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
    panels[0, 0].set_ylabel("best proved lower bound")
    panels[1, 0].set_ylabel("true return of the plan")
    panels[0, 0].legend(frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--largest", type=int, default=15, help="the last sample i")
    parser.add_argument("--batches", type=int, default=100, help="uniform batches of each size")
    parser.add_argument("--output", default="linear_system.png", help="the figure's file")
    options = parser.parse_args()
    if min(options.largest, options.batches) < 1:
        parser.error("--largest and --batches must be at least 1")

    sizes = [2 * side**2 for side in range(1, options.largest + 1)]
    results = {
        "regular grid": study(on_grid, sizes, 1),
        f"mean of {options.batches} uniform batches": study(at_random, sizes, options.batches),
    }
    for title, result in results.items():
        print(f"\nBest proved lower bound, {title}")
        print("transitions", *(f"{method:>13}" for method in STYLES))
        for size, *bounds in zip(sizes, *(curve(result, m, "lower") for m in STYLES), strict=True):
            print(f"{size:>11}", *(f"{rounded_down(bound):>13}" for bound in bounds))
    save_figure(draw(results, sizes), options.output)
    print(f"\nThe figure is in {options.output}")


if __name__ == "__main__":
    main()
