"""The doors that users come in by: importing, the first fit, `predict`, saving and loading."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN

from benchmarks.measuring import python, seconds, table
from minmax_agent import FQIAgent, MinMaxAgent, collect, load_agent, uniform_states

ENV = "minmax_envs:minmax/Balance-v0"
CALLS = 200
STACK = 1000

FIRST_FIT = f"""
import gymnasium as gym
from minmax_agent import MinMaxAgent, collect
env = gym.make("{ENV}")
MinMaxAgent({{}}).fit(collect(env, 1000)).predict(env.reset()[0])
"""

Row = tuple[object, ...]


def starting() -> Iterator[Row]:
    commands = {
        "`import numpy, numba`": ("-c", "import numpy, numba"),
        "`import minmax_agent`": ("-c", "import minmax_agent"),
        "`from minmax_agent import MinMaxAgent`": ("-c", "from minmax_agent import MinMaxAgent"),
        "`minmax --help`": ("-m", "minmax_agent.cli", "--help"),
    }
    times = {name: seconds(partial(python, *command), 7) for name, command in commands.items()}
    for name, time in times.items():
        yield name, time, time / times["`import numpy, numba`"]


def compiling() -> Iterator[Row]:
    proving = "20, env.unwrapped.lipschitz"
    cases = {"cgrl": proving, "feedback": f"{proving}, method='feedback'", "local-model": ""}
    for method, arguments in cases.items():
        with tempfile.TemporaryDirectory() as cache:
            run_once = partial(python, "-c", FIRST_FIT.format(arguments), NUMBA_CACHE_DIR=cache)
            first, later = seconds(run_once, 1), seconds(run_once, 1)
        yield method, first - later, later


def fitted_agents() -> dict[str, Any]:
    env = gym.make(ENV)
    batch = collect(env, states=uniform_states((-1.5, -1.5), (1.5, 1.5), 3333))
    proving = partial(MinMaxAgent, lipschitz=env.unwrapped.lipschitz)
    agents = {
        "cgrl": proving(25),
        "cgrl, replan": proving(25, replan=True),
        "cgrl, endless": proving(gamma=0.8),
        "trust-region": proving(3, method="trust-region"),
        "lagrangian": proving(2, method="lagrangian"),
        "exact": proving(2, method="exact"),
        "feedback": proving(100, method="feedback"),
        "local-model": MinMaxAgent(),
        "fqi": FQIAgent(iterations=5),
    }
    return {name: agent.fit(batch) for name, agent in agents.items()}


def per_row(agent: Any, observations: Any, state: Any, calls: int) -> float:
    """Microseconds of `predict` for each observation."""
    elapsed = seconds(lambda: [agent.predict(each, state) for each in observations[:calls]], 5)
    return 1e6 * elapsed / observations[:calls, ..., 0].size


def predicting(agents: dict[str, Any]) -> Iterator[Row]:
    states = np.random.default_rng(0).uniform(-1, 1, (STACK, 2))
    dqn = per_row(DQN("MlpPolicy", gym.make(ENV)), states, None, CALLS)
    yield "Stable-Baselines3 DQN", dqn, 1.0, "", ""
    for name, agent in agents.items():
        start = np.array([0.5, 0.0])
        one = per_row(agent, states, agent.predict(start)[1], CALLS)
        stack = per_row(agent, states[None], agent.predict(np.tile(start, (STACK, 1)))[1], 1)
        yield name, one, one / dqn, stack, one / stack


def saving(agents: dict[str, Any]) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "agent.npz")
        for name in ("cgrl", "feedback", "local-model", "fqi"):
            save = seconds(partial(agents[name].save, path))
            load = seconds(partial(load_agent, path))
            yield name, path.stat().st_size / 1e6, 1e3 * save, 1e3 * load


def run() -> None:
    table("Starting a process", ("Command", "Time (s)", "Multiple of the first"), starting())
    table("First fit after installing", ("Method", "Compiling (s)", "Later runs (s)"), compiling())
    agents = fitted_agents()
    table(
        "`predict`, once planned, on 9,999 balance transitions",
        ("Agent", "One (µs)", "Multiple of DQN", "Row of 1,000 (µs)", "Times cheaper per row"),
        predicting(agents),
    )
    table("Saving those agents", ("Agent", "File (MB)", "Save (ms)", "Load (ms)"), saving(agents))
