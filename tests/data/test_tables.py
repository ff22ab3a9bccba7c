import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from minmax_agent import Batch
from minmax_agent.data.logs.columns import find_roles
from tests.logs import assert_same, flat_columns, pick, random_episodes, true_batch

EPISODES = random_episodes()


def roles(header, columns=None):
    names = header.split(",")
    found = find_roles(names, columns, "log")
    return {role: ",".join(names[index] for index in found[role]) for role in found}


@pytest.mark.parametrize(
    ("header", "states", "following"),
    [
        ("obs_10,obs_9,Action,Reward", "obs_9,obs_10", None),
        ("state_feature_1,state_feature_0,act,rew", "state_feature_0,state_feature_1", None),
        ("Next Obs[0],Obs[0],action,reward (EUR)", "Obs[0]", "Next Obs[0]"),
        ("s,a,r,s'", "s", "s'"),
        ("x,u,r,y", "x", "y"),
        ("x,y,next_y,next_x,action,reward", "x,y", "next_x,next_y"),
        ("obs_pos,obs_pos_next,action,reward", "obs_pos", "obs_pos_next"),
        ("state0,state_name,newState0,action,reward,a", "state0", "newState0"),
        ("obs,next_state,action,reward,next_action", "obs", "next_state"),
    ],
)
def test_usual_names_are_recognised(header, states, following):
    if header.startswith("obs_10"):
        first = ",".join(f"obs_{i}" for i in range(9))
        header, states = f"{header},{first}", f"{first},{states}"
    found = roles(header)
    assert (found["observations"], found.get("next_observations")) == (states, following)


def test_any_other_name_can_be_given():
    named = {"observations": ["flow", "Level"], "action": "valve", "rewards": "r", "step": []}
    assert roles("level,flow,valve,r,reward,t,next level,next flow", named) == {
        "observations": "flow,level",
        "next_observations": "next flow,next level",
        "actions": "valve",
        "rewards": "r",
    }


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        ("x,y,action,reward", None, "no column that looks like observations among 'x', 'y'"),
        ("obs,valve,reward", None, "columns={'actions': 'NAME'}"),
        ("obs,action,reward,Reward", None, "several columns that could hold rewards"),
        ("obs_0,state_0,action,reward", None, "several columns that could hold observations"),
        ("obs_0,obs_0,action,reward", None, "several columns"),
        ("obs_0,obs_2,action,reward", None, "skips a number"),
        ("obs,action,act,reward", None, "several columns that could hold actions"),
        ("obs,action,reward", {"rewards": "pay"}, "columns names 'pay'"),
        ("obs,action,reward", {"pay": "reward"}, "use the roles"),
    ],
)
def test_doubtful_names_are_not_guessed(header, columns, message):
    with pytest.raises(ValueError, match=message):
        roles(header, columns)


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).astype(str),
        lambda columns: pd.DataFrame(columns).set_index(["episode", "step"]),
        pa.table,
        pl.DataFrame,
    ],
)
def test_frames_of_several_kinds_are_read(make):
    columns = pick(flat_columns(EPISODES), "episode step next_obs done")
    frame = make({name: values.tolist() for name, values in columns.items()})
    assert_same(Batch.from_frame(frame, time_limit=5), true_batch(EPISODES))


