"""Parquet, JSON Lines and Arrow."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from minmax_agent import read_batch
from tests.logs import assert_same, flat_columns, pick, random_episodes, true_batch

EPISODES = random_episodes()
COLUMNS = pick(flat_columns(EPISODES), "episode next_obs terminated truncated")
RECORDS = pa.table({name: values.tolist() for name, values in COLUMNS.items()}).to_pylist()


def write_lines(records, path):
    path.write_text("".join(json.dumps(r, default=lambda a: a.tolist()) + "\n" for r in records))


WRITERS = {
    "log.jsonl": write_lines,
    "log.json": lambda records, path: path.write_text(json.dumps(records, indent=1)),
    "log.parquet": lambda records, path: pa.parquet.write_table(
        pa.Table.from_pylist(records), path
    ),
    "log.arrow": lambda records, path: pa.feather.write_feather(
        pa.Table.from_pylist(records), path
    ),
}


@pytest.fixture(params=WRITERS)
def read(request, tmp_path):
    def read(records, **options):
        path = tmp_path / "reward=7" / f"[it's]*{request.param}"
        path.parent.mkdir(exist_ok=True)
        WRITERS[request.param](records, path)
        return read_batch(path, **options)

    return read


def test_lists_in_cells(read):
    assert_same(read(RECORDS), true_batch(EPISODES))


def test_next_observations_may_be_null_at_ends(read):
    records = [r | {"next_obs": None} if r["terminated"] or r["truncated"] else r for r in RECORDS]
    assert_same(read(records), true_batch(EPISODES, last_states=False))


def test_nested_records_and_odd_names(read):
    records = [
        {
            "obs": {"0": record["obs"][0], "1": record["obs"][1]},
            'a"; --?': "xyz"[record["action"]],
            "reward": record["reward"],
            "episode": f"run {record['episode']}",
        }
        for record in RECORDS
    ]
    batch = read(records, time_limit=5, columns={"actions": 'a"; --?'})
    assert_same(batch, true_batch(EPISODES, False), ("next_observations", "rewards", "terminated"))
    assert batch.labels.tolist() == ["x", "y", "z"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": None}, "column 'reward' is blank"),
        ({"action": None}, "column 'action' is blank"),
        ({"obs": [1.0]}, "column 'obs' holds .* give it 2 numbers"),
        ({"obs": [1.0, None]}, "column 'obs' is blank"),
    ],
)
def test_a_bad_cell_is_cited(read, change, message):
    with pytest.raises(ValueError, match=f"(line 4|record 4|row 3), {message}"):
        read([*RECORDS[:3], RECORDS[3] | change, *RECORDS[4:]])


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_refused(name, tmp_path):
    WRITERS[name](RECORDS, tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    with pytest.raises(ValueError, match="again"):
        read_batch(tmp_path / name)


def test_a_late_fraction_is_not_rounded(tmp_path):
    step = {"obs": 0, "action": 0, "reward": 0, "next_obs": 1}
    write_lines([step] * 30_000 + [step | {"reward": 0.25}], tmp_path / "log.jsonl")
    assert read_batch(tmp_path / "log.jsonl").rewards[-1] == 0.25


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_json_lines_may_have_a_byte_order_mark_and_empty_lines(tmp_path, encoding):
    if encoding == "utf-8-sig":
        pytest.importorskip("duckdb", "2.0.1")
    lines = "\r\n\r\n".join(map(json.dumps, RECORDS))
    (tmp_path / "log.jsonl").write_text(lines, encoding=encoding)
    assert_same(read_batch(tmp_path / "log.jsonl"), true_batch(EPISODES))


def test_a_line_may_hold_a_whole_episode(tmp_path):
    write_lines(EPISODES, tmp_path / "log.jsonl")
    assert_same(read_batch(tmp_path / "log.jsonl"), true_batch(EPISODES))


def test_parquet_keeps_float32(tmp_path):
    states = pa.array([[0.5], [0.25]], pa.list_(pa.float32()))
    table = pa.table({"obs": states, "action": [0, 1], "reward": [0, 1], "next_obs": states})
    pa.parquet.write_table(table, tmp_path / "log.parquet")
    assert read_batch(tmp_path / "log.parquet").precision == (np.finfo(np.float32).eps, 0)


@pytest.mark.parametrize("name", ["log.parquet", "log.arrow"])
def test_a_file_that_declares_more_than_memory_is_refused(name, tmp_path, monkeypatch):
    zeros = np.zeros(10**6, dtype=np.int8)
    write = pa.parquet.write_table if name.endswith("parquet") else pa.feather.write_feather
    write(pa.table({"obs": zeros, "action": zeros, "reward": zeros}), tmp_path / name)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 10**7}))
    with pytest.raises(ValueError, match="GB of memory"):
        read_batch(tmp_path / name)


@pytest.mark.parametrize(
    "labels", [["10-10-10", "20-10-10"], ["1:02:03", "2:02:03"], ["2020-1-2", "2020-1-3"]]
)
def test_labels_that_look_like_dates_stay_as_written(read, labels):
    records = [{"obs": 1, "do": {"it": u}, "reward": 0, "next_obs": 2} for u in labels]
    assert read(records, columns={"actions": "do.it"}).actions.tolist() == labels


def test_names_that_differ_in_case_are_kept_apart(read):
    records = [{"t": 7, "T": 300, "V": 1, "v": 9.5, "action": 0, "reward": 0, "terminated": True}]
    found = read(records, columns={"observations": ["T", "v", "V"]})
    assert (found.observations.tolist(), found.roles["step"]) == ([[300, 9.5, 1]], ("t",))


def test_a_renamed_column_is_not_taken_for_one_that_has_that_name(read):
    records = [{"t": 7, "T": 300.5, "T_1": 9.5, "action": 0, "reward": 0, "terminated": True}]
    found = read(records, columns={"observations": ["T", "T_1"]})
    assert found.observations.tolist() == [[300.5, 9.5]]


@pytest.mark.parametrize("extra", [{}, {"note": "new"}])
def test_the_last_record_counts_like_the_first(tmp_path, extra):
    step = {"obs": {"x": [1], "on": True}, "action": 0, "reward": 0, "terminated": True}
    last = step | {"obs": {"x": [1.5], "on": 0.5}, "reward": 0.25} | extra
    write_lines([step] * 9000 + [last], tmp_path / "log.jsonl")
    found = read_batch(tmp_path / "log.jsonl")
    assert (found.observations[-1].tolist(), found.rewards[-1]) == ([1.5, 0.5], 0.25)
    assert found.roles["unused"] == tuple(extra)


def test_packed_observations_are_not_taken_for_words(tmp_path):
    write_lines([{"obs": "BCJNGGhAmA==", "actions": [0], "rewards": [1]}], tmp_path / "log.json")
    with pytest.raises(ValueError, match="output_compress_columns"):
        read_batch(tmp_path / "log.json", ends="terminated")


def test_a_record_past_the_limit_is_told_the_limit(tmp_path):
    write_lines([{"note": "a" * 2**25 + "a"}], tmp_path / "log.jsonl")
    with pytest.raises(ValueError, match="16777216 bytes"):
        read_batch(tmp_path / "log.jsonl")


def test_a_folder_of_parts_is_read_in_order(tmp_path):
    table, folder = pa.Table.from_pylist(RECORDS).drop_columns("next_obs"), tmp_path / "reward=7"
    pa.parquet.write_to_dataset(table, folder / "by episode", ["episode"])
    pa.parquet.write_to_dataset(table, folder / "by action", ["action"])
    (folder / "parts" / "_temporary").mkdir(parents=True)
    pa.parquet.write_table(table, folder / "parts" / "_temporary" / "part-0.parquet")
    for first in range(0, len(table), 3):
        pa.parquet.write_table(table[first : first + 3], folder / "parts" / f"part-{first}.parquet")
    for name in ("by episode", "parts"):
        assert_same(read_batch(folder / name), true_batch(EPISODES, False))
    with pytest.raises(ValueError, match="partitioned by action"):
        read_batch(folder / "by action")
