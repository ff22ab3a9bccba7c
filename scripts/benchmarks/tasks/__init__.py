"""The control tasks of the benchmarks: how each batch is logged and how a policy is scored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product

import gymnasium as gym
import numpy as np

from benchmarks.tasks import noisy
from minmax_agent.data.batch import Batch
from minmax_agent.data.behaviour import Behaviour
from minmax_agent.data.collecting import collect, run


@dataclass(frozen=True)
class Task:
    """An environment, the policy that logs its batches, and the settings that agents are given.

    `size` counts steps, or episodes where `in_episodes`. With `starts`, a score is the mean
    discounted return from them; otherwise it is the mean plain return of seeded episodes.
    """

    name: str
    make: Callable[[], gym.Env]
    size: int
    policy: Callable[[np.ndarray], int] | None = None
    epsilon: float = 0.0
    gamma: float | None = None
    in_episodes: bool = False
    starts: tuple[tuple[float, ...], ...] = ()
    episodes: int = 20

    def batch(self, seed: int) -> Batch:
        env = self.make()
        if not self.in_episodes:
            return collect(env, self.size, self.policy, seed, epsilon=self.epsilon)
        log, episodes = [], 0
        for step in run(env, Behaviour(self.policy, env.action_space, self.epsilon, seed), seed):
            log.append(step)
            episodes += step.terminated or step.truncated
            if episodes == self.size:
                break
        return Batch(*map(np.array, islice(zip(*log, strict=True), 6)))

    def scoring(self) -> dict[str, object]:
        """The options with which `compare` measures this task's score."""
        if self.starts:
            return {"starts": self.starts, "gamma": self.gamma}
        return {"episodes": self.episodes}


def balance_pole(observation: np.ndarray) -> int:
    return int(observation @ (0.1, 0.5, 10.0, 2.0) > 0)


def push_along(observation: np.ndarray) -> int:
    return 2 if observation[1] >= 0 else 0


def pump(observation: np.ndarray) -> int:
    return 0 if observation[4] > 0 else 2


def land(observation: np.ndarray) -> int:
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return heuristic(_DiscreteLander, observation)


class _DiscreteLander:
    """All that Gymnasium's `heuristic` reads of its environment."""

    class unwrapped:
        continuous = False


def _maker(name: str, **options) -> Callable[[], gym.Env]:
    return partial(gym.make, name, disable_env_checker=True, **options)


CART_POLE_SMALL = Task("CartPole-v1, 2,000 random steps", _maker("CartPole-v1"), 2_000)
CART_POLE = Task("CartPole-v1, 10,000 random steps", _maker("CartPole-v1"), 10_000)
MOUNTAIN_CAR = Task(
    "MountainCar-v0, 10,000 steps, ε = 0.4", _maker("MountainCar-v0"), 10_000, push_along, 0.4
)
ACROBOT = Task("Acrobot-v1, 20,000 steps, ε = 0.6", _maker("Acrobot-v1"), 20_000, pump, 0.6)
CAR_ON_HILL = Task(
    "Car on the hill, 1,000 random episodes",
    _maker("minmax_envs:minmax/CarOnHill-v0"),
    1_000,
    gamma=0.95,
    in_episodes=True,
    starts=tuple(product(0.125 * np.arange(-8, 9), 0.375 * np.arange(-8, 9))),
)
LUNAR_LANDER = Task(
    "LunarLander-v3, 30,000 steps, ε = 0.3", _maker("LunarLander-v3"), 30_000, land, 0.3
)

# The best action in each cell of the slippery 8×8 lake, for a discount of 0.99.
_LAKE = "3222222233333221330023213331002203002132000130020010000201001210"
FROZEN_LAKE = Task(
    "FrozenLake8x8-v1, 20,000 steps, ε = 0.3",
    _maker("FrozenLake8x8-v1"),
    20_000,
    lambda cell: int(_LAKE[cell]),
    0.3,
    episodes=200,
)

TASKS = (CART_POLE_SMALL, CART_POLE, MOUNTAIN_CAR, ACROBOT, CAR_ON_HILL, LUNAR_LANDER)

