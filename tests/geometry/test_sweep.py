import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minmax_agent.geometry.envelope import raise_cones
from minmax_agent.geometry.leaf_table import build_leaf_table, highest_by_table
from minmax_agent.geometry.packets import highest_for_packets, pack
from minmax_agent.geometry.sweep import Sweep
from minmax_agent.geometry.tree import build_tree
from tests.dense import distances
from tests.geometry.clouds import cloud, quick


def assert_exact(found, tree, heights, slope, queries):
    values, winners = found
    dense = heights - slope * distances(queries, tree.points)
    for expected in dense.max(axis=1), dense[np.arange(len(queries)), winners]:
        np.testing.assert_allclose(values, expected, rtol=1e-12, atol=1e-12)


@quick
@given(
    st.integers(1, 5000),
    st.integers(1, 90),
    st.integers(1, 40),
    st.sampled_from([1e-90, 0.01, 1.0, 30.0, 1e90]),
    st.booleans(),
)
def test_packets_and_leaf_tables_stay_exact_as_heights_change(count, asked, width, slope, coarse):
    rng = np.random.default_rng(count)
    tree, queries = build_tree(cloud(rng, count, width, coarse)), cloud(rng, asked, width, coarse)
    packets, table = pack(queries, build_tree(queries).order), build_leaf_table(tree, queries)
    usual = cloud(rng, count, 1, coarse).ravel()
    for change, lost, hole in (0, 0, 0), (0.01, 0, 0), (1, 0.5, -1e20), (0, 1, -np.inf), (1, 0, 0):
        usual = usual + change * cloud(rng, count, 1, coarse).ravel()
        heights = np.where(rng.random(count) < lost, hole, usual)
        found = highest_for_packets(raise_cones(tree, heights), slope, packets, asked)
        assert_exact(found, tree, heights, slope, queries)
        assert_exact(highest_by_table(table, heights, slope), tree, heights, slope, queries)


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("width", [2, 3, 4])
@pytest.mark.parametrize("slope", [0.5, 1.0, 1.001, 1.1])
@pytest.mark.parametrize("holes", [[0], [0, 1e-3], [0, 0.1, 1e20, np.inf]])
def test_planes_over_steep_heights_leave_the_maximum_exact(holes, slope, width, coarse):
    rng = np.random.default_rng(width)
    tree, queries = build_tree(cloud(rng, 4200, width, coarse)), cloud(rng, 600, width, coarse)
    packets = pack(queries, build_tree(queries).order)
    for shape in -np.linalg.norm(tree.points - 1, axis=1), tree.points.sum(axis=1) / width**0.5:
        packets.steep[:], heights = True, shape - rng.choice(holes, 4200)
        found = highest_for_packets(raise_cones(tree, heights), slope, packets, 600)
        assert_exact(found, tree, heights, slope, queries)


@pytest.mark.parametrize("seed", range(20))
def test_planes_lose_no_cone_that_stands_on_a_query_however_steep(seed):
    # Over the slope, these heights differ by far less than the rounding of a distance.
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 12, (2000, 1 + seed % 3)) * 0.1
    tree, queries = build_tree(points), points[:600]
    packets = pack(queries, build_tree(queries).order)
    for _ in range(3):
        packets.steep[:], heights = True, rng.random(2000)
        found = highest_for_packets(raise_cones(tree, heights), 1e30, packets, 600)
        assert_exact(found, tree, heights, 1e30, queries)


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("slope", [0.0, 1.0, 4.0, 1e30, 1e200])
@pytest.mark.parametrize(("asked", "width"), [(5, 2), (2000, 1), (2000, 3), (20_000, 2)])
def test_a_sweep_is_exact_from_tree_to_tree(asked, width, slope, repeated, coarse):
    rng = np.random.default_rng(0)
    queries = 2 * cloud(rng, asked, width, coarse) - 1
    sweep = Sweep(queries, repeated=repeated)
    for count in 300, 20:
        tree, heights = build_tree(cloud(rng, count, width, coarse)), rng.normal(size=count)
        assert_exact(sweep.over(raise_cones(tree, heights), slope), tree, heights, slope, queries)


def test_others_finds_each_points_nearest_other_point():
    tree = build_tree(np.random.default_rng(1).random((300, 3)))
    flat, packets = raise_cones(tree, np.zeros(300)), pack(tree.points, np.arange(300))
    _, winners = highest_for_packets(flat, 1.0, packets, 300, others=True)
    gaps = distances(tree.points, tree.points) + np.diag(np.full(300, np.inf))
    assert np.array_equal(winners, gaps.argmin(axis=1))
