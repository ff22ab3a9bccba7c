import json

import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, MinMaxAgent, bound_return, load_agent
from minmax_agent.bounds.cells.steps import cell_steps
from minmax_agent.claims.noise import means, regression
from minmax_agent.errors import OptionError
from minmax_agent.planning.feedback import Feedback, certify
from minmax_agent.planning.protocol import Problem
from minmax_envs.balance import Balance
from tests.adversary import attacked_returns, random_task, violations
from tests.noisy import NoisyLine, bound_fails
from tests.shell import minmax

STARTS = np.linspace(-0.3, 0.3, 7)


def test_bounds_fail_no_more_often_than_their_confidence_allows():
    failures, gaps = np.array([bound_fails(seed, 0.9) for seed in range(24)]).T
    assert failures.mean() <= 0.1
    assert np.median(gaps) < 0.5


def test_a_radius_that_is_too_small_is_caught(monkeypatch):
    whole = means.sum_radius
    for module in (means, regression):
        monkeypatch.setattr(module, "sum_radius", lambda *args: whole(*args) / 50)

    def fails(seed):
        try:
            return bound_fails(seed, 0.9, flat=True)[0]
        except OptionError:  # the boxes of the bins missed each other
            return False

    assert np.mean([fails(seed) for seed in range(12)]) > 0.2


@pytest.mark.parametrize(("horizon", "gamma"), [(None, 0.9), (600, 1.0), (20, 0.95)])
@pytest.mark.parametrize("limit", [np.inf, 0.8])
def test_long_returns_and_survival_are_floors_close_to_the_truth(horizon, gamma, limit):
    system = NoisyLine(1)
    claims = system.claims("curvature", continues_in=(-limit, limit) if limit < np.inf else None)
    batch = system.batch(20_000, trajectory=False, limit=limit)
    agent = MinMaxAgent(horizon, claims, gamma=gamma, region=(-1.6, 1.6)).fit(batch)
    plan, steps = agent.plan(STARTS[:, None], steps=None if horizon else 200), horizon or 200
    truth = system.expected(agent.fitted.planner, STARTS, steps, gamma, limit, horizon is None)
    assert (plan.lower <= truth[0]).all()
    assert (plan.lower > truth[0] - 0.2 * (gamma ** np.arange(steps)).sum()).all()
    if limit == np.inf:
        assert plan.survival_chance is None
    else:
        assert (plan.survival_chance <= truth[1]).all()
        assert horizon != 20 or (plan.survival_chance > truth[1] - 0.2).all()


@pytest.mark.parametrize("seed", range(12))
def test_every_mix_of_claims_holds_the_mean_next_state_and_the_mean_return(seed):
    task, rng = random_task(seed, 1500, noisy=True), np.random.default_rng(seed)
    planner = Feedback.fit(task.problem)
    grid, steps = planner.grid, cell_steps(task.problem.premises(), planner.grid)
    low, high = grid.corners(grid.unravel(np.arange(grid.size)))
    moved, _ = task.transition(np.where(rng.random(low.shape) < 0.5, low, high), [0] * grid.size)
    places = steps.smoothing.means.places(moved)
    assert ((steps.boxes[:, 0, 0] <= places) & (places <= steps.boxes[:, 0, 1])).all()

    starts = rng.uniform(grid.low, grid.high, (5, len(grid.low)))
    returns = attacked_returns(task, planner, starts.repeat(40, 0), planner.lower).reshape(5, 40)
    assert violations(planner.lower(starts), returns.mean(1) + returns.std(1) * 4 / 40**0.5) == 0


def test_a_certified_table_has_its_expected_return_between_its_bounds():
    system = NoisyLine(2)
    problem = Problem(system.batch(5000, False), 6, 1.0, system.claims("curvature"))
    table = certify(problem, lambda states: (states[:, 0] > 0).astype(int))
    truth = system.expected(table, STARTS, 6)[0]
    lower, upper = table.lower(STARTS[:, None]), table.upper(STARTS[:, None])
    assert ((lower <= truth) & (truth <= upper) & (upper - lower < 1.5)).all()


