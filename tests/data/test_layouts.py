"""Layouts that would be misread if unused columns and odd rows were ignored."""

import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, FQIAgent, collect, read_batch
from minmax_agent.errors import OptionError
from tests.logs import assert_same, flat_columns, pick, random_episodes, true_batch

EPISODES = random_episodes(count=30)
COLUMNS = flat_columns(EPISODES)
COUNT = len(COLUMNS["obs"])
STEPS = ("observations", "actions", "rewards", "terminated")


def logged(name, steps=400):
    batch = collect(gym.make(name), steps)
    frame = {"obs": batch.observations, "action": batch.actions, "reward": batch.rewards}
    return batch, frame | {"terminated": batch.terminated, "truncated": batch.truncated}


def rows_of(frame, rows):
    return {name: values[rows] for name, values in frame.items()}


def extras(count):
    rng = np.random.default_rng(1)
    return {
        "": np.arange(count),
        "note": rng.choice(["ok", "", "check valve"], count),
        "when": np.datetime_as_string(np.datetime64("2020-01-01") + np.arange(count) // 24),
        "unix": 1_700_000_000 + 60 * np.arange(count),
        "prob": rng.random(count),
        "greedy": rng.choice([0.1, 0.9], count),
        "version": np.ones(count),
    }


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake8x8-v1", "Pendulum-v1"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_next_state_under_any_name_is_asked_about(name, shuffled):
    batch, frame = logged(name)
    rows = np.random.default_rng(0).permutation(400) if shuffled else np.arange(400)
    names = [f"after{j}" for j in range(batch.width)]
    frame |= extras(400) | dict(zip(names, batch.next_observations.T, strict=True))
    with pytest.raises(OptionError, match=r"'after0'.*{'next_observations': \[\]}"):
        Batch.from_frame(rows_of(frame, rows))
    found = Batch.from_frame(rows_of(frame, rows), columns={"next_observations": names})
    assert_same(found, batch[rows])
    assert Batch.from_frame(frame, columns={"next_observations": []}).dropped


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake8x8-v1", "MountainCar-v0"])
@pytest.mark.parametrize("names", ["terminated truncated", "terminated", "next_obs"])
def test_ordinary_columns_raise_no_question_and_are_shown(name, names):
    batch, frame = logged(name)
    found = Batch.from_frame(
        pick(frame | {"next_obs": batch.next_observations}, names) | extras(400)
    )
    assert found.roles["unused"] == tuple(extras(1))
    assert "rewards: 'reward'" in repr(found)
    assert "unused: '', 'note'" in repr(found)


@pytest.mark.parametrize("names", ["next_obs", "episode", "truncated", "done next_obs"])
@pytest.mark.parametrize(
    ("role", "true", "false"), [("terminated", 1, 0), ("not_terminated", 0, 0.99)]
)
def test_a_flag_of_terminations_under_any_name_is_asked_about(names, role, true, false):
    frame = pick(COLUMNS, names) | {"zz": np.where(COLUMNS["terminated"], true, false)}
    with pytest.raises(OptionError, match=f"{{'{role}': 'zz'}}"):
        Batch.from_frame(frame)
    found = Batch.from_frame(frame, columns={role: "zz"})
    assert (
        found.rewards[found.terminated].tolist()
        == COLUMNS["reward"][COLUMNS["terminated"]].tolist()
    )


def test_a_flag_that_is_set_within_episodes_is_no_end():
    flags = {"explored": np.arange(COUNT) % 3 == 0, "treated": COLUMNS["episode"] % 2}
    assert not Batch.from_frame(pick(COLUMNS, "episode") | flags, ends="truncated").terminated.any()


@pytest.mark.parametrize(("role", "column"), [("episode", "episode"), ("truncated", "truncated")])
def test_the_row_below_is_not_taken_across_an_unused_boundary(role, column):
    frame = pick(COLUMNS, "terminated") | {"zz": COLUMNS[column]}
    with pytest.raises(OptionError, match=f"{{'{role}': 'zz'}}"):
        Batch.from_frame(frame)
    assert_same(Batch.from_frame(frame, columns={role: "zz"}), true_batch(EPISODES, False))


def test_a_terminal_flag_that_marks_the_step_limit_is_asked_about():
    frame = pick(COLUMNS, "done") | {"terminal": COLUMNS["truncated"]}
    with pytest.raises(OptionError, match="'terminal' only in its longest episodes, of 5"):
        Batch.from_frame(frame)
    found = Batch.from_frame(frame, columns={"truncated": "terminal"})
    assert_same(found, true_batch(EPISODES, False))


def test_costs_are_negated_rewards():
    frame = pick(COLUMNS, "next_obs terminated truncated")
    frame["price"] = -frame.pop("reward")
    with pytest.raises(OptionError, match="'costs'"):
        Batch.from_frame(frame)
    assert_same(Batch.from_frame(frame, columns={"costs": "price"}), true_batch(EPISODES))


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize(
    ("shifted", "blank", "previous"),
    [
        ("action reward", np.nan, None),
        ("action reward", 0, "both"),
        ("reward", np.nan, "reward"),
        ("action", 0, "action"),
    ],
)
def test_rows_may_hold_what_led_to_their_state(shifted, blank, previous, keyed):
    parts = []
    for number, episode in enumerate(EPISODES):
        last = np.arange(len(episode["observations"])) == len(episode["actions"])
        part = {"obs": episode["observations"], "terminated": last & episode["terminated"]}
        for name in ("action", "reward"):
            part[name] = np.roll(np.append(episode[f"{name}s"], blank), name in shifted)
        parts.append(part | ({"episode": last * 0 + number} if keyed else {"is_first": last[::-1]}))
    frame = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    assert_same(Batch.from_frame(frame, previous=previous), true_batch(EPISODES))
    if keyed:
        assert_same(Batch.from_episodes(parts, previous=previous), true_batch(EPISODES))


def plain_loop(name, count, mode):
    """The rows of a loop over a vector that heeds no autoreset, and which of them are real."""
    env = gym.make_vec(
        name, count, "sync", vector_kwargs={"autoreset_mode": mode}, max_episode_steps=20
    )
    env.action_space.seed(0)
    state, rows, real = env.reset(seed=0)[0], [], np.ones(count, dtype=bool)
    for _ in range(150):
        action = env.action_space.sample()
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append((state, action, reward, following, terminated, truncated, range(count), real))
        state, real = following, ~(terminated | truncated) | (mode != "NextStep")
    names = ("obs", "action", "reward", "next_obs", "terminated", "truncated", "env_id", "real")
    return dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True))


