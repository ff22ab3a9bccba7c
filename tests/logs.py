"""Small logs whose transitions are known, and a comparison of batches."""

from pathlib import Path

import numpy as np
import pytest

from minmax_agent import Batch
from minmax_agent.data.batch import COLUMNS

SHARED = Path(__file__).parents[2] / "shared" / "data"


def shared(name):
    """A log recorded elsewhere, which is not part of the project."""
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is not at hand")
    return SHARED / name


def assert_same(found, expected, fields=COLUMNS):
    for name in fields:
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), err_msg=name)


def random_episodes(seed=0, count=12, limit=5, width=2):
    """Episodes with T + 1 observations; those shorter than `limit` terminated."""
    rng = np.random.default_rng(seed)
    lengths = [limit, 2, *rng.integers(1, limit + 1, count - 2)]
    return [
        {
            "observations": rng.normal(size=(length + 1, width)),
            "actions": rng.integers(0, 3, length),
            "rewards": rng.normal(size=length),
            "terminated": length < limit,
        }
        for length in lengths
    ]


def true_batch(episodes, last_states=True):
    """The transitions of `episodes`, step by step, with or without each one's last state."""
    rows = []
    for episode in episodes:
        states, ended = episode["observations"], episode["terminated"]
        length = len(episode["rewards"]) - (not last_states and not ended)
        for t in range(length):
            last = t == length - 1
            following = states[t + 1] * (np.nan if last and ended and not last_states else 1)
            step = (states[t], episode["actions"][t], episode["rewards"][t], following)
            rows.append((*step, last and ended, last and not ended))
    return Batch(*map(np.array, zip(*rows, strict=True)))


def flat_columns(episodes):
    """Every column that a log of `episodes` could have."""
    batch = true_batch(episodes)
    lengths = [len(episode["rewards"]) for episode in episodes]
    return {
        "episode": np.arange(len(episodes)).repeat(lengths),
        "step": np.concatenate([np.arange(length) for length in lengths]),
        "obs": batch.observations,
        "action": batch.actions,
        "reward": batch.rewards,
        "next_obs": batch.next_observations,
        "terminated": batch.terminated,
        "truncated": batch.truncated,
        "done": batch.terminated | batch.truncated,
        "episode_starts": batch.episode_starts,
    }


def pick(columns, names):
    return {name: columns[name] for name in ("obs", "action", "reward", *names.split())}
