"""An unstable system, on which only feedback proves anything.

Prints CGRL's bound, the feedback bound and the feedback policy's true return as the batch grows,
and draws the proved return over the state space for the last batch.
"""

import argparse
import dataclasses

import numpy as np

from minmax_agent import Batch, MinMaxAgent, uniform_states
from minmax_agent.evaluation.comparison.episodes import Trial
from minmax_agent.plots.figures import figure_format, save_figure
from minmax_agent.plots.proofs import proved_return
from minmax_agent.runtime.digits import rounded_down
from minmax_envs.balance import Balance

HORIZON = 100
COLUMNS = ("transitions", "CGRL bound", "feedback bound", "true return")


def sample(system: Balance, count: int, seed: int) -> Batch:
    states, actions = uniform_states(*system.view, count, seed=seed), np.arange(count) % 3
    next_states, rewards, _ = system.transition(states, actions)
    return Batch(states, actions, rewards, next_states)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transitions", type=int, nargs="+", default=[1000, 3000, 10_000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", default="balance.png", help="the figure's file")
    options = parser.parse_args()
    if min(options.transitions) < 1 or options.seed < 0:
        parser.error("--transitions must be at least 1, and --seed at least 0")
    try:
        figure_format(options.output)
    except ValueError as error:
        parser.error(str(error))

    system = Balance()
    trial = Trial.of("minmax/Balance-v0", 1, None, HORIZON, 1.0)
    # With reward_range, CGRL's plan would report the floor of −100 in place of its own bound.
    bare = dataclasses.replace(system.lipschitz, reward_range=None)
    print(*(f"{name:>15}" for name in COLUMNS))
    for count in options.transitions:
        batch = sample(system, count, options.seed)
        agent = MinMaxAgent(HORIZON, system.lipschitz, method="feedback").fit(batch)
        plans = (each.plan(system.start) for each in (MinMaxAgent(HORIZON, bare).fit(batch), agent))
        bounds = (f"{rounded_down(plan.lower):>15}" for plan in plans)
        print(f"{count:>15,}", *bounds, f"{trial.play(agent, 0, 0.0).returns[0]:>15.4f}")
    save_figure(proved_return(agent, names=("angle θ", "rate z")), options.output)
    print(f"\nThe figure is in {options.output}")


if __name__ == "__main__":
    main()
