import numpy as np

from minmax_agent.models.constraints import find_constraints


def arm(count):
    """An angle's cosine and sine, a length, and the height of the arm's tip."""
    angles, lengths = np.random.default_rng(0).uniform([-3, 1], [3, 2], (count, 2)).T
    return np.column_stack([np.cos(angles), np.sin(angles), lengths, lengths * np.sin(angles)])


def test_logged_states_stay_and_others_return_to_the_equations():
    points = arm(1000)
    constraints = find_constraints(points)
    np.testing.assert_allclose(constraints.project(points), points, atol=1e-3)
    strays = points + np.random.default_rng(1).normal(0, 0.05, points.shape)
    for _ in range(15):
        strays = constraints.project(strays)
    cosines, sines, lengths, heights = strays.T
    assert np.abs([cosines**2 + sines**2 - 1, lengths * sines - heights]).max() < 0.01
    assert np.abs(strays - points).max() < 0.25


def test_chance_and_flags_make_no_equations():
    rng = np.random.default_rng(0)
    free = np.column_stack([rng.normal(size=(1000, 3)), rng.integers(2, size=1000)])
    assert len(find_constraints(free).forms) == 0
    assert len(find_constraints(np.tile(rng.normal(size=(12, 4)), (100, 1))).forms) == 0
