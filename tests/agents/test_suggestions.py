import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, MinMaxAgent, collect, load_agent, uniform_states
from minmax_agent.errors import OptionError
from minmax_envs.balance import Balance
from minmax_envs.cart import Cart
from minmax_envs.puddle_world import PuddleWorld, sample_states
from tests.systems import RandomSystem

WORLD = PuddleWorld()


def extended(agent, system, start, count):
    states, actions = agent.suggest(start, count)
    assert len(states) == len(actions) == count
    next_states, rewards, *_ = system.transition(states, actions)
    return agent.fit(agent.batch + Batch(states, actions, rewards, next_states))


@pytest.fixture
def walker():
    return MinMaxAgent(25, WORLD.lipschitz).fit(collect(WORLD, 100))


def test_the_plan_s_own_transitions_lift_its_floor_to_its_return():
    states = sample_states(holed=True)
    batch = collect(WORLD, states=states[(np.abs(states - 0.5) <= 1.1).all(axis=1)])
    agent = MinMaxAgent(25, WORLD.lipschitz).fit(batch)
    assert agent.plan(WORLD.start).lower < -8000
    lower = extended(agent, WORLD, WORLD.start, 25).plan(WORLD.start).lower
    assert lower == pytest.approx(42.45426, abs=1e-5)


@pytest.mark.parametrize("counts", [[7000], [1000] * 8])
def test_suggestions_prove_the_puddle_world_s_optimum(walker, counts):
    for count in counts:
        extended(walker, WORLD, WORLD.start, count)
    assert walker.plan(WORLD.start).lower == pytest.approx(42.45426, abs=1e-4)
    assert walker.upper_bound(WORLD.start) == pytest.approx(42.45426, abs=1e-4)


@pytest.mark.parametrize("horizon", [8, None])
@pytest.mark.parametrize("seed", range(3))
def test_suggestions_narrow_the_gap_more_than_uniform_rows(seed, horizon):
    system, start = RandomSystem(seed, width=3, dynamics=0.9), np.full(3, 0.2)
    agent = MinMaxAgent(horizon, system.lipschitz(), gamma=0.9).fit(system.batch(40))
    uniform = agent.clone().fit(system.batch(200))
    for _ in range(4):
        extended(agent, system, start, 40)
    (lower, upper), (least, most) = agent.bounds(start), uniform.bounds(start)
    earned = system.played_returns(agent, start[None], horizon or 200, 0.9)
    assert lower - 1e-6 <= earned <= upper + 1e-6
    assert upper - lower < 0.5 * (most - least)


def test_suggestions_raise_a_feedback_proof_more_than_uniform_rows():
    system, states = Balance(), uniform_states((-1.5, -1.5), (1.5, 1.5), 200)
    agent = MinMaxAgent(40, system.lipschitz, method="feedback")
    uniform = agent.fit(collect(system, states=states)).plan(system.start).lower
    agent.fit(collect(system, states=states[:100]))
    for _ in range(2):
        extended(agent, system, system.start, 150)
    assert 40 - agent.plan(system.start).lower < 0.6 * (40 - uniform)


def test_suggestions_narrow_a_tube_and_keep_to_a_box_of_states_and_actions():
    cart = Cart()
    states = uniform_states(*cart.lipschitz.holds_in, 300)
    agent = MinMaxAgent(15, cart.lipschitz).fit(collect(cart, states=states))
    low, high = np.array([0, -1, -1, -1, -0.1]), np.array([1, 1, 1, 1, 0.1])
    pairs = np.hstack(agent.suggest(cart.start, 50, (low, high)))
    assert ((low <= pairs) & (pairs <= high)).all()
    before = np.ptp(agent.bounds(cart.start))
    states, actions = agent.suggest(cart.start, 100)
    agent.fit(agent.batch + collect(cart, states=states, actions=actions))
    assert np.ptp(agent.bounds(cart.start)) < 0.5 * before


def test_suggestions_keep_to_the_allowed_box_and_to_the_claims(walker):
    states, _ = walker.suggest([WORLD.start, (0.9, 0.9)], 300, ((0.5, -np.inf), (0.7, 0.4)))
    assert ((states[:, 0] >= 0.5) & (states[:, 0] <= 0.7) & (states[:, 1] <= 0.4)).all()
    assert len(np.unique(states, axis=0)) > 50
    agent = MinMaxAgent(6, Lipschitz(1, 9200, holds_in=(0.2, 0.8))).fit(walker.batch)
    states, _ = agent.suggest(WORLD.start, 200)
    assert 0.2 <= states.min() <= states.max() <= 0.8
    with pytest.raises(OptionError, match="overlaps"):
        agent.suggest(WORLD.start, 5, (1, 2))


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (([0, 0, 0], 5), "start"),
        (([0, 0], 0), "count"),
        (([0, 0], 10**7), "count"),
        (([0, 0], 5, (1, 0)), "allowed"),
        (([0, 0], 5, ([0] * 3, [1] * 3)), "allowed"),
        (([0, 0], 5, (np.inf, np.inf)), "allowed"),
    ],
)
def test_bad_arguments_are_named(walker, arguments, name):
    with pytest.raises(ValueError, match=f"^{name}"):
        walker.suggest(*arguments)


def test_a_loaded_agent_suggests_the_same(walker, tmp_path):
    walker.save(tmp_path / "agent.npz")
    again = load_agent(tmp_path / "agent.npz").suggest(WORLD.start, 400)
    assert all(map(np.array_equal, walker.suggest(WORLD.start, 400), again))


def test_among_labels_an_untried_action_is_suggested_unless_it_is_masked():
    states, actions = np.array([0, 0, 1, 2]), np.array(["go", "stay", "go", "go"])
    masks = [[1, 1], [1, 1], [1, 1], [1, 0]]
    batch = Batch(states, actions, [0, 0, 0, 1], np.array([1, 0, 2, 0]), action_masks=masks)
    states, actions = MinMaxAgent(gamma=0.9).fit(batch).suggest(0, 60)
    pairs = list(zip(states.tolist(), actions.tolist(), strict=True))
    assert states.dtype.kind == "i"
    assert pairs[0] == (1, "stay")
    assert len(pairs) == 60
    assert (2, "stay") not in pairs


def test_an_explorer_s_first_episode_makes_the_floor_exact(walker):
    env = gym.make("minmax/PuddleWorld-v0")
    own, explored = collect(env, 25, walker), collect(env, 250, walker.explorer())
    assert np.array_equal(explored.actions[:25], own.actions)
    assert len(np.unique(explored.actions.reshape(10, 25), axis=0)) >= 8
    assert walker.fit(walker.batch + explored).plan(WORLD.start).lower >= own.rewards.sum() - 1e-6


def test_an_explorer_finds_a_goal_that_random_actions_do_not():
    envs = gym.make_vec("MountainCar-v0", 10, vectorization_mode="sync")
    batch, agent = collect(envs, 2000), MinMaxAgent()
    assert not batch.terminated.any()
    for seed in range(1, 5):
        batch += collect(envs, 2000, agent.fit(batch).explorer(), seed)
        if batch.terminated.any():
            break
    assert batch.terminated.any()


def test_an_explorer_keeps_to_masks_and_outlives_a_refit(walker):
    explorer, state = walker.explorer(seed=3), None
    walker.fit(collect(WORLD, 50, seed=1))
    for _ in range(30):
        actions, state = explorer.predict(np.zeros((8, 2)), state, action_masks=[0, 1, 1, 0])
        assert set(actions) <= {1, 2}
    with pytest.raises(ValueError, match="state is no explorer's"):
        explorer.predict(np.zeros(2), state)
