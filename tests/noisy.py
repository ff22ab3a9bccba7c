"""Small noisy systems, whose expected return under any policy can be computed by quadrature."""

import numpy as np
from scipy.special import ndtr

from minmax_agent import Batch, Lipschitz
from minmax_agent.planning.feedback import Feedback
from minmax_agent.planning.protocol import Problem

_NODES = np.linspace(-4, 4, 801)


class NoisyLine:
    """y = a·x + b_u + c·sin(2x + φ) + noise and ρ = ±x clipped to [−3, 3], for two actions.

    The reward is linear wherever states go, so any error in the mean next state shows in the
    return. With `flat`, a = c = 0: the claims then allow no bias that could hide a short radius.
    """

    def __init__(self, seed, flat=False):
        self.rng = rng = np.random.default_rng([seed, 7])
        self.gain, self.bend = (0.0, 0.0) if flat else rng.uniform([0.1, 0], [0.7, 0.1])
        self.shifts, self.phase = rng.uniform(-0.2, 0.2, 2), rng.uniform(0, 6)
        self.sigma, self.sign = rng.uniform(0.08, 0.2), rng.choice([-1, 1])

    def mean(self, states, actions):
        return (
            self.gain * states + self.shifts[actions] + self.bend * np.sin(2 * states + self.phase)
        )

    def reward(self, states):
        return self.sign * np.clip(states, -3, 3)

    def claims(self, kind, **more):
        known = {
            "dynamics": self.gain + 2 * self.bend,
            "slopes": [[1 - self.gain + 2 * self.bend]],
            "curvature": [[[4 * self.bend]]],
        }
        shared = {"reward_curvature": [[0]], "holds_in": (-3, 3), "reward_range": (-3, 3)}
        return Lipschitz(**{kind: known[kind], "noise": self.sigma} | shared | more)

    def batch(self, count, trajectory, limit=np.inf):
        """Uniform states, or one path whose actions chase the last noise. It ends past `limit`."""
        noise = self.sigma * self.rng.standard_normal(count)
        states, actions = self.rng.uniform(-1, 1, count), np.arange(count) % 2
        if trajectory:
            actions[2:] = noise[1:-1] > 0
            for k in range(count - 1):
                moved = self.mean(states[k], actions[k]) + noise[k]
                states[k + 1] = moved if abs(moved) <= limit else states[k + 1] * limit
        moved = self.mean(states, actions) + noise
        ended = np.abs(moved) > limit
        moved[ended] = np.nan
        return Batch(states[:, None], actions, self.reward(states), moved[:, None], ended)

    def expected(self, planner, starts, steps, gamma=1.0, limit=np.inf, endless=False):
        """The (n,) expected returns from (n,) starts, and the chances of no end."""
        edges = np.clip(np.concatenate([[-9], (_NODES[1:] + _NODES[:-1]) / 2, [9]]), -limit, limit)
        states = np.concatenate([_NODES, starts])
        near = np.flatnonzero((np.diff(edges) > 0) & (np.abs(_NODES) < 2.5))
        rows = np.append(near, len(_NODES) + np.arange(len(starts)))
        states, cuts = states[rows], edges[near[0] : near[-1] + 2]
        moves = [np.diff(ndtr((cuts - self.mean(states, u)[:, None]) / self.sigma)) for u in (0, 1)]
        found = np.column_stack([np.zeros(len(states)), np.ones(len(states))])
        for left in range(1, steps + 1):
            actions = planner.act(states[:, None], None if endless else np.full(len(states), left))
            found = np.where(actions[:, None], *(m @ found[: len(near)] for m in moves[::-1]))
            found[:, 0] = self.reward(states) + gamma * found[:, 0]
        return found[len(near) :].T


def bound_fails(seed, confidence, flat=None):
    """Whether a fresh batch proves more than its policy earns from a start, and the least gap."""
    flat = seed % 4 < 2 if flat is None else flat
    system, steps = NoisyLine(seed, flat), 2 if flat else 5
    kinds = ("dynamics", "curvature") if flat else ("dynamics", "slopes", "curvature")
    claims = system.claims(kinds[seed // 4 % len(kinds)])
    batch = system.batch(60 if flat else 600, trajectory=seed % 2)
    options = {"region": (-1.5, 1.5)}
    planner = Feedback.fit(Problem(batch, steps, 1.0, claims, 0, options, confidence=confidence))
    starts = np.linspace(-0.4, 0.4, 9)
    gaps = system.expected(planner, starts, steps)[0] - planner.lower(starts[:, None])
    return bool(gaps.min() < 0), float(gaps.min())
