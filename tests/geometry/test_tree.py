import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from tests.dense import distances
from tests.geometry.clouds import cloud, quick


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
