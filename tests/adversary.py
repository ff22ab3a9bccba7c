"""Random tasks with every kind of claim, and rollouts that try to break a feedback proof."""

from typing import NamedTuple

import numpy as np

from minmax_agent import Batch, Lipschitz
from minmax_agent.arguments import FLOAT32
from minmax_agent.planning.protocol import Problem
from tests.systems import RandomSystem

_TRIES = 6  # disturbances compared at each step


class Task(NamedTuple):
    """A `RandomSystem` seen in other units: the user's states are its states times `scale`."""

    system: RandomSystem
    scale: np.ndarray
    problem: Problem

    def transition(self, states, actions):
        next_states, rewards = self.system.transition(states / self.scale, actions)
        return next_states * self.scale, rewards


def true_slopes(system):
    """The Jacobian is A/2 + Σ_k A[:, k]·Q[k, :]·cos(…)/2, and each cosine lies in [−1, 1]."""
    fixed = np.abs(system.maps / 2 - np.eye(system.width))
    return (fixed + np.abs(system.maps) @ np.abs(system.turns) / 2).max(axis=0)


def true_curvatures(system, scale):
    """The Hessians are −Σ_k A[i, k]·Q[k]ᵀ·Q[k]·sin(…) for f_i, and −reward·wᵀ·w·sin(…) for ρ."""
    turns, weights = np.abs(system.turns), np.abs(system.weights)
    bends = np.einsum("uik,ukj,ukl->uijl", np.abs(system.maps), turns, turns).max(axis=0)
    of_reward = system.reward * (weights[:, :, None] * weights[:, None]).max(axis=0)
    areas = scale[:, None] * scale
    return {
        "curvature": bends * scale[:, None, None] / areas,
        "reward_curvature": of_reward / areas,
    }


def random_task(seed, transitions=400, memory_budget=6e5, noisy=False):
    rng = np.random.default_rng([seed, 1])
    width, actions = rng.choice([1, 2, 2, 3]), rng.integers(1, 4)
    system = RandomSystem(seed, width, actions, rng.uniform(0.3, 1.5), rng.uniform(0, 2))
    scale = 10 ** rng.uniform(-2, 2, width) if rng.random() < 0.5 else np.ones(width)
    state_error, reward_error = rng.choice([0, 0.01, 0.04]), rng.choice([0, 0.05])
    survival = rng.random() < 0.2  # every step pays the same, so an invariant set may be found
    if survival:
        system.reward, system.bonuses[:], reward_error = 0.0, 0.5, 0.0
    claims = {"scale": scale, "state_error": state_error, "reward_error": reward_error}
    if rng.random() < 0.7:
        claims["reward_range"] = np.add(system.reward_range, (-reward_error, reward_error))
    if survival or rng.random() < 0.5:
        claims["slopes"] = true_slopes(system) * scale[:, None] / scale

    states, chosen = system.states(transitions), np.arange(transitions) % actions
    next_states, rewards = system.transition(states, chosen)
    if noisy:
        noise = np.append(0.05, rng.choice([0, 1e-4, 0.02, 0.1], width - 1))
        claims |= {"noise": noise * scale, "noise_tolerance": rng.choice([0, 0.1])}
        next_states += noise * rng.standard_normal(next_states.shape)
    ended = np.zeros(transitions, dtype=bool)
    if survival or rng.random() < 0.3:
        low, high = -rng.uniform(0.3, 1.2, width), rng.choice([0.4, 0.9, np.inf], width)
        claims["continues_in"] = (low * scale, high * scale)
        ended = ((next_states < low) | (next_states > high)).any(axis=1)
        next_states[ended & (rng.random(transitions) < 0.5)] = np.nan
    dtype = rng.choice([np.float64, np.float32])
    batch = Batch(
        ((states + system.errors(transitions, state_error)) * scale).astype(dtype),
        chosen,
        (rewards + reward_error * rng.choice([-1, 1], transitions)).astype(dtype),
        ((next_states + system.errors(transitions, state_error)) * scale).astype(dtype),
        ended,
    )
    options = {"memory_budget": memory_budget}
    if rng.random() < 0.3:
        options["region"] = [(side * rng.uniform(0.5, 1.3) * scale).tolist() for side in (-1, 1)]
    timings = [(1, 1), (3, 1), (20, 1), (20, 0.9), (5, 0), (None, 0), (None, 0.8), (400, 1)]
    horizon, gamma = timings[rng.integers(len(timings))]
    claims |= {"dynamics": system.dynamics, "reward": system.reward}
    if rng.random() < 0.35:
        claims |= true_curvatures(system, scale)
        if not survival and rng.random() < 0.5:
            del claims["dynamics"], claims["reward"]
    lipschitz = Lipschitz(**claims)
    return Task(system, scale, Problem(batch, horizon, float(gamma), lipschitz, 0, options))


def awkward_starts(grid, count, rng):
    """States in and around the region; half their coordinates on an edge, or one float off it."""
    margin = (grid.high - grid.low) / 10
    starts = rng.uniform(grid.low - margin, grid.high + margin, (count, len(margin)))
    edges = np.column_stack([rng.choice(axis, count) for axis in grid.edges])
    edges = np.nextafter(edges, edges + rng.choice([-1, 0, 1], edges.shape))
    return np.where(rng.random(starts.shape) < 0.5, edges, starts)


def attacked_returns(task, planner, starts, proved, sign=1):
    """(n,) returns from the observations `starts`, under errors that are chosen against the policy.

    The true start is as far from its observation as the claims allow. Each disturbance, with the
    error of the next observation, is the one of a few that most lowers sign × `proved`. Half the
    episodes are observed in float32 after the start, if the proof covers that.

    An endless return is cut off where the discount falls below 1e-12.
    """
    problem, count = task.problem, len(starts)
    horizon, gamma, lipschitz = problem.horizon, problem.gamma, problem.lipschitz
    low, high = lipschitz.continues_in or (-np.inf, np.inf)
    totals, alive = np.zeros(count), np.ones(count, dtype=bool)
    rounded = (np.arange(count) % 2 * (planner.precision >= FLOAT32))[:, None]

    def errors():
        return (
            task.system.errors(_TRIES * count, lipschitz.state_error).reshape(_TRIES, count, -1)
            * task.scale
        )

    seen, states = starts, starts + errors()[0]
    for step in range(horizon or (int(np.log(1e-12) / np.log(gamma)) + 1 if gamma else 1)):
        left = None if horizon is None else np.full(count, horizon - step)
        states, rewards = task.transition(states, planner.act(seen, left))
        totals += gamma**step * (rewards - sign * lipschitz.reward_error) * alive
        if lipschitz.noise:
            states = states + lipschitz.noise * task.system.rng.standard_normal(states.shape)
        seen = states
        if lipschitz.state_error:
            pushes = errors()
            tries = states + pushes
            # An observation errs along the push, against it, or anyhow.
            sights = tries + np.concatenate([pushes[:2], -pushes[2:4], errors()[4:]])
            worth = sign * proved(sights.reshape(_TRIES * count, -1)).reshape(_TRIES, count)
            states, seen = (
                each[worth.argmin(axis=0), np.arange(count)] for each in (tries, sights)
            )
        alive &= ((low <= states) & (states <= high)).all(axis=1)
        with np.errstate(over="ignore"):
            seen = np.where(rounded & (np.abs(seen) < 1e30), seen.astype(np.float32), seen)
        states, seen = (np.where(alive[:, None], each, starts) for each in (states, seen))
    return totals


def violations(lower, returns):
    return int((~(lower <= returns + 1e-9 * (1 + np.abs(returns)))).sum())
