import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from minmax_agent import Batch
from tests.logs import assert_same

LIMIT = 15


class Recorder(gym.Wrapper):
    """Keeps the true transitions of a short CartPole."""

    def __init__(self):
        super().__init__(gym.make("CartPole-v1", max_episode_steps=LIMIT))
        self.steps = []

    def reset(self, **options):
        self.last, info = super().reset(**options)
        return self.last, info

    def step(self, action):
        reached, reward, terminated, truncated, info = super().step(action)
        self.steps.append((self.last, action, reward, reached, terminated, truncated))
        self.last = reached
        return reached, reward, terminated, truncated, info

    def batch(self, rows):
        return Batch(*map(np.array, zip(*self.steps[-rows:], strict=True)))


def fill(n_envs, rows, wrap=lambda env: env, **options):
    recorders = [Recorder() for _ in range(n_envs)]
    env = wrap(DummyVecEnv([lambda recorder=recorder: recorder for recorder in recorders]))
    model = DQN("MlpPolicy", env, buffer_size=rows * n_envs, learning_starts=999, seed=0, **options)
    return model.learn(200 * n_envs), recorders


@pytest.mark.parametrize("wrap", [lambda env: env, VecNormalize])
@pytest.mark.parametrize(("n_envs", "rows"), [(1, 500), (3, 500), (1, 130), (3, 130)])
def test_a_buffer_gives_the_true_transitions(n_envs, rows, wrap):
    model, recorders = fill(n_envs, rows, wrap)
    found = Batch.from_replay_buffer(model.replay_buffer)
    expected = Batch.concatenate(recorder.batch(rows) for recorder in recorders)
    assert expected.terminated.any()
    assert expected.truncated.any()
    assert_same(found, expected, ("observations", "actions", "rewards", "terminated", "truncated"))
    np.testing.assert_allclose(found.next_observations, expected.next_observations, atol=1e-6)


def test_a_second_learn_starts_a_new_episode():
    model, (recorder,) = fill(1, 500)
    found = Batch.from_replay_buffer(model.learn(40).replay_buffer)
    assert_same(found, recorder.batch(500))
    assert found.episode_starts[200]


@pytest.mark.parametrize("rows", [500, 130])
def test_a_buffer_that_shares_its_observations_gives_no_false_next_state(rows):
    options = {"handle_timeout_termination": False}
    model, recorders = fill(2, rows, optimize_memory_usage=True, replay_buffer_kwargs=options)
    with pytest.raises(ValueError, match="does not say how"):
        Batch.from_replay_buffer(model.replay_buffer)
    found = Batch.from_replay_buffer(model.replay_buffer, time_limit=LIMIT)
    truth = {step[0].tobytes(): step for recorder in recorders for step in recorder.steps}
    assert found.terminated.any()
    assert len(found) + found.dropped == 2 * min(200, rows - 1)
    for row, state in enumerate(found.observations):
        _, action, _, reached, terminated, _ = truth[state.tobytes()]
        assert (found.actions[row], found.terminated[row]) == (action, terminated)
        assert terminated or (found.next_observations[row] == reached).all()


def test_a_discrete_observation_stays_a_scalar():
    model = DQN("MlpPolicy", "FrozenLake-v1", buffer_size=50, seed=0).learn(40)
    assert Batch.from_replay_buffer(model.replay_buffer).observation_shape == ()


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        ("buffer.pkl", "live ReplayBuffer"),
        (ReplayBuffer(5, gym.spaces.Box(0, 1), gym.spaces.Discrete(2)), "holds no steps"),
    ],
)
def test_unusable_buffers_are_refused(buffer, message):
    with pytest.raises(ValueError, match=message):
        Batch.from_replay_buffer(buffer)


@pytest.mark.filterwarnings("ignore:The last trajectory")
@pytest.mark.parametrize("n_envs", [1, 3])
def test_the_done_that_a_second_learn_sets_is_no_termination(n_envs):
    options = {"handle_timeout_termination": False}
    model, recorders = fill(n_envs, 500, optimize_memory_usage=True, replay_buffer_kwargs=options)
    model.learn(40 * n_envs)
    found = Batch.from_replay_buffer(
        model if n_envs == 1 else model.replay_buffer, time_limit=LIMIT
    )
    falls = {step[0].tobytes() for recorder in recorders for step in recorder.steps if step[4]}
    assert {state.tobytes() for state in found.observations[found.terminated]} <= falls
    assert not all(recorder.steps[199][4] for recorder in recorders)


def test_box_actions_are_scaled_back_and_dict_observations_flattened():
    recorder = Recorder()
    recorder.env = gym.make("Pendulum-v1")
    space = gym.spaces.Dict([("z", gym.spaces.Box(-1, 1, (2,))), ("a", gym.spaces.Box(-8, 8))])
    env = gym.wrappers.TransformObservation(recorder, lambda x: {"z": x[:2], "a": x[2:]}, space)
    model = SAC("MultiInputPolicy", env, buffer_size=50, seed=0).learn(30)
    found, expected = Batch.from_replay_buffer(model.replay_buffer), recorder.steps
    np.testing.assert_array_equal(found.observations, [step[0] for step in expected])
    np.testing.assert_allclose(found.actions, [step[1] for step in expected], atol=1e-6)


def test_the_precision_covers_what_normalising_lost():
    recorder = Recorder()
    recorder.env = gym.make("minmax_envs:minmax/PuddleWorld-v0", max_episode_steps=LIMIT)
    env = VecNormalize(DummyVecEnv([lambda: recorder]))
    model = DQN("MlpPolicy", env, buffer_size=200, learning_starts=999, seed=0)
    found = Batch.from_replay_buffer(model.learn(100))
    lost = np.abs(found.next_observations - recorder.batch(100).next_observations).max()
    assert 0 < lost <= found.precision[0] * np.abs(found.observations).max()
