import math

import gymnasium as gym
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor

from minmax_agent import (
    Batch,
    FQIAgent,
    Lipschitz,
    MinMaxAgent,
    bound_return,
    collect,
    evaluate_offline,
    load_agent,
    rank_offline,
)
from minmax_agent.evaluation.comparison.episodes import Trial
from minmax_envs.puddle_world import PuddleWorld, sample_states
from tests.systems import RandomSystem

METHODS = ("local-model", "monte-carlo", "fqe")


def options(method):
    return {"method": method} | ({"regressor": DecisionTreeRegressor()} if method == "fqe" else {})


class Sign:
    """Plays by the sign of the first coordinate, on stacks alone."""

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return (observation[:, 0] > 0).astype(int), None


class Alternating:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        state = np.zeros(len(observation), int) if state is None else 1 - state
        return state, state


def covers(found, truth):
    return found.interval[0] <= truth <= found.interval[1]


def corridor():
    """Five cells, logged 20 times. "on" pays the cell's number, and from the last it ends."""
    cells = np.tile(np.arange(5).repeat(2), 20)
    on = np.arange(len(cells)) % 2 == 0
    return Batch(cells, np.where(on, "on", "stay"), cells * on, cells + on, on & (cells == 4))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_exact_on_a_table(method):
    def evaluate(policy, **objective):
        return evaluate_offline(policy, corridor(), [0, 3], **objective, **options(method))

    assert evaluate(lambda cell: "on", horizon=9).per_start.estimate == pytest.approx([10, 7])
    assert evaluate(["on", "stay", "on"]).per_start["estimate"] == pytest.approx([1, 7])
    stops = evaluate(lambda cell: ("on", "on", "on", "on", "stay")[cell], gamma=0.5)
    assert stops.per_start.estimate == pytest.approx([0.5 + 0.5 + 0.375, 3], abs=1e-3)
    assert (stops.lower, stops.upper, stops.table, stops.distance) == (-math.inf, math.inf, None, 0)
    assert stops.supported


def test_an_endless_return_counts_its_tail():
    batch = Batch([0, 1], [0, 0], [1, 1], [1, 0])
    assert evaluate_offline(lambda cell: 0, batch).estimate == pytest.approx(100)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", METHODS)
def test_estimates_are_near_the_truth_and_intervals_cover_it(seed, method):
    system = RandomSystem(seed)
    batch, starts = system.batch(2_000), system.states(3) / 2
    found = evaluate_offline(Sign(), batch, starts, horizon=6, gamma=0.9, **options(method))
    truth = system.played_returns(Sign(), starts, 6, 0.9)
    tolerance = 0.02 if method == "local-model" else 0.7
    assert found.per_start.estimate == pytest.approx(truth, abs=tolerance)
    assert covers(found, truth.mean())
    # The starts' own spread is the least width; anything much wider would cover by default.
    assert np.ptp(found.interval) < np.ptp(truth) / 2 + 2 * tolerance


def test_the_interval_holds_the_models_error_where_the_starts_have_no_spread():
    widths, covered = {40: [], 1_000: []}, []
    for seed in range(20):
        for count, found_widths in widths.items():
            system = RandomSystem(seed)
            start, actions = system.states(1)[0] / 2, system.rng.integers(2, size=5)
            found = evaluate_offline(actions, system.batch(count), start)
            covered.append(covers(found, system.true_return(start, actions)))
            found_widths.append(np.ptp(found.interval))
    assert np.mean(covered) >= 0.9
    assert np.median(widths[1_000]) < np.median(widths[40]) / 10


def test_few_noisy_samples_give_no_confident_number():
    batch = Batch([0.0] * 6, [0, 1] * 3, [1.0, 0, 1, 1, 1, 0], [0.0] * 6)
    assert covers(evaluate_offline([0] * 10, batch), 6)
    flips = np.random.default_rng(0).integers(2, size=(20, 30))
    coins = [Batch(np.zeros(30), np.zeros(30), paid, np.zeros(30)) for paid in flips]
    assert sum(covers(evaluate_offline([0] * 4, coin), 2) for coin in coins) >= 18


