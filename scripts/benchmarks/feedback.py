"""Feedback proofs: how much they prove, how fast, and whether any rollout breaks one."""

import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from benchmarks.measuring import seconds, table
from minmax_agent import Batch, Lipschitz, MinMaxAgent, collect
from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.claims.horizon import return_range
from minmax_agent.planning.feedback import Feedback
from minmax_agent.runtime.digits import rounded_down
from minmax_envs.balance import Balance

SEEDS = range(100, 105)
Rows = Iterator[Sequence[object]]
Outcome = tuple[Floats, Floats, Flags]


class System(Protocol):
    def transition(self, states: Floats, actions: Ints) -> Outcome: ...


class Swaying:
    """Balance on a mast that sways: the state is (θ, z, w), and u is −1.5, 0 or 1.5.

    z′ = z + 0.2·(sin θ + 0.3·w + u), θ′ = θ + 0.2·z′, w′ = 0.7·w − 0.1·θ and ρ = cos θ. The
    Jacobian is affine in cos θ, so its norm is greatest where that is ±1.
    """

    start = np.array([0.3, 0.0, 0.0])

    def __init__(self) -> None:
        jacobians = [
            [[1 + 0.04 * c, 0.2, 0.012], [0.2 * c, 1, 0.06], [-0.1, 0, 0.7]] for c in (-1, 1)
        ]
        norm = np.linalg.norm(jacobians, 2, axis=(1, 2)).max()
        self.lipschitz = Lipschitz(dynamics=norm, reward=1.0, reward_range=(-1.0, 1.0))

    def transition(self, states: Floats, actions: Ints) -> Outcome:
        angles, rates, sways = states.T
        rates = rates + 0.2 * (np.sin(angles) + 0.3 * sways + 1.5 * (actions - 1))
        next_states = np.column_stack([angles + 0.2 * rates, rates, 0.7 * sways - 0.1 * angles])
        return next_states, np.cos(angles), np.zeros(len(states), dtype=bool)


class CartPole:
    """CartPole-v1's own step, from any states: position, velocity, angle and its rate."""

    def __init__(self) -> None:
        self._env = env = gym.make("CartPole-v1").unwrapped
        self.limits = np.array([env.x_threshold, np.inf, env.theta_threshold_radians, np.inf])

    def transition(self, states: Floats, actions: Ints) -> Outcome:
        env = CartPoleVectorEnv(len(states))
        env.reset(seed=0)
        env.state = states.T.copy()
        _, rewards, terminated, _, _ = env.step(actions)
        return env.state.T.copy(), rewards.astype(np.float64), terminated

    def lipschitz(self, angle: float, rate: float) -> Lipschitz:
        """Constants that are true while |θ| ≤ angle and |ω| ≤ rate, by the triangle inequality.

        With F = (±force + m·l·ω²·sin θ)/M and D = l·(4/3 − m·cos²θ/M), the accelerations are
        α = (g·sin θ − F·cos θ)/D for the pole and F − m·l·α·cos θ/M for the cart.
        """
        env, sine = self._env, np.sin(angle)
        lever, share = env.polemass_length / env.total_mass, env.masspole / env.total_mass
        push = env.force_mag / env.total_mass + lever * rate**2 * sine
        push_slopes = lever * np.array([rate**2, 2 * rate * sine])  # along θ and ω
        least = env.length * (4 / 3 - share)
        swing = (env.gravity * sine + push) / least
        turning = env.gravity + push * sine + swing * 2 * env.length * share * sine
        pole = (push_slopes + np.array([turning, 0])) / least
        cart = push_slopes + lever * (pole + np.array([swing * sine, 0]))
        slopes = env.tau * np.array([[0, 1, 0, 0], [0, 0, *cart], [0, 0, 0, 1], [0, 0, *pole]])
        return Lipschitz(
            dynamics=np.linalg.norm(np.eye(4) + slopes, 2),
            reward=0.0,
            reward_range=(1.0, 1.0),
            continues_in=(-self.limits, self.limits),
            slopes=slopes,
        )


def uniform_batch(
    system: System, reach: Sequence[float], actions: int, count: int, seed: int
) -> Batch:
    """Random actions at states drawn uniformly from −reach to reach."""
    rng = np.random.default_rng(seed)
    states = rng.uniform(-1, 1, (count, len(reach))) * reach
    chosen = rng.integers(actions, size=count)
    next_states, rewards, terminated = system.transition(states, chosen)
    return Batch(states, chosen, rewards, next_states, terminated)


