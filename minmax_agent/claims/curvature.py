"""What a bound on second derivatives proves about a logged function near a point.

If M bounds the second derivatives of f entry by entry, then with Δ_k = z_k − z,

    y_k = f(z) + ∇f(z)·Δ_k + R_k,        |R_k| ≤ R̄_k = ½·|Δ_k|ᵀ·M·|Δ_k|.

Any left inverse W of the matrix with rows (1, Δ_k) gives (f, ∇f)(z) = W·y ± |W|·R̄. Errors in the
log add to R̄, and the residual of W is paid for, so a poor W only widens the result. Several
left inverses are tried, and their intervals intersected.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.claims.left_inverse import SIDES, tightest_inverses
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import Tree, build_tree
from minmax_agent.runtime.threads import run_chunks

ROUNDING = 2.0**-44  # relative; covers the float64 error of a sum of several hundred terms
UNKNOWN = 1e100  # the error where the rows prove nothing: finite, so that 0·error is 0
_NEGLIGIBLE = 1e-6  # of a function's range
_PLACES = 48  # at which a shared slope is bounded; the gain from more is small
_ENTRIES = 500_000  # of the largest array for one chunk of points


class Enclosure(NamedTuple):
    """A proof about k functions of p inputs around a point z. More points add leading axes.

    |f(z) − value| ≤ value_error and |∇f(z) − gradient| ≤ gradient_error, entry by entry.
    """

    value: Floats  # (k,)
    gradient: Floats  # (k, p)
    value_error: Floats  # (k,)
    gradient_error: Floats  # (k, p)
    refuted: Flags  # (k,) where no function fits the rows and the claims; the errors are `UNKNOWN`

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
        self._errors = input_error, np.broadcast_to(output_error, len(curvature))
        # Inside, inputs are in units of their spread: a power of two, so scaling rounds nothing.
        spread = np.ptp(inputs, axis=0)
        self._unit = unit = 2.0 ** np.ceil(np.log2(np.where(spread > 0, spread, 1.0)))
        self._scaled = inputs / unit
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
        each = max(SIDES * functions * (width + 1) ** 3, neighbours or count // 8)
        parts = run_chunks(
            lambda start, stop: self._enclose(points[start:stop] / self._unit, neighbours),
            len(points),
            _ENTRIES // each + 1,
        )
        return Enclosure(*map(np.concatenate, zip(*parts, strict=True)))

    def with_shared_slopes(self, neighbours: int | None = None) -> "Samples":
        """The same, with the slopes in straight inputs pinned down once for all points.

        Such a slope is one number everywhere, so its intervals from many places intersect. Each
        enclosure then needs rows around it in the bent inputs alone.
        """
        shared = self._minors[:, 1:] & ~self._minors[:, :1]
        if not shared.any():
            return self
        probe = copy(self)
        probe._minors = self._minors & self._minors[:, :1]
        places = self.inputs[:: len(self.inputs) // _PLACES + 1]
        found = probe.enclose(0.99 * places + 0.01 * self.inputs.mean(axis=0), neighbours)
        low = (found.gradient - found.gradient_error).max(axis=0)
        high = (found.gradient + found.gradient_error).min(axis=0)
        centre, radius = (low + high) / 2, (high - low) / 2 + ROUNDING * np.maximum(high, -low)
        claimed = self._slope / self._unit, self._slope_error / self._unit
        shared &= (low <= high) & (radius < claimed[1] / 2)
        slopes = np.where(shared, centre, claimed[0]), np.where(shared, radius, claimed[1])
        return Samples(self.inputs, self.outputs, self.curvature, *self._errors, slopes)

    def part(
        self, function: int, rows: Ints | slice, slopes: bool = True, extra_error: float = 0.0
    ) -> "Samples":
        """One of the functions on some of the rows, with or without its claimed slopes."""
        one, (of_inputs, of_outputs) = slice(function, function + 1), self._errors
        claimed = self._slope[one] / self._unit, self._slope_error[one] / self._unit
        errors = of_inputs, of_outputs[one] + extra_error
        # Never quite affine, so that every row stays on offer and a wrong one is found.
        bends = (
            self.curvature[one] + (not self.curvature[one].any()) * 1e-30 / self._unit.max() ** 2
        )
        given = self.inputs[rows], self.outputs[rows, one], bends
        return Samples(*given, *errors, claimed if slopes else None)

    def support(self, point: Floats, neighbours: int | None = None) -> Ints:
        """The rows on which the first function's enclosure around a (p,) point rests."""
        points = point[None] / self._unit
        rows = self._solve(0, points, self._candidates(0, points, neighbours))[0]
        return np.unique(rows[rows >= 0])

    def _enclose(self, points: Floats, neighbours: int | None) -> Enclosure:
        solved = [
            self._solve(i, points, self._candidates(i, points, neighbours))
            for i in range(len(self.curvature))
        ]
        rows, weights = np.stack([s[0] for s in solved], 1), np.stack([s[1] for s in solved], 1)
        estimates, errors = self._verify(points, rows, np.nan_to_num(weights, posinf=0, neginf=0))
        low, high = (estimates - errors).max(axis=2), (estimates + errors).min(axis=2)
        refuted, known = (low > high).any(axis=-1), errors.min(axis=2) < UNKNOWN
        known &= ~refuted[..., None]
        middle = np.where(known, (low + high) / 2, estimates[:, :, 0])
        error = np.where(known, (high - low) / 2 + ROUNDING * np.maximum(high, -low), UNKNOWN)
        slopes, slope_errors = middle[..., 1:] / self._unit, error[..., 1:] / self._unit
        return Enclosure(middle[..., 0], slopes, error[..., 0], slope_errors, refuted)

    def _candidates(self, function: int, points: Floats, neighbours: int | None) -> Ints:
        if function in self._corners:
            return np.tile(self._corners[function], (len(points), 1))
        if neighbours is None:
            return np.empty((len(points), 0), dtype=np.int64)
        stretch, tree = self._trees[function]
        # A few rows from all over, in case the nearest do not vary in every input.
        afar = np.linspace(0, len(self.inputs) - 1, neighbours // 8, dtype=np.int64)
        near = nearest(tree, points * stretch, neighbours - len(afar))[1]
        return np.hstack([near, np.tile(afar, (len(points), 1))])

    def _solve(self, function: int, points: Floats, candidates: Ints) -> tuple[Ints, Floats]:
        shape = len(points), SIDES, *[points.shape[1] + 1] * 2
        rows, weights = np.empty(shape, dtype=np.int64), np.empty(shape)
        points, bends = np.ascontiguousarray(points), np.ascontiguousarray(self._bends[function])
        table, extras = self._tables[function], np.ascontiguousarray(self._extras[function])
        tightest_inverses(
            points, table, candidates, bends, extras, self._minors[function], rows, weights
        )
        return rows, weights

    def _verify(self, points: Floats, rows: Ints, weights: Floats) -> tuple[Floats, Floats]:
        """θ = (f, ∇f) and its error, (q, k, SIDES, p + 1), from any weights on any rows.

        Row −j stands for the claimed slope in input j − 1.
        """
        identity, logged = np.eye(rows.shape[-1]), rows >= 0
        function, slope = np.arange(rows.shape[1])[:, None, None, None], np.maximum(-rows - 1, 0)
        rows = np.maximum(rows, 0)
        offsets = self._scaled[rows] - points[:, None, None, None, None]
        reach = np.abs(offsets) + self._blur
        blur = self._blur + ROUNDING * np.abs(points)[:, None, None, None]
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
        leak[..., 1:] += np.abs(on_rows).sum(axis=-1)[..., None] * blur
        direct += (leak @ np.abs(estimate)[..., None])[..., 0]
        return estimate, _least_solution(direct, leak)

    @cached_property
    def _tables(self) -> list[Floats]:
        return [np.vstack([self._scaled.T, values]).copy("C") for values in self.outputs.T]

    @cached_property
    def _extras(self) -> Floats:
        """(k, 3, p + 1) the costs that steer `tightest_inverses`. No proof rests on them."""
        step = len(self.inputs) // 2_000 + 1
        inputs, outputs = self._scaled[::step], self.outputs[::step]
        fit = np.linalg.lstsq(inputs - inputs.mean(axis=0), outputs - outputs.mean(axis=0), 1e-6)[0]
        bends, noise = self._bends.sum(axis=2), self._noise + 1 / UNKNOWN
        floors = (noise + (np.abs(fit.T) + bends / 8) @ self._blur)[:, None]
        dearest = 1e4 * (floors + bends.sum(axis=1, keepdims=True))
        parts = (
            (floors, np.clip(self._slope_error, 1e-3 * floors, dearest)),
            (noise + bends @ self._blur / 16, np.broadcast_to(self._blur, bends.shape)),
            (noise, np.where(self._slope_error < dearest, self._slope, np.nan)),
        )
        return np.stack([np.column_stack(part) for part in parts], axis=1)

    @cached_property
    def _minors(self) -> Flags:
        """(k, p + 1) the values and slopes that are known so well that a rough solve will do."""
        bent = np.asarray(self._bends.any(axis=2))
        exact = self._extras[:, 0, 0] < _NEGLIGIBLE * np.ptp(self.outputs, axis=0)
        straight = np.column_stack([np.zeros(len(bent), dtype=bool), ~bent])
        return np.where(bent.any(axis=1, keepdims=True), straight, exact[:, None])

    @cached_property
    def _corners(self) -> dict[int, Ints]:
        """The few rows that pin down each affine function, wherever it is asked about."""
        corners = {}
        for i in np.flatnonzero(~self._bends.any(axis=(1, 2))).tolist():
            probes = self._scaled[:: len(self.inputs) // (1 if self._minors[i, 0] else 6) + 1]
            rows = self._solve(i, probes, np.empty((len(probes), 0), dtype=np.int64))[0]
            corners[i] = np.unique(np.maximum(rows, 0))
        return corners

    @cached_property
    def _trees(self) -> dict[int, tuple[Floats, Tree]]:
        """For each other function, the stretch of each input that makes R̄ round, and a tree."""
        trees = {}
        for i, bends in enumerate(self._bends.sum(axis=2)):
            if bends.any():
                # Straight directions count a little, so that neighbours lie on both sides in them.
                stretch = np.sqrt(bends / bends.max() + 1e-6)
                trees[i] = stretch, build_tree(self._scaled * stretch)
        return trees


def symmetric(curvature: ArrayLike) -> Floats:
    """Mixed derivatives commute, so the smaller of two mirrored bounds holds for both."""
    return np.asarray(np.minimum(curvature, np.swapaxes(curvature, -1, -2)))


def _least_solution(direct: Floats, leak: Floats) -> Floats:
    """A bound on every finite e ≥ 0 with e ≤ direct + leak·e, or `UNKNOWN` where there is none."""
    identity, direct = np.eye(leak.shape[-1]), direct + 1 / UNKNOWN
    error = np.linalg.solve((1 - 1e-6) * identity - leak, direct[..., None])
    # A positive vector that the map shrinks proves it a contraction, and lies above every such e.
    mapped = (direct + (leak @ error)[..., 0]) * (1 + ROUNDING)
    shrunk = (mapped > 0) & (mapped < error[..., 0]) & (mapped < UNKNOWN)
    proved = shrunk.all(axis=-1, keepdims=True)
    return np.where(proved, mapped, UNKNOWN)
