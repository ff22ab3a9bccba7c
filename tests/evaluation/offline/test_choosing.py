"""Evaluation on random systems, where it has to be trusted to choose a policy."""

import math
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from minmax_agent import (
    Batch,
    FQIAgent,
    MinMaxAgent,
    collect,
    evaluate_offline,
    load_agent,
    rank_offline,
)
from minmax_agent.evaluation.offline.intervals import Estimate

HORIZON = 4


class Chain:
    """A random table of 5 states and 2 actions, logged in episodes of `HORIZON` steps."""

    def __init__(self, seed, episodes=400):
        rng = np.random.default_rng(seed)
        self.moves, self.pays = rng.dirichlet(np.ones(5), (5, 2)), rng.random((5, 2))
        states, actions = np.zeros((HORIZON + 1, episodes), int), np.zeros((HORIZON, episodes), int)
        for t in range(HORIZON):
            actions[t] = rng.random(episodes) < 0.4
            sums = self.moves[states[t], actions[t]].cumsum(axis=1)
            states[t + 1] = (sums < rng.random((episodes, 1))).sum(axis=1)
        x, u, y = states[:-1].T.ravel(), actions.T.ravel(), states[1:].T.ravel()
        rewards, lasts = self.pays[x, u], np.arange(len(x)) % HORIZON == HORIZON - 1
        chances = np.where(u, 0.4, 0.6)
        self.batch = Batch(x, u, rewards, y, truncated=lasts, action_probabilities=chances)

    def truth(self, chances, horizon=HORIZON):
        """The return from state 0 of a policy with (5, 2) or (2,) probabilities."""
        values = np.zeros(5)
        for _ in range(horizon):
            values = (chances * (self.pays + self.moves @ values)).sum(axis=1)
        return values[0]


def within(value, interval):
    return interval[0] <= value <= interval[1]


def test_probabilities_are_sampled_unless_the_likeliest_action_is_asked_for():
    chain, chances = Chain(0), np.array([0.3, 0.7])
    sampled, greedy = (
        evaluate_offline(lambda x: chances, chain.batch, horizon=HORIZON, deterministic=choice)
        for choice in (None, True)
    )
    assert abs(chain.truth(chances) - chain.truth([0, 1])) > 0.15
    assert sampled.estimate == pytest.approx(chain.truth(chances), abs=0.07)
    assert greedy.estimate == pytest.approx(chain.truth([0, 1]), abs=0.07)
    assert (sampled.deterministic, greedy.deterministic) == (False, True)
    assert "samples" in repr(sampled)
    assert "deterministic" in repr(greedy)


def test_a_sampling_network_is_scored_as_it_samples_and_torch_is_left_alone(request):
    ppo = pytest.importorskip("stable_baselines3").PPO("MlpPolicy", "CartPole-v1", seed=0)
    torch, batch = pytest.importorskip("torch"), collect(gym.make("CartPole-v1"), 2_000)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # its threads wait on one another when the machine is busy
    before = torch.get_rng_state()
    first, again = (evaluate_offline(ppo, batch, horizon=30, deterministic=False) for _ in "ab")
    assert torch.equal(before, torch.get_rng_state())
    assert first.interval == again.interval
    random = np.minimum(batch.episode_returns, 30).mean()  # an untrained network is uniform
    assert first.estimate == pytest.approx(random, rel=0.1)
    assert first.doubly_robust.estimate == pytest.approx(random, rel=0.1)


def test_a_policy_with_d3rlpys_methods_works():
    class Algorithm:
        def predict(self, x):
            return np.ones(len(x), int)

        def sample_action(self, x):
            return np.arange(len(x)) % 2

    chain = Chain(0)
    found = evaluate_offline(Algorithm(), chain.batch, 0, horizon=1)
    assert found.estimate == pytest.approx(chain.pays[0, 1])
    found = evaluate_offline(Algorithm(), chain.batch, 0, horizon=1, deterministic=False)
    assert found.estimate == pytest.approx(chain.pays[0].mean())


def test_the_doubly_robust_estimate_and_its_effective_sample_size():
    chain = Chain(1, episodes=1_000)
    policies = {"log": lambda x: [0.6, 0.4], "left": lambda x: 0}
    ranking = rank_offline(policies, chain.batch, horizon=HORIZON)
    same, left = (ranking[name].doubly_robust for name in policies)
    assert same.effective_sample_size == pytest.approx(1_000)
    matching = (chain.batch.actions.reshape(-1, HORIZON) == 0).all(axis=1).sum()
    assert (left.effective_sample_size, left.episodes) == pytest.approx((matching, 1_000))
    assert same.estimate == pytest.approx(chain.truth([0.6, 0.4]), abs=0.04)
    assert left.estimate == pytest.approx(chain.truth([1, 0]), abs=0.08)
    longer = evaluate_offline(policies["left"], chain.batch, horizon=7).doubly_robust
    assert longer.estimate == pytest.approx(chain.truth([1, 0], 7), abs=0.15)


