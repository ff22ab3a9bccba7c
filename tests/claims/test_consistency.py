import re

import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, MinMaxAgent
from tests.dense import distances
from tests.systems import RandomSystem


def fit(batch, lipschitz):
    return MinMaxAgent(3, lipschitz).fit(batch)


def refusal(batch, lipschitz):
    with pytest.raises(ValueError, match="contradict") as caught:
        fit(batch, lipschitz)
    return str(caught.value)


def suggested(message, name):
    return float(re.findall(rf"{name}=([-+.\de]+\d|\d)", message)[-1])


def test_the_message_names_the_pair_and_the_constant():
    batch = Batch([[0.0], [5.0], [1.0]], ["a", "b", "a"], [0, 0, 7], [[0.0], [0.0], [3.0]])
    assert re.search(r"Rows 0 and 2.*'a'.*dynamics=3 ", refusal(batch, Lipschitz(1, 7)))
    assert re.search(r"Rows 0 and 2.*reward=7 .*reward_error=3 ", refusal(batch, Lipschitz(3, 1)))


@pytest.mark.parametrize("count", [60, 20_000])
@pytest.mark.parametrize(
    ("constant", "fix"),
    [
        ("dynamics", "dynamics"),
        ("dynamics", "state_error"),
        ("reward", "reward"),
        ("reward", "reward_error"),
    ],
)
def test_each_suggestion_passes_and_nothing_much_smaller_does(count, constant, fix):
    system = RandomSystem(0)
    batch, claims = system.batch(count), system.lipschitz().claims() | {constant: 0.1}
    value = suggested(refusal(batch, Lipschitz(**claims)), fix)
    assert np.isfinite(fit(batch, Lipschitz(**claims | {fix: value})).plan([0, 0]).lower)
    refusal(batch, Lipschitz(**claims | {fix: value * 0.999}))


@pytest.mark.parametrize("row", [0, 777, 39_999])
def test_one_bad_next_state_in_a_large_batch_is_found(row):
    states = np.random.default_rng(row).random((40_000, 2))
    states[row] = states[row - 5]
    next_states = states / 2
    next_states[row] += 1e-6
    message = refusal(Batch(states, np.zeros(40_000), states[:, 0], next_states), Lipschitz(1, 1))
    assert str(row) in re.search(r"Rows (\d+) and (\d+)", message).groups()


def test_from_batch_gives_the_steepest_ratios():
    batch = RandomSystem(2, 3, 1).batch(300)
    gaps = distances(batch.observations, batch.observations) + np.eye(300)
    found = Lipschitz.from_batch(batch)
    ends, rewards = batch.next_observations, batch.rewards[:, None]
    assert found.dynamics == pytest.approx((distances(ends, ends) / gaps).max())
    assert found.reward == pytest.approx((distances(rewards, rewards) / gaps).max())
    assert np.isfinite(fit(batch, found).plan([0, 0, 0]).lower)


def test_from_batch_wants_a_batch():
    with pytest.raises(ValueError, match="batch is a str"):
        Lipschitz.from_batch("log.csv")


@pytest.mark.parametrize("state", [0.0, 1.0])
def test_from_batch_names_a_state_with_two_outcomes(state):
    with pytest.raises(ValueError, match=r"Rows 0 and 1.*reward_error"):
        Lipschitz.from_batch(Batch([[state], [state]], [0, 0], [0, 1], [[0.0], [0.0]]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_rounding_of_a_log_is_allowed_and_given_away(dtype):
    states = 10 + np.random.default_rng(0).random((3000, 1))
    columns = states, np.zeros(3000), states, states + 0.1
    agent = fit(Batch(*(column.astype(dtype) for column in columns)), Lipschitz(1, 1))
    starts = 10 + np.linspace(0, 0.7, 200)
    truth, slack = 3 * starts + 0.3, 1e-9 * 30
    assert (agent.plan(starts[:, None]).lower <= truth + slack).all()
    assert (agent.upper_bound(starts[:, None]) >= truth - slack).all()


def test_terminated_episodes_are_refused_and_truncated_ones_are_not():
    columns = [[0.0], [1.0]], [0, 0], [1, 1], [[1.0], [2.0]]
    with pytest.raises(ValueError, match=r"Row 1 is terminated.*continues_in"):
        fit(Batch(*columns, terminated=[0, 1]), Lipschitz(1, 0))
    assert fit(Batch(*columns, truncated=[0, 1]), Lipschitz(1, 0)).plan([0.0]).lower == 3


def test_a_reward_outside_the_range_is_refused():
    batch = Batch([[0.0], [1.0]], [0, 0], [0, 2], [[0.0], [1.0]])
    with pytest.raises(ValueError, match=r"Row 1.*reward_range"):
        fit(batch, Lipschitz(1, 2, reward_range=(0, 1)))


def test_new_constants_are_checked_anew():
    system = RandomSystem(0)
    batch = system.batch(50)
    fit(batch, system.lipschitz())
    refusal(batch, Lipschitz(0, 0))


@pytest.mark.parametrize(
    "claim",
    [
        {"dynamics": -1},
        {"dynamics": np.nan},
        {"reward": np.inf},
        {"reward": "1"},
        {"scale": [1, 0]},
        {"scale": [1, 1, 1]},
        {"scale": [1e-200, 1]},
        {"reward_range": (1, 0)},
        {"reward_range": 1},
        {"state_error": -1},
        {"continues_in": ([0, 0, 0], [1, 1, 1])},
        {"slopes": [[1, 1]]},
        {"slopes": [[1]]},
    ],
)
def test_a_bad_claim_is_named(claim):
    with pytest.raises(ValueError, match=next(iter(claim))):
        fit(RandomSystem(0).batch(9), Lipschitz(**{"dynamics": 1, "reward": 2} | claim))


def test_float64_rounding_is_given_away_far_from_the_origin():
    offsets = np.random.default_rng(0).random(3000)
    states = 1e9 + offsets  # rounded to 1e-7, unlike the rewards
    agent = fit(Batch(states, np.zeros(3000), offsets, states + 0.125), Lipschitz(1, 1))
    starts = np.arange(80)[:, None] / 128
    truth = 3 * starts[:, 0] + 0.375
    assert (agent.plan(1e9 + starts).lower <= truth).all()
    assert (agent.upper_bound(1e9 + starts) >= truth).all()