# Batches from a good policy alone, in which most actions are never tried at most states.
EXPERT_TASKS = (
    replace(CART_POLE, name="CartPole-v1, 10,000 steps, ε = 0", policy=balance_pole),
    replace(MOUNTAIN_CAR, name="MountainCar-v0, 10,000 steps, ε = 0", epsilon=0.0),
    replace(ACROBOT, name="Acrobot-v1, 20,000 steps, ε = 0", epsilon=0.0),
    replace(LUNAR_LANDER, name="LunarLander-v3, 30,000 steps, ε = 0", epsilon=0.0),
)


def _cluttered(make: Callable[[], gym.Env], **clutter) -> gym.Env:
    return noisy.Cluttered(make(), **clutter)


def cluttered(task: Task, name: str, **clutter) -> Task:
    """`task` seen through `noisy.Cluttered`. Its logging policy ignores the junk."""
    width = task.make().observation_space.shape[0]
    policy = task.policy and (lambda observation: task.policy(observation[:width]))
    make, zeros = partial(_cluttered, task.make, **clutter), (0.0,) * clutter.get("junk", 0)
    starts = tuple(start + zeros for start in task.starts)
    return replace(task, name=name, make=make, policy=policy, starts=starts)


_POLE = replace(CART_POLE, size=5_000)
JUNK_POLE = cluttered(_POLE, "CartPole-v1, 5,000 steps, 2 junk columns", junk=2)
JUNKIER_POLE = cluttered(_POLE, "The same, 10 junk columns", junk=10)
NOISY_POLE = cluttered(_POLE, "The same, sensor noise", noise=(0.01, 0.055, 0.01, 0.085))
WET_CHICKEN = Task("Wet Chicken, 10,000 steps", noisy.WetChicken, 10_000, episodes=200)
INVENTORY = Task("Inventory, 5,000 steps", noisy.Inventory, 5_000, episodes=200)
BANDIT = Task("Bandit, 10,000 steps", noisy.Bandit, 10_000)
SIGN_GUESS = Task("x′ = 0.6x + N(0, 1), 5,000 steps", noisy.SignGuess, 5_000)

NOISY_TASKS = (JUNK_POLE, JUNKIER_POLE, NOISY_POLE, WET_CHICKEN, INVENTORY, FROZEN_LAKE)
MYOPIC_TASKS = (BANDIT, SIGN_GUESS)  # whose best action is that of the best expected reward
JUNK_TASKS = {task: cluttered(task, task.name, junk=4) for task in TASKS}

SMALL_TASKS = (
    replace(ACROBOT, name="Acrobot-v1, 300 steps, ε = 0.6", size=300),
    replace(ACROBOT, name="Acrobot-v1, 300 steps, ε = 0", size=300, epsilon=0.0),
    replace(MOUNTAIN_CAR, name="MountainCar-v0, 300 steps, ε = 0.4", size=300),
    replace(MOUNTAIN_CAR, name="MountainCar-v0, 300 steps, ε = 0", size=300, epsilon=0.0),
    replace(LUNAR_LANDER, name="LunarLander-v3, 3,000 steps, ε = 0.3", size=3_000),
    replace(LUNAR_LANDER, name="LunarLander-v3, 3,000 steps, ε = 0", size=3_000, epsilon=0.0),
)

# No setting of the agent was chosen on these.
UNTUNED_TASKS = (
    Task("Gusty puck, 8,000 steps", noisy.GustyPuck, 8_000, episodes=50),
    Task("Machine upkeep, 4,000 steps", noisy.Machine, 4_000, episodes=200),
    Task("Shaky pendulum, 10,000 steps", noisy.shaky_pendulum, 10_000),
)

SPACE_TASKS = (
    Task("Blackjack-v1, 20,000 steps", _maker("Blackjack-v1"), 20_000, episodes=10_000),
    Task("Greenhouse, 5,000 steps", noisy.Greenhouse, 5_000, episodes=200),
)
