import numpy as np
import pytest

from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.kriging.metric import refined_metric
from minmax_agent.models.kriging.regression import _SMOOTHINGS, _kriging, fit_regression


def plain_kriging(offsets, curvature, drift, noise):
    offsets = offsets / np.sqrt((offsets**2).sum(axis=1).mean())
    dots = offsets @ offsets.T
    covariance = dots + curvature * dots**2 + np.diag(noise + drift * np.diag(dots) ** 3)
    weights = np.linalg.solve(covariance, np.ones(len(offsets)))
    return weights / weights.sum()


@pytest.mark.parametrize("smoothing", range(len(_SMOOTHINGS)))
@pytest.mark.parametrize(("queries", "width", "count"), [(1, 1, 1), (17, 2, 12), (40, 5, 21)])
def test_the_kernel_solves_the_kriging_equations(smoothing, queries, width, count):
    rng = np.random.default_rng(smoothing)
    points, places = rng.normal(size=(50, width)), rng.normal(size=(queries, width))
    rows = np.array([rng.permutation(50)[:count] for _ in places])
    expected = [
        plain_kriging(points[near] - place, *_SMOOTHINGS[smoothing])
        for near, place in zip(rows, places, strict=True)
    ]
    assert _kriging(points, places, rows, smoothing) == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize(("noise", "error"), [(0.0, 1e-3), (0.5, 0.12)])
def test_smooth_data_are_interpolated_and_noisy_data_averaged(noise, error):
    rng = np.random.default_rng(0)
    points, queries = rng.uniform(-1, 1, (1000, 2)), rng.uniform(-0.9, 0.9, (200, 2))
    fit = fit_regression(points, np.sin(2 * points) + noise * rng.normal(size=points.shape))
    estimates = fit.predict(queries, fit.neighbours(queries))
    assert np.abs(estimates - np.sin(2 * queries)).mean() < error


def test_a_reward_never_leaves_the_range_of_its_neighbours():
    points, far = np.linspace(0, 1, 50)[:, None], np.array([[1.2]])
    fit = fit_regression(points, np.hstack([points, points]))
    assert fit.predict(far, fit.neighbours(far))[0] == pytest.approx([1.2, 1.0], abs=0.01)


def test_the_metric_keeps_the_one_direction_that_matters():
    points = np.random.default_rng(0).normal(size=(3000, 3))
    direction, metric = np.array([0.6, 0.8, 0.0]), np.eye(3)
    for _ in range(2):
        tree = build_tree(points @ metric)
        metric = refined_metric(tree, metric, np.tanh(points @ direction), np.arange(300))
    assert metric @ metric.T == pytest.approx(np.outer(direction, direction), abs=0.03)
