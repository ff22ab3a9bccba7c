"""A smooth fit of one step, with gradients, on which trajectories are optimised. No proof.

Each function is a quadratic plus Σ_c w_c / (1 + ‖stretch·(z − c)‖²) over some logged inputs c. The
claimed curvature says which products appear, and how much each input is stretched.
"""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.runtime.compilation import inlined, kernel

CENTRES = 192  # more fit finer detail, and slow every step of the search
_ROWS = 5_000  # beyond which the centres, not the rows, limit the fit
_STRETCHES = (0.0, 0.3, 1.0, 3.0)  # tried on held-out rows, with each of the ridges
_RIDGES = (1e-12, 1e-8, 1e-4)


class Surrogate(NamedTuple):
    """k functions of p inputs, which span about ±1."""

    quadratic: Floats  # (k, p + 1, p + 1), of (z, 1); symmetric
    stretch: Floats  # (k, p)
    centres: Floats  # (p, c)
    weights: Floats  # (k, c)

    def values(self, points: Floats) -> Floats:
        return self.at(points, slopes=False)[0]

    def at(self, points: Floats, slopes: bool = True) -> tuple[Floats, Floats]:
        """Values (q, k) and, if asked for, gradients (q, k, p) at (q, p) points."""
        values = np.empty((len(points), len(self.weights)))
        gradients = np.empty((*values.shape, points.shape[1] * slopes))
        _evaluate_all(tuple(self), np.ascontiguousarray(points), values, gradients)
        return values, gradients

    def part(self, functions: slice) -> "Surrogate":
        quadratic, stretch, centres, weights = self
        return Surrogate(quadratic[functions], stretch[functions], centres, weights[functions])


def fit_surrogate(
    inputs: Floats, outputs: Floats, curvature: Floats, rng: np.random.Generator
) -> Surrogate:
    """Fit (n, k) outputs on (n, p) inputs, given (k, p, p) bounds on their second derivatives."""
    rows = rng.permutation(len(inputs))[:_ROWS]
    inputs, outputs, (functions, width, _) = inputs[rows], outputs[rows], curvature.shape
    count = min(CENTRES, len(rows) // 4)
    fit = Surrogate(
        np.zeros((functions, width + 1, width + 1)),
        np.zeros((functions, width)),
        np.zeros((width, CENTRES)),
        np.zeros((functions, CENTRES)),
    )
    fit.centres[:, :count] = inputs[:count].T
    extended = np.column_stack([inputs, np.ones(len(rows))])
    for i, bends in enumerate(curvature):
        first, second = np.nonzero(np.triu(np.pad(bends > 0, (0, 1), constant_values=True)))
        products, least = extended[:, first] * extended[:, second], np.inf
        shape = np.sqrt(bends.sum(axis=1) / (bends.sum() or 1.0))
        for stretch in _STRETCHES if bends.any() else _STRETCHES[:1]:
            bumps = _bumps(inputs * shape * stretch, count if stretch else 0)
            error, weights = _ridge(np.column_stack([products, bumps]), outputs[:, i])
            if error < 0.9 * least - 1e-7:  # a rougher fit must earn its place
                least, fit.stretch[i] = error, shape * stretch
                fit.quadratic[i, first, second] = weights[: len(first)]
                fit.weights[i, : bumps.shape[1]] = weights[len(first) :]
    return fit._replace(quadratic=(fit.quadratic + fit.quadratic.swapaxes(1, 2)) / 2)


def _bumps(points: Floats, count: int) -> Floats:
    squares = np.vecdot(points, points)
    bumps: Floats = 1 / (1 + squares[:, None] + squares[:count] - 2 * points @ points[:count].T)
    return bumps


def _ridge(features: Floats, targets: Floats) -> tuple[float, Floats]:
    """The least error on the last fifth of the rows, and that ridge's weights from all rows."""
    cut, identity = len(targets) - len(targets) // 5, len(targets) * np.eye(features.shape[1])
    known, held = features[:cut], features[cut:]
    gram, moments = known.T @ known, targets[:cut] @ known
    errors = [
        np.linalg.norm(held @ np.linalg.solve(gram + ridge * identity, moments) - targets[cut:])
        for ridge in _RIDGES
    ]
    gram += held.T @ held + _RIDGES[np.argmin(errors)] * identity
    weights = np.asarray(np.linalg.solve(gram, targets @ features), dtype=np.float64)
    return float(min(errors)) / (len(held) or 1) ** 0.5, weights


@kernel
def _evaluate_all(
    fit: tuple[Floats, ...], points: Floats, values: Floats, gradients: Floats
) -> None:
    bumps = np.empty(fit[2].shape[1])
    for q in range(len(points)):
        for i in range(values.shape[1]):
            values[q, i] = _evaluate(fit, i, points[q], bumps)
            if gradients.size:
                _differentiate(fit, i, points[q], bumps, gradients[q, i])


@kernel
def follow_reference(
    fit: tuple[Floats, ...], reference: Floats, gains: Floats, low: Floats, high: Floats
) -> Floats:
    """(T, p) inputs under u = u_t + K_t·(x − x_t), where `reference` holds each (x_t, u_t).

    The first functions of `fit` are the next state. Inputs are clipped to (T, p) limits.
    """
    path, bumps, width = reference.copy(), np.empty(fit[2].shape[1]), gains.shape[2]
    for t in range(len(path)):
        for j in range(path.shape[1]):
            if j >= width:
                for i in range(width):
                    path[t, j] += gains[t, j - width, i] * (path[t, i] - reference[t, i])
            elif t:
                path[t, j] = _evaluate(fit, j, path[t - 1], bumps)
            path[t, j] = min(max(path[t, j], low[t, j]), high[t, j])
    return path


@inlined
def _evaluate(fit: tuple[Floats, ...], i: int, point: Floats, bumps: Floats) -> float:
    """Function i at a point. It leaves each centre's 1 / (1 + distance²) in `bumps`."""
    quadratic, stretch, centres, weights = fit[0][i], fit[1][i], fit[2], fit[3][i]
    width, bent = len(point), False
    value: float = quadratic[width, width]
    for j in range(width):
        row = 2 * quadratic[j, width]
        for k in range(width):
            row += quadratic[j, k] * point[k]
        value += row * point[j]
        if stretch[j] > 0:
            factor, place, coordinates = stretch[j] ** 2, point[j], centres[j]
            for c in range(len(bumps)):
                bumps[c] = (bumps[c] if bent else 1.0) + factor * (place - coordinates[c]) ** 2
            bent = True
    if bent:
        for c in range(len(bumps)):
            bumps[c] = 1 / bumps[c]
        for c in range(len(bumps)):
            value += weights[c] * bumps[c]
    return value


@inlined
def _differentiate(
    fit: tuple[Floats, ...], i: int, point: Floats, bumps: Floats, gradient: Floats
) -> None:
    quadratic, stretch, centres, weights = fit[0][i], fit[1][i], fit[2], fit[3][i]
    for j in range(len(point)):
        half = quadratic[j, len(point)]
        for k in range(len(point)):
            half += quadratic[j, k] * point[k]
        pull = 0.0
        if stretch[j] > 0:
            for c in range(len(bumps)):
                pull += weights[c] * bumps[c] ** 2 * (point[j] - centres[j, c])
        gradient[j] = 2 * (half - stretch[j] ** 2 * pull)
