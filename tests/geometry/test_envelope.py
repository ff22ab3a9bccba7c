import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minmax_agent.geometry.envelope import Sweep, envelope, raise_cones
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.pairs import greatest_excess, pairings
from minmax_agent.geometry.tree import build_tree
from tests.dense import distances

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def cloud(rng, count, width, coarse):
    """Coarse clouds are full of duplicates and of ties."""
    return rng.integers(0, 3, (count, width)) * 1.0 if coarse else rng.normal(size=(count, width))


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("count", [1, 16, 17, 256, 257, 1000, 4097])
def test_a_tree_puts_tight_boxes_around_each_node(count, coarse):
    points = cloud(np.random.default_rng(count), count, 3, coarse)
    tree = build_tree(points)
    assert sorted(tree.order) == list(range(count))
    assert np.array_equal(tree.points, points[tree.order])
    spans = {0: 16 ** int(np.ceil(np.log2(max(count, 16)) / 4))}
    for node, (parent, _, first) in enumerate(tree.links[1:], 1):
        spans[node] = spans[parent] // 16
        inside = tree.points[first : first + spans[node]]
        box = tree.boxes[parent, :, :, node - tree.links[parent, 1]]
        assert np.array_equal(box.T, [inside.min(axis=0), inside.max(axis=0)])


@quick
@given(st.integers(1, 600), st.integers(1, 12), st.integers(1, 40), st.booleans())
def test_nearest_equals_a_full_sort(count, width, wanted, coarse):
    rng = np.random.default_rng(count)
    points, queries = cloud(rng, count, width, coarse), cloud(rng, 9, width, coarse)
    dense = distances(queries, points)
    found, rows = nearest(build_tree(points), queries, wanted)
    np.testing.assert_allclose(found, np.sort(dense)[:, :wanted])
    np.testing.assert_allclose(found, np.take_along_axis(dense, rows, axis=1))
    assert all(len(set(row)) == len(row) for row in rows)


@quick
@given(
    st.integers(1, 5000),
    st.integers(1, 40),
    st.sampled_from([0.0, 0.01, 1.0, 30.0]),
    st.booleans(),
)
def test_sweeps_equal_the_dense_maximum_as_heights_change(count, width, slope, coarse):
    rng = np.random.default_rng(count)
    tree, queries = build_tree(cloud(rng, count, width, coarse)), cloud(rng, 37, width, coarse)
    sweep = Sweep(queries, repeated=True)
    for _ in range(4):
        heights = cloud(rng, count, 1, coarse).ravel()
        dense = heights - slope * distances(queries, tree.points)
        values, winners = sweep.over(raise_cones(tree, heights), slope)
        np.testing.assert_allclose(values, dense.max(axis=1), rtol=1e-12, atol=1e-12)
        assert np.array_equal(winners, dense.argmax(axis=1))  # of equal cones, the first


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("slope", [0.0, 1.0, 4.0, 1e30])
def test_a_large_sweep_of_a_line_equals_the_dense_maximum(slope, coarse):
    rng = np.random.default_rng(0)
    tree, queries = build_tree(cloud(rng, 300, 1, coarse)), 2 * cloud(rng, 2000, 1, coarse) - 1
    heights = cloud(rng, 300, 1, coarse).ravel()
    dense = heights - slope * distances(queries, tree.points)
    values, winners = envelope(raise_cones(tree, heights), slope, queries)
    np.testing.assert_allclose(values, dense.max(axis=1), rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(values, dense[np.arange(2000), winners], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("width", [2, 3, 4])
@pytest.mark.parametrize("slope", [0.0, 0.5, 1.0, 1.1])
def test_planes_over_steep_heights_leave_the_maximum_exact(slope, width, coarse, monkeypatch):
    monkeypatch.setattr("minmax_agent.geometry.envelope._WORTH_PLANES", 100)
    monkeypatch.setattr("minmax_agent.geometry.envelope._CROWDED", 0)
    rng = np.random.default_rng(width)
    tree, queries = build_tree(cloud(rng, 4200, width, coarse)), cloud(rng, 1100, width, coarse)
    heights = -np.linalg.norm(tree.points - 1, axis=1) - rng.choice([0, 0.1, 1e20, np.inf], 4200)
    values, _ = envelope(raise_cones(tree, heights), slope, queries)
    dense = (heights - slope * distances(queries, tree.points)).max(axis=1)
    np.testing.assert_allclose(values, dense, rtol=1e-12, atol=1e-12)


def test_threads_share_a_large_sweep_without_changing_it():
    rng = np.random.default_rng(0)
    tree, queries = build_tree(rng.random((500, 3))), rng.random((20_000, 3))
    heights = rng.random(500)
    values, _ = envelope(raise_cones(tree, heights), 2.0, queries)
    np.testing.assert_allclose(values, (heights - 2 * distances(queries, tree.points)).max(axis=1))


def test_an_infinite_slope_spares_only_a_distance_of_zero():
    cones = raise_cones(build_tree(np.array([[0.0], [1.0]])), np.array([3.0, -np.inf]))
    values, _ = envelope(cones, np.inf, np.array([[0.0], [1e-200], [0.5], [1.0]]))
    assert values.tolist() == [3.0, -np.inf, -np.inf, -np.inf]


def test_a_steep_slope_charges_for_a_distance_whose_square_underflows():
    cones = raise_cones(build_tree(np.zeros((1, 2))), np.zeros(1))
    assert envelope(cones, 1e250, np.array([[3e-200, 4e-200]]))[0] == pytest.approx([-5e50])


def test_others_finds_each_points_nearest_other_point():
    tree = build_tree(np.random.default_rng(1).random((300, 3)))
    _, winners = Sweep(tree.points).over(raise_cones(tree, np.zeros(300)), 1.0, others=True)
    gaps = distances(tree.points, tree.points) + np.diag(np.full(300, np.inf))
    assert np.array_equal(winners, gaps.argmin(axis=1))


@pytest.mark.parametrize("count", [2, 3, 50, 51])
def test_the_greatest_excess_of_a_small_set_is_over_all_pairs(count):
    points, images = np.random.default_rng(count).random((2, count, 3))
    tree = build_tree(points)
    excess = distances(images, images) - 0.5 * distances(tree.points, tree.points)
    found = greatest_excess(tree.points, images, pairings(tree, 1e6), 0.5)
    assert found.value == pytest.approx(excess[np.triu_indices(count, 1)].max())
    assert found.value == pytest.approx(excess[found.first, found.second])
