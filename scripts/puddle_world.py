"""CGRL beside FQI in the puddle world, on a full sample and on one with the puddles left out.

Prints each agent's return, proved bound and fit time, and draws the paths that they take. Then
it logs the few transitions that the agent asks for, which lift its floor to its return.
"""

import argparse
from functools import partial

import gymnasium as gym
import numpy as np
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.ensemble import ExtraTreesRegressor

from minmax_agent import Batch, FQIAgent, MinMaxAgent, collect, compare, grid_states
from minmax_agent.evaluation.comparison.results import Run
from minmax_agent.plots.figures import save_figure
from minmax_agent.runtime.digits import rounded_down
from minmax_envs.puddle_world import HOLES, PuddleWorld, sample_states

ENV = "minmax/PuddleWorld-v0"
HORIZON = 25
WINDOW = 1.1  # per axis, around (0.5, 0.5)
PIXELS = 300
SUGGESTED = 25  # one for each step of the plan


def sample(holed: bool, whole: bool) -> Batch:
    states = sample_states(holed)
    if not whole:
        states = states[(np.abs(states - 0.5) <= WINDOW).all(axis=1)]
    return collect(gym.make(ENV), states=states)


def play(batch: Batch, seed: int) -> tuple[Run, ...]:
    agents = {
        "CGRL": MinMaxAgent(HORIZON, PuddleWorld().lipschitz),
        "FQI": FQIAgent(HORIZON, regressor=ExtraTreesRegressor(10)),
    }
    study = partial(compare, baselines=(), episodes=1, keep_trajectories=True, n_jobs=1)
    result = study(agents, ENV, len(batch), [seed], batches=lambda size, seed: batch)
    if result.failures:
        raise SystemExit(result.failures[0].error)
    return result.runs


def close_the_gap(batch: Batch) -> None:
    world = PuddleWorld()
    agent = MinMaxAgent(HORIZON, world.lipschitz).fit(batch)
    before = agent.plan(world.start).lower
    states, actions = agent.suggest(world.start, SUGGESTED)
    after = (
        agent.fit(batch + collect(world, states=states, actions=actions)).plan(world.start).lower
    )
    print(
        f"With {SUGGESTED} suggested transitions, the holed sample's proved floor rises from "
        f"{rounded_down(before)} to {rounded_down(after)}."
    )


def draw(runs: dict[str, tuple[Run, ...]]) -> Figure:
    world = PuddleWorld()
    (left, bottom), (right, top) = world.view
    rewards = world.transition(grid_states(*world.view, PIXELS), 0)[1].reshape(PIXELS, PIXELS).T
    figure = Figure(figsize=(8, 7.2), layout="constrained")
    for row, (name, pair) in zip(figure.subplots(2, 2), runs.items(), strict=True):
        for axes, run in zip(row, pair, strict=True):
            image = axes.imshow(
                rewards,
                origin="lower",
                extent=(left, right, bottom, top),
                cmap="BrBG",
                norm=TwoSlopeNorm(0, -450, 32),
            )
            for low, high in HOLES if name == "holed" else ():
                size = np.subtract(high, low)
                axes.add_patch(Rectangle(low, *size, fill=False, linestyle="--"))
            path = run.trajectories[0]
            axes.plot(*path.T, ".-", color="tab:red")
            axes.plot(*path[0], "o", color="black")
            axes.set_title(f"{run.agent}, {name} sample: return {run.returns[0]:.2f}")
    figure.colorbar(image, ax=figure.axes, label="reward", shrink=0.6, ticks=[-400, -200, 0, 30])
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whole", action="store_true", help="use all 164,836 transitions")
    parser.add_argument("--seed", type=int, default=0, help="of FQI's trees")
    parser.add_argument("--output", default="puddle_world.png", help="the figure's file")
    options = parser.parse_args()

    batches = {name: sample(name == "holed", options.whole) for name in ("full", "holed")}
    runs = {}
    print("sample  transitions  agent    return  proved floor  fit (s)")
    for name, batch in batches.items():
        runs[name] = play(batch, options.seed)
        for run in runs[name]:
            floor = rounded_down(run.lower[0]) if np.isfinite(run.lower[0]) else "none"
            print(
                f"{name:<6}  {run.batch_size:>11,}  {run.agent:<5}  {run.returns[0]:>8.3f}  "
                f"{floor:>12}  {run.fit_seconds:>7.2f}"
            )
    save_figure(draw(runs), options.output)
    print(f"The figure is in {options.output}")
    close_the_gap(batches["holed"])


if __name__ == "__main__":
    main()
