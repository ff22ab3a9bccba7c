from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

from minmax_agent import Batch, FQIAgent, evaluate_offline, load_agent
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


@pytest.mark.parametrize(
    ("size", "shift", "money", "wage"),
    [(1e-9, 0, 1, 0), (1, 1.7e9, 1, 0), (1e50, 0, 1e-9, 0), (1, 0, 1e12, 0), (1, 0, 1, 1e9)],
)
def test_units_and_offsets_change_neither_fqi_nor_its_evaluation(size, shift, money, wage):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 64, (2, 300, 2)) / 64  # these shift without rounding
    u, starts = rng.integers(2, size=300), (rng.integers(0, 64, (50, 2)) + 0.25) / 64
    r, trees = 1.0 * ((x[:, 0] > 0.5) == u), ExtraTreesRegressor(3)

    def values(size, shift, money, wage):
        batch = Batch(x * size + shift, u, r * money + wage, y * size + shift)
        states = starts * size + shift
        q = FQIAgent(2, regressor=trees).fit(batch).q_values(states)
        options = {"horizon": 2, "method": "fqe", "regressor": trees}
        estimate = evaluate_offline(lambda _: 1, batch, states, **options).estimate
        return (np.append(q, estimate) - 2 * wage) / money

    np.testing.assert_allclose(values(size, shift, money, wage), values(1, 0, 1, 0), atol=0.02)


def test_one_wild_row_does_not_blur_the_others():
    x, r = np.append(np.arange(50.0), 1e15), np.append(np.arange(50) % 2, -1e12)
    agent = FQIAgent(1, regressor=DecisionTreeRegressor()).fit(Batch(x, [0] * 51, r, x))
    np.testing.assert_allclose(agent.q_values(x[:, None]).ravel(), r, atol=1e-6)


def test_a_pipeline_sees_states_in_the_user_s_units():
    angles, model = np.arange(9.0), make_pipeline(FunctionTransformer(np.cos), LinearRegression())
    agent = FQIAgent(1, regressor=model).fit(Batch(angles, [0] * 9, np.cos(angles), angles))
    assert agent.q_values([np.pi]) == pytest.approx([-1])


def test_values_count_only_on_allowed_actions():
    states, masks = [0.0, 1.0, 2.0], [[1, 1], [1, 0], [1, 1]]
    following = {"action_masks": masks, "next_action_masks": [[1, 0]] * 3}
    batch = Batch(states, [0, 0, 1], [0, 1, 100], [1.0] * 3, **following)
    assert FQIAgent(2).fit(batch).q_values([0.0])[0] == pytest.approx(1)


@pytest.mark.parametrize("regressor", [None, RandomForestRegressor(3, min_samples_leaf=7)])
def test_a_loaded_agent_refits_with_its_own_regressor(regressor, tmp_path):
    system = RandomSystem(0)
    batch, states = system.batch(60), system.states(10)
    agent = FQIAgent(1, regressor=regressor).fit(batch)
    agent.save(tmp_path / "agent")
    loaded = load_agent(tmp_path / "agent")
    for again in loaded.clone(), loaded:
        assert np.array_equal(again.fit(batch).q_values(states), agent.q_values(states))


def test_a_file_that_names_no_regressor_asks_for_one_before_a_refit(corridor, tmp_path):
    old = load_agent(Path(__file__).parents[1] / "agents/format_1/fqi.npz")
    old.save(tmp_path / "again")
    agent = load_agent(tmp_path / "again")
    assert np.array_equal(agent.q_values([0.1, 0.2]), old.q_values([0.1, 0.2]))
    with pytest.raises(ValueError, match=r"set agent\.regressor"):
        agent.fit(corridor)
    assert not agent.refits
    agent.regressor = None
    assert agent.refits
    assert agent.fit(corridor).q_values([0.0]) == pytest.approx([1, 10])


@pytest.mark.parametrize("size", [1, 1e-6])
def test_box_actions_are_played_as_the_means_of_their_clusters(size, tmp_path):
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-1, 1, (2, 1500, 1))
    space = gym.spaces.Box(-size, size, (1,), np.float64)
    batch = Batch(x, u * size, -((x - u) ** 2).ravel(), x, action_space=space)
    FQIAgent(1, regressor=ExtraTreesRegressor(5, min_samples_leaf=10)).fit(batch).save(
        tmp_path / "a"
    )
    agent = load_agent(tmp_path / "a")
    played = agent.predict(x)[0] / size
    np.testing.assert_allclose(np.unique(played), [-0.8, -0.4, 0, 0.4, 0.8], atol=0.12)
    assert np.abs(played - x).mean() < 0.2  # half a cluster; a constant action gives 0.5
    assert agent.plan(x[0]).actions.tolist() == [agent.predict(x[0])[0].tolist()]
    alone = FQIAgent(1, regressor=LinearRegression(), action_clusters=1).fit(batch)
    assert alone.predict(x[0])[0] == pytest.approx([u.mean() * size])
