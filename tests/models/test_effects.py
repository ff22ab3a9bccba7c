import numpy as np
import pytest

from minmax_agent import Batch, MinMaxAgent, load_agent
from minmax_agent.models.choice import choose_model
from minmax_agent.models.effects import action_effects
from minmax_agent.models.units import Transitions


def bandit(arms, rows, seed):
    """Each arm pays its own linear function of three features. A fourth is junk."""
    rng = np.random.default_rng(seed)
    weights = np.vstack([rng.normal(0, 0.5, (3, arms)), np.zeros(arms)])
    states, actions = rng.normal(size=(rows, 4)), rng.integers(arms, size=rows)
    rewards = (states @ weights)[np.arange(rows), actions] + 0.3 * rng.normal(size=rows)
    return Batch(states, actions, rewards, states, np.ones(rows, dtype=bool)), weights


def test_effects_are_the_pushes_of_actions_that_share_their_slopes():
    rng = np.random.default_rng(0)
    pushes, actions = rng.normal(size=(50, 2)), np.arange(500) % 50
    points = rng.normal(size=(500, 2)) + pushes[actions]  # where each was tried is no effect
    arrivals = points @ [[0.9, 0.2], [0, 0.5]] + pushes[actions]
    logged = Transitions(points, actions, points[:, 0], arrivals, np.zeros(500, dtype=bool))
    expected = np.c_[(pushes - pushes.mean(axis=0)) / pushes.std(axis=0), np.zeros((50, 2))]
    assert np.allclose(action_effects(logged, 50), expected, atol=1e-6)


@pytest.mark.parametrize(("arms", "rows"), [(20, 600), (40, 3000)])
def test_features_that_matter_a_little_to_each_of_many_arms_are_kept(arms, rows):
    assert choose_model(bandit(arms, rows, 3)[0]).model.ignored.tolist() == [3]


def test_an_agent_picks_well_among_rarely_logged_arms_and_again_from_its_file(tmp_path):
    batch, weights = bandit(100, 3000, 4)
    agent = MinMaxAgent().fit(batch)
    states = np.random.default_rng(5).normal(size=(300, 4))
    chosen, payoffs = agent.predict(states)[0], states @ weights
    assert payoffs[np.arange(300), chosen].mean() > 0.85 * payoffs.max(axis=1).mean()
    agent.save(tmp_path / "agent.npz")
    assert np.array_equal(load_agent(tmp_path / "agent.npz").predict(states)[0], chosen)
