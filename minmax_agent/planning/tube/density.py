"""Where the batch has rows: a mixture of Gaussians, which draws a trajectory towards them."""

import warnings
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats

COMPONENTS = 16
_ROWS = 4_000


class Density(NamedTuple):
    """rarity(z) = −log Σ_c exp(heights_c − ½·(z − means_c)ᵀ·precisions_c·(z − means_c)).

    It is 0 at the batch's median row.
    """

    means: Floats  # (c, p)
    precisions: Floats  # (c, p, p)
    heights: Floats  # (c,)

    def rarity(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Its (q,) values at (q, p) points, its gradients, and each component's (q, c) share."""
        offsets = points - self.means[:, None]
        pulls = offsets @ self.precisions
        logs = self.heights[:, None] - np.einsum("cqp,cqp->cq", pulls, offsets) / 2
        shares = np.exp(np.maximum(logs - logs.max(axis=0), -50))
        total = shares.sum(axis=0)
        shares /= total
        return -logs.max(axis=0) - np.log(total), np.einsum("cq,cqp->qp", shares, pulls), shares.T


def fit_density(points: Floats, rng: np.random.Generator) -> Density:
    """One Gaussian for each cluster of (n, p) points, which span about ±1."""
    from scipy.cluster.vq import kmeans2

    points, width = points[rng.permutation(len(points))[:_ROWS]], points.shape[1]
    with warnings.catch_warnings(action="ignore"):  # of empty clusters, which get little weight
        means, clusters = kmeans2(points, np.resize(points, (COMPONENTS, width)), minit="matrix")
    counts = np.bincount(clusters, minlength=COMPONENTS) + 0.1
    offsets = points - means[clusters]
    scatter = np.array(
        [offsets[clusters == c].T @ offsets[clusters == c] for c in range(COMPONENTS)]
    )
    # Each cluster borrows p rows' worth of the common shape, so that none is flat by chance.
    common = scatter.sum(axis=0) / len(points) + 1e-6 * np.eye(width)
    covariances = (scatter + width * common) / (counts + width)[:, None, None]
    heights = np.log(counts) - np.linalg.slogdet(covariances)[1] / 2
    density = Density(means, np.linalg.inv(covariances), heights)
    return density._replace(heights=heights + np.median(density.rarity(points)[0]))
