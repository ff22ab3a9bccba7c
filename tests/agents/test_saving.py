import copy
import json
from pathlib import Path

import joblib
import numpy as np
import pytest

from minmax_agent import Lipschitz, MinMaxAgent, load_agent
from minmax_agent.runtime.files import HEADER, read_archive, write_archive
from tests.agents.kinds import KINDS, STARTS, answers, fitted

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("kind", KINDS)
def test_an_agent_answers_the_same_after_saving_copying_and_travel(kind, tmp_path):
    agent = fitted(kind)
    agent.save(tmp_path / "agent.npz")
    expected, loaded = answers(agent), load_agent(tmp_path / "agent.npz")
    assert answers(loaded) == expected
    assert loaded.settings() | {"regressor": 0} == agent.settings() | {"regressor": 0}
    assert answers(copy.deepcopy(agent)) == expected
    assert joblib.Parallel(2)([joblib.delayed(answers)(agent)]) == [expected]


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_format_1_still_open(kind):
    expected = json.loads((FORMAT_1 / "answers.json").read_text())[kind]
    found = answers(load_agent(FORMAT_1 / f"{kind}.npz"))
    if kind == "feedback-endless":  # its old ceiling used the constants outside their box
        assert found["upper"] == pytest.approx([30, 30])
        agent = load_agent(FORMAT_1 / f"{kind}.npz")
        everywhere = Lipschitz(**agent.lipschitz.claims(), holds_in=(-np.inf, np.inf))
        refitted = MinMaxAgent(**agent.settings() | {"lipschitz": everywhere}).fit(agent.batch)
        found["upper"] = refitted.upper_bound(STARTS).tolist()
    for name, values in expected.items():
        assert found[name] == (values if name == "played" else pytest.approx(values, rel=1e-4))


def test_a_table_of_format_1_still_opens():
    expected = json.loads((FORMAT_1 / "answers.json").read_text())["table"]
    table = load_agent(FORMAT_1 / "table.npz")
    assert table.predict(STARTS)[0].tolist() == expected["played"]
    np.testing.assert_allclose(table.bounds(STARTS), expected["bounds"])


@pytest.mark.parametrize("kind", ["cgrl", "cgrl-endless", "feedback", "local-model", "fqi"])
def test_an_array_that_is_missing_or_short_is_an_error_and_no_crash(kind, tmp_path):
    header, arrays = read_archive(FORMAT_1 / f"{kind}.npz", "agent")
    for name in (name for name in arrays if name.startswith("planner.")):
        without = {key: array for key, array in arrays.items() if key != name}
        for damaged in (without, without | {name: np.full((1, 1, 1, 1, 1), -1)}):
            write_archive(tmp_path / "bad.npz", "agent", header, damaged)
            with pytest.raises(ValueError, match=r"bad\.npz holds no usable agent"):
                load_agent(tmp_path / "bad.npz")


def test_trees_that_loop_are_refused(tmp_path):
    header, arrays = read_archive(FORMAT_1 / "fqi.npz", "agent")
    arrays["planner.0.0.links"][1, 1] = 1
    write_archive(tmp_path / "bad.npz", "agent", header, arrays)
    with pytest.raises(ValueError, match="damaged"):
        load_agent(tmp_path / "bad.npz")


def test_truncated_foreign_and_newer_files_are_named(tmp_path):
    path = tmp_path / "agent.npz"
    path.write_bytes((FORMAT_1 / "cgrl.npz").read_bytes()[:-100])
    with pytest.raises(ValueError, match="truncated"):
        load_agent(path)
    np.savez(path, weights=np.ones(3))
    with pytest.raises(ValueError, match="not saved by minmax-agent"):
        load_agent(path)
    label = json.dumps({"kind": "agent", "version": 99, "header": {}})
    np.savez(path, **{HEADER: np.frombuffer(label.encode(), dtype=np.uint8)})
    with pytest.raises(ValueError, match="version 99"):
        load_agent(path)


def test_saving_before_fitting_keeps_the_old_file(tmp_path):
    path = tmp_path / "agent.npz"
    path.write_text("precious")
    with pytest.raises(ValueError, match="not fitted"):
        MinMaxAgent().save(path)
    assert path.read_text() == "precious"