def test_a_random_system_gets_its_mean_return():
    rng = np.random.default_rng(0)
    won = rng.random(4_000) < 0.3
    batch = Batch(np.zeros(4_000, int), np.zeros(4_000), won, 1 * won, won)
    found = evaluate_offline([0, 0, 0], batch, 0)
    assert covers(found, 1 - 0.7**3)
    assert np.ptp(found.interval) < 0.3


@pytest.mark.parametrize("method", METHODS)
def test_a_policy_that_leaves_the_data_gets_a_wide_interval_and_says_so(method):
    def pushing(observation):
        return 2 if observation[1] >= 0 else 0

    batch = collect(gym.make("MountainCar-v0"), 1_000)  # random steps never leave the valley
    leaves, stays = (
        evaluate_offline(policy, batch, horizon=150, **options(method))
        for policy in (pushing, lambda observation: 1)
    )
    assert covers(leaves, Trial.of("MountainCar-v0", 5).play(pushing, 0).returns.mean())
    assert (leaves.supported, stays.supported) == (False, True)
    assert leaves.distance > 5 * stays.distance
    assert "cannot speak for" in repr(leaves)
    assert "cannot speak for" not in repr(stays)


def test_a_walk_through_a_hole_in_the_data_is_flagged():
    states = sample_states(holed=True)
    batch = collect(PuddleWorld(), states=states[(np.abs(states - 0.6) < 0.6).all(axis=1)])
    walks = {"through": [0, 0, 0, 0], "away": [1, 3, 3, 3]}
    ranking = rank_offline(walks, batch, [0.35, 0.6])
    truths, (through, away) = {}, (ranking[name] for name in walks)
    for name, actions in walks.items():
        world = PuddleWorld()
        world.reset(options={"state": [0.35, 0.6]})
        truths[name] = sum(world.step(action)[1] for action in actions)
    assert through.estimate > truths["through"] + 100  # the model knows nothing of the puddle
    assert not through.supported
    assert through.interval[0] == -math.inf
    assert truths["through"] < through.interval[1] < 4 * 1.1 * batch.rewards.max()
    assert away.supported
    assert covers(away, truths["away"])
    assert np.ptp(away.interval) < abs(truths["through"]) / 10
    assert ranking.safest == "away"


def test_whole_number_observations_reach_the_policy_as_indices():
    cells = np.array([[0, 0], [1, 0], [1, 3], [7, 3]])
    batch = Batch(cells[:-1], [0, 1, 0], [1, 2, 4], cells[1:], [False, False, True])
    choices = np.zeros((8, 4), int)
    choices[1, 0] = 1
    found = evaluate_offline(lambda cell: choices[tuple(cell)], batch, horizon=5)
    assert found.estimate == pytest.approx(7)


def test_mountain_car_is_evaluated_to_one_percent():
    def pushing(observation):
        return 2 if observation[1] >= 0 else 0

    batch = collect(gym.make("MountainCar-v0"), 20_000, pushing, seed=11, epsilon=0.4)
    played = Trial.of("MountainCar-v0", 30).play(pushing, 11, keep=True)
    found = evaluate_offline(pushing, batch, [path[0] for path in played.trajectories], horizon=200)
    assert found.per_start.estimate == pytest.approx(played.returns, rel=0.03)
    assert found.estimate == pytest.approx(played.returns.mean(), rel=0.01)


def test_starts_default_to_the_episode_starts():
    batch = collect(gym.make("CartPole-v1"), 500)
    found = evaluate_offline(Sign(), batch, horizon=5)
    assert (found.per_start.starts == batch.observations[batch.episode_starts]).all()
    with pytest.raises(ValueError, match="pass starts="):
        evaluate_offline([0], batch[np.random.default_rng(0).permutation(500)])
    single = Batch(np.arange(1_500.0), *np.zeros((3, 1_500)), np.ones(1_500))
    assert len(evaluate_offline([0], single).per_start.starts) == 1_000