@pytest.mark.skipif(not hasattr(gym.vector, "AutoresetMode"), reason="needs Gymnasium 1.1")
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "Pendulum-v1"])
@pytest.mark.parametrize("names", ["next_obs", "next_obs env_id", "env_id"])
def test_only_the_steps_that_reset_a_vector_are_dropped(name, names, mode):
    columns = plain_loop(name, 3, mode)
    frame = pick(columns, f"terminated truncated {names}")
    found, real = Batch.from_frame(frame), columns["real"]
    if "next_obs" in names:
        assert sorted(found.observations[:, 0]) == sorted(columns["obs"].reshape(450, -1)[real, 0])
        assert found.dropped == (~real).sum()
        assert len(Batch.from_frame(frame, filler="keep")) == 450
    else:  # each environment's last step has no next state, nor has one cut off in the same step
        lost = 3 + (mode == "SameStep") * columns["truncated"].sum()
        assert real.sum() - lost <= len(found) <= real.sum()


@pytest.mark.parametrize("mode", ["constant", "edge"])
@pytest.mark.parametrize("last_states", [False, True])
def test_padding_after_an_end_is_dropped(mode, last_states):
    padded = []
    for episode in EPISODES:
        last = np.arange(len(episode["rewards"])) == len(episode["rewards"]) - 1
        fields = episode | {"terminated": last & episode["terminated"], "truncated": last}
        fields["observations"] = fields["observations"][: None if last_states else -1]
        padded.append(
            {
                k: np.pad(v, [(0, 7 - len(last))] + [(0, 0)] * (v.ndim - 1), mode)
                for k, v in fields.items()
            }
        )
    found = Batch.from_episodes(padded)
    assert_same(found, true_batch(EPISODES, last_states and mode == "constant"), STEPS)
    assert len(found) + found.dropped == 7 * len(EPISODES)


def test_rows_of_zeros_are_dropped_or_asked_about():
    def unfilled(names):
        return {
            k: np.concatenate([v, np.zeros_like(v[:9])]) for k, v in pick(COLUMNS, names).items()
        }

    found = Batch.from_frame(unfilled("next_obs terminated truncated"))
    assert_same(found, true_batch(EPISODES))
    assert found.dropped == 9
    frame = {"obs": [2.0, 1, 0, 0], "action": [1, 1, 0, 0], "reward": [1, 1, 0, 0]}
    with pytest.raises(OptionError, match=r"row 2.*filler='drop'"):
        Batch.from_frame(frame, ends="truncated")
    assert len(Batch.from_frame(frame, ends="truncated", filler="drop")) == 1
    assert len(Batch.from_frame(frame, ends="truncated", filler="keep")) == 3


