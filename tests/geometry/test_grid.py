import numpy as np

from minmax_agent.geometry.grid import Grid


def uneven_grid(rng, shape):
    return Grid([np.sort(rng.uniform(-1, 1, count + 1)) for count in shape])


def test_the_cell_found_holds_the_point_even_one_float_from_an_edge():
    rng = np.random.default_rng(0)
    grid = uneven_grid(rng, (7, 1, 30))
    points = np.column_stack([rng.choice(axis, 3000) for axis in grid.edges])
    points = np.nextafter(points, points + rng.choice([-1, 0, 1], points.shape))
    cells, inside = grid.locate(points)
    low, high = grid.corners(grid.unravel(cells))
    assert np.array_equal(inside, ((grid.low <= points) & (points <= grid.high)).all(axis=1))
    nearest = np.clip(points, grid.low, grid.high)
    assert ((low <= nearest) & (nearest <= high)).all()


def test_a_flat_axis_holds_only_its_own_value():
    grid = Grid([np.array([2.0, 2.0]), np.array([0.0, 1.0, 2.0])])
    cells, inside = grid.locate(np.array([[2.0, 1.5], [2.1, 0.5]]))
    assert (cells.tolist(), inside.tolist()) == ([1, 0], [True, False])


def test_least_over_a_box_reads_every_cell_that_it_meets():
    grid = Grid([np.arange(4.0), np.arange(3.0)])
    values = np.array([5.0, 4, 3, 6, 7, 1])
    assert grid.least_over(values, [0.5, 0.2], [1.5, 0.8], -9) == 3
    assert grid.least_over(values, [0.5, 0.2], [3.0, 2.0], -9) == 1
    assert grid.least_over(values, [0.5, 0.2], [3.1, 0.8], -9) == -9
