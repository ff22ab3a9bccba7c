import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, collect
from minmax_agent.models.choice import choose_model
from minmax_agent.models.relevance import relevant_columns
from minmax_agent.models.units import Transitions

COUNT = 3000


def with_junk(log, junk):
    """`junk` has one row more than the log."""
    states = np.column_stack([log.observations, junk[:-1]])
    after = np.column_stack([log.next_observations, junk[1:]])
    return Batch(states, log.actions, log.rewards, after, log.terminated)


@pytest.fixture(scope="module")
def log():
    return collect(gym.make("CartPole-v1"), COUNT, seed=3)


@pytest.mark.parametrize("seed", range(3))
def test_noise_drift_and_a_clock_are_ignored_and_the_carts_position_is_not(log, seed):
    rng = np.random.default_rng(seed)
    fresh, steps = rng.standard_t(3, size=(2, COUNT + 1))
    junk = np.column_stack([fresh, steps.cumsum(), np.arange(COUNT + 1), fresh > 0])
    model = choose_model(with_junk(log, junk)).model
    assert (model.kind, model.ignored.tolist()) == ("local", [4, 5, 6, 7])


def test_ignored_columns_go_on_as_in_the_log(log):
    rng = np.random.default_rng(0)
    junk = np.column_stack([rng.normal(size=COUNT + 1), np.arange(COUNT + 1)])
    batch = with_junk(log, junk)
    states = batch.observations[[5] * 500]
    reached = (
        choose_model(batch).model.step(states, np.zeros(500, int), rng.random(500)).next_states
    )
    assert (reached[:, 4].mean(), reached[:, 4].std()) == pytest.approx((0, 1), abs=0.15)
    assert reached[:, 5] == pytest.approx(6)


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        (lambda x, u: {"rewards": x[:, 1] * x[:, 2]}, [1, 2]),
        (lambda x, u: {"rewards": np.sin(25 * x[:, 2])}, [2]),
        (lambda x, u: {"rewards": x[:, 1] * (2 * u - 1) + 3 * x[::-1, 0]}, [1]),
        (lambda x, u: {"ended": x[:, 3] > 2.3}, [3]),
        (lambda x, u: {"actions": np.eye(2)[1 * (x[:, 2] > 0)]}, [2]),
    ],
    ids=["product", "rugged", "noisy", "rare end", "logging policy"],
)
def test_columns_that_no_action_moves_are_kept_for_what_they_cause(cause, expected):
    rng = np.random.default_rng(0)
    (points, arrivals), actions = rng.normal(size=(2, COUNT, 4)), rng.integers(2, size=COUNT)
    logged = Transitions(points, np.eye(2)[actions], np.zeros(COUNT), arrivals, actions < 0)
    kept = relevant_columns(logged._replace(**cause(points, actions)))
    assert np.flatnonzero(kept).tolist() == expected


def test_a_few_wild_rows_hide_no_exact_law():
    rng = np.random.default_rng(0)
    points, actions = rng.normal(size=(COUNT, 2)), rng.integers(2, size=COUNT)
    points[:60, 1] *= 30
    arrivals = points + np.column_stack([0.1 * points[:, 1], actions - 0.5])
    logged = Transitions(points, np.eye(2)[actions], np.zeros(COUNT), arrivals, actions < 0)
    assert relevant_columns(logged).all()
