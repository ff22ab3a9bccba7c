from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from minmax_agent import Batch
from tests.logs import assert_same, random_episodes, true_batch

EPISODES = random_episodes()


@pytest.mark.parametrize("last_states", [False, True])
@pytest.mark.parametrize("make", [dict, SimpleNamespace])
def test_episodes_may_hold_their_last_state_or_not(make, last_states):
    stop = None if last_states else -1
    episodes = [make(**e | {"observations": e["observations"][:stop]}) for e in EPISODES]
    found, expected = Batch.from_episodes(iter(episodes)), true_batch(EPISODES, last_states)
    assert_same(found, expected)


def test_episodes_without_flags_get_a_question():
    episodes = [{name: e[name] for name in e if name != "terminated"} for e in EPISODES]
    with pytest.raises(ValueError, match="does not say how 12"):
        Batch.from_episodes(episodes)
    assert_same(Batch.from_episodes(episodes, time_limit=5), true_batch(EPISODES))


def test_an_episode_may_be_a_frame():
    frame = pd.DataFrame({"obs_1": [2, 4], "obs_0": [1, 3], "action": "up", "reward": 1})
    batch = Batch.from_episodes([frame, frame], ends="truncated")
    assert (batch.next_observations.tolist(), batch.dropped) == ([[3, 4], [3, 4]], 2)


def test_one_float32_episode_sets_the_precision():
    narrow = EPISODES[0] | {"observations": np.float32(EPISODES[0]["observations"])}
    assert Batch.from_episodes([narrow, *EPISODES]).precision == (np.finfo(np.float32).eps, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": np.zeros((4, 2))}, "episode 1 has 2 rewards"),
        ({"actions": [0]}, "different number of actions"),
        ({"observations": np.zeros((3, 5))}, "differ in their fields or in the shapes"),
        ({"rewards": [0, np.nan]}, "episode 1, step 1, column 'rewards'"),
    ],
)
def test_a_bad_episode_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        Batch.from_episodes([EPISODES[0], EPISODES[1] | change])


@pytest.mark.parametrize("episodes", [[], EPISODES[0], [3]])
def test_what_is_no_list_of_episodes_is_refused(episodes):
    with pytest.raises(ValueError, match="episode"):
        Batch.from_episodes(episodes)
