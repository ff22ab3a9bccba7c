import gzip
import re
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

from minmax_agent import Batch, FQIAgent, Lipschitz, MinMaxAgent, collect, read_batch
from tests.logs import assert_same, shared

CLEAN = """\
episode_id,obs_0,obs_1,action,reward,terminated
0,0.5,1.25,1,1.5,false
0,0.75,1200.5,0,-1,true
1,0.25,1.5,2,0.125,false
1,2.5,-3.25,,,
"""
EXPECTED = Batch(
    [[0.5, 1.25], [0.75, 1200.5], [0.25, 1.5]],
    [1, 0, 2],
    [1.5, -1, 0.125],
    [[0.75, 1200.5], [np.nan, np.nan], [2.5, -3.25]],
    [0, 1, 0],
    [0, 0, 1],
)


def each_line(change):
    return lambda text: "".join(f"{change(n, line)}\n" for n, line in enumerate(text.splitlines()))


def titled(text):
    return f'Pump log, "unit 7", 12" valve\n\nExported: today\n{text}'


def european(text):
    return text.replace(",", ";").replace(".", ",")


SPELLINGS = {
    "clean": str,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": european,
    "tabs and decimal commas": lambda text: european(text).replace(";", "\t"),
    "quoted decimal commas": each_line(lambda _, s: '"' + european(s).replace(";", '","') + '"'),
    "capitals and spaces": each_line(lambda n, s: s if n else s.title().replace("_", " ")),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "title": titled,
    "title over two lines": lambda text: f'"Run 7\nof 9",,\n{text}',
    "empty rows": each_line(lambda _, line: f"\n{line}\n,,,,,\n  "),
    "index": each_line(lambda n, line: f"{n - 1 if n else ''},{line}"),
    "reversed columns": each_line(lambda _, line: ",".join(line.split(",")[::-1])),
    "notes over two lines": each_line(lambda n, s: s + (',"a ""b"",\nc"' if n else ",note")),
    "trailing commas": each_line(lambda _, line: line + ",,"),
    "TRUE": lambda text: text.replace("true", "TRUE").replace("false", "FALSE"),
    "1": lambda text: text.replace("true", "1.0").replace("false", "0"),
    "yes": lambda text: text.replace("true", "Yes").replace("false", "no"),
    "NA": lambda text: text.replace(",,,", ",NA,NA,NA"),
    "minus signs": lambda text: text.replace("-", "−"),
    "long keys": each_line(lambda n, line: f"1700000000000000000{line}" if n else line),
    "numpy.savetxt": lambda text: "# " + text.replace(",,,", ",nan,nan,nan").replace(",", " "),
    "all at once": lambda text: "\ufeff" + titled(european(text).upper()).replace("\n", "\r\n\r\n"),
}


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.csv", **options):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_batch(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_as_the_clean_table(read, spelling):
    batch = read(SPELLINGS[spelling](CLEAN))
    assert_same(batch, EXPECTED)
    assert (batch.precision, batch.actions.dtype) == ((0, 0), np.int64)


def test_a_table_may_be_compressed(read):
    assert_same(read(gzip.compress(CLEAN.encode()), "log.CSV.gz"), EXPECTED)


@pytest.mark.parametrize(
    ("spelling", "line"),
    [("clean", 3), ("title", 6), ("empty rows", 10), ("notes over two lines", 4), ("CRLF", 3)],
)
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1200.5", "", "column 'obs_1' is blank"),
        ("1200.5", "#DIV/0!", "column 'obs_1' holds '#DIV/0!'"),
        ("1200.5", '"1,200"', "column 'obs_1' holds '1,200'"),
        ("1200.5", "1e200", "column 'obs_1' holds 1e+200"),
        (",0,-1", ",,-1", "column 'action' is blank"),
        (",0,-1", ",oops,-1", "column 'action' holds 'oops'"),
        (",-1,", ",,", "column 'reward' is blank"),
        ("true", "", "column 'terminated' is blank"),
        ("true", "perhaps", "column 'terminated' holds 'perhaps'"),
        ("1200.5", "1,200.5", "is too long"),
        ("1200.5,", "", "is too short"),
    ],
)
def test_a_bad_cell_is_cited_by_line_and_column(read, spelling, line, old, new, message):
    with pytest.raises(ValueError, match=f"line {line},? {re.escape(message)}"):
        read(SPELLINGS[spelling](CLEAN.replace(old, new)))