@pytest.mark.parametrize(
    "cell",
    [
        "[0.5, -2]",
        "[ 0.5\n -2. ]",
        "(0.5, -2.0)",
        "array([ 0.5, -2. ], dtype=float32)",
        "[np.float32(0.5), np.float32(-2.0)]",
        "tensor([[0.5, -2.0]])",
    ],
)
def test_a_vector_may_be_printed_in_one_cell(cell):
    frame = {"obs": [cell], "action": ["[1]"], "reward": ["1"], "terminated": ["yes"]}
    assert_same(Batch.from_frame(frame), Batch([[0.5, -2]], [1], [1], [[np.nan] * 2], [1]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"obs": ["[1, 2]", "[1]"]}, "row 1, column 'obs' holds '.1.'; give it 2 numbers"),
        ({"obs": ["[1 2]", "[1 ... 2]"]}, "row 1, column 'obs' holds"),
        ({"obs": [0, 1e200]}, r"row 1, column 'obs' holds 1e\+200"),
        ({"reward": pd.array([1, None])}, "row 1, column 'reward' is blank"),
        ({"action": ["1", "oops"]}, "row 1, column 'action' holds 'oops'"),
        ({"action": ["Left", "left"]}, "spell both in one way"),
        ({"action": [[0, 1], [1, None]]}, "row 1, column 'action' is blank"),
        ({"terminated": [0, 2]}, "row 1, column 'terminated' holds 2"),
        ({"terminated": ["no", "maybe"]}, "holds 'maybe'; write true or false"),
        ({"episode": ["a", None]}, "row 1, column 'episode' is blank"),
        ({"next_obs": [[0, 1], [1, 2]]}, "restore the missing columns"),
        ({"obs": [[0, 1]] * 2, "next_obs": [[0, 1], [0, None]]}, "row 1, column 'next_obs' is"),
        ({"reward": [1]}, "one row per step"),
    ],
)
def test_bad_cells_are_cited(change, message):
    frame = {"obs": [0, 1], "action": [0, 1], "reward": [0, 1], "terminated": [0, 1]}
    with pytest.raises(ValueError, match=message):
        Batch.from_frame(frame | change)


def test_one_column_of_whole_numbers_is_a_discrete_observation():
    frame = {"action": [0.0, 1.0], "reward": [0, 1], "terminated": [0, 1]}
    assert Batch.from_frame(frame | {"obs": [3.0, 4.0]}).observation_shape == ()
    assert Batch.from_frame(frame | {"obs": [3.0, 4.5]}).observation_shape == (1,)
    assert Batch.from_frame(frame | {"obs": [3, 4]}).actions.dtype == np.int64


def test_a_narrow_column_beside_a_wide_one_sets_the_precision():
    frame = {"obs_0": np.float16([0.5]), "obs_1": [0.1], "action": [0], "reward": [1]}
    batch = Batch.from_frame(frame, ends="terminated")
    assert batch.precision == (np.finfo(np.float16).eps, 0)


@pytest.mark.parametrize("name", ["done_flag", "not_done", "Absorbing", "end", "is_last"])
def test_a_column_that_may_flag_ends_gets_a_question(name):
    frame = {"obs": [0, 1], "action": [0, 1], "reward": [0, 1], "next_obs": [1, 2], name: [0, 1]}
    with pytest.raises(ValueError, match=f"{name}.*ends of episodes"):
        Batch.from_frame(frame)
    assert Batch.from_frame(frame, columns={"terminated": name}).terminated.tolist() == [0, 1]
    assert Batch.from_frame(frame, columns={"terminated": []}).terminated.tolist() == [0, 0]


def test_a_next_state_called_s2_is_not_taken_for_a_coordinate():
    frame = {"s1": [0, 1], "a": [0, 1], "r": [0, 1], "s2": [1, 2], "terminated": [0, 1]}
    with pytest.raises(ValueError, match="is 's2' the next state"):
        Batch.from_frame(frame)
    assert Batch.from_frame(frame, columns={"observations": ["s1", "s2"]}).width == 2


def test_two_joined_logs_that_reuse_episode_keys_get_a_question():
    rows = np.arange(40)
    frame = {"episode": rows // 10 % 2, "obs": rows, "action": rows % 2, "reward": rows}
    with pytest.raises(ValueError, match="row 20, column 'episode' returns to an earlier episode"):
        Batch.from_frame(frame, ends="truncated")
    assert len(Batch.from_frame(frame | {"terminated": rows % 10 == 9})) == 40
