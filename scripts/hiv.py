"""Grow a batch of HIV treatments in rounds, with the default agent beside FQI, on raw states.

Each run starts from 30 random episodes. After each fit, the agent logs 30 more with its explorer,
and FQI with 15% random actions. Prints the discounted return of each fitted policy.
"""

import argparse
import time
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from minmax_agent import FQIAgent, MinMaxAgent, collect

ENV = "minmax_envs:minmax/HIV-v0"
GAMMA = 0.98
EPISODES = 30
STEPS = 200
EPSILON = 0.15


def grow(agent: MinMaxAgent | FQIAgent, rounds: int, seed: int) -> Iterator[float]:
    """The agent's return after each round. The first round's actions are random."""
    envs = gym.make_vec(ENV, EPISODES, vectorization_mode="sync")
    batch = collect(envs, EPISODES * STEPS, seed=seed)
    for done in range(1, rounds + 1):
        played = collect(gym.make(ENV), STEPS, agent.fit(batch))
        yield float(played.rewards @ GAMMA ** np.arange(STEPS))
        if done < rounds:
            explores = isinstance(agent, MinMaxAgent)
            policy, epsilon = (agent.explorer(), 0.0) if explores else (agent, EPSILON)
            batch += collect(envs, EPISODES * STEPS, policy, seed * rounds + done, epsilon=epsilon)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=100, help="of the first run")
    parser.add_argument("--trees", type=int, help="of FQI, in place of its default")
    parser.add_argument("--iterations", type=int, help="of FQI, in place of its default")
    parser.add_argument("--only", choices=("minmax", "fqi"), help="leave the other agent out")
    options = parser.parse_args()
    if min(options.rounds, options.runs) < 1:
        parser.error("--rounds and --runs must be at least 1")

    trees = ExtraTreesRegressor(options.trees) if options.trees else None
    agents = {
        "minmax": MinMaxAgent(gamma=GAMMA),
        "fqi": FQIAgent(gamma=GAMMA, regressor=trees, iterations=options.iterations),
    }
    print(f"agent      run{''.join(f'{n:>9}' for n in range(1, options.rounds + 1))}    CPU s")
    for name in [options.only] if options.only else agents:
        runs: list[list[float]] = []
        for seed in range(options.seed, options.seed + options.runs):
            print(f"{name:<7}{seed:>7}", end="", flush=True)
            began = time.process_time()
            runs.append([])
            for earned in grow(agents[name].clone(seed), options.rounds, seed):
                runs[-1].append(earned)
                print(f"{earned:>9.2g}", end="", flush=True)
            print(f"{time.process_time() - began:>9.0f}")
        print(f"{name:<7} median{''.join(f'{x:>9.2g}' for x in np.median(runs, axis=0))}")


if __name__ == "__main__":
    main()
