import ast
import inspect
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import (
    Batch,
    Lipschitz,
    MinMaxAgent,
    cli,
    collect,
    grid_states,
    load_agent,
    read_batch,
)
from minmax_agent.cli.options import flags
from minmax_agent.errors import OptionError
from tests.logs import assert_same
from tests.shell import minmax

COMMANDS = [command.__name__ for command in cli._COMMANDS]
CONSTANTS = f"--dynamics 1 --reward {math.sqrt(2)}"
START = "--start 0.5772,0.5772"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty folder but for the talk's grid of 2 × 2 states, in linear.npz."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    states = grid_states((0.5, 0.5), (1, 1), 2)
    collect(gym.make("minmax_envs:minmax/Linear-v0"), states=states).save("linear.npz")
    return tmp_path


@pytest.fixture
def result(capsys):
    """Runs a command with --json, which must be strict."""

    def result(line, code=0):
        capsys.readouterr()
        assert minmax(f"{line} --json") == code
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return result


def test_each_command_s_help_has_an_example_that_runs(capsys):
    for name in COMMANDS:
        capsys.readouterr()
        assert minmax(f"{name} --help") == 0
        example = capsys.readouterr().out.split("Example:")[1].split("\n\n")[0].strip()
        assert example.startswith(f"minmax {name} ")
        assert minmax(example.removeprefix("minmax ") + " --jobs 1" * (name == "compare")) == 0


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "minmax_agent.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in COMMANDS)
    assert "typer" in done.stderr
    assert "numpy" not in done.stderr


def test_collect_is_the_library_s(folder, result):
    (folder / "my_rule.py").write_text("def push(observation):\n    return 1\n")
    line = "minmax/Linear-v0 --env-arg dimension=3 --policy my_rule:push --epsilon 0.5 --seed 4"
    assert result(f"collect {line} --steps 30 -o log")["transitions"] == 30
    env = gym.make("minmax_envs:minmax/Linear-v0", dimension=3)
    assert_same(read_batch("log"), collect(env, 30, lambda x: 1, 4, epsilon=0.5))


def test_fit_plan_and_run_agree_with_the_talk(result):
    assert (
        result("fit linear.npz -o agent --horizon 2 --constants-of minmax/Linear-v0")["method"]
        == "cgrl"
    )
    plan = result(f"plan agent {START} --upper")
    assert (plan["actions"][0], plan["lower"]) == (1, pytest.approx(2.31952))
    assert plan["upper"] >= 2.93712 - 1e-9
    played = result("run agent minmax/Linear-v0 --episodes 2")
    assert played["returns"] == pytest.approx([2.93712] * 2)
    assert played["lower"] == pytest.approx(2.31952)


@pytest.mark.parametrize(("method", "lower"), [("--method cgrl", 2.31952), ("", 2.62832)])
def test_bound_agrees_with_the_talk(result, method, lower):
    found = result(f"bound linear.npz {START} --actions 1,0 {CONSTANTS} {method}")
    assert found["lower"] == pytest.approx(lower)


def test_the_exact_bound_s_worst_case_is_strict_json(result):
    found = result(f"bound linear.npz {START} --actions 1,0 {CONSTANTS} --method exact")
    assert found["worst_case"]["total"] == pytest.approx(2.93712, abs=1e-2)


def test_evaluate_ranks_sequences_and_functions(folder, result):
    (folder / "idle_rule.py").write_text("def rest(observation):\n    return 0\n")
    line = f"evaluate linear.npz {START} {CONSTANTS} --policy idle_rule:rest --horizon 2"
    rows = result(f"{line} --actions 1,0")["rows"]
    assert [row["policy"] for row in rows] == ["1,0", "idle_rule:rest"]
    for row, truth in zip(rows, (2.93712, 2.3088), strict=True):
        assert float(row["lower"]) - 1e-9 <= truth <= float(row["upper"]) + 1e-9
    result(f"{line} --table table")
    assert result("run table minmax/Linear-v0")["mean_return"] == pytest.approx(2.3088)


def test_every_claim_has_an_option():
    claims = (
        "--dynamics 9 --reward 9 --scale 1,2 --reward-range -1,5 --state-error 0.1 "
        "--reward-error 0.2 --continues-in -9,-9 9,9 --slopes '1,2;3,4'"
    )
    assert minmax(f"fit linear.npz -o agent --horizon 2 {claims}") == 0
    assert load_agent("agent").lipschitz == Lipschitz(
        9,
        9,
        scale=(1, 2),
        reward_range=(-1, 5),
        state_error=0.1,
        reward_error=0.2,
        continues_in=(-9 * np.ones(2), 9),
        slopes=[[1, 2], [3, 4]],
    )