def test_a_policys_memory_is_kept():
    batch = collect(gym.make("CartPole-v1"), 500)
    remembered = evaluate_offline(Alternating(), batch, horizon=40)
    assert remembered.estimate == evaluate_offline([0, 1] * 20, batch).estimate


def test_monte_carlo_uses_no_transition_twice():
    batch = Batch([[0.0], [1.0], [2.0]], [0, 0, 0], [1, 10, 100], [[0.0]] * 3)
    assert evaluate_offline([0] * 3, batch, [0], method="monte-carlo").estimate == 111
    assert evaluate_offline([0] * 4, batch, [0], method="monte-carlo").estimate == 112


@pytest.mark.parametrize("method", METHODS)
def test_an_agent_with_a_horizon_is_followed_step_by_step(method):
    # Cashing in pays 1 at once; investing pays 3 a step later, so only the last step cashes in.
    rows = np.tile([[0, 0, 1, 0], [0, 1, 0, 1], [1, 0, 3, 0], [1, 1, 3, 0]], (40, 1))
    batch = Batch(*rows.T)
    agent = FQIAgent(3, regressor=ExtraTreesRegressor(1)).fit(batch)
    assert evaluate_offline(agent, batch, 0, **options(method)).estimate == pytest.approx(4)


def test_a_stable_baselines_model_is_a_policy():
    model = pytest.importorskip("stable_baselines3").DQN("MlpPolicy", "CartPole-v1", seed=0)
    found = evaluate_offline(model, collect(gym.make("CartPole-v1"), 2_000), horizon=100)
    truth = Trial.of("CartPole-v1", 50, horizon=100).play(model, 0).returns.mean()
    assert found.estimate == pytest.approx(truth, rel=0.15)


def test_a_sequence_and_an_open_loop_agent_get_the_direct_proof():
    system = RandomSystem(0)
    batch, starts, lipschitz = system.batch(200), system.states(4), system.lipschitz()
    found = evaluate_offline([0, 1, 1], batch, starts, lipschitz=lipschitz)
    for start, lower, upper in zip(starts, *found.per_start[2:4], strict=True):
        direct = bound_return(batch, start, [0, 1, 1], lipschitz, "trust-region")
        assert (lower, upper) == (direct.lower, direct.upper)
    for settings in ({}, {"method": "lagrangian"}, {"replan": True}, {"method": "feedback"}):
        agent = MinMaxAgent(3, lipschitz, **settings).fit(batch)
        found = evaluate_offline(agent, batch, starts, lipschitz=lipschitz, cross_fit=False)
        truth = system.played_returns(agent, starts, 3)
        assert found.table is None
        assert (agent.plan(starts).lower - 1e-9 <= found.per_start.lower).all()
        assert ((found.per_start.lower <= truth) & (truth <= found.per_start.upper)).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_feedback_policys_table_has_the_proofs_that_it_lacks(seed, tmp_path):
    system = RandomSystem(seed, dynamics=0.7)
    batch, starts = system.batch(1_000), system.states(200) / 2
    lipschitz = system.lipschitz(reward_range=system.reward_range)
    found = evaluate_offline(Sign(), batch, starts, horizon=8, lipschitz=lipschitz)
    assert (found.lower, found.upper) == tuple(8 * np.array(system.reward_range))
    own = system.played_returns(Sign(), starts, 8)
    assert found.estimate == evaluate_offline(Sign(), batch, starts, horizon=8).estimate
    assert found.estimate == pytest.approx(own.mean(), abs=0.05)
    table, truth = found.table, system.played_returns(found.table, starts, 8)
    assert ((table.per_start.lower <= truth) & (truth <= table.per_start.upper)).all()
    assert table.upper - table.lower < 0.4 * 8 * np.ptp(system.reward_range)
    assert table.estimate == pytest.approx(truth.mean(), abs=0.05)
    assert np.mean(found.table.predict(starts)[0] == Sign().predict(starts)[0]) > 0.95
    assert "deploy .table" in repr(found)

    found.table.save(tmp_path / "table.npz")
    loaded = load_agent(tmp_path / "table.npz")
    again = evaluate_offline(loaded, batch, starts, lipschitz=lipschitz)
    assert (again.lower, again.upper, again.estimate) == (table.lower, table.upper, table.estimate)