def balance(count, sigma):
    rng = np.random.default_rng(0)
    states, actions = rng.uniform(-1.5, 1.5, (count, 2)), np.arange(count) % 3
    moved, rewards, _ = Balance().transition(states, actions)
    return Batch(states, actions, rewards, moved + sigma * rng.standard_normal(moved.shape))


@pytest.mark.parametrize(("count", "noise", "floor"), [(1000, 0, 99), (3000, (0, 0.02), 98.5)])
def test_curvature_alone_proves_balance_nearly_exactly(count, noise, floor):
    claims = Lipschitz(reward_range=(-1, 1), noise=noise, **Balance.curvatures)
    agent = MinMaxAgent(100, claims, memory_budget=4e7).fit(balance(count, np.array(noise)))
    assert agent.method == "feedback"
    assert floor < agent.plan([0.5, 0.0]).lower < 99.6


def test_results_carry_their_confidence_and_survive_saving(tmp_path):
    system = NoisyLine(3)
    batch, claims = system.batch(2000, True, 0.8), system.claims("slopes", continues_in=(-0.8, 0.8))
    agent = MinMaxAgent(5, claims, confidence=0.99).fit(batch)
    agent.save(tmp_path / "agent.npz")
    plan, again = agent.plan([0.0]), load_agent(tmp_path / "agent.npz").plan([0.0])
    assert plan.confidence == agent.clone().confidence == 0.99
    assert "confidence 0.99" in repr(plan)
    assert "survives" in repr(plan)
    assert repr(again) == repr(plan)
    assert agent.upper_bound([0.0]) == 15
    bolder = MinMaxAgent(5, claims, confidence=0.5).fit(batch).plan([0.0])
    assert bolder.lower > plan.lower
    certain = MinMaxAgent(2, Balance().lipschitz, confidence=0.9).fit(balance(30, 0))
    assert certain.plan([0.0, 0.0]).confidence == 1


def test_without_reward_range_the_plan_says_why_nothing_is_proved():
    agent = MinMaxAgent(200, Lipschitz(1.221, 1.0, noise=0.02), memory_budget=1e6)
    plan = agent.fit(balance(300, 0.02)).plan([0.5, 0.0])
    assert plan.lower == -np.inf
    assert "reward_range" in plan.lost
    assert agent.upper_bound([0.5, 0.0]) == np.inf


@pytest.mark.parametrize("method", ["cgrl", "trust-region", "lagrangian", "tube"])
def test_other_methods_refuse_noise(method):
    batch, claims = balance(300, 0.02), Lipschitz(1.221, 1.0, noise=0.02, **Balance.curvatures)
    with pytest.raises(OptionError, match="has noise, which"):
        MinMaxAgent(3, claims, method=method).fit(batch)
    with pytest.raises(OptionError, match="has noise, which"):
        bound_return(batch, [0.0, 0.0], [0, 1], claims, method)


@pytest.mark.parametrize("confidence", [0, 1, 95, -0.1, "high", np.nan])
def test_a_confidence_that_is_no_chance_is_refused(confidence):
    with pytest.raises(ValueError, match="confidence is"):
        MinMaxAgent(3, Lipschitz(1, 1, noise=0.1), confidence=confidence)


def test_the_command_line_takes_noise_and_confidence(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    balance(600, 0.02).save("log.npz")
    claims = "--slopes 0.04,0.2;0.2,0 --reward 1 --reward-range=-1,1 --noise 0.02"
    options = "--noise-tolerance 0.1 --confidence 0.9 --horizon 3 --memory-budget 1e6"
    assert minmax(f"fit log.npz --output agent.npz {claims} {options}") == 0
    capsys.readouterr()
    assert minmax("plan agent.npz --start 0,0 --json") == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["confidence"], found["proved_by"]) == (0.9, "feedback")
    assert 2 < found["lower"] < 3
