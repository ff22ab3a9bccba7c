import numpy as np
import pytest

from minmax_agent import Batch
from tests.logs import assert_same, flat_columns, pick, random_episodes, true_batch

EPISODES = random_episodes()
COLUMNS = flat_columns(EPISODES)
SETTLED = ["terminated truncated", "done truncated", "done terminated"]
OPEN = ["done", "episode", "episode_starts", "episode done", "episode step", "done step"]
OPEN += ["episode truncated"]


def steps(**columns):
    count = len(next(iter(columns.values())))
    return {"obs": np.arange(count) + 0.5, "action": [0] * count, "reward": range(count)} | columns


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("names", [*SETTLED, *OPEN, "terminated"])
def test_every_way_to_mark_ends_gives_the_true_transitions(names, paired, seed):
    episodes = random_episodes(seed, count=11)
    episodes.append(episodes.pop(1))  # the log closes with a termination
    frame = pick(flat_columns(episodes), names + " next_obs" * paired)
    batch = Batch.from_frame(frame, time_limit=None if names in SETTLED else 5)
    assert_same(batch, true_batch(episodes, last_states=paired))
    assert batch.dropped == len(frame["reward"]) - len(batch)


@pytest.mark.parametrize("names", [*OPEN, "step", "", "done next_obs", "episode next_obs"])
def test_an_end_of_unknown_kind_gets_a_question(names):
    with pytest.raises(ValueError, match=r"does not say how.*time_limit=N.*ends='terminated'"):
        Batch.from_frame(pick(COLUMNS, names))


@pytest.mark.parametrize("ends", ["terminated", "truncated"])
@pytest.mark.parametrize("names", ["done", "episode", "step"])
def test_ends_settles_all_of_them(names, ends):
    episodes = [episode | {"terminated": ends == "terminated"} for episode in EPISODES]
    assert_same(Batch.from_frame(pick(COLUMNS, names), ends=ends), true_batch(episodes, False))


def test_transitions_without_any_ends_need_no_option():
    batch = Batch.from_frame(pick(COLUMNS, "next_obs"))
    assert (len(batch), batch.terminated.sum(), batch.truncated.sum()) == (
        len(COLUMNS["obs"]),
        0,
        0,
    )


def test_terminal_steps_keep_their_rewards_without_next_states():
    batch = Batch.from_frame(steps(terminals=[1, 1, 0, 1]))
    assert (batch.rewards.tolist(), batch.terminated.sum()) == ([0, 1, 2, 3], 3)
    np.testing.assert_array_equal(batch.next_observations[:, 0], [np.nan, np.nan, 3.5, np.nan])


def test_no_transition_crosses_a_time_limit_and_the_loss_is_reported(caplog):
    batch = Batch.from_frame(steps(terminals=[0, 0, 0, 0, 1], timeouts=[0, 0, 1, 0, 0]))
    assert batch.rewards.tolist() == [0, 1, 3, 4]
    assert "1 dropped" in repr(batch)
    assert "Dropped 1 of 5 steps" in caplog.text


def test_a_log_that_stops_in_an_episode_does_not_terminate_it():
    batch = Batch.from_frame(steps(done=[0, 1, 0, 0]), ends="terminated")
    assert (batch.terminated.tolist(), batch.dropped) == ([0, 1, 0], 1)


@pytest.mark.parametrize("paired", [False, True])
def test_interleaved_and_shuffled_episodes_are_put_in_order(paired):
    frame = pick(COLUMNS, "episode step" + " next_obs" * paired)
    later = np.random.default_rng(0).permutation(np.flatnonzero(COLUMNS["step"]))
    shuffled = np.concatenate([np.flatnonzero(COLUMNS["step"] == 0), later])
    for order, names in [
        (shuffled, frame),
        (COLUMNS["step"].argsort(stable=True), {*frame} - {"step"}),
    ]:
        batch = Batch.from_frame({name: frame[name][order] for name in names}, time_limit=5)
        assert_same(batch, true_batch(EPISODES, paired))


def test_several_environments_are_kept_apart():
    batch = Batch.from_frame(steps(env_id=[0, 1] * 3, terminated=[0, 0, 1, 0, 0, 1]))
    np.testing.assert_array_equal(batch.observations[:, 0], [0.5, 2.5, 1.5, 3.5, 5.5])
    np.testing.assert_array_equal(batch.next_observations[:, 0], [2.5, np.nan, 3.5, 5.5, np.nan])


def test_episode_numbers_that_start_again_do_not_merge_episodes():
    frame = steps(episode=[0, 0, 1, 1, 0, 0], step=[0, 1] * 3)
    batch = Batch.from_frame(frame, ends="truncated")
    assert sorted(batch.rewards) == [0, 2, 4]
    np.testing.assert_array_equal(batch.next_observations, batch.observations + 1)


def test_no_transition_bridges_a_missing_step():
    batch = Batch.from_frame(steps(step=[0, 1, 2, 4, 5], terminated=[0, 0, 0, 0, 1]))
    assert (batch.rewards.tolist(), batch.dropped) == ([0, 1, 3, 4], 1)


def test_a_clock_is_no_step_counter():
    assert len(Batch.from_frame(steps(t=[0, 21, 40, 63], terminated=[0, 0, 0, 1]))) == 4


@pytest.mark.parametrize(
    "marks",
    [
        {"episode": [0, 0, 0, 1, 1]},
        {"done": [0, 1, np.nan, 1, np.nan]},
        {"done": [0, 0, 1, 0, 1]},
        {"episode": [0, 0, 0, 1, 1], "step": [0, 1, np.nan, 0, np.nan]},
        {},
    ],
)
def test_an_episode_s_last_row_may_hold_only_a_state(marks):
    frame = steps(action=["a", "b", None, "a", "NA"], reward=[1, 2, np.nan, 3, None], **marks)
    expected = Batch([0.5, 1.5, 3.5], [*"aba"], [1, 2, 3], [1.5, 2.5, 4.5], [0, 0, 1], [0, 1, 0])
    assert_same(Batch.from_frame(frame, time_limit=2), expected)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pick(COLUMNS, "episode"), {"time_limit": 4}, "an episode of the log has 5 steps"),
        (pick(COLUMNS, "episode"), {"time_limit": 0}, "time_limit is 0"),
        (pick(COLUMNS, "episode"), {"ends": "done"}, "ends is 'done'"),
        (steps(step=[3, 2, 1, 0], terminated=[1, 0, 0, 0]), {}, "not in time order"),
        (steps(next_obs=[9] * 5, done=[0, 0, 1, 0, 0]), {"time_limit": 3}, "do not follow on"),
        (steps(truncated=[1, 1]), {}, "None of the log's 2 steps"),
        (steps(next_obs=[1, np.nan, 3], terminated=[0, 0, 1]), {}, "row 1, column 'next_obs'"),
        (
            steps(episode=[0, 0, 0], action=[0, None, 0], reward=[0, None, 0]),
            {"ends": "truncated"},
            "row 1, column 'action' is blank",
        ),
    ],
)
def test_what_cannot_be_settled_is_refused(frame, options, message):
    with pytest.raises(ValueError, match=message):
        Batch.from_frame(frame, **options)
