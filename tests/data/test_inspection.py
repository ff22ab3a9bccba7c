import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, collect
from minmax_agent.cli.logs import least_constants
from minmax_agent.data import inspection
from minmax_agent.plots.batches import batch_overview


def inspect_batch(batch):
    return inspection.inspect_batch(batch, least_constants)


def test_counts_returns_coverage_and_constants():
    states = np.array([0.0, 1, 2, 0, 4])
    batch = Batch(states, [*"aaabb"], 3 * states, [1.0, 2, 3, 4, 12], [0, 0, 1, 0, 0])
    report = inspect_batch(batch)
    assert (report.transitions, report.episodes, report.returns["mean"]) == (5, 2, 9)
    assert [(a["label"], a["count"]) for a in report.actions] == [("a", 3), ("b", 2)]
    assert report.actions[1]["median_gap"] == pytest.approx(2 / states.std())  # of 0, 1, 2, 4, 4
    assert report.constants == pytest.approx({"dynamics": 2, "reward": 3})
    assert "dynamics 2" in str(report)


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0", "Acrobot-v1"])
def test_missed_ends_are_found_and_a_clean_log_has_none(name):
    clean = collect(gym.make(name, max_episode_steps=100), 3000)
    assert (inspect_batch(clean).missed_ends, inspect_batch(clean).noisy_pairs) == ([], [])
    states, ends = clean.observations, np.flatnonzero(clean.episode_starts[1:])
    joined = Batch(states[:-1], clean.actions[:-1], clean.rewards[:-1], states[1:])
    found = inspect_batch(joined).missed_ends
    assert set(found) <= set(ends)
    assert len(found) > len(ends) / 2  # a reset that lands near the last state cannot be seen


def turning(period, start):
    """An angle and its speed, in episodes of 50 steps."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(40, 50))
    speeds = period * (0.03 + np.cumsum(np.column_stack([rng.random(40), actions]), axis=1) / 1e3)
    angles = (start(rng)[:, None] + np.cumsum(speeds, axis=1)) % period
    states = np.stack([angles, speeds], axis=2)
    columns = states[:, :-1].reshape(-1, 2), actions.ravel(), np.ones(2000)
    return Batch(*columns, states[:, 1:].reshape(-1, 2), truncated=np.arange(2000) % 50 == 49)


@pytest.mark.parametrize(
    "batch",
    [turning(24, lambda rng: rng.uniform(0, 24, 40)), turning(2 * np.pi, lambda rng: np.zeros(40))],
)
def test_a_wrap_is_no_missed_end_and_hides_none(batch):
    assert inspect_batch(batch).missed_ends == []
    states, kept = batch.observations, np.arange(1999) % 100 == 99
    joined = Batch(states[:-1], batch.actions[:-1], batch.rewards[:-1], states[1:], None, kept)
    assert inspect_batch(joined).missed_ends == list(range(49, 1999, 100))


def test_a_change_of_goal_is_no_missed_end_and_hides_none():
    places = 0.1 * (np.arange(1001) % 100) + np.random.default_rng(0).normal(0, 0.001, 1001)
    states = np.column_stack([places, np.arange(1001) // 20 % 5 % 2])
    found = inspect_batch(Batch(states[:-1], [0] * 1000, [0] * 1000, states[1:])).missed_ends
    assert found == list(range(99, 1000, 100))


def test_a_reset_from_one_edge_to_the_other_is_a_missed_end():
    states = np.arange(301) % 30 + 0.5
    found = inspect_batch(Batch(states[:-1], [0] * 300, [0] * 300, states[1:])).missed_ends
    assert found == list(range(29, 300, 30))


@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "Blackjack-v1", "Pendulum-v1"])
def test_other_spaces_are_described_and_drawn(name):
    batch = collect(gym.make(name), 1000)
    assert "missed ends  none seen" in str(inspect_batch(batch))
    assert batch_overview(batch).axes[1].patches


def test_columns_and_rounding_are_shown():
    frame = {"obs": [0.25], "action": [0], "reward": [1], "next_obs": [0.75], "note": ["fine"]}
    text = " ".join(str(inspect_batch(Batch.from_frame(frame))).split())
    assert all(
        x in text for x in ("states ±0.005", "next_observations 'next_obs'", "unused 'note'")
    )


def test_one_state_with_two_outcomes_is_noise():
    states = np.append(np.arange(20.0), [3, 7])
    report = inspect_batch(Batch(states, [0] * 22, [0] * 21 + [1], np.append(states[:20], [99, 7])))
    assert report.noisy_pairs == [[7, 21], [3, 20]]
    assert "No constant allows that" in report.constants["error"]


def test_a_noisy_system_has_noisy_pairs():
    env = gym.make("minmax_envs:minmax/PuddleWorld-v0", noise=0.02)
    assert inspect_batch(collect(env, 500)).noisy_pairs


def test_one_terminal_row_is_described_and_drawn(tmp_path):
    batch = Batch([1.0], [r"$\oops$"], [2], [np.nan], [True])
    assert "mean 2" in str(inspect_batch(batch))
    figure = batch_overview(batch, [0])
    figure.savefig(tmp_path / "batch.png")
    assert figure.axes[2].lines[0].get_ydata().tolist() == [2]


def test_rounding_is_no_noise():
    states = np.random.default_rng(0).random(2000)
    rounded, following = np.round([states, 0.9 * states], 3)
    report = inspect_batch(Batch(rounded, [0] * 2000, following, following))
    assert report.noisy_pairs == []
    assert report.constants["state_error"] == report.constants["reward_error"] == 0.0005
    assert 0.85 < report.constants["dynamics"] <= 0.9


def test_a_large_batch_says_which_rows_its_constants_come_from(monkeypatch):
    monkeypatch.setattr("minmax_agent.data.inspection._CONSTANT_CELLS", 3)
    report = inspect_batch(Batch([0.0, 1, 2, 3], [0] * 4, [0, 1, 2, 9], [0.0] * 4))
    assert report.constants["reward"] == pytest.approx(1)
    assert "in the first 3 rows" in str(report)
