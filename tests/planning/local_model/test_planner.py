import copy

import gymnasium as gym
import numba
import numpy as np
import pytest

from minmax_agent import Batch, MinMaxAgent, collect, load_agent
from minmax_agent.evaluation.comparison.episodes import Trial
from minmax_agent.planning.local_model.fitting import plan_wins
from minmax_agent.planning.local_model.rollouts import Scores
from minmax_agent.planning.local_model.values import Objective
from minmax_envs.puddle_world import sample_states


def score(agent, env, episodes=10, **options):
    return Trial.of(env, episodes, **options).play(agent, seed=0).returns.mean()


def push(observation):
    return 2 if observation[1] >= 0 else 0


@pytest.fixture(scope="module")
def pole():
    return MinMaxAgent().fit(collect(gym.make("CartPole-v1"), 2000, seed=11))


@pytest.fixture(scope="module")
def expert():
    def balance(observation):
        return int(observation @ (0.1, 0.5, 10, 2) > 0)

    return MinMaxAgent().fit(collect(gym.make("CartPole-v1"), 3000, balance, seed=11))


@pytest.fixture(scope="module")
def car():
    batch = collect(gym.make("MountainCar-v0"), 5000, push, seed=11, epsilon=0.4)
    return MinMaxAgent().fit(batch)


def test_random_steps_teach_it_to_balance_the_pole(pole):
    assert not pole.imitates
    assert score(pole, "CartPole-v1") >= 430


def test_an_experts_batch_is_imitated(expert):
    assert expert.imitates
    assert score(expert, "CartPole-v1") == 500


def test_it_beats_the_logging_policy_without_its_random_actions(car):
    assert score(car, "MountainCar-v0") > score(push, "MountainCar-v0") + 10


def test_a_plan_foretells_the_actions_and_the_return_and_proves_nothing(car):
    env = gym.make("MountainCar-v0")
    observation, _ = env.reset(seed=3)
    plan, actions, ended = car.plan(observation, steps=30), [], False
    while not ended:
        actions.append(car.predict(observation)[0])
        observation, _, ended, _, _ = env.step(actions[-1])
    assert plan.actions.tolist() == actions[:30]
    assert plan.estimate == pytest.approx(-(1 - 0.99 ** len(actions)) / 0.01, rel=0.05)
    assert plan.lower == -np.inf


def test_sparse_end_rewards_on_the_hill():
    env = gym.make("minmax_envs:minmax/CarOnHill-v0")
    rng = np.random.default_rng(0)
    batch = collect(env, states=rng.uniform((-1, -3), (1, 3), (1500, 2)))
    starts = [(0.25 * i, 0.75 * j) for i in range(-4, 5) for j in range(-4, 5)]
    assert score(MinMaxAgent(gamma=0.95).fit(batch), env, 81, starts=starts, gamma=0.95) > 0.27


@pytest.mark.parametrize("noise", [0.0, 0.02])
def test_it_walks_around_puddles_that_the_batch_leaves_out(noise):
    env, states = gym.make("minmax/PuddleWorld-v0", noise=noise), sample_states(holed=True)
    batch = collect(env, states=states[(np.abs(states - 0.55) < 0.7).all(axis=1)])
    assert score(MinMaxAgent(horizon=25).fit(batch), env) > 30  # through a puddle, below -60


def plain_q_values(batch, gamma, steps, states, actions):
    values = np.zeros((states, actions))
    now, then = (
        column[:, 0].astype(int) for column in (batch.observations, batch.next_observations)
    )
    counts = np.bincount(now * actions + batch.actions, minlength=values.size)
    for _ in range(steps):
        targets = batch.rewards + gamma * ~batch.terminated * values.max(axis=1)[then]
        sums = np.bincount(now * actions + batch.actions, targets, values.size)
        values = (sums / np.maximum(counts, 1)).reshape(states, actions)
    return values


