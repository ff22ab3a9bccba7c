import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from minmax_agent import Batch, FQIAgent
from minmax_agent.planning.forest import Forest
from tests.systems import RandomSystem


@pytest.fixture
def corridor():
    """Cashing in pays 1 and ends. Walking on pays 0, and 10 at the third step, which ends."""
    states = np.array([0.0, 1.0, 2.0] * 2)[:, None]
    ends = np.array([1, 1, 1, 0, 0, 1], dtype=bool)
    next_states = np.where(ends[:, None], np.nan, states + 1)
    return Batch(states, ["cash"] * 3 + ["walk"] * 3, [1, 1, 1, 0, 0, 10], next_states, ends)


def test_without_a_horizon_it_finds_the_discounted_values(corridor):
    agent = FQIAgent(gamma=0.5).fit(corridor)
    np.testing.assert_allclose(agent.q_values([[0], [1], [2]]), [[1, 2.5], [1, 5], [1, 10]])
    assert agent.predict([0.0]) == ("walk", None)
    plan = agent.plan([0.0], steps=3)
    assert (plan.actions.tolist(), plan.lower, plan.estimate) == (["walk"] * 3, -np.inf, 2.5)


def test_with_a_horizon_each_stage_has_its_own_policy(corridor):
    agent, plan, played = FQIAgent(3).fit(corridor), None, []
    for _ in range(4):
        action, plan = agent.predict([0.0], plan)
        played.append(action)
    assert played == ["walk", "cash", "cash", "walk"]
    assert agent.q_values([0.0], steps_left=1).tolist() == [1, 0]


def test_the_seed_decides_the_result():
    system = RandomSystem(0)
    batch, states = system.batch(100), system.states(10)
    first, again, other = (FQIAgent(2, seed=s).fit(batch).q_values(states) for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_any_regressor_fits_and_only_trees_are_saved(corridor, tmp_path):
    agent = FQIAgent(1, regressor=LinearRegression()).fit(corridor)
    np.testing.assert_allclose(agent.q_values([1.0]), [1, 10 / 3])
    with pytest.raises(ValueError, match=r"LinearRegression.*pickle"):
        agent.save(tmp_path / "agent.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "model",
    [ExtraTreesRegressor(5), RandomForestRegressor(5), DecisionTreeRegressor(max_leaf_nodes=20)],
)
def test_trees_as_arrays_predict_as_scikit_learn_does(model):
    states = np.random.default_rng(0).normal(size=(9003, 3))
    model.set_params(random_state=0).fit(states[:300], np.sin(states[:300]).sum(axis=1))
    np.testing.assert_allclose(Forest.of(model).predict(states), model.predict(states), atol=1e-12)