@pytest.mark.parametrize("paired", [False, True])
def test_blocks_of_one_length_need_no_episode_key(paired):
    rows = 7 * COLUMNS["episode"] + COLUMNS["step"]
    frame = pick(COLUMNS, "terminated truncated" + " next_obs" * paired)
    for name, values in frame.items():
        frame[name] = np.zeros((7 * len(EPISODES), *values.shape[1:]))
        frame[name][rows] = values
    assert_same(Batch.from_frame(frame), true_batch(EPISODES, paired))


def test_no_transition_bridges_a_row_that_is_not_valid():
    frame = {"obs": [1, 2, None, 4, 5], "action": [0] * 5, "reward": [1, 2, None, 4, 5]}
    frame |= {"terminated": [0, 0, 0, 0, 1], "ok": [1, 1, 0, 1, 1]}
    found = Batch.from_frame(frame, columns={"valid": "ok"})
    assert (found.rewards.tolist(), found.dropped) == ([1, 4, 5], 2)


@pytest.mark.parametrize("names", ["episode step", "episode step next_obs", "episode next_obs"])
def test_an_episode_may_be_spread_over_records(names):
    frame = pick(COLUMNS, f"done {names}")
    records = [rows_of(frame, slice(first, first + 3)) for first in range(0, COUNT, 3)]
    found = Batch.from_episodes(records, time_limit=5)
    assert_same(found, true_batch(EPISODES, "next_obs" in names))


def test_no_end_is_inferred_in_a_sample_of_rows():
    rows = np.flatnonzero(np.random.default_rng(0).random(COUNT) < 0.6)
    for names in ("episode step", "episode step next_obs"):
        with pytest.raises(OptionError, match="gaps in 'step'"):
            Batch.from_frame(rows_of(pick(COLUMNS, names), rows), time_limit=5)
    frame = rows_of(pick(COLUMNS, "episode step next_obs done"), rows)
    assert_same(Batch.from_frame(frame, time_limit=5), true_batch(EPISODES)[rows], STEPS)


def test_states_may_be_words(tmp_path):
    frame = {"state": ["dry", "wet", "wet"], "action": ["go", "go", "wait"], "reward": [0, 0, 1]}
    frame |= {"next_state": ["wet", "NA", "dry"], "terminated": [0, 1, 0]}
    other = Batch.from_frame(frame | {"state": ["arid"] * 3, "next_state": ["wet"] * 3})
    (Batch.from_frame(frame) + other).save(tmp_path / "batch.npz")
    batch = read_batch(tmp_path / "batch.npz")
    assert batch.to_observations(batch.observations).tolist() == [*frame["state"], *["arid"] * 3]
    agent = FQIAgent(gamma=0.5, iterations=3).fit(batch)
    assert (agent.predict("wet")[0], agent.predict(["wet"])[0].tolist()) == ("wait", ["wait"])
    with pytest.raises(ValueError, match="'damp', which the batch lacks"):
        agent.predict("damp")


def test_words_may_stand_beside_numbers_but_not_for_them():
    frame = {"obs_level": [0.5, 1.5], "obs_mode": ["on", "off"], "action": [0, 1], "reward": [0, 1]}
    batch = Batch.from_frame(frame, ends="terminated")
    assert batch.discrete_coordinates.tolist() == [False, True]
    np.testing.assert_equal(batch.to_states([2.5, "on"]), ([[2.5, 1]], True))
    for cells in (["12 kg", "13 kg"], ["$5", "$6"], ["EUR 1.5", "EUR 2.5"]):
        with pytest.raises(ValueError, match="write a number"):
            Batch.from_frame(frame | {"obs_mode": cells}, ends="terminated")


def test_a_box_makes_whole_numbers_quantities():
    frame = {"stock": [3, 4], "next_stock": [4, 9], "action": [1, 5], "reward": [0, 1]}
    box = gym.spaces.Box(0, 9)
    batch = Batch.from_frame(frame, observation_space=box, action_space=box)
    assert (batch.discrete_coordinates.tolist(), batch.continuous) == ([False], True)


