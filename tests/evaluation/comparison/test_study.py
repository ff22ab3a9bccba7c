import csv
import math
import os
import random
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import joblib
import numpy as np
import pytest
from gymnasium.envs.classic_control import MountainCarEnv
from scipy import stats

from minmax_agent import Batch, FQIAgent, Lipschitz, MinMaxAgent, collect, compare, grid_states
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
    assert agent.batch is batch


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
        ({"env": "Pendulum-v1", "baselines": ["dqn"]}, "finitely many actions"),
        ({"env": lambda: 3}, "env gives a int"),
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
        Trial.of(MountainCarEnv, episodes=1).play(lambda observation: 0, seed=0)


def test_the_multiprocessing_back_end_gives_the_serial_results():
    # In a process of its own, since it forks and this one may have used JAX.
    code = """
import joblib
from tests.evaluation.comparison.test_study import Parrot, compare, outcomes
def study(n_jobs):
    agent = Parrot(stumble=lambda batch: None)
    return outcomes(compare([agent], "CartPole-v1", [10, 20, 30], 1, baselines=(), n_jobs=n_jobs))
with joblib.parallel_config(backend="multiprocessing"):
    assert study(2) == study(1) and study(1)[0][-1] is None
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[3])


class Wage(gym.Env):
    """Pays its wage for three steps."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)
    wage, closed = 1.0, False

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, self.wage, self.time == 3, False, {}

    def close(self):
        self.closed = True


class Rebuilt(Wage, gym.utils.EzPickle):
    """Copied as Box2D and MuJoCo tasks are."""

    def __init__(self):
        gym.utils.EzPickle.__init__(self)


def raised(env, **attributes):
    vars(env).update(wage=2.0, **attributes)
    return env


def paid_by_the_clock(env):
    return gym.wrappers.TransformReward(env, lambda reward: env.time)


@pytest.mark.parametrize(
    ("make", "as_function"),
    [
        (lambda: raised(Wage()), False),
        (lambda: gym.wrappers.TimeLimit(raised(Rebuilt()), 9), False),
        (lambda: raised(Wage(), window=threading.Lock()), False),
        (lambda: paid_by_the_clock(Wage()), False),
        (lambda: raised(Wage()), True),
    ],
    ids=["copied", "rebuilt", "rendered", "closure", "always the same"],
)
def test_the_very_environment_is_scored_and_left_open(make, as_function):
    env = make()
    source = (lambda: env) if as_function else env
    result = compare([Parrot()], source, 9, 2, baselines=(), episodes=3)
    assert [run.returns.tolist() for run in result.runs] == [[6, 6, 6]] * 2
    assert not env.unwrapped.closed


class Bonus(gym.Wrapper):
    """Pays extra at a step that no short log reaches."""

    def __init__(self, env, bonus):
        super().__init__(env)
        self.bonus = bonus

    def step(self, action):
        state, reward, _, _, info = self.env.step(action)
        return min(state, 3), reward + self.bonus * (state == 150), state == 150, False, info


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: gym.wrappers.ClipReward(Wage(), 0, x),
        lambda x: gym.wrappers.TransformReward(Wage(), lambda reward: x * reward),
        lambda x: gym.wrappers.RecordEpisodeStatistics(Bonus(Rebuilt(), x)),
    ],
)
def test_a_checkpoint_serves_only_the_environment_that_filled_it(wrap, tmp_path):
    log, notes = collect(Wage(), 5), tmp_path / "notes"

    def score(env, checkpoint=tmp_path / "runs"):
        options = {"batches": lambda size, seed: log, "episodes": 1, "checkpoint": checkpoint}
        return compare([Parrot(notes)], env, 5, 1, **options, **SERIAL).rows[0]["mean_return"]

    first = wrap(1.0)
    assert score(first) == score(first) == score(wrap(1.0))
    assert len(notes.read_text().splitlines()) == 1
    assert score(wrap(0.5)) == score(wrap(0.5), None) != score(first)


class Matching(gym.Env):
    """Pays 1 for each part of the action that repeats its part of the observation."""

    observation_space = gym.spaces.Dict(
        {"colour": gym.spaces.Discrete(3), "side": gym.spaces.Box(-1, 1, (1,))}
    )
    action_space = gym.spaces.MultiDiscrete([3, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted = self.np_random.integers([3, 2])
        return {"colour": self.wanted[0], "side": np.float32([self.wanted[1] - 0.5])}, {}

    def step(self, action):
        assert action in self.action_space
        reward = float((action == self.wanted).sum())
        return self.reset()[0], reward, True, False, {}


def test_dict_observations_and_vectors_of_labels():
    agents = [FQIAgent(1), DQNAgent(steps=150)]
    fqi, dqn, behaviour = compare(agents, Matching(), 300, 1, n_jobs=1).rows
    assert fqi["mean_return"] == 2
    assert dqn["mean_return"] > 1.5 > behaviour["mean_return"]


def test_box_actions_have_baselines_that_suit_them():
    result = compare([FQIAgent(2)], "Pendulum-v1", 100, 1, episodes=2, horizon=3, n_jobs=1)
    assert [(run.agent, run.error) for run in result.runs] == [("fqi", None), ("behaviour", None)]


def test_agents_and_the_behaviour_keep_to_the_masks():
    class Gated(Wage):
        def action_masks(self):
            return np.arange(2) == self.time % 2

        def step(self, action):
            assert self.action_masks()[action]
            return super().step(action)

    result = compare([FQIAgent(3)], Gated(), 30, 1, baselines=["behaviour"], n_jobs=1)
    assert [row["mean_return"] for row in result.rows] == [3, 3]


def test_a_proof_played_on_float32_observations_holds():
    class Slope(gym.Env):
        """Rounding shows the start higher than it is, on the steepest slope allowed."""

        observation_space, action_space = gym.spaces.Box(0, 2e3, (1,)), gym.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            return np.float32([1000 - 2e-5]), {}

        def step(self, action):
            return np.float32([1000 - 2e-5]), -2e-5 * 1e4, False, False, {}

    log = Batch([1000.0], [0], [0.0], [1000.0])
    agent = MinMaxAgent(1, Lipschitz(1, 1e4))
    (run,) = compare(agent, Slope(), 1, 1, batches=lambda *_: log, **SERIAL).runs
    assert run.error is None
    assert -5 < run.lower[0] <= run.returns[0]
