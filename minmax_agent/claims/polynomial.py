"""A sparse polynomial, grown term by term, whose derivatives stand in for those of the system.

A term is a product of Legendre polynomials, named by its degree in each input. Terms enter while
they explain more than chance would (orthogonal least squares), and those made redundant leave. So
a function that is linear in an input gets second derivatives of exactly 0 in it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legder, legvander

from minmax_agent.arrays import Flags, Floats, Ints

# Each of these four trades time against how sharp a function one polynomial can follow.
_TERMS = 240
_DEGREE = 40
_CANDIDATES = 700  # terms tried in a round
_ROUNDS = 24
_SHORTLIST = 64  # the most terms that enter in a round
_NOVELTY = 1e-5  # the least share of a term's length that those before it must leave unexplained
_CHUNK = 8_192  # rows


class Polynomial(NamedTuple):
    """Σ_t coefficients[t]·Π_j P_{degrees[t, j]}(v_j), where v = (z − centre)·axes spans ±1."""

    centre: Floats  # (p,)
    axes: Floats  # (p, p)
    degrees: Ints  # (t, p)
    coefficients: Floats  # (t,)
    factor: Floats  # (t, t) R in the QR of the terms at the fitted rows
    rows: int  # how many those were

    @property
    def affine(self) -> bool:
        return bool(self.degrees.sum(axis=1).max() <= 1)

    def values(self, points: Floats) -> Floats:
        parts = np.array_split(points, len(points) // _CHUNK + 1)
        tables = (_legendre((part - self.centre) @ self.axes, self.degrees.max()) for part in parts)
        return np.concatenate([self.coefficients @ _terms(t, self.degrees) for t in tables])

    def supported(self, points: Floats) -> Flags:
        """(q,) where the fitted rows hold it down. Elsewhere an inexact fit can swing wildly."""
        table = _legendre((points - self.centre) @ self.axes, self.degrees.max())
        leverage = (np.linalg.solve(self.factor.T, _terms(table, self.degrees)) ** 2).sum(axis=0)
        usual = len(self.degrees) / self.rows
        return np.asarray(leverage <= max(min(3 * usual, 0.6), 0.05, leverage.min()))

    def derivatives(self, points: Floats) -> tuple[Floats, Floats]:
        """Gradients (q, p) and Hessians (q, p, p)."""
        inner = (points - self.centre) @ self.axes
        degrees, (count, width) = self.degrees, points.shape
        top = max(degrees.max(), 2)
        derive = np.pad(legder(np.eye(top + 1)), ((0, 1), (0, 0))).T
        tables = [plain := _legendre(inner, top), derive @ plain, derive @ derive @ plain]

        def partial(*inputs: int) -> Floats:
            orders = np.bincount(inputs, minlength=width)
            live = (degrees >= orders).all(axis=1)
            table = [tables[order][j] for j, order in enumerate(orders)]
            return self.coefficients[live] @ _terms(table, degrees[live])

        gradients, hessians = np.empty((count, width)), np.empty((count, width, width))
        for j in range(width):
            gradients[:, j] = partial(j)
            for k in range(j + 1):
                hessians[:, j, k] = hessians[:, k, j] = partial(j, k)
        return gradients @ self.axes.T, self.axes @ hessians @ self.axes.T


def fit_polynomial(
    points: Floats, values: Floats, rows: Ints, floor: float, turn: Floats | None = None
) -> Polynomial:
    """Fit `rows` of (n, p) points and (n,) values, until the residuals are as small as `floor`.

    The polynomial's own inputs are the columns of the rotation `turn`, scaled to span all points.
    """
    turn = np.eye(points.shape[1]) if turn is None else turn
    turned = points @ turn
    low, high = turned.min(axis=0), turned.max(axis=0)
    half = np.where(high - low > 1e-12, (high - low) / 2, 1.0)
    table = _legendre((turned[rows] - (low + high) / 2) / half, _DEGREE)
    degrees = _grow(table, values[rows], floor)
    kept, small = _prune(_terms(table, degrees), values[rows], floor)
    coefficients = _tamed(small, degrees[kept].sum(axis=1), len(rows))
    frame = turn @ (low + high) / 2, turn / half
    return Polynomial(*frame, degrees[kept], coefficients, small[:-1, :-1], len(rows))


def _legendre(points: Floats, degree: int) -> Floats:
    """(p, degree + 1, n) each polynomial of each input."""
    return np.ascontiguousarray(legvander(points.T, degree).swapaxes(1, 2))


def _terms(table: Floats | list[Floats], degrees: Ints) -> Floats:
    """(t, n) each term at each point."""
    terms = np.ones((len(degrees), table[0].shape[1]))
    for term, own in zip(terms, degrees.tolist(), strict=True):
        for j, degree in enumerate(own):
            if degree:
                term *= table[j][degree]
    return terms


def _triangle(columns: Floats) -> Floats:
    """R in their QR: columns with the same inner products, and few rows."""
    return np.asarray(np.linalg.qr(columns, mode="r"))


def _chance(candidates: int) -> float:
    """The squared z-score that the best of so many irrelevant terms seldom reaches."""
    return 2 * math.log(candidates + 1) + 5


def _grow(table: Floats, values: Floats, floor: float) -> Ints:
    """(t, p) the degrees of the terms that enter: the affine ones, then the others by merit."""
    width, count = len(table), len(values)
    degrees, basis = np.zeros((0, width), dtype=np.int64), np.zeros((0, count))
    offered, residuals = np.eye(width + 1, width, -1, dtype=np.int64), values
    weights = np.zeros(0)  # what each term explained when it entered
    for turn in range(_ROUNDS):
        terms = _terms(table, offered)
        terms /= np.sqrt(np.vecdot(terms, terms))[:, None] + 1e-300
        shared = terms @ basis.T
        # A term that those before it nearly explain would need a huge coefficient.
        unexplained = np.linalg.norm(residuals) / (np.linalg.norm(values) or 1.0) if turn else 0.0
        novelty = _NOVELTY + min(unexplained, 0.03)
        gains = (terms @ residuals) ** 2 / np.maximum(1 - np.vecdot(shared, shared), novelty**2)
        best = np.sort(np.argsort(-gains)[:_SHORTLIST])
        novel = terms[best] - shared[best] @ basis
        room = min(_TERMS, count // 4) - len(degrees) if turn else width + 1
        needed = _chance(len(offered)) / (count - len(degrees)) if turn else -math.inf
        chosen = _select(novel, residuals, room, needed, count * floor**2, novelty)
        if not chosen:
            break
        entering = novel[chosen] - novel[chosen] @ basis.T @ basis
        entering = np.linalg.qr(entering.T)[0].T
        explained = entering @ residuals
        basis, residuals = np.vstack([basis, entering]), residuals - explained @ entering
        degrees = np.vstack([degrees, offered[best[chosen]]])
        weights = np.append(weights, explained)
        if residuals @ residuals <= count * floor**2:
            break
        offered = _successors(degrees, np.abs(weights))
    return degrees


def _select(
    terms: Floats, residuals: Floats, room: int, needed: float, least: float, novelty: float
) -> list[int]:
    """Take the best term while it explains the share `needed` of what is left, or of `least`."""
    small = _triangle(np.vstack([terms, residuals]).T).T
    chosen: list[int] = []
    while len(chosen) < min(room, len(terms)):
        lengths, left = np.vecdot(small[:-1], small[:-1]), small[-1]
        usable = lengths > novelty**2
        gains = np.where(usable, (small[:-1] @ left) ** 2 / np.maximum(lengths, 1e-300), -1)
        # Terms come lowest degree first, and a tie goes to the lower.
        best = int((gains >= 0.99 * gains.max() if needed > 0 else usable).argmax())
        if not usable[best] or (needed > 0 and gains[best] <= needed * max(left @ left, least)):
            break
        chosen.append(best)
        small = small - np.outer(small @ small[best] / lengths[best], small[best])
    return chosen


def _successors(degrees: Ints, weights: Floats) -> Ints:
    """The terms to try next: those up to two degrees from one that is in, the weightiest first."""
    width = degrees.shape[1]
    unit = np.eye(width, dtype=np.int64)
    first, second = np.triu_indices(width, 1)
    steps = [(unit, 1.0), (-unit, 1.0), (2 * unit, 0.5), (4 * unit, 0.02)]
    steps += [(unit[first] + unit[second], 0.1)] * (width <= 12)
    weights = np.where(degrees.sum(axis=1) <= 1, weights.max(), weights)
    near = np.vstack([(degrees[:, None] + step).reshape(-1, width) for step, _ in steps])
    merits = np.concatenate([np.repeat(weights * share, len(step)) for step, share in steps])
    near = np.vstack([degrees, near[np.argsort(-merits, kind="stable")]])
    near = near[(near.min(axis=1) >= 0) & (near.max(axis=1) <= _DEGREE)]
    keys = near @ np.random.default_rng(0).integers(2**50, size=width)
    offered = near[np.sort(np.unique(keys, return_index=True)[1])][len(degrees) :][:_CANDIDATES]
    return np.asarray(offered[np.argsort(offered.sum(axis=1), kind="stable")])


def _prune(terms: Floats, values: Floats, floor: float) -> tuple[Ints, Floats]:
    """The terms that are still needed now that all are in, and R in their QR with the values."""
    kept, small = np.arange(len(terms)), _triangle(np.vstack([terms, values]).T)
    variance = max(small[-1, -1] ** 2 / (len(values) - len(terms)), floor**2, 1e-300)
    limit = _chance(len(terms)) * variance
    while True:
        inverse = np.linalg.inv(small[:-1, :-1])
        coefficients = inverse @ small[:-1, -1]
        losses = coefficients**2 / np.vecdot(inverse, inverse)
        losses[0] = math.inf  # the constant stays
        weak = np.argsort(losses)[: np.count_nonzero(losses < limit)]
        # Two terms may each be redundant only given the other, so fewer may have to go.
        while len(weak):
            fewer = _triangle(np.delete(small, weak, axis=1))
            if fewer[-1, -1] ** 2 - small[-1, -1] ** 2 < limit * len(weak):
                break
            weak = weak[: len(weak) // 2]
        if not len(weak):
            return kept, small
        kept, small = np.delete(kept, weak), fewer


def _tamed(small: Floats, degrees: Ints, count: int) -> Floats:
    """The smoothest coefficients whose squared residuals are at most a little above the least.

    Where rows lie on curves, large terms can cancel on them, and have wild derivatives.
    """
    weights = np.maximum(degrees * (degrees - 1.0), 1e-2)
    left, sizes, right = np.linalg.svd(small[:-1, :-1] / weights)
    parts, ridges = small[:-1, -1] @ left, np.append(0.0, np.logspace(-28, 0, 113))[:, None] * count
    added = ((parts * ridges / (sizes**2 + ridges)) ** 2).sum(axis=1)
    allowed = small[-1, -1] ** 2 * 20 * (len(degrees) / count) ** 2  # next to none for few terms
    if not (ridge := ridges[added <= allowed][-1, 0]):
        return np.asarray(np.linalg.solve(small[:-1, :-1], small[:-1, -1]))
    return np.asarray((parts * sizes / (sizes**2 + ridge)) @ right / weights)
