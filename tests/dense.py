"""The slow, obvious twins of the fast code: every distance is written out."""

import numpy as np


def distances(queries, points):
    return np.linalg.norm(np.asarray(queries, float)[:, None] - points, axis=2)


def slopes(lipschitz, horizon, gamma):
    """L_1 … L_T."""
    return lipschitz.reward * np.cumsum((gamma * lipschitz.dynamics) ** np.arange(horizon))


def best_cgrl(batch, lipschitz, starts, horizon, gamma=1.0):
    """V_T at each start."""
    *earlier, last = slopes(lipschitz, horizon, gamma)
    gaps, heights = distances(batch.next_observations, batch.observations), batch.rewards
    for slope in earlier:
        heights = batch.rewards + gamma * (heights - slope * gaps).max(axis=1)
    return (heights - last * distances(starts, batch.observations)).max(axis=1)


def ceiling(batch, lipschitz, starts, horizon, gamma=1.0):
    """U_T at each start."""

    def lowest(heights, slope, queries):
        cones = heights + slope * distances(queries, batch.observations)
        return np.max([cones[:, batch.actions == u].min(axis=1) for u in batch.labels], axis=0)

    *earlier, last = slopes(lipschitz, horizon, gamma)
    heights = batch.rewards
    for slope in earlier:
        heights = batch.rewards + gamma * lowest(heights, slope, batch.next_observations)
    return lowest(heights, last, starts)


def chain_bound(batch, lipschitz, start, rows, gamma=1.0):
    """The CGRL bound of one chain of transitions."""
    ends = np.vstack([start, batch.next_observations[rows[:-1]]])
    gaps = np.linalg.norm(ends - batch.observations[rows], axis=1)
    terms = batch.rewards[rows] - slopes(lipschitz, len(rows), gamma)[::-1] * gaps
    return terms @ gamma ** np.arange(len(rows))
