"""A proof that an episode never ends, which looks several steps ahead, from `slopes` alone.

The game on cells rounds a box out to whole cells after every step, which loses more than a short
step can correct. Here a box is carried through a sequence of actions and rounded once. The
*controlled invariant set* is the largest set of cells from each of which some sequence leads back
into the set, with every box on the way inside the region.

A *way in* from a state is such a sequence from that state alone. A smaller box has a smaller image,
so every state of the set has one, and after its first action the next state has one too: the rest
of it, or a new one from the set. Playing the first action of any way in is safe for ever. Each step
of a search pads its box by one more unit than the step before, and a cell's search by one more than
a state's, so that rounding cannot break that nesting.
"""

import itertools
from typing import NamedTuple, Self

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.bounds.cells.drift import drift_bounds, padded_step
from minmax_agent.claims.premises import Premises
from minmax_agent.geometry.grid import Grid
from minmax_agent.runtime.compilation import kernel
from minmax_agent.runtime.progress import track
from minmax_agent.runtime.threads import run_chunks

_CHUNK = 2048  # boxes
_MOST_GAPS = 127  # along one axis of a lattice


class Drifts(NamedTuple):
    """Ceilings on −g_i and g_i, with every error, at the nodes of an even lattice per i."""

    ceilings: Floats  # (actions, nodes, 2), the lattices one after another
    offsets: Ints  # (d,) where each lattice starts
    strides: Ints  # (d, d) of lattice i along axis j; 0 where the slope is
    gaps: Ints  # (d,) between the nodes of lattice i, along each of its axes
    slopes: Floats  # (d, d)
    pads: Floats  # (d,) more than the rounding of one step

    @classmethod
    def of(cls, ceilings: Floats, gaps: Ints, slopes: Floats, pads: Floats) -> Self:
        shapes = np.where(slopes > 0, gaps[:, None] + 1, 1)
        sizes = shapes.prod(axis=1)
        strides = sizes[:, None] // np.cumprod(shapes, axis=1) * (slopes > 0)
        return cls(ceilings, np.cumsum(sizes) - sizes, strides, gaps, slopes, pads)


class InvariantSet(NamedTuple):
    """`safe` flags cells of an even grid, which lies within `continues_in` and has no flat side."""

    grid: Grid
    drifts: Drifts
    depth: int  # the longest sequence
    safe: Flags

    def actions(self, states: Floats) -> Ints:
        """(n,) the first action of a way in from each state, or -1 where there is none."""
        codes = np.zeros(len(states), dtype=np.int64)
        boxes = np.empty((len(states), 2, states.shape[1]), dtype=np.int16)
        run_chunks(
            lambda first, last: self.search(
                states[first:last], states[first:last], False, codes[first:last], boxes[first:last]
            ),
            len(states),
            _CHUNK // 4,
        )
        codes //= len(self.drifts.ceilings) ** (self.depth - 1)
        return codes

    def holds(self, low: Floats, high: Floats) -> bool:
        """Whether every state from `low` to `high` is in a safe cell."""
        return bool(self.grid.least_over(self.safe, low, high, False))

    def search(self, low: Floats, high: Floats, whole: bool, codes: Ints, boxes: Array) -> None:
        """Move each box's code on to the first sequence that leads in, or to -1.

        A code is `depth` actions as digits. `boxes` receives the places where the sequence lands.
        A box is a `whole` cell, or else one state, with the code 0, that tries short ways first.
        """
        grid = self.grid
        cells = (grid.low, grid.high, grid.counts, grid.strides, self.safe)
        limits = (self.depth, self.depth, 1) if whole else (self.depth, 1, 0)
        _search(self.drifts, cells, limits, low, high, codes, boxes)


def tabulate_drifts(premises: Premises, grid: Grid) -> Drifts:
    """Lattices over the grid's region, with about as many nodes in all as it has cells."""
    step = padded_step(premises, grid.low, grid.high)
    slopes, scale = step.slopes, premises.scale
    assert slopes is not None
    # Between two observations lie a disturbance, their errors, and the first one's effect on g.
    errors = step.dynamics.error * scale + step.observation_error * (2 * scale + slopes @ scale)
    steep = np.maximum((slopes > 0).sum(axis=1), 1)
    gaps = np.clip((grid.size / len(slopes)) ** (1 / steep) - 1, 1, _MOST_GAPS).astype(np.int64)
    tables = []
    for i, count in enumerate(gaps):
        axes = list(np.linspace(grid.low, grid.high, count + 1).T)
        bounds = [drift_bounds(premises, u, i, axes, step) for u in range(len(premises.labels))]
        tables.append(np.reshape(bounds, (len(bounds), 2, -1)) + errors[i])
    ceilings = np.ascontiguousarray(np.concatenate(tables, axis=2).transpose(0, 2, 1))
    pads = 64 * step.dynamics.rounding * (scale + slopes @ scale)
    return Drifts.of(ceilings, gaps, slopes, pads)


