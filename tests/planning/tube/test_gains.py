import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from scipy.optimize import minimize

from minmax_agent.claims.curvature import Enclosure
from minmax_agent.planning.tube.gains import Surroundings, tube_loss
from minmax_agent.planning.tube.riccati import regulator
from minmax_agent.planning.tube.surrogate import fit_surrogate


def test_a_long_horizon_gives_the_stationary_gain():
    a, b = np.split(np.random.default_rng(0).normal(size=(3, 5)), [3], axis=1)
    value = solve_discrete_are(a, b, np.eye(3), np.eye(2))
    gains = regulator(np.tile(np.hstack([a, b]), (80, 1, 1)), np.tile(np.eye(5), (80, 1, 1)))[1]
    assert gains[0] == pytest.approx(-np.linalg.solve(np.eye(2) + b.T @ value @ b, b.T @ value @ a))


@pytest.mark.parametrize("seed", range(5))
def test_a_limited_step_solves_its_quadratic_program(seed):
    rng = np.random.default_rng(seed)
    root, slope = rng.normal(size=(4, 4)), rng.normal(size=4) * 3
    form, room = root @ root.T + np.eye(4), np.array([-np.ones((1, 3)), np.ones((1, 3))]) / 2
    best = minimize(
        lambda u: slope[1:] @ u + u @ form[1:, 1:] @ u / 2, np.zeros(3), bounds=room[:, 0].T
    )
    assert regulator(np.ones((1, 1, 4)), form[None], slope[None], room)[0][0] == pytest.approx(
        best.x, abs=1e-3
    )


def test_the_loss_has_the_gradient_that_is_reported():
    rng = np.random.default_rng(0)
    slopes, small = rng.normal(size=(6, 3, 4)) / 2, rng.random((6, 3, 4)) / 50
    steps = Enclosure(slopes[..., 0], slopes, small[..., 0], small, np.zeros((6, 3), bool))
    around = Surroundings(
        steps, np.ones((3, 4, 4)) / 9, *small[0, :2, :2], np.ones((6, 4)), np.ones(6)
    )
    gains, nudge = rng.normal(size=(2, 6, 2, 2)) / 2
    ahead, behind = (tube_loss(around, gains + sign * 1e-7 * nudge)[0] for sign in (1, -1))
    assert np.vdot(tube_loss(around, gains)[1], nudge) == pytest.approx(
        (ahead - behind) / 2e-7, rel=1e-4
    )


def test_the_surrogate_has_the_values_and_slopes_of_a_smooth_function():
    rng = np.random.default_rng(0)
    inputs, curvature = (
        rng.uniform(-1, 1, (500, 3)),
        np.array([[[4.0, 2, 0], [2, 0, 0], [0, 0, 0]]]),
    )
    x, y, z = inputs.T
    fit = fit_surrogate(inputs, (np.sin(2 * x) * y + z)[:, None], curvature, rng)
    values, slopes = fit.at(np.array([[0.3, 0.5, 0.2]]))
    assert values[0, 0] == pytest.approx(np.sin(0.6) * 0.5 + 0.2, abs=1e-3)
    assert slopes[0, 0] == pytest.approx([np.cos(0.6), np.sin(0.6), 1], abs=1e-2)