def test_the_doubly_robust_estimate_corrects_a_model_that_cannot_see_the_state():
    # The second step pays the first action, but both steps show the same observation.
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(2_000, 2))
    rewards, zeros = (actions[:, :1] * [0, 1]).ravel(), np.zeros(4_000, int)
    lasts, chances = np.tile([0, 1], 2_000), zeros + 0.5
    batch = Batch(
        zeros, actions.ravel(), rewards, zeros, zeros, lasts, action_probabilities=chances
    )
    found = evaluate_offline(lambda x: 1, batch, horizon=2)
    assert found.estimate == pytest.approx(0.5, abs=0.1)
    assert found.doubly_robust.estimate == pytest.approx(1, abs=0.02)
    assert "not the whole state" in found.reason
    assert found.interval == (0, 2)


def test_a_noisy_sensor_is_named_and_nothing_is_called_safe():
    # The state goes round 3 places, and the sensor misreads it a third of the time.
    rng, places = np.random.default_rng(0), np.arange(3_001) % 3
    readings = np.where(rng.random(3_001) < 0.5, rng.integers(3, size=3_001), places)
    noisy, clean = (
        Batch(seen[:-1], [0] * 3_000, places[1:] == 0, seen[1:]) for seen in (readings, places)
    )
    ranking = rank_offline({"only": lambda x: 0}, noisy, horizon=5)
    assert "sensors are noisy" in repr(ranking)
    assert (ranking["only"].supported, ranking.safest, ranking.beat_logging) == (False, None, [])
    assert evaluate_offline(lambda x: 0, clean, horizon=5).supported


def test_an_interval_stays_within_the_possible_returns():
    # The lake pays 1 only as an episode ends, so no return passes 1, however long the horizon.
    batch = collect(gym.make("FrozenLake-v1"), 1_500)
    assert batch.rewards.max() == 1
    found = evaluate_offline(lambda cell: 2 - (cell < 10), batch, 14, horizon=50)
    assert 0 <= found.interval[0] < found.interval[1] == 1


def test_box_actions_and_dict_observations_in_a_random_system():
    # x′ = (x + u)/2 + noise, which pays x′. Playing 1 from 0 earns 1/2 + 3/4 + 7/8.
    rng = np.random.default_rng(0)
    states, actions = rng.uniform(-1.5, 1.5, (2, 2_000, 1))
    after = (states + actions) / 2 + 0.05 * rng.normal(size=states.shape)
    box = gym.spaces.Box(-1.5, 1.5, (1,), np.float64)
    spaces = {"observation_space": gym.spaces.Dict(x=box), "action_space": box}
    batch = Batch({"x": states}, actions, after[:, 0], {"x": after}, **spaces)
    policies = {"push": np.ones((3, 1)), "hold": lambda seen: 1 - seen["x"]}
    ranking = rank_offline(policies, batch, {"x": [0.0]})
    for name, truth in ("push", 2.125), ("hold", 1.5):
        assert ranking[name].supported
        assert within(truth, ranking[name].interval)
        assert np.ptp(ranking[name].interval) < 0.3
    assert ranking.from_best["hold"].interval[1] < 0
    with pytest.raises(ValueError, match="finitely many actions"):
        evaluate_offline(policies["hold"], batch, method="fqe")


def test_paired_differences_cover_the_truth():
    tables = {"left": [1, 0], "nearly": [0.9, 0.1], "right": [0, 1]}
    policies, covered = {n: lambda x, row=row: row for n, row in tables.items()}, []
    for seed in range(8):
        chain = Chain(seed)
        horizon = HORIZON + seed % 2  # past the log's episodes, the logging policy is cloned
        truths = {name: chain.truth(row, horizon) for name, row in tables.items()}
        ranking = rank_offline(policies, chain.batch, horizon=horizon)
        logged = chain.truth([0.6, 0.4], horizon)
        assert ranking.logging.estimate == pytest.approx(logged, rel=0.06)
        for name, truth in truths.items():
            covered.append(within(truth, ranking[name].interval))
            covered.append(within(truth - logged, ranking.from_logging[name].interval))
            covered.append(within(truth - truths[ranking.best], ranking.from_best[name].interval))
            assert np.ptp(ranking.from_logging[name].interval) < 0.3 * logged
        assert all(truths[name] > logged for name in ranking.beat_logging)
    assert np.mean(covered) >= 0.9


