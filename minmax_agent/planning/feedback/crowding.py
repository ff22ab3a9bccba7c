"""Finer cells where sampled states crowd together, as suggested ones do. No proof rests on this."""

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.claims.premises import Premises
from minmax_agent.data.grouping import sample
from minmax_agent.geometry.grid import Grid
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree

_SLABS = 64  # along each axis
_NEIGHBOURS = 16
_TRIALS = 4000  # states whose neighbours are measured
_CROWDED = 1.5  # times nearer than among even samples, which chance all but never gives
_FEWEST = 0.1  # the share of crowded states below which they are not worth more cells
_MOST_GAIN = 5.0  # times as many cells, and about as long a fit


def crowding(premises: Premises, low: Floats, high: Floats) -> Floats | None:
    """(d, slabs) how much finer than usual to cut each slab of the region; None if none stands out.

    Cells follow the spacing of the states in the slab. Only transitions that stand alone count:
    those of an episode crowd along its path, and say little about the places beside it.
    """
    starts, width = premises.batch.episode_starts, len(low)
    states = premises.batch.observations[starts & np.append(starts[1:], True)]
    if not (low < high).all() or len(states) < max(_FEWEST * len(starts), 4 * _NEIGHBOURS):
        return None
    points = (states[((low <= states) & (states <= high)).all(axis=1)] - low) / (high - low)
    points = np.unique(points, axis=0)  # a state may have been tried with every action
    if len(points) <= _NEIGHBOURS:
        return None
    trials = points[sample(np.arange(len(points)), _TRIALS)]
    even = np.random.default_rng(0).random(points.shape)
    radii, usual = (
        nearest(build_tree(cloud), queries, _NEIGHBOURS + 1)[0][:, -1]
        for cloud, queries in ((points, trials), (even, even[:_TRIALS]))
    )
    ratios = np.median(usual) / np.maximum(radii, 1e-9)
    crowded = ratios > _CROWDED
    if crowded.mean() < _FEWEST:
        return None
    fineness = np.full((width, _SLABS), max(1 - crowded.mean(), _FEWEST) ** (1 / width))
    slabs = np.minimum(trials[crowded] * _SLABS, _SLABS - 1).astype(np.int64)
    ratios = np.minimum(ratios[crowded], np.median(ratios[crowded]))
    np.maximum.at(fineness, (np.arange(width), slabs), ratios[:, None])
    gain = fineness.mean(axis=1).prod()
    return np.asarray(fineness * (np.clip(gain, 1, _MOST_GAIN) / gain) ** (1 / width))


def crowded_grid(even: Grid, fineness: Floats) -> Grid:
    """As many cells over the same region, with edges as dense as `fineness`."""
    return Grid(
        [
            spaced(np.linspace(axis[0], axis[-1], _SLABS + 1), density, len(axis) - 1)
            for axis, density in zip(even.edges, fineness, strict=True)
        ]
    )


def spaced(axis: Floats, shares: Floats, count: int) -> Floats:
    """The edges of `count` cells, of which each interval of `axis` holds its part of `shares`."""
    sums = np.append(0, shares.cumsum())
    edges = np.interp(np.linspace(0, sums[-1], count + 1), sums, axis)
    return np.maximum.accumulate(np.minimum(edges, axis[-1]))