def test_named_parts_go_in_the_order_of_the_space():
    space = gym.spaces.Dict([("z", gym.spaces.Box(0, 9, (2,))), ("a", gym.spaces.Discrete(9))])
    steps = {"action": [0], "reward": [0], "terminated": [1]}
    for states in (
        {"obs_a": [3], "obs_z_0": [1], "obs_z_1": [2]},
        {"obs": {"a": [3], "z": [[1, 2]]}},
        {"obs": [{"a": 3, "z": [1, 2]}]},
    ):
        for batch in (
            Batch.from_frame(states | steps, observation_space=space),
            Batch.from_episodes([states | steps], observation_space=space),
        ):
            assert batch.observations.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    "masks",
    [
        {"action_mask": [[1, 0, 1], [0, 1, 1], [1, 1, 0]]},
        {"Mask": ["[1, 0, 1]", "[False, True, True]", "[1 1 0]"]},
        {"mask_0": [1, 0, 1], "mask_1": [0, 1, 1], "mask_2": [1, 1, 0]},
        {"legal_actions": [[0, 2], [1, 2], [0, 1]]},
    ],
)
def test_masks_and_probabilities_are_roles(masks):
    frame = {"obs": [1, 2, 3], "action": [0, 2, 1], "reward": [0, 0, 1], "terminated": [0, 0, 1]}
    batch = Batch.from_frame(frame | masks | {"action_probs": [[0.1, 0.3, 0.6]] * 3})
    assert batch.action_masks.tolist() == [[1, 0, 1], [0, 1, 1], [1, 1, 0]]
    assert batch.next_action_masks.tolist() == [[0, 1, 1], [1, 1, 0], [1, 1, 1]]
    assert batch.action_probabilities.tolist() == [0.1, 0.6, 0.3]
    assert Batch.from_frame(frame | {"pscore": [-1, -2, -1]}).roles["unused"] == ("pscore",)


def test_episodes_may_list_their_allowed_actions():
    first = {"obs": [1, 2, 3], "action": ["go", "wait"], "reward": [0, 1], "terminated": True}
    second = first | {"legal_actions": [["go"], ["go", "wait"], ["wait"]]}
    batch = Batch.from_episodes([first | {"legal_actions": [["go"], ["wait"], ["go"]]}, second])
    assert batch.action_masks.tolist() == [[1, 0], [0, 1], [1, 0], [1, 1]]
    assert batch.next_action_masks.tolist() == [[0, 1], [1, 0], [1, 1], [0, 1]]


def test_a_next_state_among_shuffled_labels_is_asked_about():
    for seed in range(5):
        batch = collect(gym.make("FrozenLake-v1"), 200, seed=seed)
        frame = {"obs": batch.observations, "action": batch.actions, "reward": batch.rewards}
        frame |= {"then": batch.next_observations, "terminated": batch.terminated}
        with pytest.raises(OptionError, match="'then', which could hold the next state"):
            Batch.from_frame(rows_of(frame, np.random.default_rng(0).permutation(200)))


@pytest.mark.parametrize("marks", [("failed", "running"), (2, 1)])
@pytest.mark.parametrize("rows", [slice(None), np.random.default_rng(0).permutation(COUNT)])
def test_words_or_codes_that_say_how_episodes_ended_are_asked_about(marks, rows):
    frame = rows_of(
        pick(COLUMNS, "next_obs") | {"zz": np.where(COLUMNS["terminated"], *marks)}, rows
    )
    with pytest.raises(OptionError, match="'zz', which may say how episodes ended"):
        Batch.from_frame(frame)
    assert not Batch.from_frame(frame, columns={"terminated": []}).terminated.any()


def drifting(systems, steps):
    """Rows of systems that start far apart and move slowly, and each row's system and step."""
    system, step = np.divmod(np.arange(systems * steps), steps)
    frame = {"obs": 50.0 * system + step, "action": step % 2, "reward": step + 1.0}
    return frame | {"terminated": 0 * step}, system, step


def test_an_unused_counter_is_asked_about_only_if_the_state_jumps_with_it():
    frame, _, step = drifting(4, 12)
    with pytest.raises(OptionError, match="'step': 'hour'"):
        Batch.from_frame(frame | {"hour": step})
    assert len(Batch.from_frame(frame | {"hour": step}, columns={"step": "hour"})) == 44
    frame, _, step = drifting(1, 48)
    assert len(Batch.from_frame(frame | {"hour": step % 12, "shift": step % 3})) == 47


