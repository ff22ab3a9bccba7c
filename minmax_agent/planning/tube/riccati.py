"""The linear-quadratic regulator over a finite horizon, with limits on the actions."""

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.runtime.compilation import inlined, kernel


def regulator(
    jacobians: Floats, hessians: Floats, gradients: Floats | None = None, room: Floats | None = None
) -> tuple[Floats, Floats]:
    """Minimise Σ_t g_t·z_t + ½·z_tᵀ·H_t·z_t, with z = (x, u) and x_{t+1} = J_t·z_t.

    J is (T, d, p), H (T, p, p) positive definite, and g (T, p). Returns u = k_t + K_t·x as k,
    (T, m), and K, (T, m, d). k lies in `room`, (2, T, m); an action at its limit has no gain.
    """
    steps, width, size = jacobians.shape
    if room is None:
        room = np.full((2, steps, size - width), [[[-np.inf]], [[np.inf]]])
    law = np.zeros((steps, size - width, width + 1))
    given = jacobians, hessians, np.zeros((steps, size)) if gradients is None else gradients, room
    _sweep(*map(np.ascontiguousarray, (*given, law)))
    law = np.nan_to_num(law, posinf=0, neginf=0)
    return law[..., -1], np.ascontiguousarray(law[..., :-1])


@kernel
def _sweep(
    jacobians: Floats, hessians: Floats, gradients: Floats, room: Floats, law: Floats
) -> None:
    """Each quadratic form keeps its linear term as a last column."""
    steps, width, size = jacobians.shape
    count = size - width
    value, carried = np.zeros((width, width + 1)), np.empty((width, size + 1))
    form, closed = np.empty((size, size + 1)), np.empty((size, width + 1))
    system, pinned = np.empty((count, size + 1)), np.empty(count)
    for t in range(steps - 1, -1, -1):
        for i in range(width):
            for j in range(size):
                carried[i, j] = 0.0
                for k in range(width):
                    carried[i, j] += value[i, k] * jacobians[t, k, j]
            carried[i, size] = value[i, width]
        for i in range(size):
            for j in range(size + 1):
                form[i, j] = hessians[t, i, j] if j < size else gradients[t, i]
                for k in range(width):
                    form[i, j] += jacobians[t, k, i] * carried[k, j]
        _limited_law(form[width:], room[0, t], room[1, t], law[t], system, pinned)
        for i in range(size):
            for j in range(width + 1):
                closed[i, j] = form[i, j if j < width else size]
                for k in range(count):
                    closed[i, j] += form[i, width + k] * law[t, k, j]
        for i in range(width):
            for j in range(width + 1):
                value[i, j] = closed[i, j]
                for k in range(count):
                    value[i, j] += law[t, k, i] * closed[width + k, j]
            for j in range(i):
                value[i, j] = value[j, i] = (value[i, j] + value[j, i]) / 2


@inlined
def _limited_law(
    form: Floats, low: Floats, high: Floats, law: Floats, system: Floats, pinned: Floats
) -> None:
    """An active-set solve for one step. `pinned` holds an action's limit, or NaN if it is free."""
    count, width = len(law), law.shape[1] - 1
    for i in range(count):
        pinned[i] = np.nan
    for _ in range(2 * count + 1):
        for i in range(count):
            for j in range(form.shape[1]):
                system[i, j] = form[i, j] if np.isnan(pinned[i]) else j == width + i
            if not np.isnan(pinned[i]):
                system[i, -1] = -pinned[i]
        _eliminate(system, width)
        settled = True
        for i in range(count):
            for j in range(width):
                law[i, j] = -system[i, j]
            law[i, width] = min(max(-system[i, -1], low[i]), high[i])
            if np.isnan(pinned[i]):
                if law[i, width] != -system[i, -1]:
                    pinned[i], settled = law[i, width], False
                continue
            slope = form[i, -1]
            for k in range(count):
                slope -= form[i, width + k] * system[k, -1]
            if (slope < 0 and pinned[i] < high[i]) or (slope > 0 and pinned[i] > low[i]):
                pinned[i], settled = np.nan, False
        if settled:
            return


@inlined
def _eliminate(system: Floats, first: int) -> None:
    """Gauss-Jordan on the square block that starts at column `first`."""
    for i in range(len(system)):
        pivot = system[i, first + i]
        for j in range(system.shape[1]):
            system[i, j] /= pivot
        for k in range(len(system)):
            factor = system[k, first + i] if k != i else 0.0
            for j in range(system.shape[1]):
                system[k, j] -= factor * system[i, j]
