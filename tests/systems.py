"""Random nonlinear systems whose constants, and so whose true returns, are known."""

import itertools

import numpy as np

from minmax_agent import Batch, Lipschitz


class RandomSystem:
    """f = b + A·(x + sin(2·Q·x)/2)/2 and ρ = c + reward·sin(w·x + φ), for each action.

    Q is orthogonal, ‖A‖ = dynamics and ‖w‖ = 1, so the constants are true by the chain rule.
    """

    def __init__(self, seed, width=2, actions=2, dynamics=1.0, reward=2.0):
        self.rng = rng = np.random.default_rng(seed)
        self.width, self.actions = width, actions
        self.dynamics, self.reward = dynamics, reward
        maps = rng.normal(size=(actions, width, width))
        self.maps = dynamics * maps / np.linalg.norm(maps, 2, axis=(1, 2))[:, None, None]
        self.turns = np.linalg.qr(rng.normal(size=(actions, width, width)))[0]
        self.shifts = rng.uniform(-0.3, 0.3, (actions, width))
        weights = rng.normal(size=(actions, width))
        self.weights = weights / np.linalg.norm(weights, axis=1, keepdims=True)
        self.phases, self.bonuses = rng.uniform(-1, 1, (2, actions))

    def lipschitz(self, **claims):
        return Lipschitz(self.dynamics, self.reward, **claims)

    @property
    def reward_range(self):
        return -1 - self.reward, 1 + self.reward

    def transition(self, states, actions):
        """Next states (n, d) and rewards (n,) of (n, d) states and (n,) actions."""
        turned = np.einsum("nij,nj->ni", self.turns[actions], states)
        bent = (states + np.sin(2 * turned) / 2) / 2
        next_states = self.shifts[actions] + np.einsum("nij,nj->ni", self.maps[actions], bent)
        angles = (self.weights[actions] * states).sum(axis=1) + self.phases[actions]
        return next_states, self.bonuses[actions] + self.reward * np.sin(angles)

    def states(self, count):
        return self.rng.uniform(-1, 1, (count, self.width))

    def errors(self, count, size):
        """(count, d) vectors of length exactly `size`, the worst that a claim allows."""
        directions = self.rng.normal(size=(count, self.width))
        return size * directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def batch(self, count, state_error=0.0, reward_error=0.0):
        """Uniform states on [−1, 1]^d with the actions in turn, logged with the given errors."""
        states, actions = self.states(count), np.arange(count) % self.actions
        next_states, rewards = self.transition(states, actions)
        return Batch(
            states + self.errors(count, state_error),
            actions,
            rewards + reward_error * self.rng.choice([-1, 1], count),
            next_states + self.errors(count, state_error),
        )

    def true_return(self, start, actions, gamma=1.0):
        state, total = np.array([start], dtype=float), 0.0
        for step, action in enumerate(actions):
            state, reward = self.transition(state, np.array([action]))
            total += gamma**step * reward[0]
        return total

    def sequences(self, horizon):
        return list(itertools.product(range(self.actions), repeat=horizon))

    def played_returns(self, agent, starts, steps, gamma=1.0, state_error=0.0):
        """(n,) returns of `agent.predict` from (n, d) starts, with disturbances of that size."""
        states, plan, totals = starts, None, np.zeros(len(starts))
        for step in range(steps):
            actions, plan = agent.predict(states, plan)
            states, rewards = self.transition(states, actions)
            states = states + self.errors(len(states), state_error)
            totals += gamma**step * rewards
        return totals