def test_a_point_among_decimal_commas_is_not_guessed(read):
    with pytest.raises(ValueError, match=r"line 3, column 'obs_1' holds '1\.200'"):
        read(european(CLEAN).replace("1200,5", "1.200"))


def test_late_rows_are_read_as_carefully_as_the_first(read):
    rows = "obs;action;reward;next_obs\n" + "1;0;0;2\n" * 30_000
    assert read(rows + "1;0;0,5;2\n").rewards[-1] == 0.5
    with pytest.raises(ValueError, match="line 30002, column 'reward' holds 'x'"):
        read(rows + "1;0;x;2\n")


def test_vectors_and_words_may_fill_cells(read):
    batch = read('state,action,reward,terminal\n"[1, 2]", none ,0,0\n"[3, 4]",gauche é,1,1\n')
    assert batch.observations.tolist() == [[1, 2], [3, 4]]
    assert batch.actions.tolist() == ["none", "gauche é"]
    with pytest.raises(ValueError, match=r"line 3, column 'state' holds .* give it 2 numbers"):
        read('state,action,reward,terminal\n"[1, 2]",0,0,0\n"[3, 4, 5]",0,1,1\n')


@pytest.mark.parametrize("cell", ["[31,42]", " [31, 42] ", "(31, 42)", "[31 42]", "[ 31 , 42., ]"])
def test_a_list_spelt_unlike_the_first_keeps_its_numbers(read, cell):
    batch = read(f'state,action,reward,terminal\n"[1, 2]",0,0,0\n"{cell}",0,1,1\n')
    assert batch.observations.tolist() == [[1, 2], [31, 42]]


@pytest.mark.parametrize("cell", ["31, 42", "[31]", "[31, x]"])
def test_a_broken_list_is_named(read, cell):
    with pytest.raises(ValueError, match="line 3, column 'state'"):
        read(f'state,action,reward,terminal\n"[1, 2]",0,0,0\n"{cell}",0,1,1\n')


@pytest.mark.parametrize(
    "name", ["log*.csv", "log[1].csv", "log?.csv", "it's; --.csv", "action=9/é.csv", "s3:/x.csv"]
)
def test_a_path_is_only_a_path(read, name):
    read(CLEAN.replace("0.125", "9"), "log1.csv")
    assert_same(read(CLEAN, name), EXPECTED)


