"""The systems on which the feedback proofs are measured, each with true constants."""

from collections.abc import Sequence
from typing import Protocol

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from minmax_agent import Batch, Lipschitz, MinMaxAgent
from minmax_agent.arrays import Flags, Floats, Ints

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