def test_an_infinity_is_a_string_that_float_reads(result):
    result("fit linear.npz -o agent --method fqi --horizon 2")
    plan = result(f"plan agent {START} --upper")
    assert (plan["lower"], float(plan["upper"])) == ("-Infinity", math.inf)


def test_a_table_with_its_own_names_and_words_for_actions(folder, result):
    (folder / "log.csv").write_text('run,"a, b",do,pay\n1,0.5,"up, é",1\n1,1.5,[b],2\n1,2.5,,\n')
    names = """--column 'observations="a, b"' --column actions=do --column rewards=pay"""
    log = f"log.csv {names} --column episode=run --ends truncated --exact"
    assert [a["label"] for a in result(f"inspect {log}")["actions"]] == ["[b]", "up, é"]
    found = result(f"""bound {log} --start 0.5 --actions '"up, é",[b]' --dynamics 1 --reward 1""")
    assert found["lower"] == pytest.approx(3)


def test_labels_print_in_any_locale():
    Batch([0.0], ["é"], [0], [0.0]).save("log")
    script = "from minmax_agent.cli import main; main(['inspect', 'log'])"
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=env, check=True)
    assert rb"\xe9" in done.stdout


def test_compare_writes_its_table_and_curves(folder, result):
    line = f"compare minmax/Linear-v0 --sizes 20,40 --seeds 2 --horizon 2 {CONSTANTS} --jobs 1"
    found = result(f"{line} --baselines behaviour --csv t.csv --plot t.svg --checkpoint runs")
    assert [row["agent"] for row in found["rows"]] == ["cgrl", "behaviour"] * 2
    assert found["rows"][2]["lower"] == pytest.approx(2.93712)
    assert len((folder / "t.csv").read_text().splitlines()) == 5
    assert len(list((folder / "runs").iterdir())) == 8
    assert "<svg" in (folder / "t.svg").read_text()


def test_compare_reports_failed_runs_and_exits_with_1(result):
    line = "compare minmax/Linear-v0 --sizes 20 --seeds 1 --horizon 2 --dynamics 0.1 --reward 2"
    found = result(f"{line} --baselines none --jobs 1", code=1)
    assert "contradict" in found["failures"][0]["error"]
    assert found["rows"][0]["mean_return"] is None


@pytest.mark.parametrize(
    "line",
    [
        "collect CartPole-v1 --steps 5 -o",
        f"fit linear.npz --horizon 2 {CONSTANTS} -o",
        "inspect linear.npz --plot",
        "compare minmax/Linear-v0 --sizes 9 --seeds 1 --methods '' --baselines behaviour --csv",
    ],
)
def test_nothing_is_overwritten_unasked(folder, line, capsys):
    (folder / "mine.png").write_text("precious")
    assert minmax(f"{line} mine.png") == 2
    assert "--force" in capsys.readouterr().err
    assert (folder / "mine.png").read_text() == "precious"
    assert minmax(f"{line} mine.png --force") == 0
    assert (folder / "mine.png").read_bytes() != b"precious"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect absent.csv", "does not exist"),
        ("inspect open.csv", "--time-limit N, --ends"),
        ("inspect agent", "holds a saved agent; pass a saved batch"),
        ("inspect linear.npz --plot picture.doc", "no picture format"),
        ("inspect open.csv --column rewards", "NAME=VALUE"),
        ("collect Nowhere-v0 -o x", "Gymnasium cannot make"),
        ("collect CartPole-v1 --env-arg colour=red -o x", "colour"),
        ("collect CartPole-v1 --policy absent:rule -o x", "cannot be imported"),
        ("collect CartPole-v1 -o no/x", "folder that does not exist"),
        ("fit linear.npz -o x --dynamics 1", "both constants"),
        ("fit linear.npz -o x --constants-of CartPole-v1", "declares no constants"),
        ("fit linear.npz -o x --method best", "method is 'best'"),
        ("fit linear.npz -o x --horizon 2 --dynamics 0.5 --reward 2", "contradict dynamics"),
        ("plan linear.npz --start 0,0", "pass a saved agent"),
        ("plan agent --start 0", "2 coordinates"),
        ("plan agent --start a,b", "pass numbers"),
        ("run agent CartPole-v1", "has shape"),
        (f"bound linear.npz {START} --actions 7 {CONSTANTS}", "lacks"),
        (f"bound linear.npz {START} --actions 1", "both constants"),
        ("evaluate linear.npz", "nothing to evaluate"),
        ("evaluate linear.npz --actions 7", "lacks"),
        ("compare CartPole-v1 --sizes 1.5", "whole numbers"),
    ],
)
def test_bad_input_gets_a_message_and_exit_code_2(folder, line, message, capsys):
    (folder / "open.csv").write_text("obs,action,reward,done\n0,0,0,1\n")
    MinMaxAgent(2, Lipschitz(1, 2)).fit(read_batch("linear.npz")).save("agent")
    assert minmax(line) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err[:7]) == ("", "Error: ")
    assert message in printed.err
    assert not (folder / "x").exists()


