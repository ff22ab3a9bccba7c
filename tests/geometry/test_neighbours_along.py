import numpy as np
import pytest

from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree


@pytest.mark.parametrize("size", [1, 5, 24, 700])
@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("points_as", [np.asarray, np.round, lambda x: 1e200 * x])
def test_a_path_of_queries_with_jumps_and_ties_finds_the_nearest(size, width, points_as):
    rng = np.random.default_rng([size, width])
    points = points_as(rng.uniform(-3, 3, (size, width)))
    queries = rng.normal(0, 0.05, (300, width)).cumsum(axis=0)
    queries[100:200] += 2.5
    queries[250:] = queries[250:].round()
    distances, rows = nearest(build_tree(points), queries, 24, along=True)
    with np.errstate(over="ignore"):
        every = np.sqrt(((queries[:, None] - points) ** 2).sum(axis=2))
    np.testing.assert_allclose(distances, np.sort(every, axis=1)[:, :24], rtol=1e-12)
    np.testing.assert_allclose(np.take_along_axis(every, rows, axis=1), distances, rtol=1e-12)
    assert all(len(set(own)) == len(own) for own in rows.tolist())
