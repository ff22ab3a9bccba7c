import csv

import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, FQIAgent, MinMaxAgent, collect, load_agent, read_batch
from minmax_envs.puddle_world import PuddleWorld
from tests.shell import minmax

WORLD = PuddleWorld()
LINE = "suggest agent.npz --start 0.35,0.65 --output next.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    collect(WORLD, 100).save("batch.npz")


def fill_in(labels):
    """Run the table's rows, and return its actions as they were written."""
    with open("next.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        state = [float(row["obs_0"]), float(row["obs_1"])]
        reached, reward, _ = WORLD.transition(state, labels.index(row["action"]))
        row.update(reward=reward[0], next_obs_0=reached[0, 0], next_obs_1=reached[0, 1])
    with open("next.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return [row["action"] for row in rows]


def test_a_filled_table_makes_the_floor_as_tight_as_exact_rows_do():
    fit = "fit batch.npz --horizon 25 --constants-of minmax/PuddleWorld-v0 -o agent.npz --force"
    assert minmax(fit) == minmax(f"{LINE} --count 60") == 0
    agent = load_agent("agent.npz")
    states, actions = agent.suggest(WORLD.start, 60)
    agent.fit(agent.batch + collect(WORLD, states=states, actions=actions))
    fill_in(list("0123"))
    assert read_batch("next.csv").observations == pytest.approx(states, rel=1e-12)
    assert minmax(f"{fit} --add next.csv") == 0
    lower = load_agent("agent.npz").plan(WORLD.start).lower
    assert lower == pytest.approx(agent.plan(WORLD.start).lower, abs=1e-5)


def test_labels_stay_text_and_come_back_as_they_were():
    labels, written = ["=1+1", "-left", "1/2", "'@down"], ["'=1+1", "'-left", "'1/2", "''@down"]
    log = read_batch("batch.npz")
    log = Batch(log.observations, np.array(labels)[log.actions], log.rewards, log.next_observations)
    MinMaxAgent(25, WORLD.lipschitz).fit(log).save("agent.npz")
    assert minmax(f"{LINE} --allowed 0.15,0.15 0.75,0.75") == 0
    assert set(fill_in(written)) == set(written)
    table = read_batch("next.csv")
    assert table.labels.tolist() == sorted(labels)
    assert 0.15 <= table.observations.min() <= table.observations.max() <= 0.75


def test_a_baseline_or_another_format_is_refused(capsys):
    FQIAgent(1).fit(read_batch("batch.npz")).save("agent.npz")
    assert minmax(LINE) == minmax(LINE.replace(".csv", ".xlsx")) == 2
    errors = capsys.readouterr().err
    assert "suggests nothing" in errors
    assert "end its name with .csv" in errors


def test_collect_plays_a_saved_agent_s_explorer():
    agent = MinMaxAgent(25, WORLD.lipschitz).fit(read_batch("batch.npz"))
    agent.save("agent.npz")
    line = "collect minmax/PuddleWorld-v0 --steps 100 --explore --seed 2 -o more.npz"
    assert minmax(line) == 2
    assert minmax(f"{line} --policy agent.npz") == 0
    expected = collect(gym.make("minmax/PuddleWorld-v0"), 100, agent.explorer(2), 2)
    assert np.array_equal(read_batch("more.npz").actions, expected.actions)
