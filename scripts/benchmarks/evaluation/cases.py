"""The tasks on which offline evaluation is measured, each with eight policies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks import tasks
from benchmarks.continuous.tasks import TASKS as CONTINUOUS
from benchmarks.tasks import noisy
from minmax_agent import Batch, collect, uniform_states
from minmax_agent.evaluation.comparison.episodes import Trial

STARTS = 50  # of a deterministic task, which are passed to the evaluation
PUDDLE = "minmax_envs:minmax/PuddleWorld-v0"


class Rule:
    """A policy written for a stack of observations."""

    def __init__(self, rule: Callable[[np.ndarray], np.ndarray]) -> None:
        self.rule = rule

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return self.rule(np.asarray(observation).T).T, None


def threshold(weights: tuple[float, ...], level: float, above: int, below: int) -> Rule:
    return Rule(lambda x: np.where(np.dot(weights, x[: len(weights)]) > level, above, below))


def walk_to(goal: tuple[float, float], detour: float | None = None) -> Rule:
    """Walk along the longer axis to `goal`; with a `detour`, pass the puddles at that height."""

    def rule(x: np.ndarray) -> np.ndarray:
        across, up = goal[0] - x[0], goal[1] - x[1]
        direct = np.where(abs(across) > abs(up), 1 * (across < 0), 2 + (up < 0))
        if detour is None:
            return direct
        return np.where(x[0] < 0.7, np.where(x[1] > detour, 3, 0), np.where(up > 0.1, 2, direct))

    return Rule(rule)


def paddle(back: float, hard: float, side: float) -> Rule:
    """Wet Chicken: row back past x = `back`, hard past `hard`, or else cross to y = `side`."""
    return Rule(
        lambda x: np.select([x[0] > hard, x[0] > back, x[1] < side, x[1] > side], [2, 1, 4, 3], 0)
    )


def blends(rule: Rule, actions: int) -> list[Callable[[np.ndarray], np.ndarray]]:
    """Near a log of random actions: its own policy, and that with a share of the rule's actions."""

    def chances(share: float, observation: np.ndarray) -> np.ndarray:
        played = rule.predict(np.asarray(observation)[None])[0]
        return (1 - share) / actions + share * (np.arange(actions) == played)

    return [partial(chances, share) for share in (0, 0.1, 0.25)]


def restock(below: int, order: int) -> Rule:
    return Rule(lambda stock: np.where(stock < below, order, 0))


def guess_arm(blur: float, seed: int) -> Rule:
    """The best arm by the bandit's weights, blurred."""
    weights = noisy.Bandit().weights + blur * np.random.default_rng(seed).normal(size=(5, 4))
    return Rule(lambda x: (weights.T @ x).argmax(axis=0))


def maintain(level: int, action: int) -> Rule:
    """The machine: service or replace it from this level of wear on."""
    return Rule(lambda wear: np.where(wear >= level, action, 0))


def steer_puck(goal: float, damping: float) -> Rule:
    """Push the puck along the axis on which it is farther from (goal, goal)."""

    def rule(x: np.ndarray) -> np.ndarray:
        across, up = goal - x[:2] - damping * x[2:]
        return np.where(abs(across) > abs(up), 1 * (across < 0), 2 + (up < 0))

    return Rule(rule)


def swing(pump: float, stiffness: float, limit: float = 2.0) -> Rule:
    """Pendulum: pump energy, and hold it near the top."""

    def rule(x: np.ndarray) -> np.ndarray:
        pumping = pump * x[2] * (15 * (1 - x[0]) - x[2] ** 2 / 2)
        torque = np.where(x[0] > 0.85, -stiffness * (x[1] + 0.2 * x[2]), pumping)
        return torque.clip(-limit, limit)[None]

    return Rule(rule)


def track_targets(gain: float, damping: float, ahead: float) -> Rule:
    """DMSD: a PD controller, with the share `ahead` of the force that holds the target."""
    holding = np.array([[2, -1], [-1, 2]]) / 15
    return Rule(
        lambda x: (gain * (x[4:] - x[:2]) - damping * x[2:4] + ahead * holding @ x[4:]).clip(-1, 1)
    )


@dataclass(frozen=True, eq=False)
class Case:
    """With `episodes`, the truth is their mean, and the evaluation takes the log's own starts."""

    name: str
    make: Any
    batch: Callable[[int], Batch]
    horizon: int
    policies: list[Rule]
    episodes: int | None = None
    fixed_starts: np.ndarray | None = None
    near: Sequence[Any] = ()  # further policies, which sample their actions

    @cache  # noqa: B019
    def played(self, policy: Any) -> Any:
        trial = Trial.of(self.make, self.episodes or STARTS, self.fixed_starts, self.horizon)
        return trial.play(policy, 0, keep=self.episodes is None)

    def truth(self, policy: Any) -> float:
        if policy in self.near:
            played = collect(self.make(), self.episodes * self.horizon, policy, deterministic=False)
            return float(played.episode_returns.mean())
        if self.horizon > 1:
            return float(self.played(policy).returns.mean())
        states = np.random.default_rng(0).normal(size=(self.episodes, 5))
        chances = self.make().expected_rewards(states)
        return float(chances[np.arange(len(states)), policy.predict(states)[0]].mean())

    def starts(self) -> np.ndarray | None:
        if self.episodes is not None:
            return None
        return np.array([path[0] for path in self.played(self.policies[0]).trajectories])


def of_task(task: Any, horizon: int, policies: list[Rule], episodes: int | None = None) -> Case:
    return Case(task.name, task.make, task.batch, horizon, policies, episodes)


