"""Files of format 2, with the answers of the agents that wrote them. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from minmax_agent import load_agent, read_batch

FORMAT_2 = Path(__file__).parent / "format_2"


def logged_answers(agent):
    """What an agent says at three of its own logged states."""
    states = agent.batch.observations[:7:3]
    first, state = agent.predict(states)
    lower, upper = agent.bounds(states)
    found = {"first": first, "second": agent.predict(states[::-1], state)[0]}
    found |= {"lower": lower, "upper": upper, "confidence": agent.plan(states).confidence}
    lists = {name: np.ravel(values).tolist() for name, values in found.items()}
    return lists | {"method": [agent.method], "margin": [agent.plan(states).margin]}


@pytest.mark.parametrize("path", sorted(FORMAT_2.glob("*.npz")), ids=lambda path: path.stem)
def test_agents_of_format_2_still_open(path):
    expected = json.loads((FORMAT_2 / "answers.json").read_text())[path.stem]
    found = logged_answers(load_agent(path))
    for name, values in expected.items():
        numbers = isinstance(values[0], float)
        assert found[name] == (pytest.approx(values, rel=1e-4, abs=1e-5) if numbers else values)


def test_a_batch_of_format_2_still_opens():
    batch = read_batch(Path(__file__).parents[1] / "data" / "batch_v2.npz")
    place = spaces.Box(-9, 9, (1,))
    assert batch.observation_space == spaces.Dict({"place": place, "mode": spaces.Discrete(2)})
    assert batch.action_space == spaces.MultiDiscrete([2, 2])
    assert batch.observations.tolist() == [[0, 0.5], [1, 0.25]]
    assert batch.next_observations.tolist() == [[1, 0.25], [0, 0]]
    assert (batch.actions.tolist(), batch.rewards.tolist()) == ([[0, 1], [1, 1]], [1.5, 2])
    assert batch.terminated.tolist() == [False, True]
    assert batch.action_probabilities.tolist() == [0.5, 0.25]
    assert batch.rounding.rewards == 0.05
