import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from minmax_agent import Batch, FQIAgent, Lipschitz, MinMaxAgent, collect, grid_states
from tests.systems import RandomSystem


@pytest.fixture
def system():
    return RandomSystem(5, 2, 3)


@pytest.fixture
def agent(system):
    return MinMaxAgent(4, system.lipschitz()).fit(system.batch(300))


def test_passing_the_state_back_plays_the_sequence_then_plans_afresh(agent, system):
    first, *others, last = system.states(5)
    action, plan = agent.predict(first)
    sequence, lower, played = plan.actions, plan.lower, [action]
    for step, state in enumerate(others, 1):
        assert plan.step == step
        action, plan = agent.predict(state, plan)
        played.append(action)
    assert played == sequence.tolist() == agent.plan(first).actions.tolist()
    assert plan.lower == lower
    _, plan = agent.predict(last, plan)
    assert (plan.step, plan.lower) == (1, agent.plan(last).lower)


def test_episode_start_renews_only_its_own_rows_and_leaves_the_old_plan(agent, system):
    before, after = system.states(3), system.states(3)
    _, old = agent.predict(before)
    _, new = agent.predict(after, old, np.array([False, True, False]))
    expected = agent.plan([before[0], after[1], before[2]])
    assert np.array_equal(new.actions, expected.actions)
    assert np.array_equal(new.lower, expected.lower)
    assert new.step.tolist() == [2, 1, 2]
    assert np.array_equal(old.lower, agent.plan(before).lower)
    assert old.step.tolist() == [1, 1, 1]


def test_replanning_plays_the_best_plan_for_the_steps_left(system):
    batch, states = system.batch(300), system.states(4)
    agent, plan = MinMaxAgent(4, system.lipschitz(), replan=True).fit(batch), None
    for step, state in enumerate(states):
        action, plan = agent.predict(state, plan)
        shorter = MinMaxAgent(4 - step, system.lipschitz()).fit(batch).plan(state)
        assert action == shorter.actions[0]
        assert np.array_equal(plan.actions[step:], shorter.actions)
        assert plan.lower == agent.plan(states[0]).lower


@pytest.mark.parametrize("kind", ["cgrl", "replan", "fqi"])
def test_stable_baselines3_evaluates_several_environments(kind):
    env = gym.make("minmax_envs:minmax/Linear-v0")
    batch = collect(env, states=grid_states((0.2, 0.2), (1, 1), 5))
    agent = MinMaxAgent(2, env.unwrapped.lipschitz, replan=kind == "replan")
    agent = (FQIAgent(2) if kind == "fqi" else agent).fit(batch)
    mean, spread = evaluate_policy(
        agent, make_vec_env("minmax_envs:minmax/Linear-v0", 3), n_eval_episodes=7
    )
    assert (mean, spread) == pytest.approx((2.93712, 0), abs=1e-6)


@pytest.mark.parametrize("labels", [[0, 2, 3], [20.0, 30.0, 40.0], [-1, 0, 1], ["a", "bb", "c"]])
@pytest.mark.parametrize(
    "make", [lambda: MinMaxAgent(2, Lipschitz(1, 0)), lambda: FQIAgent(2), MinMaxAgent]
)
def test_answers_are_in_the_batchs_labels(labels, make):
    states = np.zeros((30, 1), dtype=np.float32)
    agent = make().fit(Batch(states, labels * 10, [0, 1, 0] * 10, states))
    assert agent.predict([0.0])[0] == labels[1]
    assert agent.predict(states[:2])[0].tolist() == [labels[1]] * 2
    assert set(agent.plan([0.0]).actions.tolist()) == {labels[1]}


@pytest.mark.parametrize("make", [FQIAgent, MinMaxAgent])
def test_a_mask_gives_the_best_allowed_action(make):
    states = np.zeros((30, 1))
    agent = make(horizon=1).fit(Batch(states, [0, 2, 3] * 10, [1, 3, 2] * 10, states))
    np.testing.assert_allclose(agent.q_values([0.0]), [1, 3, 2], atol=1e-6)
    masks = [[True, True, True], [True, False, True], [True, False, False]]
    assert agent.predict(states[:3], action_masks=masks)[0].tolist() == [2, 3, 0]
    assert agent.predict([0.0], action_masks=[True, True, False, True])[0] == 3  # over 0 to 3
    for bad in ([False] * 3, [True] * 2):
        with pytest.raises(ValueError, match=r"action_masks.*\[0, 2, 3\]"):
            agent.predict([0.0], action_masks=bad)


