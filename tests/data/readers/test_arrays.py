"""`.npz`, HDF5 and Minari."""

import json

import gymnasium as gym
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest

from minmax_agent import Batch, read_batch
from minmax_agent.data.spaces import space_to_json
from tests.logs import assert_same, flat_columns, pick, random_episodes, shared, true_batch

EPISODES = random_episodes()
COLUMNS = flat_columns(EPISODES)


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values
    return path


def minari_fields(episode):
    last = np.arange(len(episode["rewards"])) == len(episode["rewards"]) - 1
    flags = {"terminations": last & episode["terminated"], "truncations": last}
    return {name: episode[name] for name in ("observations", "actions", "rewards")} | flags


def test_npz_with_other_keys_and_an_unused_pickle(tmp_path):
    arrays = {"obs": COLUMNS["obs"], "acts": COLUMNS["action"], "rews": COLUMNS["reward"]}
    extras = {"episode_starts": COLUMNS["episode_starts"], "infos": np.array([{}])}
    np.savez(tmp_path / "log.npz", **arrays, **extras)
    assert_same(read_batch(tmp_path / "log.npz", time_limit=5), true_batch(EPISODES, False))


def test_a_pickle_is_never_loaded(tmp_path):
    np.savez(tmp_path / "log.npz", **pick(COLUMNS, "") | {"obs": COLUMNS["obs"].astype(object)})
    with pytest.raises(ValueError, match="'obs' as a pickle"):
        read_batch(tmp_path / "log.npz")


@pytest.mark.parametrize("paired", [False, True])
def test_d4rl(tmp_path, paired):
    arrays = {
        "observations": COLUMNS["obs"],
        "actions": np.float32(COLUMNS["action"])[:, None],
        "rewards": COLUMNS["reward"],
        "terminals": COLUMNS["terminated"],
        "timeouts": COLUMNS["truncated"],
        "infos/qpos": COLUMNS["obs"],
        "metadata/algorithm": "random",
    } | ({"next_observations": COLUMNS["next_obs"]} if paired else {})
    batch = read_batch(write_hdf5(tmp_path / "log.hdf5", arrays))
    assert_same(batch, true_batch(EPISODES, paired))
    assert batch.actions.dtype == np.int64


def test_d3rlpy_v1_flags_a_fall_on_two_rows(tmp_path):
    arrays = pick(COLUMNS, "") | {
        "terminals": COLUMNS["terminated"] | np.roll(COLUMNS["terminated"], -1) & ~COLUMNS["done"],
        "episode_terminals": COLUMNS["done"],
    }
    assert_same(read_batch(write_hdf5(tmp_path / "log.h5", arrays)), true_batch(EPISODES, False))


def test_d3rlpy_v2(tmp_path):
    arrays = {"num_episodes": len(EPISODES)}
    for number, episode in enumerate(EPISODES):
        arrays[f"observations_{number}"] = episode["observations"][:-1]
        arrays[f"actions_{number}"] = episode["actions"][:, None]
        arrays[f"rewards_{number}"] = episode["rewards"][:, None]
        arrays[f"terminated_{number}"] = episode["terminated"]
    assert_same(read_batch(write_hdf5(tmp_path / "log.h5", arrays)), true_batch(EPISODES, False))


@pytest.mark.parametrize("last_states", [False, True])
def test_minari_in_hdf5_with_a_dict_space(tmp_path, last_states):
    arrays = {}
    for number, episode in enumerate(EPISODES):
        fields = minari_fields(episode)
        first, second = fields.pop("observations")[: None if last_states else -1].T
        fields |= {"observations/a": first, "observations/b": second, "infos/x": 0}
        arrays |= {f"episode_{number}/{name}": values for name, values in fields.items()}
    (tmp_path / "data").mkdir()
    write_hdf5(tmp_path / "data" / "main_data.hdf5", arrays)
    assert_same(read_batch(tmp_path), true_batch(EPISODES, last_states))


@pytest.mark.parametrize("layout", ["arrow", "parquet"])
def test_minari_in_arrow(tmp_path, layout):
    data = tmp_path / "data"
    for number, episode in enumerate(EPISODES):
        fields = minari_fields(episode)
        states = fields.pop("observations")
        columns = {name: np.pad(values, (0, 1)) for name, values in fields.items()}
        columns["observations"] = pa.FixedSizeListArray.from_arrays(states.ravel(), 2)
        columns["episode_id"] = np.full(len(states), number)
        options = {"partitioning": ["episode_id"], "existing_data_behavior": "overwrite_or_ignore"}
        pa.dataset.write_dataset(pa.table(columns), data, format=layout, **options)
        steps = {"total_steps": len(states) - 1}
        (data / str(number) / "metadata.json").write_text(json.dumps(steps))
    space = json.dumps({"type": "Box", "shape": [2, 1]})
    (data / "metadata.json").write_text(json.dumps({"observation_space": space}))
    batch = read_batch(tmp_path)
    assert_same(batch, true_batch(EPISODES))
    assert batch.observation_shape == (2, 1)


@pytest.mark.parametrize("group", ["", "episode_0/"])
def test_hdf5_that_declares_more_than_memory_is_refused_unread(tmp_path, group):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        for name in ("observations", "actions", "rewards"):
            file.create_dataset(group + name, (10**12,), "f4", chunks=True)
    with pytest.raises(ValueError, match="GB of memory"):
        read_batch(tmp_path / "log.h5")


def test_truncated_files_and_other_folders_are_refused(tmp_path):
    path = write_hdf5(tmp_path / "log.h5", pick(COLUMNS, ""))
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(ValueError, match="truncated"):
        read_batch(path)
    with pytest.raises(ValueError, match="no Minari data set"):
        read_batch(tmp_path)
    with pytest.raises(ValueError, match="does not exist"):
        read_batch(tmp_path / "absent.csv")


