"""The best nominal trajectory on the surrogate, by iterative LQR from many first guesses.

A path is (T, p): each step's state and action, in the sketch's units. Its cost is

    Σ_t γ^t·(−reward + caution·max(rarity, 0)²) + _WALL·(distance beyond the state's limits)².
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.planning.tube.density import Density
from minmax_agent.planning.tube.riccati import regulator
from minmax_agent.planning.tube.surrogate import Surrogate, follow_reference

WALL = 300.0  # stiffer walls are crossed less, and slow the descent
_EFFORT = 1e-3  # per squared action: less lets actions chatter, and more gives up reward
_GUESSES = 48
_HEATS = ((10, 8), (4, 15), (2, 30))  # how many paths go on, and for how many iterations


class Costs(NamedTuple):
    total: float
    jacobians: Floats  # (T, d, p)
    gradients: Floats  # (T, p)
    hessians: Floats  # (T, p, p), of the penalties alone


@dataclass(frozen=True)
class Task:
    """`limits` is (2, T, p). Actions keep to them, and states pay for leaving them."""

    surrogate: Surrogate
    density: Density
    discounts: Floats  # (T,)
    limits: Floats
    caution: float

    @property
    def width(self) -> int:
        return len(self.surrogate.weights) - 1

    def play(self, reference: Floats, gains: Floats) -> Floats:
        # States are clipped too, far outside their limits, lest the surrogate overflow.
        slack = 2.0 * (np.arange(reference.shape[1]) < self.width)
        low = np.maximum(self.limits[0] - slack, -1e4)
        high = np.minimum(self.limits[1] + slack, 1e4)
        return follow_reference(tuple(self.surrogate), reference, gains, low, high)

    def costs(self, path: Floats) -> Costs:
        (values, slopes), size = self.surrogate.at(path), path.shape[1]
        beyond = path - np.clip(path, *self.limits)
        effort = _EFFORT * self.discounts[:, None] * (np.arange(size) >= self.width)
        total = (WALL * beyond**2 + effort * path**2).sum() - self.discounts @ values[:, -1]
        gradients = 2 * (WALL * beyond + effort * path) - self.discounts[:, None] * slopes[:, -1]
        hessians = 2 * (WALL * (beyond != 0) + effort)[..., None] * np.eye(size)
        if self.caution:
            rarity, pulls, shares = self.density.rarity(path)
            rarity, weights = (
                np.maximum(rarity, 0),
                2 * self.caution * self.discounts * (rarity > 0),
            )
            total += weights @ rarity**2 / 2
            gradients += (weights * rarity)[:, None] * pulls
            bends = np.tensordot(shares * rarity[:, None], self.density.precisions, 1)
            hessians += weights[:, None, None] * (bends + pulls[:, None] * pulls[..., None])
        return Costs(float(total), slopes[:, :-1], gradients, hessians)

    def reward_hessians(self, path: Floats) -> Floats:
        """(T, p, p) the convex part of the second derivatives of −γ^t·reward."""
        size, reward = path.shape[1], self.surrogate.part(slice(-1, None))
        probes = path[:, None] + 1e-3 * np.eye(size + 1, size)
        slopes = reward.at(probes.reshape(-1, size))[1].reshape(probes.shape)
        sizes, axes = np.linalg.eigh((slopes[:, -1:] - slopes[:, :-1]) / 1e-3)
        sizes = self.discounts[:, None] * np.maximum(sizes, 0)
        convex: Floats = (axes * sizes[:, None]) @ axes.swapaxes(1, 2)
        return convex


def search(task: Task, start: Floats, hints: list[Floats], rng: np.random.Generator) -> Floats:
    """The best path found from a (d,) start, descending from `hints` and from random paths."""
    (steps, size), width = task.limits.shape[1:], task.width
    rest = np.tile(np.append(start, np.zeros(size - width)), (steps, 1))
    holding, guesses = steadying_gains(task.surrogate, rest), [(-np.inf, h) for h in hints]
    for guess in range(_GUESSES):
        # Random actions of every pace, with feedback for systems that would fall without it.
        knots = rng.normal(size=(int(2 * (steps / 2) ** rng.random()) + 1, size - width))
        times, reference = np.linspace(0, len(knots) - 1, steps), rest.copy()
        for j, column in enumerate(knots.T * (guess > 1) * 10 ** rng.uniform(-1, 0.5)):
            reference[:, width + j] = np.interp(times, np.arange(len(knots)), column)
        path = task.play(reference, holding * (guess % 2))
        guesses.append((task.costs(path).total, path))
    for kept, iterations in _HEATS:
        guesses.sort(key=lambda guess: guess[0])
        guesses = [descend(task, path, iterations) for _, path in guesses[:kept]]
    return min(guesses, key=lambda guess: guess[0])[1]


def refine(task: Task, path: Floats) -> Floats:
    """Descend, drawing the walls in by as much as the path crosses them (augmented Lagrangian)."""
    shifts = np.zeros(task.limits.shape)
    for _ in range(4):
        path = descend(replace(task, limits=task.limits + shifts), path, 30)[1]
        crossed = np.array([task.limits[0] - path, path - task.limits[1]])
        if crossed[:, 1:].max(initial=0.0) < 1e-3:
            break
        shifts = np.clip(np.abs(shifts) + crossed, 0, 0.1) * [[[1]], [[-1]]]
    return path


def descend(task: Task, path: Floats, iterations: int) -> tuple[float, Floats]:
    """A path from the same start, within the task's limits and locally better, and its cost."""
    width, damping = task.width, 0.03
    path = task.play(path, steadying_gains(task.surrogate, path))
    costs, identity = task.costs(path), task.discounts[:, None, None] * np.eye(path.shape[1])
    for iteration in range(iterations):
        if iteration % 4 == 0:
            bends = task.reward_hessians(path)
        hessians = costs.hessians + bends + damping * identity
        room = task.limits[..., width:] - path[:, width:]
        pushes, gains = regulator(costs.jacobians, hessians, costs.gradients, room)
        for stride in (1.0, 0.4, 0.1):
            trial = task.play(
                np.hstack([path[:, :width], path[:, width:] + stride * pushes]), gains
            )
            if (found := task.costs(trial)).total < costs.total:
                break
        else:
            if (damping := 10 * damping + 1e-3) > 1e5:
                break
            continue
        gain, path, costs = costs.total - found.total, trial, found
        if gain < 2e-6 * task.discounts.sum() and damping < _EFFORT:
            break
        damping *= 0.3 if stride == 1 else 1.5
    return costs.total, path


def steadying_gains(surrogate: Surrogate, path: Floats) -> Floats:
    """(T, m, d) gains that keep near `path`, with every coordinate and action weighed alike."""
    hessians = np.tile(np.eye(path.shape[1]), (len(path), 1, 1))
    return regulator(surrogate.at(path)[1][:, :-1], hessians)[1]
