import json

import pytest

from tests.bending import line
from tests.shell import minmax

CLAIMS = "--curvature bends.json --reward-curvature [[0,0],[0,0]] --holds-in -1 1"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line().save("line.npz")
    (tmp_path / "bends.json").write_text("[[[0.01, 0], [0, 0]]]")


def test_a_tube_is_fitted_planned_and_drawn(tmp_path, capsys):
    assert minmax(f"fit line.npz -o agent.npz --horizon 3 {CLAIMS}") == 0
    capsys.readouterr()
    assert minmax("plan agent.npz --start 0.5 --sensitivity --json") == 0
    found = json.loads(capsys.readouterr().out)
    assert 2.45 < found["lower"] == pytest.approx(found["sensitivity"]["lower"][0])
    assert minmax("plan agent.npz --start 0.5 --plot tube.svg") == 0
    assert "proved tube" in (tmp_path / "tube.svg").read_text(encoding="utf-8")


def test_a_sequence_of_points_is_bounded(capsys):
    assert minmax(f"bound line.npz --start 0.1 --actions 0.25,0.25 --json {CLAIMS}") == 0
    assert 0.449 < json.loads(capsys.readouterr().out)["lower"] <= 0.45


@pytest.mark.parametrize("text", ["missing.json", "[[1,"])
def test_unreadable_curvature_is_refused(text, capsys):
    assert minmax(f"fit line.npz -o a.npz --curvature {text} --reward-curvature [[0]]") == 2
    assert "--curvature cannot be read" in capsys.readouterr().err
