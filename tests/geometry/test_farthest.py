import numpy as np
import pytest

from minmax_agent.geometry.farthest import farthest_points


def plainly(points, gaps, weights, count, least):
    picks = []
    while len(picks) < count and (gaps > least).any():
        picks.append(np.where(gaps > least, gaps * weights, 0).argmax())
        gaps = np.minimum(gaps, np.linalg.norm(points - points[picks[-1]], axis=1))
    return picks


@pytest.mark.parametrize(("size", "width"), [(1, 2), (2, 1), (37, 1), (500, 3), (2500, 2)])
@pytest.mark.parametrize("least", [0.0, 0.3])
def test_the_picks_are_those_of_the_plain_loop(size, width, least):
    rng = np.random.default_rng(size)
    points, gaps, weights = rng.normal(size=(size, width)), *rng.uniform(0.1, 2, (2, size))
    found = farthest_points(points, gaps, weights, 2200, least)
    assert found.tolist() == plainly(points, gaps, weights, 2200, least)


def test_a_point_is_picked_once_however_often_it_is_listed():
    points = np.tile([[0.0], [1.0]], (20, 1))
    assert sorted(points[farthest_points(points, np.ones(40), np.ones(40), 9), 0]) == [0, 1]
