import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

from minmax_agent import collect, grid_states, uniform_states
from tests.logs import assert_same

MODES = [None, *getattr(gym.vector, "AutoresetMode", ())]


class Counter(gym.Env):
    """The state is (age, sum of actions). It ends at a sum of ±2 or an age of 4, in one array."""

    observation_space = gym.spaces.Box(-9, 9, (2,), np.float64)
    action_space = gym.spaces.Discrete(3, start=-1)

    def __init__(self):
        self.state = np.zeros(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[:] = 0
        return self.state, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.state += (1, action)
        return self.state, float(action), abs(self.state[1]) == 2, self.state[0] == 4, {}


class Clock:
    """A policy with memory: it plays 1 on an episode's first step and 0 afterwards."""

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        ages = np.where(episode_start, 0, 0 if state is None else state)
        return (ages == 0).astype(int), ages + 1


def counters(mode):
    return Counter() if mode is None else SyncVectorEnv([Counter] * 3, autoreset_mode=mode)


@pytest.mark.parametrize("mode", MODES)
def test_every_row_is_a_true_transition(mode):
    batch = collect(counters(mode), 200, seed=1)
    moves = np.column_stack([np.ones(200), batch.actions])
    ages, sums = batch.next_observations.T
    assert batch.labels.tolist() == [-1, 0, 1]
    np.testing.assert_array_equal(batch.next_observations, batch.observations + moves)
    np.testing.assert_array_equal(batch.rewards, batch.actions)
    np.testing.assert_array_equal(batch.terminated, abs(sums) == 2)
    np.testing.assert_array_equal(batch.truncated, (ages == 4) & (abs(sums) < 2))
    np.testing.assert_array_equal(batch.episode_starts, ages == 1)


@pytest.mark.parametrize("mode", MODES)
def test_a_policy_is_told_of_each_episode_start(mode):
    batch = collect(counters(mode), 60, Clock())
    np.testing.assert_array_equal(batch.actions, batch.observations[:, 0] == 0)


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_no_fall_of_a_vector_of_cart_poles_leads_to_a_reset_state(mode):
    batch = collect(gym.make_vec("CartPole-v1", 3, vectorization_mode=mode), 300)
    fallen = abs(batch.next_observations[:, 2]) > np.radians(12)
    assert fallen.any()
    np.testing.assert_array_equal(batch.terminated, fallen)


class Shelves(gym.Env):
    """Two shelves hold up to 2 boxes each, and may be given no more than fit."""

    observation_space = gym.spaces.Dict(
        [("stock", gym.spaces.MultiDiscrete([3, 3])), ("age", gym.spaces.Discrete(4))]
    )
    action_space = gym.spaces.MultiDiscrete([3, 3])

    def reset(self, *, seed=None, options=None):
        self.stock, self.age = np.zeros(2, dtype=int), 0
        return self.seen()

    def step(self, action):
        assert action in self.action_space
        self.stock += action
        self.age += 1
        return self.seen()[0], 0.0, self.stock.sum() == 4, self.age == 3, self.seen()[1]

    def seen(self):
        return {"age": self.age, "stock": self.stock}, {"action_mask": self.room()}

    def room(self):
        return (self.stock[:, None] + np.arange(3) <= 2).ravel()


class AskedShelves(Shelves):
    action_masks = Shelves.room

    def seen(self):
        return super().seen()[0], {}


@pytest.mark.parametrize("kind", [Shelves, AskedShelves])
@pytest.mark.parametrize("mode", MODES)
def test_parts_masks_and_probabilities_are_logged(kind, mode):
    wrapped = lambda: gym.Wrapper(kind())  # noqa: E731
    env = wrapped() if mode is None else SyncVectorEnv([wrapped] * 3, autoreset_mode=mode)
    batch = collect(env, 120)
    stock, later = batch.observations[:, :2], batch.next_observations[:, :2]
    np.testing.assert_array_equal(later, stock + batch.actions)
    np.testing.assert_array_equal(batch.action_masks, (stock[:, None] + batch.labels <= 2).all(2))
    inside = ~(batch.terminated | batch.truncated)
    fits = (later[:, None] + batch.labels <= 2).all(2)
    np.testing.assert_array_equal(batch.next_action_masks[inside], fits[inside])
    np.testing.assert_allclose(batch.action_probabilities, 1 / (3 - stock).prod(axis=1))
    batch = collect(env, 20, lambda seen: [seen["age"] == 1, 0])
    np.testing.assert_array_equal(batch.actions[:, 0], batch.observations[:, 2] == 1)


def test_box_actions_are_uniform_or_clipped_and_exact():
    batch = collect(gym.make("Pendulum-v1"), 500)
    assert (batch.actions.shape, batch.action_bounds) == ((500, 1), (-2, 2))
    assert batch.actions.std() == pytest.approx(4 / 12**0.5, abs=0.1)
    assert not batch.rounding.actions.any()
    assert (collect(gym.make_vec("Pendulum-v1", 2), 6, lambda seen: 9).actions == 2).all()


def test_probabilities_are_sampled_only_when_asked():
    def policy(observation):
        return [0.2, 0.8, 0.0]

    assert (collect(Counter(), 50, policy).actions == 0).all()
    batch = collect(Counter(), 2000, policy, epsilon=0.3, deterministic=False)
    chances = 0.7 * np.array([0.2, 0.8, 0.0]) + 0.1
    np.testing.assert_allclose(np.bincount(batch.action_indices) / 2000, chances, atol=0.03)
    np.testing.assert_allclose(batch.action_probabilities, chances[batch.action_indices])


def test_chosen_states_take_chosen_or_drawn_actions():
    env = Counter()
    env.transition = lambda states, actions: (states + actions, states[:, 0], None)
    env.action_space = gym.spaces.Box(1, 2, (2,), np.float64)
    states = np.zeros((3, 2))
    assert len(np.unique(collect(env, states=states).next_observations)) == 6
    actions = [[1, 1.1], [1, 1.2], [2, 1.3]]
    assert collect(env, states=states, actions=actions).next_observations.tolist() == actions
    with pytest.raises(ValueError, match="row 1, which lies outside"):
        collect(env, states=states, actions=[[1, 1], [0, 1], [1, 1]])


def test_the_seed_decides_the_batch():
    first, again, other = (collect(gym.make("CartPole-v1"), 50, seed=seed) for seed in (3, 3, 4))
    assert_same(first, again)
    assert not np.array_equal(first.observations, other.observations)
    assert first.observations.dtype == np.float32


def test_epsilon_is_the_share_of_random_actions():
    batch = collect(Counter(), 3000, lambda observation: 0, epsilon=0.3)
    assert np.mean(batch.actions != 0) == pytest.approx(0.3 * 2 / 3, abs=0.03)


def test_a_discrete_observation_is_a_scalar():
    assert collect(gym.make("FrozenLake-v1"), 20).observation_shape == ()


def test_each_chosen_state_is_tried_with_each_action():
    states = grid_states((0, 0), (1, 1), 3, leave_out=[((0.4, 0.4), (0.6, 0.6))])
    batch = collect(gym.make("minmax_envs:minmax/Linear-v0"), states=states)
    assert len(states) == 8
    np.testing.assert_array_equal(batch.observations, states.repeat(2, axis=0))
    moves = batch.next_observations - batch.observations
    np.testing.assert_allclose(moves, np.tile([[0, 0], [0.31416, 0.31416]], (8, 1)))


def test_uniform_states_avoid_what_is_left_out():
    states = uniform_states((0, 0), (1, 1), 500, leave_out=[((0, 0), (0.5, 1))])
    assert states.shape == (500, 2)
    assert 0.5 < states[:, 0].min() < 0.52
    with pytest.raises(ValueError, match="leave out less"):
        uniform_states(0, 1, 5, leave_out=[(0, 1)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: collect(Counter(), 5, actions=[0]), "one action for each of states"),
        (lambda: collect(gym.make("Pendulum-v1"), 5, lambda observation: [np.nan]), "holds nan"),
        (lambda: collect("CartPole-v1", 5), "gymnasium.make"),
        (lambda: collect(Counter(), 0), "steps is 0"),
        (lambda: collect(Counter()), "either steps"),
        (lambda: collect(Counter(), 10**12), "GB of memory"),
        (lambda: collect(Counter(), 5, lambda observation: 2), "policy chose 2"),
        (lambda: collect(Counter(), 5, lambda observation: [0, 1, 1]), "one action label"),
        (lambda: collect(Counter(), 5, "left"), "policy is a str"),
        (lambda: collect(Counter(), 5, epsilon=2), "epsilon is 2"),
        (lambda: collect(Counter(), states=[[0, 0]]), "transition"),
        (lambda: collect(Counter(), states=[[0, 0, 0]]), "states has shape"),
        (lambda: grid_states([0] * 9, [1] * 9, 100), "GB of memory"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_numpy_seed_is_the_same_seed():
    assert_same(collect(Counter(), 20, seed=np.int64(3)), collect(Counter(), 20, seed=3))


def test_sampling_refuses_to_bypass_a_wrapper():
    env = gym.wrappers.TransformReward(gym.make("minmax_envs:minmax/Linear-v0"), np.negative)
    with pytest.raises(ValueError, match="TransformReward"):
        collect(gym.wrappers.TimeLimit(env, 2), states=[[0.0, 0.0]])
