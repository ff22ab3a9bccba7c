import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, MinMaxAgent, collect, load_agent
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.legality import find_legality


def filling(games, seed):
    """Boards of 7 cells, filled one at a time in random order. Later cells pay more."""
    order = np.random.default_rng(seed).permuted(np.tile(np.arange(7), (games, 1)), axis=1)
    after = np.eye(7)[order].cumsum(axis=1).reshape(-1, 7)
    actions = order.ravel()
    return after - np.eye(7)[actions], actions, actions / 7, after, after.all(axis=1)


@pytest.mark.parametrize("masked", [False, True])
def test_no_filled_cell_is_taken_on_logged_boards_or_new_ones(masked, tmp_path):
    columns = filling(60, 0)
    batch = Batch(*columns, action_masks=columns[0] == 0 if masked else None)
    MinMaxAgent(gamma=0.5).fit(batch).save(tmp_path / "agent.npz")
    agent, boards = load_agent(tmp_path / "agent.npz"), filling(300, 1)[0]
    actions = agent.predict(boards)[0]
    assert not boards[np.arange(len(boards)), actions].any()
    assert np.array_equal(agent.q_values(boards).argmax(axis=1), actions)
    assert "actions" in str(agent)


def test_values_do_not_count_on_a_masked_action():
    # Action 1 pays 1 but is masked below 0, where every step leads.
    rng = np.random.default_rng(0)
    states, after = rng.uniform(-1, 1, (600, 1)), np.full((600, 1), -0.015)
    masks = np.column_stack([np.ones(600), states > 0])
    actions = rng.integers(2, size=600) * (states[:, 0] > 0)
    batch = Batch(
        states, actions, actions, after, action_masks=masks, next_action_masks=[[1, 0]] * 600
    )
    assert MinMaxAgent(horizon=3).fit(batch).q_values([0.5]) == pytest.approx([0, 1], abs=0.01)


def test_busy_states_show_restrictions_that_no_rule_on_a_coordinate_does():
    rng = np.random.default_rng(0)
    states = rng.integers(4, size=(1000, 2)).astype(float)
    actions = (states.sum(axis=1).astype(int) + rng.integers(1, 3, size=1000)) % 3
    model = FittedModel(Batch(states, actions, actions, states[::-1]))
    allowed = find_legality(model).allowed(model.logged.points)
    assert np.array_equal(allowed, states.sum(axis=1, keepdims=True) % 3 != np.arange(3))


@pytest.mark.parametrize("epsilon", [0.1, 1.0])
def test_a_preference_is_no_restriction(epsilon):
    batch = collect(gym.make("MountainCar-v0"), 5000, lambda x: 2 * int(x[1] >= 0), epsilon=epsilon)
    assert find_legality(FittedModel(batch)) is None


@pytest.mark.parametrize("seed", range(3))
def test_many_random_actions_with_a_few_tries_each_are_not_restricted(seed):
    rng = np.random.default_rng(seed)
    states, actions = rng.normal(size=(3000, 4)), rng.integers(500, size=3000)
    assert find_legality(FittedModel(Batch(states, actions, actions, states))) is None