def test_systems_that_take_turns_are_asked_about():
    frame, system, step = drifting(4, 12)
    frame = rows_of(frame | {"zz": system}, np.argsort(step, kind="stable"))
    with pytest.raises(OptionError, match="'stream': 'zz'"):
        Batch.from_frame(frame)
    found = Batch.from_frame(frame, columns={"stream": "zz"})
    assert (found.next_observations - found.observations).tolist() == [[1]] * 44


def test_one_unused_flag_at_a_jump_is_asked_about():
    frame, system, step = drifting(2, 12)
    with pytest.raises(OptionError, match="'truncated': 'zz'"):
        Batch.from_frame(frame | {"zz": (step == 11) & (system == 0)})


@pytest.mark.parametrize("action", [0, -1])
def test_first_rows_that_hold_placeholders_are_asked_about(action):
    parts = [
        episode
        | {"actions": np.append(action, episode["actions"])}
        | {"rewards": np.append(0, episode["rewards"])}
        for episode in EPISODES
    ]
    with pytest.raises(OptionError, match="previous='both'"):
        Batch.from_episodes(parts)
    assert_same(Batch.from_episodes(parts, previous="both"), true_batch(EPISODES))
    assert Batch.from_episodes(parts, previous="neither").actions[0] == action


@pytest.mark.parametrize("names", ["episode next_obs", "episode next_obs done"])
def test_no_end_is_inferred_where_the_states_show_that_rows_are_missing(names):
    frame = rows_of(pick(COLUMNS, names), np.random.default_rng(0).random(COUNT) < 0.7)
    with pytest.raises(OptionError, match="gaps in its states"):
        Batch.from_frame(frame, time_limit=5)
    assert not Batch.from_frame(frame, ends="truncated").terminated.any()


def test_blocks_that_repeat_their_last_row_need_no_episode_key():
    lasts = np.flatnonzero(COLUMNS["done"])[:, None]
    rows = np.minimum(np.flatnonzero(COLUMNS["episode_starts"])[:, None] + np.arange(7), lasts)
    found = Batch.from_frame(rows_of(pick(COLUMNS, "next_obs terminated truncated"), rows.ravel()))
    assert_same(found, true_batch(EPISODES))


def test_one_unfilled_row_is_dropped():
    frame = pick(COLUMNS, "next_obs terminated truncated")
    frame = {name: np.concatenate([values, 0 * values[:1]]) for name, values in frame.items()}
    assert_same(Batch.from_frame(frame), true_batch(EPISODES))


def test_a_single_reset_step_is_dropped():
    frame, system, step = drifting(2, 12)
    frame["terminated"] = (system == 0) & (step == 10)
    frame["reward"][11] = 0
    found = Batch.from_frame(frame)
    assert (found.next_observations - found.observations).tolist() == [[1]] * 22


def test_a_row_of_totals_is_no_state():
    frame = {"state": ["a", "b", "Total"], "action": [0, 1, 1], "reward": [1, 2, 3]}
    with pytest.raises(ValueError, match="row 2, column 'state' holds 'Total'"):
        Batch.from_frame(frame, ends="terminated")


def test_a_feature_of_the_state_is_no_next_state():
    batch, frame = logged("FrozenLake8x8-v1")
    frame |= {"row": batch.observations // 8 * 8, "value": 20 * np.sin(batch.observations / 20)}
    assert Batch.from_frame(frame).roles["unused"] == ("row", "value")
    frame = pick(frame, "terminated")
    frame["then"] = batch.next_observations
    for rows in (np.argsort(batch.observations[:, 0]), np.arange(0, 400, 3)):
        with pytest.raises(OptionError, match="'then', which could hold the next state"):
            Batch.from_frame(rows_of(frame, rows))


def test_a_column_that_changes_only_at_time_limits_names_no_episodes():
    frame, system, _ = drifting(6, 12)
    assert len(Batch.from_frame(frame | {"phase": system // 3}, time_limit=12)) == 66


@pytest.mark.parametrize("key", ["s", "a"])
def test_a_next_state_is_asked_about_in_a_long_sorted_table(tmp_path, key):
    rng = np.random.default_rng(0)
    s, a = rng.integers(10, size=9000), rng.integers(2, size=9000)
    after = np.clip(s + rng.integers(-1, 2, 9000) + 2 * a - 1, 0, 9)
    rows = np.column_stack([s, a, s == 9, after])[np.lexsort((a, s) if key == "s" else (s, a))]
    np.savetxt(tmp_path / "log.csv", rows, "%d", ",", header="s,a,r,sp", comments="")
    with pytest.raises(OptionError, match="'sp', which could hold the next state"):
        read_batch(tmp_path / "log.csv", ends="truncated")