def test_the_published_d3rlpy_file():
    batch = read_batch(shared("d3rlpy_cartpole_random_v1.1.0.h5"))
    assert (len(batch), batch.terminated.sum(), batch.dropped) == (99_998, 4511, 1)


def test_files_written_by_minari_and_d3rlpy():
    with np.load(shared("d3rlpy_v2_truth.npz")) as arrays:
        truth = Batch(*(arrays[name] for name in (*"xury", "terminated", "truncated")))
    for path in ("d3rlpy_v2_truth.npz", "minari", "minari/cartpole/tiny-v0"):
        assert_same(read_batch(shared(path)), truth)
    dump = read_batch(shared("d3rlpy_v2_dump.h5"))
    assert (len(dump), dump.terminated.sum()) == (286, 7)
    assert_same(dump, truth[~truth.truncated], ("observations", "actions", "terminated"))


def test_minari_parts_go_in_the_order_of_the_stored_space(tmp_path):
    box = gym.spaces.Box(-9, 9, (), np.float64)
    space = gym.spaces.Dict([("speed", box), ("metadata", gym.spaces.Tuple([box]))])
    arrays = {}
    for number, episode in enumerate(EPISODES):
        fields = minari_fields(episode)
        first, second = fields.pop("observations").T
        fields |= {"observations/speed": first, "observations/metadata/_index_0": second}
        arrays |= {f"episode_{number}/{name}": values for name, values in fields.items()}
    path = write_hdf5(tmp_path / "main_data.hdf5", arrays)
    stored = {"observation_space": space, "action_space": gym.spaces.Box(0, 2)}
    stored = {name: json.dumps(space_to_json(value)) for name, value in stored.items()}
    (tmp_path / "metadata.json").write_text(json.dumps(stored))
    for batch in map(read_batch, (tmp_path, path)):
        assert_same(batch, true_batch(EPISODES), ("observations", "next_observations"))
        assert (batch.observation_space, batch.continuous) == (space, True)


def test_d3rlpy_with_tuple_observations_and_continuous_actions(tmp_path):
    arrays = {"num_episodes": len(EPISODES)}
    for number, episode in enumerate(EPISODES):
        arrays |= {f"observations_{number}_{j}": episode["observations"][:-1, [j]] for j in (0, 1)}
        arrays[f"actions_{number}"] = episode["observations"][:-1]
        arrays[f"rewards_{number}"] = episode["rewards"][:, None]
        arrays[f"terminated_{number}"] = episode["terminated"]
    batch = read_batch(write_hdf5(tmp_path / "log.h5", arrays))
    assert_same(batch, true_batch(EPISODES, False), ("observations", "next_observations"))
    np.testing.assert_array_equal(batch.actions, batch.observations)


def test_imitation_s_rollouts(tmp_path):
    names = {"obs": "observations", "acts": "actions", "rews": "rewards"}
    arrays = {key: np.concatenate([e[name] for e in EPISODES]) for key, name in names.items()}
    cuts = np.flatnonzero(COLUMNS["episode_starts"])[1:]
    np.savez(tmp_path / "log.npz", **arrays, indices=cuts, terminal=[True] * len(EPISODES))
    assert_same(read_batch(tmp_path / "log.npz", time_limit=5), true_batch(EPISODES))


@pytest.mark.parametrize(("spare", "newest"), [(5, len(COLUMNS["obs"])), (0, 7)])
def test_tianshou_s_filled_rows_come_oldest_first(tmp_path, spare, newest):
    arrays = {
        f"_meta/{name}": np.concatenate([np.roll(values, newest, axis=0), values[:spare]])
        for name, values in pick(COLUMNS, "terminated truncated done").items()
    }
    with h5py.File(write_hdf5(tmp_path / "log.h5", arrays), "r+") as file:
        file.attrs.update(_size=len(COLUMNS["obs"]), _insertion_idx=newest)
    assert_same(read_batch(tmp_path / "log.h5"), true_batch(EPISODES, False))


@pytest.mark.parametrize("kind", ["soft", "external", "virtual"])
def test_hdf5_links_are_followed_or_refused(tmp_path, kind):
    flags = {"raw/flag": COLUMNS["terminated"]}
    other = write_hdf5(tmp_path / "other.h5", flags)
    path = write_hdf5(tmp_path / "log.h5", pick(COLUMNS, "next_obs truncated") | flags)
    with h5py.File(path, "r+") as file:
        file["raw/loop"] = h5py.SoftLink("/")
        if kind == "virtual":
            layout = h5py.VirtualLayout(COLUMNS["terminated"].shape, bool)
            layout[:] = h5py.VirtualSource("other.h5", "raw/flag", layout.shape)
            file.create_virtual_dataset("terminals", layout)
        else:
            links = {
                "soft": h5py.SoftLink("/raw/flag"),
                "external": h5py.ExternalLink("other.h5", "raw/flag"),
            }
            file["terminals"] = links[kind]
    assert_same(read_batch(path), true_batch(EPISODES))
    other.unlink()
    with h5py.File(path, "r+") as file:
        del file["raw"]
    with pytest.raises(ValueError, match="links to something that is missing"):
        read_batch(path)


@pytest.mark.parametrize(
    ("name", "shape", "mean"),
    [("dmsd", (100_000, 2), 494), ("safety_half_cheetah", (18_000, 6), 1769)],
)
def test_the_neorl_files(name, shape, mean):
    batch = read_batch(shared(f"neorl2_{name}.npz"))
    assert (batch.actions.shape, round(batch.episode_returns.mean())) == (shape, mean)
    assert batch.continuous