def true_returns(system: System, agent: MinMaxAgent, starts: Floats) -> Floats:
    """(n,) what an agent with a horizon earns from (n, d) starts."""
    states, plan = starts, None
    totals, alive = np.zeros(len(starts)), np.ones(len(starts), dtype=bool)
    for step in range(agent.horizon or 0):
        actions, plan = agent.predict(states, plan)
        moved, rewards, terminated = system.transition(states, actions)
        totals += agent.gamma**step * rewards * alive
        alive &= ~terminated
        states = np.where(alive[:, None], moved, starts)
    return totals


def run() -> None:
    warm_up()
    table(
        "Feedback proofs over 100 steps, where no return exceeds 100",
        [
            "System",
            "Transitions",
            "Seed",
            "Cells",
            "Proved",
            "True return",
            "Fit, s",
            "predict, µs",
        ],
        unstable_rows(),
    )
    table(
        "CartPole-v1: survival for 500 steps",
        ["Batch", "Proved from every reset", "Share of the region", "Least of the true returns "
         "from there", "Fit, s", "predict, µs"],
        cartpole_rows(),
    )  # fmt: skip
    table(
        "Rollouts against the policy, on random systems",
        ["Systems", "Rollouts", "With a proof above the trivial floor", "Violations"],
        attack_rows(),
    )


def warm_up() -> None:
    """Compile the kernels, so that no row pays for it."""
    system = CartPole()
    batch = uniform_batch(system, (1, 1, 0.2, 1), 2, 5000, 0)
    fitted(batch, system.lipschitz(0.21, 1), 100, memory_budget=1e6)


def fitted(
    batch: Batch, lipschitz: Lipschitz, horizon: int, **options: float
) -> tuple[MinMaxAgent, float]:
    began = time.perf_counter()
    agent = MinMaxAgent(horizon, lipschitz, method="feedback", **options).fit(batch)
    return agent, time.perf_counter() - began


def predict_microseconds(agent: MinMaxAgent, start: Floats) -> float:
    _, plan = agent.predict(start)
    return 1e3 * seconds(lambda: [agent.predict(start, plan) for _ in range(1000)])


def unstable_rows() -> Rows:
    cases = [(Balance(), (1.5, 1.5), 10_000, seed) for seed in SEEDS]
    cases += [(Swaying(), (1, 1, 1), 100_000, seed) for seed in SEEDS[:2]]
    for system, reach, count, seed in cases:
        agent, took = fitted(uniform_batch(system, reach, 3, count, seed), system.lipschitz, 100)
        yield (
            type(system).__name__,
            count,
            seed,
            agent.fitted.planner.grid.size,
            rounded_down(agent.plan(system.start).lower),
            f"{true_returns(system, agent, system.start[None])[0]:.2f}",
            took,
            predict_microseconds(agent, system.start),
        )


def cartpole_rows() -> Rows:
    system, reach = CartPole(), (2.4, 2, 0.21, 2)
    batches = {
        f"{count:,} uniform states": uniform_batch(system, reach, 2, count, SEEDS[0])
        for count in (10_000, 1_000_000)
    }
    batches["200,000 random steps"] = collect(gym.make("CartPole-v1"), 200_000, seed=SEEDS[0])
    for name, batch in batches.items():
        rate = float(np.abs(batch.observations[:, 3]).max())
        agent, took = fitted(batch, system.lipschitz(0.21, rate), 500)
        planner = agent.fitted.planner
        starts = np.random.default_rng(0).uniform(planner.grid.low, planner.grid.high, (2000, 4))
        proved = planner.lower(starts) == 500
        yield (
            name,
            rounded_down(agent.lower_over(-0.05, 0.05)),
            f"{proved.mean():.0%}",
            true_returns(system, agent, starts[proved]).min() if proved.any() else "",
            took,
            predict_microseconds(agent, np.zeros(4)),
        )


def attack_rows(systems: int = 200, each: int = 500) -> Rows:
    sys.path.append(str(Path(__file__).parents[2]))  # the tests run a smaller version
    from tests.adversary import attacked_returns, awkward_starts, random_task, violations

    informative = broken = 0
    for seed in range(1000, 1000 + systems):
        task = random_task(seed, transitions=1500, memory_budget=4e6)
        problem, planner = task.problem, Feedback.fit(task.problem)
        starts = awkward_starts(planner.grid, each, np.random.default_rng(seed))
        lower = planner.lower(starts)
        broken += violations(lower, attacked_returns(task, planner, starts, planner.lower))
        floor, _ = return_range(problem.lipschitz, problem.horizon, problem.gamma)
        informative += int((lower > floor).sum())
    yield systems, systems * each, informative, broken