@pytest.mark.parametrize(("horizon", "left"), [(None, None), (20, 20), (20, 7), (200, 111)])
def test_discrete_states_give_the_optimal_values(horizon, left):
    lake = gym.make("FrozenLake-v1").unwrapped.P  # each of an action's three slips, once
    rows = [(x, u, r, y, end) for x in lake for u in lake[x] for _, y, r, end in lake[x][u]]
    batch = Batch(*zip(*rows, strict=True))
    agent, seen = MinMaxAgent(horizon).fit(batch), np.unique(batch.observations).astype(int)
    exact = plain_q_values(batch, agent.gamma, left or 2000, 16, 4)[seen]
    between_stages = left == 111
    assert agent.q_values(seen, left) == pytest.approx(exact, abs=5e-3 if between_stages else 1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_few_lucky_slips_do_not_outweigh_an_experts_many_tries(seed):
    best = np.array([0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0])
    batch = collect(gym.make("FrozenLake-v1"), 3000, best.__getitem__, seed, epsilon=0.05)
    path = [0, 4, 8, 9, 13, 14]
    assert MinMaxAgent().fit(batch).predict(path)[0].tolist() == best[path].tolist()


def test_discrete_states_lend_nothing_to_the_next_label():
    # State 11 has tried action 0 alone, at a loss; 10 and 12 were paid for action 1.
    batch = Batch([10, 11, 12], [1, 0, 1], [5.0, -1.0, 5.0], [0, 0, 0], [1, 1, 1])
    agent = MinMaxAgent().fit(batch)
    assert agent.predict([10, 11, 12])[0].tolist() == [1, 0, 1]
    assert agent.distance_to_data([11, 13]).tolist() == [0, np.inf]
    assert agent.plan(13).estimate < -1


def test_the_steps_left_decide_whether_a_detour_pays():
    # Action 0 earns 1 on the spot; action 1 moves on, to where every step earns 4.
    states, after = np.array([[0.0], [0.0], [1.0], [1.0]]), np.array([[0.0], [1.0], [1.0], [1.0]])
    agent = MinMaxAgent(horizon=2).fit(Batch(states, [0, 1, 0, 1], [1, 0, 4, 4], after))
    assert agent.q_values([0.0], steps_left=1) == pytest.approx([1, 0], abs=1e-6)
    assert agent.q_values([0.0], steps_left=2) == pytest.approx([2, 4], abs=1e-6)


def test_units_offsets_shapes_and_constant_columns_change_nothing(pole):
    def disguised(states):
        scaled = states.astype(np.float64) * (1e-6, 3.0, 7e5, 0.01) + (0.0, -50.0, 1e3, 2.0)
        return np.insert(scaled, [1, 4], [0.1, -8e9], axis=1).reshape(-1, 2, 3)

    log = pole.batch
    states, after = disguised(log.observations), disguised(log.next_observations)
    other = MinMaxAgent().fit(Batch(states, log.actions, 1e-5 * log.rewards, after, log.terminated))
    assert other.q_values(states) == pytest.approx(1e-5 * pole.q_values(log.observations), rel=1e-9)
    assert other.distance_to_data(disguised(log.observations + np.float32(0.1))) == pytest.approx(
        pole.distance_to_data(log.observations + np.float32(0.1))
    )


def test_the_number_of_threads_changes_nothing(pole, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", numba.config.NUMBA_NUM_THREADS % 3 + 1)
    states = pole.batch.observations
    assert np.array_equal(pole.clone().fit(pole.batch).q_values(states), pole.q_values(states))


@pytest.mark.parametrize("name", ["pole", "expert"])
def test_it_plays_its_greatest_value_among_the_allowed_actions(name, request):
    agent = request.getfixturevalue(name)
    states = np.vstack([agent.batch.observations[:500], np.full((1, 4), 1e90)])
    values, actions = agent.q_values(states), agent.predict(states)[0]
    assert np.isfinite(values).all()
    assert np.array_equal(values.argmax(axis=1), actions)
    assert np.array_equal(
        agent.predict(states, action_masks=np.eye(2)[1 - actions])[0], 1 - actions
    )


@pytest.mark.parametrize("name", ["pole", "expert"])
def test_a_saved_or_copied_agent_is_the_same(name, request, tmp_path):
    agent = request.getfixturevalue(name)
    agent.save(tmp_path / "agent.npz")
    states = agent.batch.observations[:200] * 1.01
    for twin in load_agent(tmp_path / "agent.npz"), copy.deepcopy(agent):
        assert np.array_equal(twin.q_values(states), agent.q_values(states))
        assert np.array_equal(twin.plan(states[0]).actions, agent.plan(states[0]).actions)


@pytest.mark.parametrize("name", ["nodes", "metric", "values", "layer0"])
def test_a_damaged_array_is_refused(expert, name):
    planner, problem = expert.fitted.planner, expert.fitted.problem
    with pytest.raises(ValueError, match="damaged"):
        planner.restore(problem, planner.arrays() | {name: planner.arrays()[name][..., 1:]})


def test_a_distance_of_one_is_the_gap_between_logged_states():
    states = np.arange(20.0)[:, None] / 4
    agent = MinMaxAgent(horizon=1).fit(Batch(states, [0] * 20, [0] * 20, states))
    assert agent.distance_to_data([[1.0], [1.125], [-2.0]]) == pytest.approx([0, 0.5, 8], abs=1e-5)


@pytest.mark.parametrize("rows", [1, 2, 5])
@pytest.mark.parametrize("share_ended", [0, 0.5, 1])
def test_a_few_rows_give_finite_values(rows, share_ended):
    rng = np.random.default_rng(rows)
    states, ended = rng.normal(size=(rows, 3)), np.arange(rows) < share_ended * rows
    after = np.where(ended[:, None], np.nan, states + 0.1)
    batch = Batch(states, np.arange(rows) % 2, rng.normal(size=rows), after, ended)
    agent = MinMaxAgent(horizon=5).fit(batch)
    assert np.isfinite(agent.q_values(states + 1)).all()
    assert np.isfinite(agent.plan(states + 1).estimate).all()


def test_one_lucky_try_of_an_action_does_not_tempt_it(pole):
    log, lucky = pole.batch, np.arange(2000) == 7
    actions, rewards = np.where(lucky, 2, log.actions), np.where(lucky, 3.0, log.rewards)
    batch = Batch(log.observations, actions, rewards, log.next_observations, log.terminated)
    upright = np.random.default_rng(0).uniform(-0.1, 0.1, (500, 4))
    assert 2 not in MinMaxAgent().fit(batch).predict(upright)[0]


def test_noisy_rewards_and_a_wild_row_leave_the_policy_right():
    rng = np.random.default_rng(0)
    (states, tests), actions = rng.normal(size=(2, 2000, 2)), rng.integers(2, size=2000)
    rewards = (actions == (states[:, 0] > 0)) + rng.normal(size=2000)
    states[5] = 1e80
    agent = MinMaxAgent(gamma=0).fit(Batch(states, actions, rewards, tests[::-1]))
    assert (agent.predict(tests)[0] == (tests[:, 0] > 0)).mean() > 0.9


@pytest.mark.parametrize(
    ("returns", "errors", "accuracy", "wins"),
    [
        ((2, 0, 0), 0.5, 1, True),
        ((2, 0, 0), 3, 1, False),  # the model's errors could explain the gain
        ((2, 0, 0), 3, 0.1, True),  # but a nearly random log has little to lose
        ((2, 4, 0), 0, 1, False),  # it beats the log, and the imitation does better still
    ],
)
def test_a_plan_must_gain_more_than_is_in_doubt(returns, errors, accuracy, wins):
    scores = Scores(np.add.outer(returns, [0.0, 5.0]), np.full((3, 2), errors), np.zeros((3, 2)))
    assert plan_wins(scores, accuracy, Objective(None, 0.99, -1, 0)) == wins


@pytest.mark.parametrize(
    ("gains", "accuracy", "risk", "wins"),
    [
        ((3, -0.5), 1, 0, True),  # the imitation of a mixed log is no safe fallback
        ((3, -3), 1, 0, False),
        ((0.5, 0.5), 0.2, 0, True),
        ((0.5, 0.5), 0.2, 0.9, False),  # a model that knows little proves little
    ],
)
def test_a_gain_is_weighed_against_its_sampling_error(gains, accuracy, risk, wins):
    returns = np.array([[-1.0, 1.0], [-gains[0]] * 2, [-gains[1]] * 2])  # a margin of √2
    scores = Scores(returns, np.zeros((3, 2)), np.full((3, 2), risk))
    assert plan_wins(scores, accuracy, Objective(None, 0.99, 0, 0)) == wins


@pytest.mark.parametrize(("accuracy", "wins"), [(0.01, True), (0.5, False)])
def test_a_plan_may_leave_the_data_as_often_as_a_nearly_random_log_does(accuracy, wins):
    scores = Scores(np.add.outer([1, 0, 0], [0.0, 5.0]), np.zeros((3, 2)), np.full((3, 2), 0.3))
    assert plan_wins(scores, accuracy, Objective(None, 0.99, -5, 0)) == wins


def test_images_and_very_long_horizons_are_refused(pole):
    images = np.random.default_rng(0).integers(256, size=(10, 16, 16, 3), dtype=np.uint8)
    with pytest.raises(ValueError, match=r"768 coordinates.*limit of 64.*features"):
        MinMaxAgent().fit(Batch(images, [0] * 10, [0] * 10, images))
    with pytest.raises(ValueError, match=r"horizon is 10,001.*leave it out"):
        MinMaxAgent(horizon=10_001).fit(pole.batch)