def test_a_plan_prints_its_bound_its_transitions_and_its_claims(agent):
    plan = agent.plan([0.1, 0.2])
    text = str(plan)
    printed = float(text.split("lower")[1].split()[0])
    assert plan.lower - 1e-4 < printed <= plan.lower
    assert " ".join(map(str, plan.transitions)) in text
    assert "Lipschitz(dynamics=1.0, reward=2.0)" in text
    assert "feedback" not in text


def test_a_bound_below_the_trivial_floor_gives_way_and_points_to_feedback():
    system = RandomSystem(0, dynamics=2.0)
    lipschitz = system.lipschitz(reward_range=system.reward_range)
    agent = MinMaxAgent(30, lipschitz).fit(system.batch(50))
    plan = agent.plan([0.0, 0.0])
    assert (plan.lower, plan.proved_by, agent.upper_bound([0, 0])) == (-90, "reward_range", 90)
    assert 'method="feedback"' in str(plan)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.predict([0.0, 0.0, 0.0]), r"shape \(3,\).*\(2,\)"),
        (lambda a: a.predict(np.zeros((0, 2))), "shape"),
        (lambda a: a.predict([[0, 0], [0, np.nan]]), "nan in row 1"),
        (lambda a: a.plan([1e200, 0]), "1e\\+200"),
        (lambda a: a.plan(np.float32([np.inf, 0])), "inf"),
        (lambda a: a.plan({"x": 1}), "numbers"),
        (lambda a: a.plan([0, 0], steps=2), "steps"),
        (lambda a: a.predict([0, 0], state=(1,)), "state"),
        (lambda a: a.predict(np.zeros((2, 2)), a.plan([0, 0])), "state"),
        (lambda a: a.predict([0, 0], FQIAgent(2).fit(a.batch).plan([0, 0])), "another agent"),
        (lambda a: a.predict([0, 0], a.plan([0, 0]), [True, True]), "episode_start"),
        (lambda a: a.predict([0, 0], action_masks=[1, 1, 1]), "local-model"),
        (lambda a: a.q_values([0, 0]), "local-model"),
        (lambda a: a.lower_over(0, 1), "feedback"),
        (lambda a: a.fit("log.csv"), "read_batch"),
        (lambda a: a.clone().predict([0, 0]), r"not fitted; call fit\(batch\)"),
    ],
)
def test_a_bad_call_names_its_cause(agent, call, message):
    with pytest.raises(ValueError, match=message):
        call(agent)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizon": 0}, "horizon is 0"),
        ({"horizon": 2.5}, "horizon is 2.5"),
        ({"horizon": 10**9}, "limit"),
        ({"gamma": 1.5}, "gamma is 1.5"),
        ({"gamma": 1}, "horizon"),
        ({"method": "cgr"}, "'cgrl'"),
        ({"method": "cgrl"}, "needs lipschitz"),
        ({"lipschitz": (1, 2)}, "Lipschitz"),
        ({"lipschitz": Lipschitz(1, 1), "method": "local-model"}, "proves nothing"),
        ({"lipschitz": Lipschitz(1, 1), "method": "exact", "replan": True}, "replan"),
        ({"region": (0, 1)}, "region"),
    ],
)
def test_a_bad_setting_names_its_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        MinMaxAgent(**settings)


def test_a_failed_fit_leaves_the_earlier_one(agent):
    lower = agent.plan([0, 0]).lower
    with pytest.raises(ValueError, match="contradict"):
        agent.fit(RandomSystem(0, dynamics=5).batch(99))
    assert agent.plan([0, 0]).lower == lower


def test_a_new_fit_renews_the_ceiling(agent, system):
    before = agent.upper_bound([0, 0])
    assert agent.fit(system.batch(3)).upper_bound([0, 0]) > before


def test_a_discrete_log_stored_as_floats_plays_in_vector_environments():
    log = collect(gym.make("FrozenLake-v1", is_slippery=False), 5000)
    batch = Batch(log.observations, log.actions, log.rewards, log.next_observations, log.terminated)
    agent = MinMaxAgent().fit(batch)
    for count in (1, 2):
        lakes = make_vec_env("FrozenLake-v1", count, env_kwargs={"is_slippery": False})
        assert evaluate_policy(agent, lakes, n_eval_episodes=2)[0] == 1


@pytest.mark.parametrize("method", ["cgrl", "trust-region"])
def test_the_estimate_follows_the_start_and_not_a_distant_cone_that_ties(method):
    x = np.linspace(0, 1, 41)
    agent = MinMaxAgent(3, Lipschitz(0.5, 1), method=method).fit(Batch(x, [0] * 41, x, x / 2))
    assert agent.plan([0.3]).estimate == pytest.approx(0.3 + 0.15 + 0.075)
