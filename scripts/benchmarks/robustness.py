"""The default agent's returns under noise and chance, and on tasks that nothing was tuned on."""

import numpy as np

from benchmarks.measuring import table
from benchmarks.tasks import MYOPIC_TASKS, NOISY_TASKS, UNTUNED_TASKS, Task
from benchmarks.tasks.returns import cached_batch, make_agent, score, seeds_of, with_error

STATES = 20_000


def share_of_optimum(task: Task, name: str) -> str:
    """The policy's expected reward at fresh states, in percent of the best action's."""
    env = task.make()
    env.reset(seed=0)
    states = np.array([env.start() for _ in range(STATES)])
    rewards, shares = env.expected_rewards(states), []
    for seed in seeds_of(task, name):
        actions = make_agent(task, name).fit(cached_batch(task, seed)).predict(states)[0]
        shares.append(100 * rewards[np.arange(STATES), actions].mean() / rewards.max(axis=1).mean())
    return with_error(np.array(shares), 1) if len(shares) > 1 else f"{shares[0]:.1f}"


def run() -> None:
    for title, tasks in ("Noise and chance", NOISY_TASKS), ("Untuned tasks", UNTUNED_TASKS):
        rows = ((task.name, score(task, "behaviour"), score(task, "default")) for task in tasks)
        table(title, ["Batch", "Behaviour", "Default"], rows)
    rows = ((task.name, share_of_optimum(task, "default")) for task in MYOPIC_TASKS)
    table("Percent of the optimum", ["Batch", "Default"], rows)
