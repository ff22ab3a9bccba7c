import numpy as np
import pytest

from minmax_agent.bounds.cells.balls import BallSets, shared_boxes


def box_of(centres, radii):
    low, high = shared_boxes(
        BallSets(np.array(centres, float), np.arange(len(radii))[None], np.array([radii], float))
    )
    return low[0], high[0]


def test_the_box_of_a_lens_is_exact():
    low, high = box_of([[-3, 0], [3, 0]], [5, 5])  # the circles meet at (0, ±4)
    np.testing.assert_allclose([low, high], [[-2, -4], [2, 4]])


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_every_shared_point_is_in_the_box(width):
    rng = np.random.default_rng(width)
    for _ in range(30):
        centres = rng.normal(size=(8, width))
        centres[1] = centres[0]
        radii = np.linalg.norm(centres, axis=1) + rng.uniform(0.05, 0.6, 8)
        points = rng.normal(size=(3000, width)) * rng.uniform(0, 1, (3000, 1))
        points = points[(np.linalg.norm(points[:, None] - centres, axis=2) <= radii).all(axis=1)]
        low, high = box_of(centres, radii)
        assert ((low <= points.min(axis=0)) & (points.max(axis=0) <= high)).all()


def test_balls_whose_boxes_overlap_can_still_share_nothing():
    low, high = box_of([[0, 0], [1.6, 1.6]], [1, 1])
    assert (low > high).any()
