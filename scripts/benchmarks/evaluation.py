"""Offline evaluation beside the truth: error, ranking, coverage and time of each method."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.stats import spearmanr
from sklearn.ensemble import ExtraTreesRegressor

from benchmarks import tasks
from benchmarks.measuring import table
from minmax_agent import Batch, MinMaxAgent, collect, evaluate_offline, uniform_states
from minmax_agent.evaluation.comparison.episodes import Trial
from minmax_agent.evaluation.dqn import DQNAgent
from minmax_envs.puddle_world import PuddleWorld

SEED = 7
EPISODES = 50
DQN_STEPS = 5_000
PUDDLE = "minmax_envs:minmax/PuddleWorld-v0"


class Rule:
    """A policy written for a stack of observations."""

    def __init__(self, rule: Callable[[np.ndarray], np.ndarray]) -> None:
        self.rule = rule

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return self.rule(np.asarray(observation).T).astype(int), None


def threshold(weights: tuple[float, ...], level: float, above: int, below: int) -> Rule:
    return Rule(lambda x: np.where(np.dot(weights, x) > level, above, below))


def walk_to(goal: tuple[float, float], detour: float | None = None) -> Rule:
    """Walk along the longer axis to `goal`; with a `detour`, pass the puddles at that height."""

    def rule(x: np.ndarray) -> np.ndarray:
        across, up = goal[0] - x[0], goal[1] - x[1]
        direct = np.where(abs(across) > abs(up), across < 0, 2 + (up < 0))
        if detour is None:
            return direct
        return np.where(x[0] < 0.7, np.where(x[1] > detour, 3, 0), np.where(up > 0.1, 2, direct))

    return Rule(rule)


@dataclass(frozen=True)
class Case:
    name: str
    env: str
    batch: Callable[[int], Batch]
    horizon: int
    rules: list[Rule]
    trees: int  # of fitted Q evaluation, which fits them again at every step of the horizon
    starts: Callable[[int], np.ndarray] | None = None

    def policies(self, batch: Batch, seed: int) -> list[Any]:
        learners = MinMaxAgent(seed=seed), DQNAgent(steps=DQN_STEPS, seed=seed)
        return [*self.rules, *(learner.fit(batch) for learner in learners)]

    def truth(self, policy: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The starts, and the true return from each."""
        starts = self.starts and self.starts(seed)
        played = Trial.of(self.env, EPISODES, starts, self.horizon).play(policy, seed, keep=True)
        return np.array([path[0] for path in played.trajectories]), played.returns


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
]
CAR_RULES = [
    (0, 0),
    (0, -0.004),
    (0, 0.002),
    (0.005, -0.0025),
    (-0.01, 0.005),
    (-0.03, 0.012),
    (0, 1),
]
ARM_RULES = [
    (0, 0, 0, 0, -1, 0),
    (0, 0, 0, 0, 0, 1),
    (0, 0, 0, 0, -1, 0.5),
    (0, 2, 0, 0, -1, 0),
    (0, -2, 0, 0, -1, 0),
    (0, 0, 0, 1, -1, 0),
    (0, 0, 0, 0, 1, 0),
]
WALKS = [
    ((1, 1), 0.15),
    ((1, 1), 0.4),
    ((1, 1), None),
    ((0.9, 0.9), 0.25),
    ((0.1, 0.3), None),
    ((0.2, 1.2), None),
    ((0.45, 0.4), None),
]
CASES = (
    Case(
        tasks.CART_POLE.name,
        "CartPole-v1",
        tasks.CART_POLE.batch,
        200,
        [threshold(weights, 0, 1, 0) for weights in POLE_RULES],
        10,
    ),
    Case(
        "MountainCar-v0, 20,000 steps, ε = 0.4",
        "MountainCar-v0",
        replace(tasks.MOUNTAIN_CAR, size=20_000).batch,
        200,
        [threshold((tilt, 1), level, 2, 0) for tilt, level in CAR_RULES],
        10,
    ),
    Case(
        tasks.ACROBOT.name,
        "Acrobot-v1",
        tasks.ACROBOT.batch,
        200,
        [threshold(weights, 0, 2, 0) for weights in ARM_RULES],
        10,
    ),
    Case(
        "Puddle world, 10,000 sampled transitions",
        PUDDLE,
        puddle_batch,
        25,
        [walk_to(*walk) for walk in WALKS],
        50,
        lambda seed: uniform_states([0.25, 0.55], [0.37, 0.67], EPISODES, seed=seed),
    ),
)


def accuracy(case: Case, batch: Batch, policies: list[Any], truths: list) -> Iterator[tuple]:
    true = np.array([returns.mean() for _, returns in truths])
    for method in ("local-model", "monte-carlo", "fqe"):
        options = {"regressor": ExtraTreesRegressor(case.trees)} if method == "fqe" else {}
        evaluate = partial(evaluate_offline, horizon=case.horizon, method=method, **options)
        evaluate(policies[0], batch[:500], horizon=2)  # compiles
        began = time.perf_counter()
        found = [
            evaluate(p, batch, starts) for p, (starts, _) in zip(policies, truths, strict=True)
        ]
        seconds = (time.perf_counter() - began) / len(policies)
        estimates = np.array([each.estimate for each in found])
        low, high = np.array([each.interval for each in found]).T
        errors, near = np.abs(estimates - true), np.array([each.supported for each in found])
        yield (
            f"fqe, {case.trees} trees" if options else method,
            errors.mean(),
            f"{(errors / np.abs(true))[near].max(initial=0):.2%} of {near.sum()}",
            spearmanr(estimates, true).statistic,
            f"{((low <= true) & (true <= high)).sum()} of {len(true)}",
            np.median(high - low),
            seconds,
        )


def proofs(case: Case, batch: Batch, policies: list[Any], starts: np.ndarray) -> Iterator[tuple]:
    lipschitz = PuddleWorld().lipschitz
    planner = MinMaxAgent(case.horizon, lipschitz).fit(batch)
    named = {"CGRL's plans": planner, "A detour's table": policies[0], "DQN's table": policies[-1]}
    for name, policy in named.items():
        found = evaluate_offline(policy, batch, starts, horizon=case.horizon, lipschitz=lipschitz)
        true = case.truth(found.table or policy, SEED)[1]
        wrong = (true < found.per_start.lower) | (true > found.per_start.upper)
        yield name, found.lower, true.mean(), found.upper, f"{wrong.sum()} of {len(true)}"


def run() -> None:
    header = [
        "Method",
        "Mean absolute error",
        "Greatest error, supported policies",
        "Rank correlation",
        "Interval covers",
        "Its median width",
        "Seconds a policy",
    ]
    for case in CASES:
        batch = case.batch(SEED)
        policies = case.policies(batch, SEED)
        truths = [case.truth(policy, SEED) for policy in policies]
        returns = ", ".join(f"{true:.0f}" for true in sorted(each.mean() for _, each in truths))
        title = f"{case.name}, T = {case.horizon}; true returns {returns}"
        table(title, header, accuracy(case, batch, policies, truths))
    table(
        f"Proofs: {case.name}",
        ["Policy", "Lower (proved)", "True return", "Upper (proved)", "Starts violated"],
        proofs(case, batch, policies, truths[0][0]),
    )
