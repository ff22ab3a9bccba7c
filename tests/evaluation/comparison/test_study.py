import csv
import math
import os
import random
from dataclasses import dataclass

import gymnasium as gym
import joblib
import numpy as np
import pytest
from scipy import stats

from minmax_agent import FQIAgent, Lipschitz, MinMaxAgent, collect, compare, grid_states
from minmax_agent.evaluation.comparison.episodes import Trial
from minmax_agent.evaluation.dqn import DQNAgent

LINEAR = "minmax/Linear-v0"
CONSTANTS = Lipschitz(1.0, math.sqrt(2))
SERIAL = {"baselines": (), "n_jobs": 1}


@dataclass
class Parrot:
    """Repeats an action that depends on its whole batch, and notes each fit in a file."""

    notes: object = None
    stumble: object = None  # called with the batch

    def fit(self, batch):
        if self.stumble:
            self.stumble(batch)
        if self.notes:
            with self.notes.open("a") as file:
                print(len(batch), batch.observations.sum(), file=file)
        self.action = batch.actions.sum() % 2

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.full(len(observation), self.action), None


def grid(size, seed):
    states = grid_states([1 / size] * 2, [1, 1], size)
    return collect(gym.make(f"minmax_envs:{LINEAR}"), states=states)


def outcomes(result):
    return [(r.agent, r.batch_size, r.seed, r.returns.tolist(), r.error) for r in result.runs]


def test_every_agent_gets_the_same_batches_and_starts(tmp_path):
    agents = {name: Parrot(tmp_path / name) for name in "ab"}
    result = compare(agents, "CartPole-v1", [30, 60], 2, keep_trajectories=True, **SERIAL)
    fits = (tmp_path / "a").read_text().splitlines()
    assert fits == (tmp_path / "b").read_text().splitlines()
    assert len(set(fits)) == 4
    starts = {(r.seed, np.array([t[0] for t in r.trajectories]).tobytes()) for r in result.runs}
    assert len(starts) == len({states for _, states in starts}) == 2
    assert not hasattr(agents["a"], "action")
    for run in result.runs:
        assert run.returns.tolist() == [len(states) - 1 for states in run.trajectories]


def test_the_table_holds_the_talk_s_returns_and_bounds():
    result = compare([MinMaxAgent(2, CONSTANTS)], LINEAR, [2, 3], 1, batches=grid, **SERIAL)
    assert [row["mean_return"] for row in result.rows] == pytest.approx([2.93712] * 2)
    assert [row["lower"] for row in result.rows] == pytest.approx([2.31952, 2.93712])
    assert "lower (proved)" in repr(result)


def test_the_interval_is_student_s_over_seeds():
    result = compare({}, "CartPole-v1", 10, 4, baselines=["behaviour"], n_jobs=1)
    means, (row,) = [run.returns.mean() for run in result.runs], result.rows
    expected = stats.t.interval(0.95, 3, np.mean(means), stats.sem(means))
    assert (row["interval_low"], row["interval_high"]) == pytest.approx(expected)
    assert (row["runs"], row["lower"]) == (4, -math.inf)


def test_chosen_starts_and_a_discount():
    options = {"starts": [[1, 2], [0, 0]], "gamma": 0.5, "baselines": ["behaviour"]}
    (run,) = compare({}, LINEAR, 5, 1, policy=lambda x: 1, **options).runs
    assert run.returns == pytest.approx([3 + 0.5 * 3.62832, 0.5 * 0.62832])


@pytest.mark.parametrize(
    ("agent", "options", "proved"),
    [
        (MinMaxAgent(1, CONSTANTS), {}, True),
        (MinMaxAgent(2, CONSTANTS, gamma=0.5), {}, True),
        (MinMaxAgent(2, CONSTANTS), {"gamma": 0.5}, False),
        (MinMaxAgent(1, CONSTANTS), {"horizon": 2}, False),
        (MinMaxAgent(2, CONSTANTS), {"horizon": 1}, False),
        (MinMaxAgent(2, Lipschitz(1, 2, reward_range=(0, 2))), {"horizon": 1}, True),
    ],
)
def test_a_bound_is_reported_only_for_the_return_that_was_measured(agent, options, proved):
    (row,) = compare(agent, LINEAR, 5, 1, batches=grid, **options, **SERIAL).rows
    assert row["lower"] <= row["mean_return"] + 1e-9
    assert math.isfinite(row["lower"]) == proved


def test_the_default_baselines(monkeypatch):
    monkeypatch.setattr(DQNAgent.__init__, "__kwdefaults__", {"gamma": 0.9, "steps": 5, "seed": 0})
    result = compare([MinMaxAgent(2, CONSTANTS)], LINEAR, 20, 1, n_jobs=1)
    assert [run.agent for run in result.runs] == ["cgrl", "behaviour", "fqi", "dqn"]
    assert not result.failures


