"""Splitting a batch so that held-out rows are new evidence: neighbouring steps stay together."""

import numpy as np

from minmax_agent.arrays import Flags, Ints
from minmax_agent.data.grouping import ages

FOLDS = 4

_PIECES = 3  # the fewest in a fold


def episode_folds(episode_starts: Flags, count: int, rng: np.random.Generator) -> Ints:
    """(n,) each row's fold, from 0 to `count` − 1. Folds hold whole episodes, and are about equal.

    An episode too long for that is cut into pieces.
    """
    rows = len(episode_starts)
    pieces = np.cumsum(ages(episode_starts) % max(rows // (_PIECES * count), 1) == 0) - 1
    sizes = np.bincount(pieces)
    order = rng.permutation(len(sizes))
    middles = np.empty(len(sizes))
    middles[order] = np.cumsum(sizes[order]) - sizes[order] / 2
    folds: Ints = (middles * count / rows).astype(np.int64)[pieces]
    return folds