def test_the_interval_of_a_policy_near_a_noisy_log_with_walls_and_resets_is_narrow():
    def climbs(episodes, chance, seed):
        """A climber earns its height, slips at random, and falls back to 0 from past 4."""
        rng, heights, steps = np.random.default_rng(seed), np.zeros(episodes), []
        for _ in range(50):
            actions = (rng.random(episodes) < chance).astype(int)
            reached = np.maximum(heights + actions + rng.uniform(-1.5, 1.5, episodes), 0)
            reached[reached > 4] = 0
            steps.append((heights, actions, reached, reached))
            heights = reached
        return [np.stack(column, axis=1).ravel() for column in zip(*steps, strict=True)]

    batch = Batch(*climbs(120, 0.5, 0), truncated=np.arange(6000) % 50 == 49)
    result = evaluate_offline(lambda x: [0.4, 0.6], batch, horizon=50)
    truth = climbs(20_000, 0.6, 1)[2].sum() / 20_000
    assert (result.model, result.supported) == ("ensemble", True)
    assert within(truth, result.interval)
    assert np.ptp(result.interval) < 0.2 * truth


def test_an_interval_picked_among_many_is_wider_by_bonferronis_factor():
    estimate = Estimate(np.random.default_rng(0).normal(size=(3, 50)))
    ratio = np.ptp(estimate.interval(among=5)) / np.ptp(estimate.interval())
    assert ratio == pytest.approx(2.576 / 1.960, abs=1e-3)  # the normal's 99% and 95% points


def test_what_two_estimates_share_cancels_in_their_difference():
    rng = np.random.default_rng(0)
    returns, shifts = rng.normal(size=(3, 50)), rng.normal(size=4)
    first, second = (
        Estimate(returns + 0.1, shifts, below=0.01),
        Estimate(returns, shifts, below=0.2),
    )
    assert np.ptp(first.interval()) > 1
    assert (first - second).interval() == pytest.approx((0.09, 0.3))


def test_a_ranking_is_drawn(tmp_path):
    batch = Batch([0, 1, 0, 1], [0, 0, 1, 0], [1, 2, 0, 2], [1, 0, 0, 0])
    ranking = rank_offline({"$a$": lambda x: 0, "lost": lambda x: x}, batch, 0, horizon=4)
    panels = ranking.plot(tmp_path / "ranking.png").axes
    assert [label.get_text() for label in panels[0].get_yticklabels()] == [
        r"\$a\$",
        "lost (unsupported)",
    ]
    drawn = panels[2].collections[1].get_offsets()[:, 0].tolist()
    assert drawn == [gain.estimate for gain in ranking.from_logging.values()]
    assert (tmp_path / "ranking.png").stat().st_size > 1_000


@pytest.mark.parametrize("method", ["auto", "fqe"])
def test_an_agent_gets_no_credit_for_the_noise_that_it_learnt(method):
    # All actions pay alike, 0.5 on average over the states, whatever the few tries suggest.
    rng = np.random.default_rng(0)
    states, actions = rng.integers(150, size=4_000), rng.integers(3, size=4_000)
    rewards = rng.random(4_000) < np.where(states % 2, 0.75, 0.25)
    batch = Batch(states, actions, rewards, states, np.ones(4_000))
    agent = FQIAgent(1, regressor=DecisionTreeRegressor()).fit(batch)
    options = {"method": method} | (
        {"regressor": DecisionTreeRegressor()} if method == "fqe" else {}
    )
    found = evaluate_offline(agent, batch, **options)
    assert found.cross_fitted
    assert found.estimate == pytest.approx(0.5, abs=0.04)
    assert evaluate_offline(agent, batch, cross_fit=False, **options).estimate > 0.55
    assert not evaluate_offline(agent, batch[:3_000], **options).cross_fitted


def test_cross_fitting_leaves_an_exact_table_exact():
    cells = np.arange(6).repeat(2)
    on = np.arange(12) % 2
    batch = Batch(cells, on, on * (cells == 5), cells + on, on * (cells == 5))
    found = evaluate_offline(MinMaxAgent(6).fit(batch), batch, 0)
    assert found.estimate == pytest.approx(1)


def test_an_old_file_that_cannot_be_fitted_again_is_scored_as_it_is():
    agent = load_agent(Path(__file__).parents[2] / "agents" / "format_1" / "fqi.npz")
    assert not evaluate_offline(agent, agent.batch).cross_fitted


def test_masks_are_handed_to_policies_and_a_forbidden_action_is_named():
    class Highest:
        def predict(self, observation, state, episode_start, deterministic, action_masks=None):
            return 3 - action_masks[:, ::-1].argmax(axis=1), None

    # State 0 allows actions 0 and 1, and state 1 allows 0 and 3. Each action pays its number.
    states, actions = np.tile([0, 1], 40), np.tile([0, 0, 1, 3], 20)
    masks, space = np.array([[1, 1, 0, 0], [1, 0, 0, 1]])[states], gym.spaces.Discrete(4)
    batch = Batch(states, actions, actions, 1 - states, action_space=space, action_masks=masks)
    policies = {"masked": Highest(), "agent": MinMaxAgent(2).fit(batch), "illegal": lambda x: 3}
    ranking = rank_offline(policies, batch, 0, horizon=2)
    assert (ranking["masked"].estimate, ranking["agent"].estimate) == pytest.approx((4, 4))
    assert "masks forbid" in ranking["illegal"].reason
    assert not math.isinf(np.ptp(ranking["illegal"].interval))
