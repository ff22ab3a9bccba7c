import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from minmax_agent import Batch, read_batch
from minmax_agent.data.labels import find_labels
from tests.logs import assert_same, random_episodes, true_batch

SINGLE = float(np.finfo(np.float32).eps)
GOOD = {
    "observations": [[0.0, 1.0], [2.0, 3.0]],
    "actions": [0, 1],
    "rewards": [0.5, 1.5],
    "next_observations": [[2.0, 3.0], [4.0, 5.0]],
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": [[0, 1], [np.nan, 3]]}, "observations holds nan in row 1"),
        ({"observations": [[0, 1], [1e200, 3]]}, r"observations holds 1e\+200 in row 1"),
        ({"observations": [[0, 1], [2]]}, "rows of equal length"),
        ({"observations": []}, "the batch is empty"),
        ({"observations": [[1j, 0], [0, 0]]}, "real numbers"),
        ({"rewards": [np.inf, 0]}, "rewards holds inf in row 0"),
        ({"rewards": np.float32([0, np.inf])}, "rewards holds inf in row 1"),
        ({"rewards": [1]}, r"rewards has shape \(1,\)"),
        ({"next_observations": [[0, 1], [np.nan, 3]]}, "row 1.*only a terminated"),
        ({"next_observations": [[0, 1], [np.inf, 3]], "terminated": [0, 1]}, "inf in row 1"),
        ({"next_observations": [[0], [1]]}, "same shape"),
        ({"actions": [0, "left"]}, "all numbers or all strings"),
        ({"actions": [0, np.nan]}, "actions holds nan in row 1"),
        ({"actions": [0, 1, 0]}, "one value per row"),
        ({"terminated": [0, 2]}, "terminated holds 2 in row 1"),
        ({"observation_shape": (3,)}, "a shape of that size"),
        ({"precision": (-1, 0)}, "precision is -1"),
    ],
)
def test_bad_columns_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        Batch(**GOOD | change)


@pytest.mark.parametrize("labels", [[0, 2, 3], [20.0, 30.0, 40.0], [-1, 0, 1], ["a", "b", "c"]])
def test_labels_of_any_kind_are_kept(labels):
    batch = Batch([0.0, 1, 2], labels[::-1], [0, 0, 0], [1.0, 2, 3])
    assert batch.labels.tolist() == labels
    assert find_labels(batch.labels, batch.actions).tolist() == [2, 1, 0]
    with pytest.raises(ValueError, match="which the batch lacks"):
        find_labels(batch.labels, [7])


def test_a_batch_is_a_frozen_copy_and_so_are_its_copies():
    rewards = np.array([0.5, 1.5])
    batch = Batch(**GOOD | {"rewards": rewards})
    rewards[0] = 9
    for frozen in (batch, copy.deepcopy(batch), pickle.loads(pickle.dumps(batch))):
        assert frozen.rewards[0] == 0.5
        with pytest.raises(ValueError, match="read-only"):
            frozen.rewards[0] = 1
        with pytest.raises(AttributeError):
            frozen.rewards = rewards


def test_terminated_wins_and_may_lack_its_next_observation():
    batch = Batch([0.0, 1.0], [0, 0], [1, 1], [1.0, np.nan], [0, 1], [1, 1])
    assert (batch.terminated.tolist(), batch.truncated.tolist()) == ([0, 1], [1, 0])


def test_slices_join_into_the_whole():
    batch = true_batch(random_episodes())
    assert_same(batch[:7] + batch[7:], batch)
    assert_same(Batch.concatenate(batch[row] for row in range(len(batch))), batch)
    assert batch[batch.actions == 2].labels.tolist() == [2]
    assert batch[[3, 1]].rewards.tolist() == [batch.rewards[3], batch.rewards[1]]
    for rows in (slice(0, 0), [999], "rewards"):
        with pytest.raises(ValueError, match=r"empty|no such rows"):
            batch[rows]


def test_a_mixed_join_keeps_the_coarser_precision_and_one_label_per_action():
    narrow = Batch(*np.float32([[0.3], [0.1], [1.0], [0.4]]))
    joined = narrow + Batch([0.3], [0.1], [1.0], [0.4])
    assert joined.observations.dtype == np.float64
    assert joined.precision == joined[1:].precision == (SINGLE, SINGLE)
    assert joined.labels.tolist() == [0.1]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Batch([0.0], [0], [0], [0.0]), "state coordinates"),
        (Batch(**GOOD | {"actions": ["a", "b"]}), "strings and others numbers"),
        (3, "pass one Batch or more"),
    ],
)
def test_unlike_batches_do_not_join(other, message):
    with pytest.raises(ValueError, match=message):
        Batch(**GOOD) + other


@pytest.mark.parametrize("states", [np.array([0, 1]), np.ones((2, 2, 3), dtype=np.float16)])
def test_shape_and_precision_survive_slicing_joining_and_saving(states, tmp_path):
    batch = Batch(states, ["=é", "b"], [1, 2], states, precision=(0, 1e-3))
    (batch[:1] + batch[1:]).save(tmp_path / "batch")
    found = read_batch(tmp_path / "batch")
    assert_same(found, batch)
    assert found.observations.dtype == batch.observations.dtype
    assert (found.observation_shape, found.precision) == (states.shape[1:], batch.precision)


def test_saving_under_another_format_s_name_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"saved as \.npz"):
        Batch(**GOOD).save(tmp_path / "batch.csv")


def test_a_file_of_the_first_format_version_still_loads():
    batch = read_batch(Path(__file__).with_name("batch_v1.npz"))
    assert_same(batch, Batch([0, 1], ["left", "right"], [0.5, 1.5], [1, np.nan], [0, 1]))
    assert (batch.observation_shape, batch.precision) == ((), (0.0, SINGLE))


def test_making_a_batch_loads_no_heavy_library():
    code = (
        "import sys; from minmax_agent import Batch, read_batch; Batch([0], [0], [0], [0]);"
        "sys.exit(bool({'numba', 'duckdb', 'h5py', 'gymnasium', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_shuffled_or_thinned_rows_have_no_episode_returns():
    rng, steps = np.random.default_rng(0), np.arange(1000.0)
    batch = Batch(steps, 0 * steps, 0 * steps + 1, steps + 1, truncated=steps % 100 == 99)
    assert batch.episode_returns.tolist() == [100] * 10
    for rows in (rng.permutation(1000), rng.random(1000) < 0.95):
        assert not batch[rows].in_order
        assert batch[rows].episode_returns.size == 0
    assert (batch[:450] + batch[600:]).in_order
    assert Batch(steps % 20, 0 * steps, steps, steps % 20 + 1, steps == 999).in_order