def puddle_batch(seed: int) -> Batch:
    states = uniform_states([-0.3, -0.1], [1.3, 1.5], 2_500, seed=seed)
    return collect(gym.make(PUDDLE), states=states)


POLE_RULES = [
    (0.1, 0.5, 10, 2),
    (0, 0, 1, 0),
    (0, 0, 0, 1),
    (0, 0, 1, 0.01),
    (0, -1, 1, 0),
    (0, 1, 0, 0),
    (-1, -0.3, 3, 0.5),
    (0, 0, 1, -0.05),
]
CAR_RULES = [
    (0, 0),
    (0, -0.004),
    (0, 0.002),
    (0.005, -0.0025),
    (-0.01, 0.005),
    (-0.03, 0.012),
    (0, 1),
    (0, 0.005),
]
ARM_RULES = [
    (0, 0, 0, 0, -1, 0),
    (0, 0, 0, 0, 0, 1),
    (0, 0, 0, 0, -1, 0.5),
    (0, 2, 0, 0, -1, 0),
    (0, -2, 0, 0, -1, 0),
    (0, 0, 0, 1, -1, 0),
    (0, 0, 0, 0, 1, 0),
    (0, 0, 0, -1, -1, 1),
]
WALKS = [
    ((1, 1), 0.15),
    ((1, 1), 0.4),
    ((1, 1), None),
    ((0.9, 0.9), 0.25),
    ((0.1, 0.3), None),
    ((0.2, 1.2), None),
    ((0.45, 0.4), None),
    ((1.1, 0.8), 0.2),
]
# Random actions seldom pass y = 3, so the last two are far from the data.
PADDLES = [
    (5, 5, 0),
    (1, 2, 0),
    (2, 3, 1),
    (0.5, 1.5, 1),
    (2, 3, 2),
    (1, 2.5, 2),
    (2, 3, 3),
    (2, 3, 5),
]
ORDERS = [(6, 3), (5, 4), (8, 2), (10, 4), (15, 3), (20, 3), (20, 2), (38, 4)]
UPKEEP = [(8, 1), (14, 1), (24, 1), (35, 1), (12, 2), (20, 2), (30, 2), (45, 2)]
STEERING = [(1, 6), (1, 3), (1, 15), (0.7, 6), (0.5, 3), (0.3, 6), (0, 6), (1.4, 6)]
BLURS = [0, 0.2, 0.4, 0.6, 0.9, 1.5, 3, 9]
SWINGS = [(1, 10), (0.1, 10), (0.02, 8), (1, 10, 1.2), (1, 10, 0.7), (1, 2), (0, 0), (-1, 10)]
GAINS = [
    (2, 1.2, 1),
    (1, 0.7, 1),
    (0.4, 0.3, 1),
    (2, 1.2, 0.5),
    (2, 1.2, 0),
    (1, 0.7, 0),
    (0.5, 0.5, 0.5),
    (1, 1.5, 0.8),
]


def cases(folder: Path | None) -> dict[str, Case]:
    """DMSD needs the `folder` that holds its log. Each of its batches is a fifth of that."""
    poles = [threshold(weights, 0, 1, 0) for weights in POLE_RULES]
    cars = [threshold((tilt, 1), level, 2, 0) for tilt, level in CAR_RULES]
    car = replace(tasks.MOUNTAIN_CAR, name="MountainCar-v0, 20,000 steps, ε = 0.4", size=20_000)
    sensed = replace(tasks.NOISY_POLE, name="CartPole-v1, 5,000 steps, sensor noise")
    found = {
        "pole": of_task(tasks.CART_POLE, 200, poles),
        "car": of_task(car, 200, cars),
        "acrobot": of_task(tasks.ACROBOT, 200, [threshold(w, 0, 2, 0) for w in ARM_RULES]),
        "puddle": Case(
            "Puddle world, 10,000 sampled transitions",
            PUDDLE,
            puddle_batch,
            25,
            [walk_to(*walk) for walk in WALKS],
            fixed_starts=uniform_states([0.25, 0.55], [0.37, 0.67], STARTS),
        ),
        "chicken": of_task(tasks.WET_CHICKEN, 100, [paddle(*p) for p in PADDLES], 500),
        "inventory": of_task(tasks.INVENTORY, 100, [restock(*o) for o in ORDERS], 500),
        "bandit": of_task(tasks.BANDIT, 1, [guess_arm(b, i) for i, b in enumerate(BLURS)], 200_000),
        "machine": of_task(tasks.UNTUNED_TASKS[1], 100, [maintain(*u) for u in UPKEEP], 500),
        "puck": of_task(tasks.UNTUNED_TASKS[0], 100, [steer_puck(*s) for s in STEERING], 500),
        "junk": of_task(tasks.JUNK_POLE, 200, poles, 300),
        "sensors": of_task(sensed, 200, poles, 300),
        "pendulum": of_task(CONTINUOUS["pendulum"], 200, [swing(*s) for s in SWINGS]),
    }
    for name, rule, actions in ("chicken", paddle(2, 3, 2), 5), ("inventory", restock(20, 3), 6):
        found[name] = replace(found[name], near=blends(rule, actions))
    if folder is not None:
        dmsd = CONTINUOUS["dmsd"]
        found["dmsd"] = Case(
            "NeoRL-2 DMSD, 20,000 steps",
            dmsd.make,
            lambda seed: dmsd.batch(0, folder).split(5)[seed % 5],
            100,
            [track_targets(*gains) for gains in GAINS],
            500,
        )
    return found
