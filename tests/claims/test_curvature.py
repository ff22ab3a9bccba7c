import numpy as np
import pytest
from scipy.optimize import linprog

from minmax_agent.claims.curvature import UNKNOWN, Samples


class Waves:
    """Sums of sines, whose second derivatives reach their bound."""

    def __init__(self, rng, width, count=2):
        self.rates = (
            rng.normal(size=(count, width)) * (rng.random((count, width)) < 0.7) * 3 / width
        )
        self.linear, self.phases = rng.normal(size=(count, width)), rng.uniform(0, 7, count)
        self.curvature = np.abs(self.rates[:, :, None] * self.rates[:, None])

    def __call__(self, points):
        return np.sin(points @ self.rates.T + self.phases) + points @ self.linear.T

    def gradient(self, points):
        return np.cos(points @ self.rates.T + self.phases)[..., None] * self.rates + self.linear


@pytest.mark.parametrize("neighbours", [None, 40])
@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("width", [1, 2, 5])
def test_the_truth_lies_within_the_enclosure(width, noise, neighbours):
    rng = np.random.default_rng(width)
    waves, inputs = Waves(rng, width, 4), rng.uniform(-1, 1, (400, width))
    logged = [v + noise * rng.choice([-1, 1], v.shape) for v in (inputs, waves(inputs))]
    points, steps = rng.uniform(-1.2, 1.2, (2, 100, width)) * [[[1]], [[0.2]]]
    found = Samples(*logged, waves.curvature, noise, noise).enclose(points, neighbours)
    assert np.median(found.value_error) < 0.5
    assert (np.abs(found.value - waves(points)) <= found.value_error).all()
    assert (np.abs(found.gradient - waves.gradient(points)) <= found.gradient_error).all()
    missed = waves(points + steps) - found.value - np.vecdot(found.gradient, steps[:, None])
    assert (np.abs(missed) <= found.error(waves.curvature, np.abs(steps))).all()


@pytest.mark.parametrize("grid", [False, True])
def test_the_errors_are_those_of_the_linear_program(grid):
    rng = np.random.default_rng(1)
    waves, inputs, points = Waves(rng, 3), rng.uniform(-1, 1, (300, 3)), rng.uniform(-1, 1, (3, 3))
    inputs = np.round(inputs * 3) / 3 if grid else inputs
    found = Samples(inputs, waves(inputs), waves.curvature).enclose(points)
    errors = np.concatenate([found.value_error[..., None], found.gradient_error], axis=-1)
    for q, i, j in np.ndindex(errors.shape):
        offsets = inputs - points[q]
        costs = np.vecdot(np.abs(offsets) @ waves.curvature[i], np.abs(offsets)) / 2
        matrix, values = np.column_stack([np.ones(300), offsets]), waves(inputs)[:, i]

        def half_width(costs, j=j, matrix=matrix, values=values):
            limits = np.vstack([matrix, -matrix]), np.append(costs + values, costs - values) + 1e-9
            ends = (linprog(s * np.eye(4)[j], *limits, bounds=(None, None)).fun for s in (1, -1))
            return -sum(ends) / 2

        assert half_width(costs) - 1e-6 <= errors[q, i, j]
        if j == 0 or waves.rates[i, j - 1]:
            assert errors[q, i, j] <= half_width(1.06 * costs) + 1e-6


@pytest.mark.parametrize("noise", [0, 1e-4])
def test_shared_slopes_tighten_the_enclosure_and_keep_it_true(noise):
    rng = np.random.default_rng(3)
    waves, inputs, points = Waves(rng, 7), rng.uniform(-1, 1, (500, 7)), rng.uniform(-1, 1, (40, 7))
    waves.rates[:] = [1, 2, 0, 0, 0, 0, 0]
    logged = [v + noise * rng.choice([-1, 1], v.shape) for v in (inputs, waves(inputs))]
    plain = Samples(*logged, waves.rates[:, :, None] * waves.rates[:, None], noise, noise)
    found = plain.with_shared_slopes().enclose(points)
    assert found.value_error.mean() < 0.7 * plain.enclose(points).value_error.mean()
    assert (np.abs(found.value - waves(points)) <= found.value_error).all()
    assert (np.abs(found.gradient - waves.gradient(points)) <= found.gradient_error).all()


def test_a_parabola_meets_the_bound():
    inputs = np.array([[0.0], [1.0], [3.0]])
    found = Samples(inputs, inputs**2, np.full((1, 1, 1), 2.0)).enclose(np.array([[0.5]]))
    assert found.value - found.value_error == pytest.approx(0.25)


def test_affine_functions_are_found_to_rounding_in_any_units():
    rng = np.random.default_rng(0)
    units, slopes = np.array([1e-6, 1.0, 1e5]), rng.normal(size=(2, 3))
    inputs = rng.uniform(10, 11, (50, 3)) * units
    found = Samples(inputs, inputs / units @ slopes.T, np.zeros((2, 3, 3))).enclose(
        inputs[:5] * 1.01
    )
    assert (np.abs(found.gradient - slopes / units) <= found.gradient_error).all()
    assert found.value_error.max() < 1e-8


def test_rows_on_a_line_prove_nothing_unless_the_missing_slope_is_claimed():
    inputs = np.linspace(0, 1, 30)[:, None] * [1.0, 2.0]
    rows, point = (inputs, inputs @ [[1.0], [3.0]], np.zeros((1, 2, 2))), np.array([[0.5, 0.0]])
    assert Samples(*rows).enclose(point).value_error == UNKNOWN
    slopes = np.array([[0.0, 3.0]]), np.array([[np.inf, 0.0]])
    found = Samples(*rows, slopes=slopes).enclose(point)
    assert abs(found.value - 0.5) <= found.value_error < 1e-9


def test_wrong_weights_only_widen_the_enclosure(monkeypatch):
    from minmax_agent.claims import curvature

    rng, solve = np.random.default_rng(2), curvature.tightest_inverses

    def sloppy(*arguments):
        solve(*arguments)
        arguments[-1][:] *= rng.uniform(0.99, 1.01, arguments[-1].shape)

    monkeypatch.setattr(curvature, "tightest_inverses", sloppy)
    waves, inputs = Waves(rng, 2), rng.uniform(-1, 1, (200, 2))
    found = Samples(inputs, waves(inputs), waves.curvature).enclose(points := inputs[:50] * 0.9)
    assert np.median(found.value_error) < 0.1
    assert (np.abs(found.value - waves(points)) <= found.value_error).all()
    assert (np.abs(found.gradient - waves.gradient(points)) <= found.gradient_error).all()


def test_rows_that_bend_too_hard_refute_the_claim():
    inputs = np.linspace(0, 1, 30)[:, None]
    found = Samples(inputs, inputs**2 * [0.9, 3], np.full((2, 1, 1), 2.0)).enclose(
        inputs[9:10] + 0.01
    )
    assert found.refuted.tolist() == [[False, True]]
    assert found.value_error[0, 0] < 1e-3 < UNKNOWN == found.value_error[0, 1]