def test_a_policy_with_memory_or_chance_gets_no_table():
    system = RandomSystem(0, dynamics=0.7)
    batch, start = system.batch(300), system.states(1) / 2
    for policy in Alternating(), lambda x: [0.5, 0.5], lambda x: system.rng.integers(2):
        found = evaluate_offline(policy, batch, start, horizon=4, lipschitz=system.lipschitz())
        assert (found.lower, found.upper, found.table) == (-math.inf, math.inf, None)


def test_an_agent_is_scored_with_its_own_discount():
    batch = Batch([0, 1], [0, 0], [1, 1], [1, 0])
    myopic, default = MinMaxAgent(gamma=0.5).fit(batch), MinMaxAgent().fit(batch)
    assert evaluate_offline(myopic, batch).estimate == pytest.approx(2)
    assert evaluate_offline(myopic, batch, horizon=2).estimate == pytest.approx(1.5)
    assert evaluate_offline(myopic, batch, gamma=0.75).estimate == pytest.approx(4)
    assert evaluate_offline(default, batch, horizon=2).estimate == pytest.approx(2)
    with pytest.raises(ValueError, match=r"gammas \[0.5, 0.99\]; pass one gamma"):
        rank_offline([myopic, default], batch)


def test_a_ranking_orders_policies_and_equals_separate_calls():
    system = RandomSystem(4)
    batch, starts = system.batch(500), system.states(5) / 2
    policies = {str(actions): actions for actions in system.sequences(3)}
    ranking = rank_offline(policies, batch, starts)
    truth = {n: np.mean([system.true_return(x, a) for x in starts]) for n, a in policies.items()}
    assert list(ranking) == sorted(truth, key=truth.get, reverse=True)
    alone = evaluate_offline(policies[ranking.best], batch, starts)
    assert (alone.estimate, alone.interval) == (
        ranking.rows[0]["estimate"],
        ranking[ranking.best].interval,
    )
    assert len(repr(ranking).splitlines()) == 3 + len(policies)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"policy": lambda x: 7}, "action 7, which the batch lacks"),
        ({"policy": [0, 7]}, "action 7, which the batch lacks"),
        ({"policy": lambda x: [1, 1]}, "one action label for each"),
        ({"policy": []}, "one action or more"),
        ({"policy": "best"}, "policy is a str"),
        ({"policy": MinMaxAgent()}, "not fitted"),
        ({"policy": [0, 1], "horizon": 3}, "the sequence has 2 actions"),
        ({"policy": Alternating(), "method": "fqe"}, "carries a state"),
        ({"method": "magic"}, "method is 'magic'"),
        ({"regressor": ExtraTreesRegressor()}, "regressor means nothing"),
        ({"regressor": ExtraTreesRegressor, "method": "fqe"}, "scikit-learn regressor"),
        ({"starts": [0, 0, 0]}, "starts has shape"),
        ({"gamma": 1}, "gamma is 1 with no horizon"),
        ({"gamma": 1 - 1e-9}, "pass a horizon"),
        ({"batch": "log.csv"}, "pass a Batch"),
        ({"lipschitz": Lipschitz(0.1, 2)}, "contradict dynamics"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        evaluate_offline(
            **{"policy": Sign(), "batch": RandomSystem(0).batch(40), "starts": [0, 0]} | change
        )


def test_a_ranking_needs_policies_with_one_horizon():
    batch = RandomSystem(0).batch(40)
    with pytest.raises(ValueError, match="policies is"):
        rank_offline([], batch)
    with pytest.raises(ValueError, match=r"horizons \[1, 2\]"):
        rank_offline([[0], [0, 1]], batch)