def test_dqn_learns_from_the_batch_alone_and_leaves_the_global_generators_alone():
    batch = collect(gym.make("FrozenLake-v1", desc=["HSFG"], is_slippery=False), 200)
    before = random.getstate()
    agent = DQNAgent(gamma=0.5, steps=300).fit(batch)
    assert agent.predict([1, 2])[0].tolist() == [2, 2]
    assert random.getstate() == before


def mixed_study(**options):
    agents = {"parrot": Parrot(), "fqi": lambda seed: FQIAgent(iterations=1, seed=seed)}
    return compare(agents, gym.make("CartPole-v1"), [40, 80], 2, baselines=["behaviour"], **options)


def test_workers_and_a_dask_cluster_give_the_serial_results():
    from distributed import Client

    serial = outcomes(mixed_study(n_jobs=1))
    assert outcomes(mixed_study(n_jobs=2)) == serial
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with Client(n_workers=2, **options) as client, joblib.parallel_config(backend="dask"):
        assert outcomes(mixed_study()) == serial
        tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(tasks.values()) >= len(serial)


@pytest.mark.parametrize(
    ("n_jobs", "stumble", "error"),
    [
        (1, lambda batch: 1 / (len(batch) - 20), "ZeroDivisionError"),
        (2, lambda batch: len(batch) == 20 and os._exit(1), "TerminatedWorkerError"),
    ],
)
def test_one_failed_run_does_not_lose_the_rest(n_jobs, stumble, error, caplog):
    agents = {"frail": Parrot(stumble=stumble), "sound": Parrot()}
    result = compare(agents, "CartPole-v1", [10, 20], 1, baselines=(), n_jobs=n_jobs)
    assert [(row["runs"], row["failed"]) for row in result.rows] == [(1, 0), (1, 0), (0, 1), (1, 0)]
    assert error in result.failures[0].error
    assert error in repr(result)
    assert "frail failed" in caplog.text


def test_an_interrupted_study_resumes_and_a_changed_one_is_run_again(tmp_path):
    notes, switch = tmp_path / "notes", tmp_path / "interrupt"

    def stumble(batch):
        if len(batch) == 30 and switch.exists():
            raise KeyboardInterrupt

    def study(agent=None, **options):
        options = {"checkpoint": tmp_path / "runs", "keep_trajectories": True} | options
        before = len(notes.read_text().splitlines())
        result = compare(
            agent or Parrot(notes, stumble), "CartPole-v1", [10, 20, 30], 1, **options, **SERIAL
        )
        return result, len(notes.read_text().splitlines()) - before

    notes.touch()
    switch.touch()
    with pytest.raises(KeyboardInterrupt):
        study()
    switch.unlink()
    (resumed, fits), (whole, _) = study(), study(checkpoint=None)
    assert (outcomes(resumed), fits) == (outcomes(whole), 1)
    np.testing.assert_array_equal(resumed.runs[0].trajectories[11], whole.runs[0].trajectories[11])
    next((tmp_path / "runs").iterdir()).write_bytes(b"damaged")
    assert study()[1] == 1
    assert study(gamma=0.5)[1] == study(policy=lambda x: 0)[1] == study(Parrot(notes))[1] == 3


def test_names_stay_text_in_the_csv_and_the_plot(tmp_path):
    agents = {"=1+1": MinMaxAgent(2, CONSTANTS), r"_$\oops$, é": Parrot()}
    result = compare(agents, LINEAR, [2, 3], 2, batches=grid, **SERIAL)
    result.to_csv(tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["agent"] for row in rows[:2]] == ["'=1+1", r"_$\oops$, é"]
    assert [float(row["lower"]) for row in rows] == [row["lower"] for row in result.rows]
    returns, bounds = result.plot(tmp_path / "curves.png").axes
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert len(returns.get_legend().get_texts()) == 2
    assert bounds.lines[0].get_ydata().tolist() == pytest.approx([2.31952, 2.93712])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agents": {"a": 3}}, "fit and predict"),
        ({"agents": {}}, "both empty"),
        ({"env": "Nowhere-v0"}, "Gymnasium cannot make"),
        ({"env": "Pendulum-v1"}, "only Discrete"),
        ({"batch_sizes": [10, 10]}, "each once"),
        ({"batch_sizes": [0]}, "batch_sizes is 0"),
        ({"seeds": 0}, "seeds is 0"),
        ({"baselines": ["cql"]}, "baselines is"),
        ({"starts": [[0.1, 0, 0, 0]]}, "obeys reset"),
        ({"batches": lambda size, seed: None}, "to a Batch"),
        ({"n_jobs": 0}, "n_jobs is 0"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"agents": [Parrot()], "env": "CartPole-v1", "batch_sizes": [10], **SERIAL}
    with pytest.raises(ValueError, match=message):
        compare(**arguments | change)


def test_an_episode_without_end_asks_for_a_horizon():
    with pytest.raises(ValueError, match="pass a horizon"):
        Trial.of("CliffWalking-v1", episodes=1).play(lambda observation: 0, seed=0)
