"""Random systems that bend exactly as hard as is claimed, and an adversary that plays them.

Each function is affine, plus a wave that the batch shows, plus a wave that is 0 at every logged
input. The adversary sets the hidden wave's sign, and every error, anew at each step.

    python -m tests.bending 200    # so many systems, 500 roll-outs each
"""

import sys
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from minmax_agent import Batch, Lipschitz, MinMaxAgent

HORIZON = 25


def line(growth=1.0, edge=np.inf):
    """x′ = growth·x + u and ρ = x, for |u| ≤ 1."""
    states, actions = np.random.default_rng(0).uniform(-1, 1, (2, 200, 1))
    following = growth * states + actions
    ended = np.abs(following[:, 0]) > edge
    return Batch(states, actions, states[:, 0], following, ended, action_space=Box(-1, 1, (1,)))


def wave(phases):
    """0 at each whole number, with a second derivative of ±1 in between."""
    part = phases % 1
    return part * (1 - part) / 2 * np.where(phases % 2 < 1, 1, -1)


class Bending:
    """Its d + 1 functions are the next state and the reward. The claims hold within ±1."""

    def __init__(self, seed, understated=1.0):
        rng = self.rng = np.random.default_rng(seed)
        d = self.width = rng.choice([1, 1, 2, 2, 3, 4, 6])
        self.finite = rng.random() < 0.25
        p = d + (0 if self.finite else rng.integers(1, 4))
        self.linear = np.eye(d + 1, p) * (np.arange(d + 1) < d)[:, None] * rng.uniform(0.8, 1.03)
        self.linear += rng.normal(size=(d + 1, p)) * np.where(np.arange(p) < d, 0.1 / d**0.5, 0.1)
        self.pushes = rng.normal(size=(3, d + 1)) * 0.05 * self.finite
        self.bowl = rng.random(p) * (rng.random(p) < 1 / p) * 0.3
        self.spacing = 1 / rng.integers(2, 6)
        size = 10 ** rng.uniform(-2, -0.3) / p
        self.shown = rng.normal(size=(d + 1, p)) * (rng.random((d + 1, p)) < 2 / p)
        self.hidden = np.eye(p)[rng.integers(p, size=d + 1)]
        self.hidden -= np.eye(p)[rng.integers(p, size=d + 1)] * (rng.random() < 0.3)
        self.heights = size * rng.choice([(1, 0), (0, 1), (0, 1), (1, 1), (0, 0)])
        self.errors = 10 ** rng.uniform(-4, -2.5, 2) * rng.integers(2, size=2)
        self.scale = rng.uniform(0.5, 2, d)
        self.gamma = rng.choice([1, 1, 0.9])
        self.edge = rng.choice([np.inf, np.inf, rng.uniform(0.4, 1)])
        self.start = rng.uniform(-0.3, 0.3, d)
        self.spread = rng.choice([0, 0, 0.01, 0.1])

        claimed = self.heights * (1, understated)  # the batch cannot refute the second
        bends = sum(
            height * np.abs(rates[:, :, None] * rates[:, None])
            for height, rates in zip(claimed, (self.shown, self.hidden), strict=True)
        )
        bends[-1] += np.diag(2 * self.bowl)
        self.worst = np.abs(self.linear[-1]).sum() + self.bowl.sum() + 2
        self.lipschitz = Lipschitz(
            curvature=bends[:-1],
            reward_curvature=bends[-1],
            holds_in=(-1, 1),
            continues_in=(-self.edge, self.edge) if self.edge < np.inf else None,
            reward_range=(-self.worst, self.worst),
            scale=self.scale,
            state_error=self.errors[0],
            reward_error=self.errors[1],
        )

    def outputs(self, inputs, labels, signs=0):
        shown = self.heights[0] * wave(inputs @ self.shown.T + 0.3)
        hidden = self.heights[1] * self.spacing**2 * wave(inputs @ self.hidden.T / self.spacing)
        outputs = inputs @ self.linear.T + self.pushes[labels] + shown + signs * np.abs(hidden)
        outputs[:, -1] += 1 - inputs**2 @ self.bowl
        return outputs

    def error(self, directions):
        """The errors in a state that go furthest along (n, d) directions."""
        scaled = directions * self.scale
        lengths = np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-300
        return self.errors[0] * self.scale * scaled / lengths

    def batch(self, count=1_000):
        rng, d = self.rng, self.width
        inputs = rng.uniform(-1, 1, (count, self.linear.shape[1]))
        if self.heights[1]:
            inputs = np.round(inputs / self.spacing) * self.spacing
        labels = rng.integers(3, size=count)
        outputs = self.outputs(inputs, labels)
        # Errors at their bound: each its own way, or all one way, which no average removes.
        shape = count if rng.random() < 0.5 else 1, d
        states = inputs[:, :d] + self.error(rng.normal(size=shape))
        following = outputs[:, :-1] + self.error(rng.normal(size=shape))
        ended = (np.abs(following) > self.edge).any(axis=1)
        following += self.error(rng.normal(size=shape)) * (self.edge == np.inf)
        rewards = outputs[:, -1] + self.errors[1] * rng.choice([-1, 1], shape[0])
        if self.finite:
            return Batch(states, labels, rewards, following, ended)
        space = Box(-1, 1, (inputs.shape[1] - d,))
        return Batch(states, inputs[:, d:], rewards, following, ended, action_space=space)

    def aims(self, policy, count):
        """(T + 1, n, p + 1) what each roll-out gains from the state, the action and the reward.

        A third aim at a low return, a third at a high one, and the rest at the tube's edge.
        """
        rng, d, p = self.rng, self.width, self.linear.shape[1]
        aims = np.zeros((HORIZON + 1, count, p + 1))
        signs = np.resize([-1.0, 1.0, 0.0], count)
        steps, axes = rng.integers(1, HORIZON + 1, count), rng.integers(d, size=count)
        aims[steps, np.arange(count), axes] = (signs == 0) * rng.choice([-1, 1], count)
        for t in reversed(range(HORIZON)):
            point = np.append(policy.states[t], policy.actions[t])[:p]
            aims[t, :, -1] = signs * self.gamma**t
            aims[t, :, :p] += aims[t + 1, :, :d] @ self.linear[:-1]
            aims[t, :, :p] += np.outer(aims[t, :, -1], self.linear[-1] - 2 * self.bowl * point)
            aims[t, :, :d] += aims[t, :, d:p] @ policy.gains[t]
        return aims

    def roll_out(self, tube, count):
        """The (n,) returns, and whether each path left the tube. All is seen as float32."""
        rng, d, policy = self.rng, self.width, tube.policy
        aims = self.aims(policy, count)
        aims *= np.where(rng.random(aims.shape) < np.linspace(0, 0.3, count)[:, None], -1, 1)
        states = self.start + self.spread * np.sign(aims[0, :, :d]) + self.error(aims[0, :, :d])
        returns, going, escaped = np.zeros(count), np.ones(count, bool), np.zeros(count, bool)
        for t in range(HORIZON):
            escaped |= going & ((states < tube.low[t]) | (states > tube.high[t])).any(axis=1)
            seen = states + self.error(aims[t, :, d:-1] @ policy.gains[t])
            choices = policy.act(t, seen.astype(np.float32))
            inputs = states if self.finite else np.hstack([states, choices.astype(np.float32)])
            signs = np.sign(np.column_stack([aims[t + 1, :, :d], aims[t, :, -1]]))
            outputs = self.outputs(inputs, choices if self.finite else 0, signs)
            rewards = outputs[:, -1] + self.errors[1] * signs[:, -1]
            outside = (np.abs(states) > 1).any(axis=1)
            returns += going * self.gamma**t * np.where(outside, self.worst * signs[:, -1], rewards)
            states = np.clip(outputs[:, :-1] + self.error(aims[t + 1, :, :d]), -9, 9)
            going &= (np.abs(states) <= self.edge).all(axis=1)
        return returns, escaped


class Outcome(NamedTuple):
    violations: int
    held: bool
    reach: float  # the share of the proved interval that the returns span


def attack(seed, count=500, understated=1.0):
    system = Bending(seed, understated)
    region = system.start - system.spread, system.start + system.spread
    agent = MinMaxAgent(HORIZON, system.lipschitz, method="tube", gamma=system.gamma, region=region)
    tube = agent.fit(system.batch()).fitted.planner.kept[0]
    returns, escaped = system.roll_out(tube, count)
    wrong = escaped | (returns < tube.lower) | (returns > tube.upper)
    return Outcome(int(wrong.sum()), not tube.lost, np.ptp(returns) / (tube.upper - tube.lower))


if __name__ == "__main__":
    outcomes = [attack(seed) for seed in range(1_000, 1_000 + int(sys.argv[1]))]
    reaches = [outcome.reach for outcome in outcomes if outcome.held]
    print(
        f"{sum(outcome.violations for outcome in outcomes)} violations in "
        f"{500 * len(outcomes):,} roll-outs. {len(reaches)} tubes were held to the end; returns "
        f"spanned a median {np.median(reaches):.1%} of their intervals, at most {max(reaches):.2%}."
    )
