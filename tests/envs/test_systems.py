import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_for_sb3

import minmax_envs  # noqa: F401
from minmax_agent import Lipschitz, collect, uniform_states

VARIANTS = [(name, {}) for name in gym.registry if name.startswith("minmax/")] + [
    ("minmax/Linear-v0", {"dimension": 1}),
    ("minmax/Linear-v0", {"dimension": 7}),
    ("minmax/PuddleWorld-v0", {"noise": 0.02}),
]


@pytest.mark.filterwarnings("ignore:.*infinity", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_both_checkers_pass(name, options):
    env = gym.make(name, render_mode="rgb_array", **options).unwrapped
    check_env(env)
    check_for_sb3(env, skip_render_check=False)
    assert env.reset()[0].dtype == np.float64


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_a_frame_follows_the_state(name, options):
    env = gym.make(name, render_mode="rgb_array", **options)
    start, _ = env.reset()
    before, moved = env.render(), 1.2 * start + 0.2
    assert np.array_equal(env.reset(options={"state": moved})[0], moved)
    assert before.dtype == np.uint8
    assert (env.render() != before).any()


@pytest.mark.parametrize("name", ["minmax/Linear-v0", "minmax/PuddleWorld-v0"])
def test_the_declared_constants_are_true_and_nearly_tight(name):
    env = gym.make(name)
    found = Lipschitz.from_batch(collect(env, states=uniform_states((0.3, 0.6), (0.6, 0.9), 3000)))
    assert found.dynamics == pytest.approx(env.unwrapped.lipschitz.dynamics)
    assert 0.7 < found.reward / env.unwrapped.lipschitz.reward <= 1 + 1e-9


@pytest.mark.parametrize(("first", "total"), [(0, 2.3088), (1, 2.93712)])
def test_the_linear_system_pays_the_talks_returns(first, total):
    env = gym.make("minmax/Linear-v0")
    env.reset()
    steps = [env.step(first), env.step(0)]
    assert sum(step[1] for step in steps) == pytest.approx(total)
    assert [step[3] for step in steps] == [False, True]


def test_the_puddles_noise_stays_within_its_declared_error():
    env = gym.make("minmax/PuddleWorld-v0", noise=0.03).unwrapped
    env.reset(seed=0)
    moves = env.transition(np.zeros((2000, 2)), 0)[0] - (0.1, 0)
    assert 0.029 < np.linalg.norm(moves, axis=1).max() <= env.lipschitz.state_error == 0.03


@pytest.mark.parametrize("action", [-1, 4, 0.5])
def test_an_action_outside_the_space_is_refused(action):
    with pytest.raises(ValueError, match="actions"):
        gym.make("minmax/PuddleWorld-v0").unwrapped.step(action)