def test_a_column_name_is_only_a_name(read):
    text = CLEAN.replace("reward", '"r""); DROP TABLE log; --"').replace("obs_0", "$path'")
    columns = {"rewards": 'r"); DROP TABLE log; --', "observations": ["$path'", "obs_1"]}
    assert_same(read(text, columns=columns), EXPECTED)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "log.csv", "is empty"),
        ("\n\n", "log.csv", "no column that looks like"),
        (CLEAN.splitlines()[0], "log.csv", "header and no rows"),
        ("1.5,2,3\n4,5,6\n", "log.csv", "has no header"),
        (CLEAN.encode("utf-16"), "log.csv", "save it as UTF-8"),
        (CLEAN.replace("1200.5", '"1200.5'), "log.csv", "line 3"),
        ('"Run 7\n' + CLEAN, "log.csv", "open quote above line 2"),
        (CLEAN, "log.pkl", "a pickle"),
        (CLEAN, "log.xlsx", "a spreadsheet"),
    ],
)
def test_what_is_no_table_is_refused(read, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(content, name)


def test_a_file_larger_than_memory_is_refused_unread(tmp_path):
    with (tmp_path / "log.csv").open("w") as file:
        file.write(CLEAN)
        file.truncate(10**12)  # sparse
    with pytest.raises(ValueError, match="GB of memory"):
        read_batch(tmp_path / "log.csv")


def test_the_coach_log():
    with pytest.raises(ValueError, match="13 reached 500"):
        read_batch(shared("coach_acrobot.csv"))
    batch = read_batch(shared("coach_acrobot.csv"), time_limit=500)
    assert (len(batch), batch.terminated.sum(), batch.dropped) == (9804, 17, 0)
    np.testing.assert_array_equal(batch.terminated, batch.rewards == 0)


def test_a_column_of_whole_numbers_serves_a_discrete_space_under_evaluate_policy(read):
    make = partial(gym.make, "FrozenLake-v1", desc=["SFG"], is_slippery=False)
    log = collect(make(), 100)
    rows = zip(log.observations[:, 0], log.actions, log.rewards, log.terminated, strict=True)
    batch = read(
        "state,action,reward,terminated\n" + "".join("{:g},{},{},{}\n".format(*r) for r in rows)
    )
    agent = FQIAgent(gamma=0.5, iterations=3).fit(batch)
    for count in (1, 3):
        assert evaluate_policy(agent, DummyVecEnv([make] * count), 3, warn=False) == (1, 0)


def test_a_float32_log_in_print_does_not_contradict_its_true_constants(read):
    states = np.random.default_rng(0).uniform(0, 1, 300)
    rows = np.float32([states, 3 * states, states + 0.1]).T
    batch = read(
        "obs,reward,next_obs,action\n" + "".join("{!s},{!s},{!s},0\n".format(*r) for r in rows)
    )
    lower = MinMaxAgent(1, Lipschitz(1, 3)).fit(batch).plan(states[:, None]).lower
    assert (lower <= 3 * states).all()
    np.testing.assert_allclose(lower, 3 * states, atol=1e-4)


@pytest.mark.parametrize("spelling", ["clean", "decimal commas", "tabs", "empty rows", "CRLF"])
def test_columns_may_be_given_by_position(read, spelling):
    columns = {"episode": 0, "observations": [1, 2], "actions": 3, "rewards": 4, "terminated": 5}
    for text in (CLEAN, CLEAN.partition("\n")[2], "0,1,2,3,4,5\n" + CLEAN.partition("\n")[2]):
        assert_same(read(SPELLINGS[spelling](text), columns=columns), EXPECTED)


@pytest.mark.parametrize("broken", [[700], [700, 900], [999]])
def test_an_open_quote_in_an_unused_column_swallows_no_rows(read, broken):
    rows = ('1,0,1,2,"see\n' if row in broken else "1,0,1,2,ok\n" for row in range(1000))
    with pytest.raises(ValueError, match=f"line {broken[0] + 2}: .*close its quote"):
        read("obs,action,reward,next_obs,note\n" + "".join(rows))


def test_a_late_unused_flag_is_asked_about(read):
    with pytest.raises(ValueError, match="unused column 'fell'"):
        read("obs,action,reward,next_obs,fell\n" + "1,0,1,2,no\n" * 900 + "1,0,1,2,yes\n")


def test_a_cell_past_the_limit_is_told_the_limit(read):
    with pytest.raises(ValueError, match=r"line 2: .*limit \(131072\)"):
        read(f"obs,action,reward,next_obs,note\n1,0,1,2,{'a' * 200_000}\n")


def test_a_compressed_table_is_checked_and_measured_unpacked(read, monkeypatch):
    packed = bytearray(gzip.compress((CLEAN + CLEAN.partition("\n")[2] * 999).encode()))
    packed[-8] ^= 1
    with pytest.raises(ValueError, match=r"damaged.*CRC"):
        read(bytes(packed), "log.csv.gz")
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 10**8}))
    with pytest.raises(ValueError, match="GB of memory"):
        read(gzip.compress(b"obs,action,reward,next_obs\n" + b"1,0,1,2\n" * 10**6), "log.csv.gz")


def test_a_first_row_of_words_and_small_numbers_is_no_header(read):
    columns = {"observations": 0, "actions": 1, "rewards": 2, "next_observations": 3}
    assert read("dry,0,1,wet\nwet,1,5,dry\n", columns=columns).rewards.tolist() == [1, 5]
