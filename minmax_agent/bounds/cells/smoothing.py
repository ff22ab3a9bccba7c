"""From values on cells to floors on their expectation under Gaussian noise, in the user's units.

Along one axis the values are a staircase v, so for a mean m and noise w

    E v(m + w) = the first value + Σ over the edges of (the jump there)·P(m + w > edge).

Over a cell of means, and the deviations allowed, each chance lies in an interval. A rise takes its
low end and a fall its high end, which gives a floor. Axes are taken in turn, since their noise is
independent. Noise beyond `_REACH` deviations is paid for at the whole range of the values.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.claims.noise.radii import deviations
from minmax_agent.claims.premises import Premises
from minmax_agent.claims.step import StepLimits
from minmax_agent.geometry.grid import Grid
from minmax_agent.runtime.compilation import kernel
from minmax_agent.runtime.threads import run_chunks

_REACH = 7.0
_TAIL = 1e-11  # per axis: the chance of going beyond it, 2.6e-12, and the rounding of the sum
_MARGIN = 12  # cells of means, at most, beyond an edge at which episodes end
_CHUNK = 50_000  # values


class Chances(NamedTuple):
    """For each of m cells of means, bounds on the chance of passing each edge within reach."""

    first: Ints  # (m,) the first such edge
    counts: Ints  # (m,)
    low: Floats  # (m, most)
    high: Floats  # (m, most)

    @classmethod
    def of(cls, means: Floats, edges: Floats, sigmas: tuple[float, float], blur: float) -> Self:
        starts, stops, reach = means[:-1] - blur, means[1:] + blur, _REACH * sigmas[1]
        first = np.searchsorted(edges, starts - reach)
        counts = np.searchsorted(edges, stops + reach, side="right") - first
        near = edges.take(first[:, None] + np.arange(counts.max()), mode="clip")
        with np.errstate(over="ignore"):
            low, high = (
                [ndtr((ends[:, None] - near) / max(sigma, 1e-300)) for sigma in sigmas]
                for ends in (starts, stops)
            )
        return cls(first, counts, np.minimum(*low), np.maximum(*high))


class Smoothing:
    """Maps values on the cells of `grid` to floors on the cells of `means`, which fill all space.

    Each side of the grid is padded with what lies beyond it: the outside of the region, the end of
    the episode, or one and then the other. A declared `state_error` may be chosen after all the
    noise is seen, so each value first falls to the least within its reach. Rounding acts on each
    coordinate alone, and only widens the chances. Noise that is small beside a cell is cheaper to
    treat as bounded: the caller widens each box of means by `widening`.
    """

    def __init__(self, premises: Premises, grid: Grid, step: StepLimits) -> None:
        self._shape, box = grid.shape, premises.box("continues_in")
        least, self.deviations = deviations(premises.lipschitz, len(grid.shape))
        errors = (step.dynamics.error + step.observation_error) * premises.scale
        attacked = premises.lipschitz.state_error > 0
        blurs = step.dynamics.rounding * premises.scale if attacked else errors
        self._outside = np.column_stack([box[0] < grid.low, grid.high < box[1]]).astype(int)
        self._ended = np.isfinite(np.column_stack(box)) * (1 + attacked)
        self.widening = np.zeros(len(grid.shape))
        self._chances: list[Chances | None] = []
        self._windows: list[Ints] = []
        axes = []
        for j, cells in enumerate(grid.edges):
            edges = _padded_edges(cells, box[0][j], box[1][j], 2 * errors[j] * attacked)
            reach, means = _REACH * self.deviations[j], edges
            if 2 * reach <= np.diff(cells).mean():
                self.widening[j] = reach + blurs[j]
                self._chances.append(None)
            else:
                means = _endless(_with_margins(cells, reach, self._outside[j] == 0))
                sigmas = least[j], self.deviations[j]
                self._chances.append(Chances.of(means, edges, sigmas, blurs[j]))
            axes.append(_endless(edges) if means is edges else means)
            self._windows += [_windows(edges, errors[j])] if attacked else []
        self.means = Grid(axes)

    def floors(self, values: Floats, outside: float) -> Floats:
        """(means.size,) from (cells,) values and that of the outside. An ended episode has 0."""
        padded = np.pad(values.reshape(self._shape), self._outside, constant_values=outside)
        padded = np.pad(padded, self._ended)
        least, most = padded.min(), padded.max()
        if least == -np.inf:  # the noise can reach anywhere
            return np.full(self.means.size, least)
        for j, windows in enumerate(self._windows):
            longer = np.concatenate([padded, padded.take([-1], axis=j)], axis=j)
            padded = np.minimum.reduceat(longer, windows, axis=j)[(slice(None),) * j + (_EVEN,)]
        for chances, length in zip(self._chances, padded.shape, strict=True):
            lines = np.ascontiguousarray(padded).reshape(length, -1)
            padded = (lines if chances is None else _expected(chances, lines)).T
        floors: Floats = padded.ravel() - len(self._shape) * _TAIL * (most - least)
        np.maximum(floors, least, out=floors)
        return floors

    def draw(self, places: Ints, rng: np.random.Generator) -> Floats:
        """(n, d) noisy states about the cells of means at (n, d) places; infinite far outside."""
        with np.errstate(invalid="ignore"):
            middles: Floats = np.add(*self.means.corners(places)) / 2
        return middles + self.deviations * rng.standard_normal(places.shape)


_EVEN = slice(None, None, 2)


def _padded_edges(cells: Floats, first: float, last: float, rim: float) -> Floats:
    """The edges between the padded values. A `rim` splits the end of the episode in two."""
    before = [first - rim] * bool(rim) + [first] * bool(first < cells[0])
    after = [last] * bool(cells[-1] < last) + [last + rim] * bool(rim)
    edges: Floats = np.concatenate([before, cells, after])
    return np.compress(np.isfinite(edges), edges)


def _with_margins(cells: Floats, reach: float, ending: Flags) -> Floats:
    """Edges for the means. From just past an end of the episode, noise may yet bring one back."""
    count = int(min(np.ceil(reach / max(np.diff(cells).mean(), 1e-300)), _MARGIN))
    margin = np.linspace(0, reach, count + 1)[1:]
    before, after = (margin if ends else margin[:0] for ends in ending)
    return np.concatenate([cells[0] - before[::-1], cells, cells[-1] + after])


def _endless(edges: Floats) -> Floats:
    return np.concatenate([[-np.inf], edges, [np.inf]])


def _windows(edges: Floats, error: float) -> Ints:
    """For each value, the first within `error` of it and the one after the last, in one list."""
    ends = _endless(edges)
    starts = np.searchsorted(edges, ends[:-1] - error)
    stops = np.searchsorted(edges, ends[1:] + error, side="right") + 1
    return np.column_stack([starts, stops]).ravel()


def _expected(chances: Chances, lines: Floats) -> Floats:
    floors = np.empty((len(chances.first), lines.shape[1]))
    run_chunks(
        lambda first, last: _expect(chances, lines, floors, first, last),
        len(floors),
        _CHUNK // lines.shape[1] + 1,
    )
    return floors


@kernel
def _expect(chances: Chances, lines: Floats, floors: Floats, start: int, stop: int) -> None:
    first, counts, lows, highs = chances
    for cell in range(start, stop):
        sums, base = floors[cell], lines[first[cell]]
        for r in range(len(sums)):
            sums[r] = 0.0
        for k in range(counts[cell]):
            before, after = lines[first[cell] + k], lines[first[cell] + k + 1]
            low, high = lows[cell, k], highs[cell, k]
            for r in range(len(sums)):
                jump = after[r] - before[r]
                sums[r] += jump * (low if jump > 0 else high)
        for r in range(len(sums)):
            sums[r] += base[r]
