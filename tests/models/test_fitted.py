import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, collect
from minmax_agent.models.fitted import FittedModel
from tests.systems import RandomSystem


def test_a_smooth_system_is_predicted_and_only_far_states_are_risky():
    system = RandomSystem(0, width=3)
    model = FittedModel(system.batch(4000))
    states, actions = 0.9 * system.states(300), np.arange(300) % 2
    next_states, rewards = system.transition(states, actions)
    outcome = model.step(states, actions)
    assert np.abs(outcome.next_states - next_states).mean() < 1e-3
    assert np.abs(outcome.rewards - rewards).mean() < 5e-3
    assert not outcome.ends.any()
    assert outcome.risks.mean() < 1e-3
    assert model.step(states + 10, actions).risks.min() > 0.9


@pytest.mark.parametrize("lost", [np.nan, 0.0])
def test_ends_are_foretold_whatever_the_log_holds_after_them(lost):
    log, test = (collect(gym.make("CartPole-v1"), 4000, seed=seed) for seed in (0, 1))
    after = np.where(log.terminated[:, None], lost, log.next_observations)
    model = FittedModel(Batch(log.observations, log.actions, log.rewards, after, log.terminated))
    ends = model.step(test.observations, test.action_indices).ends
    assert ends[test.terminated].mean() > 0.9
    assert ends[~test.terminated].mean() < 0.005


def test_an_end_can_depend_on_the_action_alone():
    rng = np.random.default_rng(0)
    states, stops = rng.random((1000, 2)), rng.integers(2, size=1000)
    model = FittedModel(Batch(states, stops, stops * states[:, 0], states, stops))
    outcome = model.step(np.full((2, 2), 0.3), np.array([0, 1]))
    assert outcome.ends == pytest.approx([0, 1])
    assert outcome.rewards == pytest.approx([0, 0.3], abs=0.01)


def test_an_impact_at_a_wall_zeroes_the_speed():
    def push(observation):
        return 2 if observation[1] >= 0 else 0

    env = gym.make("MountainCar-v0")
    log, test = (collect(env, 5000, push, seed, epsilon=0.3) for seed in (0, 1))
    hits = test.next_observations[:, 0] == np.float32(-1.2)
    reached = FittedModel(log).step(test.observations[hits], test.action_indices[hits]).next_states
    assert hits.sum() > 10
    assert reached == pytest.approx(test.next_observations[hits], abs=1e-5)


def test_a_repeated_state_replays_its_outcomes_as_often_as_they_came():
    batch = Batch([5, 5, 5, 5, 7], [0, 0, 0, 0, 1], [1, 3, 2, 9, 0], [7, 7, 7, 5, 5])
    model, draws = FittedModel(batch), (np.arange(8) + 0.5) / 8
    outcome = model.step(np.full((8, 1), 5.0), np.zeros(8, dtype=int), draws)
    assert outcome.next_states.ravel().tolist() == [5, 5, 7, 7, 7, 7, 7, 7]
    assert outcome.rewards == pytest.approx([9, 9, 2, 2, 2, 2, 2, 2])
    untried = model.step(np.array([[5.0], [6.0]]), np.array([1, 0]))
    assert untried.risks.tolist() == [1, 1]


def test_random_steps_have_the_noise_of_the_system():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(3000, 2))
    after = states / 2 + 0.1 * rng.normal(size=states.shape)
    model, queries = FittedModel(Batch(states, [0] * 3000, [0] * 3000, after)), states[:1000] / 2
    reached = model.step(queries, np.zeros(1000, dtype=int), rng.random(1000)).next_states
    assert (reached - queries / 2).std() == pytest.approx(0.1, rel=0.15)