def find_invariant_set(grid: Grid, drifts: Drifts, depth: int) -> InvariantSet:
    """Drop the cells with no way in until none is left to drop. The order does not matter."""
    invariant = InvariantSet(grid, drifts, depth, np.ones(grid.size, dtype=bool))
    codes = np.zeros(grid.size, dtype=np.int64)
    boxes = np.empty((grid.size, 2, len(grid.shape)), dtype=np.int16)
    pending = np.arange(grid.size)

    def retry(first: int, last: int) -> None:
        cells = pending[first:last]
        found, landed = codes[cells], boxes[cells]
        invariant.search(*grid.corners(grid.unravel(cells)), True, found, landed)
        codes[cells], boxes[cells], invariant.safe[cells] = found, landed, found >= 0

    for _ in track(itertools.count(), "Finding where an episode can go on for ever"):
        run_chunks(retry, len(pending), _CHUNK)
        cells = np.flatnonzero(invariant.safe)
        pending = cells[~_all_safe(invariant.safe, grid.strides, boxes, cells)]
        if len(pending) == 0:
            break
    return invariant


@kernel
def _is_safe(safe: Flags, strides: Ints, box: Array, place: Ints) -> bool:
    inner, at = len(strides) - 1, 0
    for j in range(inner + 1):
        place[j] = box[0, j]
        at += box[0, j] * strides[j]
    j = 0
    while j >= 0:
        for offset in range(box[1, inner] - box[0, inner] + 1):
            if not safe[at + offset]:
                return False
        j = inner - 1
        while j >= 0 and place[j] == box[1, j]:
            at -= (place[j] - box[0, j]) * strides[j]
            place[j] = box[0, j]
            j -= 1
        if j >= 0:
            place[j] += 1
            at += strides[j]
    return True


@kernel
def _all_safe(safe: Flags, strides: Ints, boxes: Array, cells: Ints) -> Flags:
    found, place = np.empty(len(cells), dtype=np.bool_), np.empty(len(strides), dtype=np.int64)
    for row in range(len(cells)):
        found[row] = _is_safe(safe, strides, boxes[cells[row]], place)
    return found


@kernel
def _search(
    drifts: Drifts,
    cells: tuple[Floats, Floats, Ints, Ints, Flags],
    limits: tuple[int, int, int],
    lows: Floats,
    highs: Floats,
    codes: Ints,
    boxes: Array,
) -> None:
    ceilings, offsets, steps, gaps, slopes, pads = drifts
    first, last, counts, strides, safe = cells
    depth, shallow, padding = limits
    actions, width = len(ceilings), len(first)
    path, sequence = np.empty((depth + 1, 2, width)), np.empty(depth, dtype=np.int64)
    nodes, costs = np.empty(1 << width, dtype=np.int64), np.empty(1 << width)
    place, box = np.empty(width, dtype=np.int64), np.empty((2, width), dtype=np.int16)
    per_length = np.empty(width)
    for j in range(width):
        per_length[j] = 1 / (last[j] - first[j])

    for row in range(len(codes)):
        code, level, limit = codes[row], 0, shallow
        for t in range(depth - 1, -1, -1):
            code, sequence[t] = divmod(code, actions)
        for j in range(width):
            path[0, 0, j], path[0, 1, j] = lows[row, j], highs[row, j]
            if not first[j] <= lows[row, j] <= highs[row, j] <= last[j]:
                level = -1
        while level >= 0:
            inside = True
            for i in range(width):
                # The nodes around the box's centre, and the farthest that the box is from each.
                nodes[0], costs[0], corners = offsets[i], (level + padding + 1) * pads[i], 1
                for j in range(width):
                    if steps[i, j]:
                        low, high = path[level, 0, j] - first[j], path[level, 1, j] - first[j]
                        below = min(int((low + high) / 2 * per_length[j] * gaps[i]), gaps[i] - 1)
                        gap = (last[j] - first[j]) / gaps[i]
                        rise = slopes[i, j] * max(high - below * gap, below * gap - low)
                        fall = slopes[i, j] * max((below + 1) * gap - low, high - (below + 1) * gap)
                        for corner in range(corners):
                            nodes[corners + corner] = nodes[corner] + (below + 1) * steps[i, j]
                            costs[corners + corner] = costs[corner] + fall
                            nodes[corner] += below * steps[i, j]
                            costs[corner] += rise
                        corners *= 2
                down = up = np.inf
                for corner in range(corners):
                    down = min(down, ceilings[sequence[level], nodes[corner], 0] + costs[corner])
                    up = min(up, ceilings[sequence[level], nodes[corner], 1] + costs[corner])
                low, high = path[level, 0, i] - down, path[level, 1, i] + up
                if not first[i] <= low <= high <= last[i]:
                    inside = False
                    break
                path[level + 1, 0, i], path[level + 1, 1, i] = low, high
                box[0, i] = min(int((low - first[i]) * per_length[i] * counts[i]), counts[i] - 1)
                box[1, i] = min(int((high - first[i]) * per_length[i] * counts[i]), counts[i] - 1)
            if inside and _is_safe(safe, strides, box, place):
                break
            if inside and level + 1 < limit:
                level += 1
                continue
            while level >= 0 and sequence[level] == actions - 1:
                level -= 1
            for t in range(level + 1, depth):
                sequence[t] = 0
            if level >= 0:
                sequence[level] += 1
            elif limit < depth:
                level, limit = 0, min(2 * limit, depth)
        code = 0
        for t in range(depth):
            code = code * actions + sequence[t]
        codes[row] = code if level >= 0 else -1
        for j in range(width):
            boxes[row, 0, j], boxes[row, 1, j] = box[0, j], box[1, j]