def recommended_options():
    """The names that the source passes to `OptionError`, itself or through `require_memory`."""
    first_option = {"OptionError": 1, "require_memory": 3}
    for path in Path(cli.__file__).parents[1].rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and (first := first_option.get(ast.unparse(node.func))):
                yield from (x.value for x in node.args[first:] if isinstance(x, ast.Constant))


def test_every_option_that_an_error_recommends_has_a_flag():
    # Errors about claims work out their options as they run. Remarks are no claim.
    claims = inspect.signature(Lipschitz).parameters.keys() - {"remarks"}
    wanted = {*recommended_options(), *claims}
    assert {"horizon", "action_space", "dynamics"} <= wanted
    assert wanted - {name for command in cli._COMMANDS for name in flags(command)} == set()


@pytest.mark.parametrize(
    ("error", "hint"),
    [
        (
            OptionError("No.", "gamma", "sizes", "horizon"),
            "On the command line: --gamma G, --horizon N\n",
        ),
        (OptionError("No.", "sizes"), ""),
        (ValueError("No, pass method= or time_limit=N."), ""),
    ],
)
def test_an_error_s_type_and_the_running_command_decide_the_hint(error, hint, monkeypatch, capsys):
    def fail(*_):
        raise error

    monkeypatch.setattr(MinMaxAgent, "fit", fail)
    assert minmax("fit linear.npz -o agent") == 2
    assert capsys.readouterr().err == f"Error: {error}\n{hint}"


@pytest.mark.parametrize(("env", "start"), [("Pendulum-v1", "1,0,0"), ("Blackjack-v1", "12,3,0")])
def test_box_actions_and_tuple_observations_pass_through_the_commands(env, start, result):
    result(f"collect {env} --steps 100 -o log")
    result("fit log -o agent --method fqi --horizon 2")
    assert len(result(f"plan agent --start {start}")["actions"]) == 2
    assert len(result(f"run agent {env} --episodes 2 --horizon 4")["returns"]) == 2
    line = f"compare {env} --sizes 50 --seeds 1 --methods fqi --horizon 2 --baselines behaviour"
    assert [row["runs"] for row in result(f"{line} --jobs 1")["rows"]] == [1, 1]


def test_a_start_may_hold_words(folder, result):
    rows = "".join(
        f"{w},1.5,{a},{int(a == (w == 'wet'))},{w},1.5,0\n" for w in ("dry", "wet") for a in (0, 1)
    )
    (folder / "log.csv").write_text(
        f"obs_0,obs_1,action,reward,next_obs_0,next_obs_1,terminated\n{rows}"
    )
    result("fit log.csv -o agent --method fqi --horizon 1")
    assert [result(f"plan agent --start {w},1.5")["actions"] for w in ("dry", "wet")] == [[0], [1]]


def test_spaces_are_read_from_text():
    texts = "discrete:3", "discrete:3,2", "binary:4", "Box:-1,0:1,inf"
    assert [cli.values.space("--space", text) for text in texts] == [
        gym.spaces.Discrete(3),
        gym.spaces.MultiDiscrete([3, 2]),
        gym.spaces.MultiBinary(4),
        gym.spaces.Box(np.array([-1, 0]), np.array([1, np.inf]), dtype=np.float64),
    ]
    for text in "discrete:0", "box:1:0", "box:0:1,1", "binary:x", "3":
        with pytest.raises(ValueError, match="write discrete:N"):
            cli.values.space("--space", text)


def test_a_sequence_of_vectors_is_split_at_semicolons():
    batch = Batch([0.0, 1.0], [[0.1, 0.2], [0.3, 0.5]], [0, 0], [1.0, 2.0])
    assert cli.values.actions("1,2;3,4", batch).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(ValueError, match="2 numbers for each step"):
        cli.values.actions("1,2,3;4", batch)


def test_a_run_that_refutes_its_proof_says_so(capsys):
    assert minmax("collect minmax/Linear-v0 --steps 50 --output line.npz") == 0
    assert minmax(f"fit line.npz --horizon 2 {CONSTANTS} --output walker.npz") == 0
    assert minmax("run walker.npz minmax/PuddleWorld-v0") == 2
    assert "below its proved floor" in capsys.readouterr().err
