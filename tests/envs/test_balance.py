import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Lipschitz, collect, uniform_states
from minmax_envs.balance import Balance


def test_one_step_by_hand():
    env = gym.make("minmax_envs:minmax/Balance-v0")
    assert env.reset()[0].tolist() == [0.5, 0]
    state, reward, terminated, _, _ = env.step(0)
    rate = 0.2 * (np.sin(0.5) - 1)
    assert state == pytest.approx([0.5 + 0.2 * rate, rate])
    assert (reward, terminated) == (np.cos(0.5), False)


def test_the_constants_are_true_and_tight():
    env = Balance()
    found = Lipschitz.from_batch(collect(env, states=uniform_states([-4, -2], [4, 2], 2000)))
    assert 1.21 < found.dynamics <= env.lipschitz.dynamics
    assert 0.99 < found.reward <= env.lipschitz.reward


def test_the_script_sets_the_bounds_below_the_truth(tmp_path, monkeypatch, capsys):
    output = tmp_path / "balance.png"
    monkeypatch.setattr("sys.argv", ["balance.py", "--transitions", "900", "--output", str(output)])
    runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "balance.py"), run_name="__main__")
    _, cgrl, feedback, truth = map(float, capsys.readouterr().out.splitlines()[1].split())
    assert cgrl < -1e6
    assert 50 < feedback <= truth <= 100
    assert output.exists()
