"""What a bound on second derivatives proves about a logged function near a point.

If M bounds the second derivatives of f entry by entry, then with Δ_k = z_k − z,

    y_k = f(z) + ∇f(z)·Δ_k + R_k,        |R_k| ≤ R̄_k = ½·|Δ_k|ᵀ·M·|Δ_k|.

Any left inverse W of the matrix with rows (1, Δ_k) gives (f, ∇f)(z) = W·y ± |W|·R̄. Errors in the
log add to R̄, and the residual of W is paid for, so a poor W only widens the result.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.left_inverse import cheapest_inverses
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import Tree, build_tree
from minmax_agent.runtime.threads import run_chunks

ROUNDING = 2.0**-44  # relative; covers the float64 error of a sum of several hundred terms
UNKNOWN = 1e100  # the error where the rows prove nothing: finite, so that 0·error is 0
_ENTRIES = 500_000  # of the largest array for one chunk of points


class Enclosure(NamedTuple):
    """A proof about k functions of p inputs around a point z. More points add leading axes.

    |f(z) − value| ≤ value_error and |∇f(z) − gradient| ≤ gradient_error, entry by entry.
    """

    value: Floats  # (k,)
    gradient: Floats  # (k, p)
    value_error: Floats  # (k,)
    gradient_error: Floats  # (k, p)

    def error(self, curvature: Floats, radius: Floats) -> Floats:
        """(k,) bounds on |f(z + δ) − value − gradient·δ| for all |δ| ≤ `radius`, which is (p,)."""
        slopes = self.gradient_error + (curvature @ radius[..., None, :, None])[..., 0] / 2
        total: Floats = self.value_error + (slopes @ radius[..., None])[..., 0]
        return total


class Samples:
    """Logged values of k functions of p inputs, with bounds on their second derivatives.

    The bounds must hold on a convex set with all the true inputs and every point asked about.

    Args:
        inputs, outputs: (n, p) and (n, k), finite, with n ≥ 1.
        curvature: (k, p, p).
        input_error, output_error: (p,) and (k,) bounds on the error of each logged entry.
        slopes: (centre, radius), each (k, p): a claim that |∇f − centre| ≤ radius everywhere.
            The radius may be inf.
    """

    def __init__(
        self,
        inputs: Floats,
        outputs: Floats,
        curvature: Floats,
        input_error: ArrayLike = 0.0,
        output_error: ArrayLike = 0.0,
        slopes: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.inputs, self.outputs, self.curvature = inputs, outputs, curvature
        # Inside, inputs are in units of their spread: a power of two, so scaling rounds nothing.
        spread = np.ptp(inputs, axis=0)
        self._unit = unit = 2.0 ** np.ceil(np.log2(np.where(spread > 0, spread, 1.0)))
        self._columns = np.ascontiguousarray((inputs / unit).T)
        self._bends = curvature * unit * unit[:, None]
        self._blur = (input_error + ROUNDING * np.abs(inputs).max(axis=0)) / unit
        self._noise = output_error + ROUNDING * np.abs(outputs).max(axis=0)
        centre, radius = slopes or (np.zeros(curvature.shape[:2]), np.inf)
        self._slope = centre * unit
        self._slope_error = np.minimum(np.broadcast_to(radius, centre.shape) * unit, UNKNOWN)

    def enclose(self, points: Floats, neighbours: int | None = None) -> Enclosure:
        """Enclose the functions around (q, p) points. Errors near `UNKNOWN` mean no proof.

        Each function draws on the `neighbours` rows nearest to the point in the directions in
        which it bends. None offers all rows: the tightest, at a cost of n per point.
        """
        (count, width), functions = self.inputs.shape, len(self.curvature)
        if neighbours is not None and neighbours >= count:
            neighbours = None
        each = max(functions * (width + 1) ** 3, neighbours or count // 8)
        parts = run_chunks(
            lambda start, stop: self._enclose(points[start:stop] / self._unit, neighbours),
            len(points),
            _ENTRIES // each + 1,
        )
        return Enclosure(*map(np.concatenate, zip(*parts, strict=True)))

    def _enclose(self, points: Floats, neighbours: int | None) -> Enclosure:
        size = points.shape[1] + 1
        shape = len(self.curvature), len(points), size, size
        rows, weights = np.empty(shape, dtype=np.int64), np.empty(shape)
        candidates = np.empty((len(points), 0), dtype=np.int64)
        floors, spare_costs = self._costs
        for i, bends in enumerate(self._bends):
            if neighbours is not None:
                stretch, tree = self._trees[i]
                candidates = nearest(tree, points * stretch, neighbours)[1]
            cheapest_inverses(
                np.ascontiguousarray(points),
                self._columns,
                candidates,
                np.ascontiguousarray(bends),
                floors[i],
                spare_costs[i],
                rows[i],
                weights[i],
            )
        estimate, error = self._verify(points, rows, np.nan_to_num(weights, posinf=0, neginf=0))
        estimate, error = estimate.swapaxes(0, 1), error.swapaxes(0, 1)
        return Enclosure(
            estimate[..., 0],
            estimate[..., 1:] / self._unit,
            error[..., 0],
            error[..., 1:] / self._unit,
        )

    def _verify(self, points: Floats, rows: Ints, weights: Floats) -> tuple[Floats, Floats]:
        """θ = (f, ∇f) and its error, (k, q, p + 1), from any weights on any rows.

        Row −j stands for the claimed slope in input j − 1.
        """
        identity, logged = np.eye(rows.shape[-1]), rows >= 0
        function, slope = np.arange(len(rows))[:, None, None, None], np.maximum(-rows - 1, 0)
        rows = np.maximum(rows, 0)
        offsets = self._columns.T[rows] - points[:, None, None]
        reach = np.abs(offsets) + self._blur
        remainders = np.vecdot(reach @ self._bends[:, None, None], reach) / 2
        bounds = np.where(
            logged, remainders + self._noise[function], self._slope_error[function, slope]
        )
        weights = np.where(bounds < UNKNOWN, weights, 0.0)
        values = np.where(logged, self.outputs[rows, function], self._slope[function, slope])
        estimate = np.vecdot(weights, values)
        direct = np.vecdot(np.abs(weights), bounds + ROUNDING * np.abs(values))

        # The residual and the errors in the inputs multiply the true θ:
        # error ≤ direct + leak·(|estimate| + error).
        on_rows = weights * logged
        product = (weights[..., None, :] @ (identity[slope + 1] * ~logged[..., None]))[..., 0, :]
        product[..., 0] += on_rows.sum(axis=-1)
        product[..., 1:] += (on_rows[..., None, :] @ offsets)[..., 0, :]
        leak = np.abs(product - identity) + ROUNDING * np.abs(weights).sum(axis=-1)[..., None]
        leak[..., 1:] += np.abs(on_rows).sum(axis=-1)[..., None] * self._blur
        leak[..., 1:] += ROUNDING * np.abs(points)[:, None] * np.abs(on_rows).sum(-1)[..., None]
        direct += (leak @ np.abs(estimate)[..., None])[..., 0]
        return estimate, _least_solution(direct, leak)

    @cached_property
    def _costs(self) -> tuple[Floats, Floats]:
        """What a row costs beside its remainder, (k,), and what a claimed slope costs, (k, p).

        They steer the choice of rows, and no proof rests on them.
        """
        step = len(self.inputs) // 2_000 + 1
        inputs, outputs = self._columns.T[::step], self.outputs[::step]
        fit = np.linalg.lstsq(inputs - inputs.mean(axis=0), outputs - outputs.mean(axis=0), 1e-6)[0]
        bends = self._bends.sum(axis=2)
        floors = self._noise + (np.abs(fit.T) + bends / 8) @ self._blur
        floors = np.maximum(floors, 1e-100)
        dearest = 1e4 * (floors + bends.sum(axis=1))[:, None]
        return floors, np.clip(self._slope_error, 1e-3 * floors[:, None], dearest)

    @cached_property
    def _trees(self) -> list[tuple[Floats, Tree]]:
        """For each function, the stretch of each input that makes R̄ round, and a tree."""
        trees = []
        for bends in self._bends.sum(axis=2):
            # Straight directions count a little, so that neighbours lie on both sides in them.
            stretch = np.sqrt(bends / (bends.max() or 1.0) + 1e-6)
            trees.append((stretch, build_tree(self._columns.T * stretch)))
        return trees


def _least_solution(direct: Floats, leak: Floats) -> Floats:
    """A bound on every finite e ≥ 0 with e ≤ direct + leak·e, or `UNKNOWN` where there is none."""
    identity, direct = np.eye(leak.shape[-1]), direct + 1 / UNKNOWN
    error = np.linalg.solve((1 - 1e-6) * identity - leak, direct[..., None])
    # A positive vector that the map shrinks proves it a contraction, and lies above every such e.
    mapped = (direct + (leak @ error)[..., 0]) * (1 + ROUNDING)
    proved = ((mapped > 0) & (mapped < error[..., 0]) & (mapped < UNKNOWN)).all(axis=-1)
    return np.where(proved[..., None], mapped, UNKNOWN)
