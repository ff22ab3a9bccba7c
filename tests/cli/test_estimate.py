import json

import numpy as np

from minmax_agent import Batch, Lipschitz, load_agent
from tests.shell import minmax


def test_the_commands_print_and_take_estimated_claims(tmp_path, monkeypatch, capsys):
    def output(command):
        assert minmax(command) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    x, u = np.random.default_rng(0).uniform(-1, 1, (2, 300, 1))
    batch = Batch(x, u, np.cos(x[:, 0]), 0.8 * np.sin(x) + 0.1 * u)
    batch.save("log.npz")
    Batch(x, 1 * (u[:, 0] > 0), batch.rewards, 0.8 * np.sin(x) + 0.1 * (u > 0)).save("two.npz")
    printed = json.loads(output("inspect log.npz --margin 3 --json"))["estimate"]
    assert Lipschitz(**printed) == Lipschitz.estimate(batch, 3)
    assert "reward_curvature" in output("inspect log.npz")
    assert "reward_curvature" not in output("inspect log.npz --no-estimate")

    for command in (
        "fit log.npz --horizon 3 --margin 3 --reward-range 0,1 --output agent.npz",
        "plan agent.npz --start 0.5",
        "bound log.npz --start 0.5 --actions '0.1;0.2' --margin 3",
        "evaluate two.npz --start 0.5 --actions 0,1 --margin 3 --method monte-carlo",
    ):
        assert "estimated from a log, with margin 3" in output(command), command
    assert load_agent("agent.npz").lipschitz == Lipschitz(**printed, reward_range=(0, 1))
    assert minmax("fit log.npz --horizon 3 --estimate --dynamics 1 --output other.npz") == 2
