import numpy as np
import pytest

from minmax_agent.bounds.cells.pyramids import least_pyramids


@pytest.mark.parametrize("slopes", [[2.0], [0.0, 0.0], [0.5, 3.0], [1.0, 0.0, 0.2]])
def test_matches_the_plain_minimum(slopes):
    rng, slopes = np.random.default_rng(0), np.array(slopes)
    axes = [np.sort(rng.uniform(-1, 1, count)) for count in (6, 9, 1)[: len(slopes)]]
    points, values = rng.uniform(-1.5, 1.5, (40, len(slopes))), rng.normal(size=(40, 2))
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    rises = np.abs(nodes[..., None, :] - points) @ slopes
    expected = np.array([(column + rises).min(axis=-1) for column in values.T])
    found = least_pyramids(axes, slopes, points, values)
    np.testing.assert_allclose(np.broadcast_to(found, expected.shape), expected, atol=1e-12)
