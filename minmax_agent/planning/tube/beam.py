"""Beam search on the surrogate, over a few moves, keeping the best path into each cell of a grid.

The grid adapts so that about `crowd` cells are reached for each path kept. With a crowd of 1 this
is coarse dynamic programming, which finds detours; with more, it follows the best paths closely.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints

# From a step and (n, d) states: for each of m moves, the next states (m, n, d), what the step
# earns, and whether the episode ends, both (m, n).
Expand = Callable[[int, Floats], tuple[Floats, Floats, Flags]]


class Found(NamedTuple):
    score: float
    moves: Ints  # (T,) the last is repeated once the episode has ended
    states: Floats  # (T, d) before each move
    ends: bool


def beam_search(expand: Expand, start: Floats, steps: int, width: int, crowd: int) -> list[Found]:
    """The best path that lasts and the best that ends early, where there are such; best first."""
    states, scores, cell = start[None], np.zeros(1), 0.01
    mixer = np.random.default_rng(0).random(len(start))  # turns a cell's corner into one number
    history: list[tuple[Floats, Ints]] = []
    found: dict[bool, tuple[float, int, int]] = {}
    for t in range(steps):
        following, earned, ends = expand(t, states)
        following, ends = following.reshape(-1, len(start)), ends.ravel()
        scores = (scores + earned).ravel()
        order = np.argsort(-scores, kind="stable")
        for child in order[ends[order]][:1]:
            found[True] = max(found.get(True, (-np.inf, t, child)), (scores[child], t, child))
        order = order[~ends[order]]
        firsts = np.unique(np.floor(following[order] / cell) @ mixer, return_index=True)[1]
        cell = max(cell * np.clip(len(firsts) / (crowd * width), 0.9, 4) ** (1 / len(start)), 1e-4)
        kept = order[np.sort(firsts)[:width]]
        history.append((states, kept))
        if not len(kept):
            break
        states, scores = following[kept], scores[kept]
    else:
        found[False] = scores[0], steps - 1, kept[0]
    paths = [
        Found(float(score), *_trace(history[: last + 1], child, steps), ended)
        for ended, (score, last, child) in found.items()
    ]
    return sorted(paths, key=lambda path: -path.score)


def _trace(history: list[tuple[Floats, Ints]], child: int, steps: int) -> tuple[Ints, Floats]:
    moves, states = [], []
    for t in reversed(range(len(history))):
        move, parent = divmod(child, len(history[t][0]))
        moves.append(move)
        states.append(history[t][0][parent])
        child = history[t - 1][1][parent] if t else 0
    order = np.maximum(len(history) - 1 - np.arange(steps), 0)
    return np.array(moves)[order], np.array(states)[order]
