import jax
import numpy as np
import pytest

from minmax_agent.models.ensemble import Recipe, fit_ensemble
from minmax_agent.models.folds import episode_folds
from minmax_agent.models.units import Transitions


def mean_arrivals(points, pushes):
    return np.column_stack([np.sin(2 * points[:, 0]) + pushes[:, 0], points[:, 1]])


@pytest.fixture(scope="module")
def ensemble():
    """The first coordinate is noisier where it is positive, and the second jumps now and then."""
    rng = np.random.default_rng(0)
    points, pushes = rng.uniform(-2, 2, (4000, 2)), rng.uniform(-1, 1, (4000, 1))
    arrivals = mean_arrivals(points, pushes)
    arrivals[:, 0] += np.where(points[:, 0] > 0, 0.4, 0.1) * rng.normal(size=4000)
    arrivals[:, 1] += (rng.random(4000) < 0.01) * rng.normal(size=4000)
    rewards, ended = points[:, 1] ** 2 + rng.normal(0, 0.3, 4000), points[:, 1] > 1.5
    arrivals[ended] = np.nan
    steps = Transitions(points, pushes, rewards, arrivals, ended)
    return fit_ensemble(steps, np.arange(4000) % 5 == 0, 0, recipes=(Recipe(1000, (32, 32)),) * 2)


def test_it_learns_means_noise_rewards_and_ends(ensemble):
    points, pushes = np.array([[-1.0, 0.0], [1.0, -1.0], [0.5, 1.8]]), np.full((3, 1), 0.5)
    arrivals, spreads, rewards, ends = (f.mean(axis=0) for f in ensemble.predict(points, pushes))
    assert arrivals[:2] == pytest.approx(mean_arrivals(points, pushes)[:2], abs=0.1)
    assert arrivals[:, 1] == pytest.approx(points[:, 1], abs=1e-4)  # jumps cause no drift
    assert spreads[:2, 0] == pytest.approx([0.1, 0.4], rel=0.25)
    assert rewards == pytest.approx(points[:, 1] ** 2, abs=0.15)
    assert ends == pytest.approx([0, 0, 1], abs=0.05)


def test_members_disagree_where_data_are_lacking_and_not_where_they_are_noisy(ensemble):
    noisy, unseen = ensemble.disagreement(
        ensemble.predict(np.array([[1.0, 0.0], [8.0, 0.0]]), np.zeros((2, 1)))
    )
    assert noisy < 1 < unseen


def test_jax_differentiates_the_same_prediction(ensemble):
    def arrival(model, points, pushes):
        return model.predict(points, pushes).arrivals[..., 0].mean()

    given = ensemble, np.array([[-1.0, 0.0]]), np.zeros((1, 1))
    value, slope = jax.jit(jax.value_and_grad(arrival, argnums=2))(*given)
    assert value == pytest.approx(arrival(*given), abs=1e-5)
    assert slope[0, 0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("length", [1, 20, 1000])
def test_folds_are_even_and_keep_short_episodes_whole(length):
    folds = episode_folds(np.arange(1000) % length == 0, 4, np.random.default_rng(0))
    assert np.bincount(folds) == pytest.approx([250] * 4, abs=min(length, 90))
    assert (np.ptp(folds.reshape(-1, length), axis=1) == 0).all() == (length < 1000)
