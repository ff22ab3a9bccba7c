import numpy as np
import pytest

from minmax_agent import Batch
from minmax_agent.models.nearest import NearestModel
from minmax_agent.models.protocol import Outcome
from minmax_agent.models.rollout import (
    closed_loop,
    estimate_returns,
    forecast_actions,
    in_model,
    open_loop,
    step_weights,
)


class Countdown:
    """Each step pays the state and takes the action's sum off it. At 0 the episode ends."""

    def step(self, states, actions, draws=None):
        after = states - actions.sum(axis=1, keepdims=True)
        return Outcome.certain(after, states[:, 0], after[:, 0] <= 0)


def test_box_actions_are_rolled_out_until_each_episode_ends():
    actor, starts = open_loop(np.full((2, 5, 2), 0.5)), np.array([[2.0], [4.0]])
    returns = estimate_returns(in_model(Countdown()), actor, starts, step_weights(5, 0.5, 5))
    assert returns == pytest.approx([2 + 1 / 2, 4 + 3 / 2 + 2 / 4 + 1 / 8])


def test_a_forecast_counts_the_steps_left_and_repeats_its_last_action():
    actor = closed_loop(lambda states, left: left[:, None].astype(float), 4)
    actions = forecast_actions(Countdown(), actor, np.array([[1.0], [8.0]]), 4)
    assert actions[..., 0].tolist() == [[4, 4, 4, 4], [4, 3, 2, 2]]


def test_the_tail_earns_the_mean_reward_of_the_second_half():
    assert step_weights(10, 1.0, 4) @ [100, 100, 1, 3] == pytest.approx(204 + 6 * 2)
    assert step_weights(None, 0.9, 7).sum() == pytest.approx(10)


def test_the_nearest_transition_is_found_in_the_given_scale():
    batch = Batch([[0.0, 0], [1, 10]], [0, 0], [1, 2], [[5.0, 5], [np.nan] * 2], [0, 1])
    state, action = np.array([[0.9, 1]]), np.array([0])
    plain = NearestModel(batch, np.ones(2), carry=0.5).step(state, action)
    assert (plain.rewards[0], plain.next_states.tolist()) == (1, [[5.45, 5.5]])
    scaled = NearestModel(batch, np.array([1, 100])).step(state, action)
    assert (scaled.rewards[0], scaled.next_states.tolist()) == (2, state.tolist())
