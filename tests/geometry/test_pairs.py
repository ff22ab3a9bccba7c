import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minmax_agent.geometry.pairs import all_pairs, some_pairs
from minmax_agent.geometry.tree import build_tree
from tests.dense import distances
from tests.geometry.clouds import quick


@quick
@given(st.integers(1, 150), st.integers(1, 5), st.integers(1, 4), st.booleans())
def test_all_pairs_finds_the_greatest_excess_within_a_kind(count, width, sorts, taxicab):
    rng = np.random.default_rng(count)
    points, images = rng.random((count, width)), rng.random((count, 3))
    images[rng.random(count) < 0.1] = np.nan
    kinds = rng.integers(0, sorts, count)
    apart = np.abs(points[:, None] - points).sum(axis=2) if taxicab else distances(points, points)
    excess = distances(images, images) - 0.5 * apart
    excess[(kinds[:, None] != kinds) | np.eye(count, dtype=bool) | np.isnan(excess)] = -np.inf
    found = all_pairs(points, images, kinds, taxicab)(0.5)
    assert found.value == pytest.approx(excess.max())
    assert found.value == pytest.approx(excess[found.first, found.second])


def test_past_its_budget_a_sample_still_holds_each_nearest_pair():
    tree = build_tree(np.random.default_rng(0).random((500, 3)))
    apart = distances(tree.points, tree.points) + np.diag(np.full(500, np.inf))
    assert some_pairs(tree, np.zeros((500, 1)), 0)(1.0).value == pytest.approx(-apart.min())
