import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minmax_agent.geometry.envelope import envelope, raise_cones
from minmax_agent.geometry.tree import build_tree
from tests.dense import distances
from tests.geometry.clouds import cloud, quick


@quick
@given(
    st.integers(1, 5000),
    st.integers(1, 40),
    st.sampled_from([0.0, 0.01, 1.0, 30.0]),
    st.booleans(),
)
def test_the_envelope_is_the_dense_maximum_and_its_first_winner(count, width, slope, coarse):
    rng = np.random.default_rng(count)
    tree, queries = build_tree(cloud(rng, count, width, coarse)), cloud(rng, 37, width, coarse)
    heights = cloud(rng, count, 1, coarse).ravel()
    dense = heights - slope * distances(queries, tree.points)
    values, winners = envelope(raise_cones(tree, heights), slope, queries)
    np.testing.assert_allclose(values, dense.max(axis=1), rtol=1e-12, atol=1e-12)
    assert np.array_equal(winners, dense.argmax(axis=1))


def test_an_infinite_slope_spares_only_a_distance_of_zero():
    cones = raise_cones(build_tree(np.array([[0.0], [1.0]])), np.array([3.0, -np.inf]))
    values, _ = envelope(cones, np.inf, np.array([[0.0], [1e-200], [0.5], [1.0]]))
    assert values.tolist() == [3.0, -np.inf, -np.inf, -np.inf]


def test_a_steep_slope_charges_for_a_distance_whose_square_underflows():
    cones = raise_cones(build_tree(np.zeros((1, 2))), np.zeros(1))
    assert envelope(cones, 1e250, np.array([[3e-200, 4e-200]]))[0] == pytest.approx([-5e50])
