import math
import sys
import time
from unittest import mock

import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, bound_return, collect, grid_states
from minmax_agent.bounds.sequences.exact import exact_bound
from minmax_agent.bounds.sequences.lagrangian import Relaxed, lagrangian_bound
from minmax_agent.bounds.sequences.program import Program
from minmax_agent.bounds.sequences.trust_region import regions
from minmax_agent.claims.consistency import checked_premises
from minmax_envs.linear import Linear
from tests.dense import distances
from tests.systems import RandomSystem

METHODS = ("cgrl", "trust-region", "lagrangian", "exact")


def dense_trust_region(batch, start, actions, lipschitz, gamma=1.0, sign=1):
    error = lipschitz.state_error
    centres, radii, total = [start], np.full(1, error), 0.0
    for step, action in enumerate(actions):
        own = batch[batch.actions == action]
        reach = (radii[:, None] + distances(centres, own.observations)).min(axis=0) + error
        floor = (sign * own.rewards - lipschitz.reward * reach).max() - 2 * lipschitz.reward_error
        total += gamma**step * floor
        centres, radii = own.next_observations, lipschitz.dynamics * reach + 2 * error
    return sign * total


def ladder(batch, start, actions, lipschitz, hurried=True, **options):
    """Only SCIP is hurried. A pause in the stage before it would upset the order of the bounds."""

    def briefly(program, sign, deadline, *rest):
        return exact_bound(program, sign, time.monotonic() + 0.25 if hurried else deadline, *rest)

    with mock.patch("minmax_agent.bounds.sequences.exact.exact_bound", briefly):
        return [bound_return(batch, start, actions, lipschitz, m, **options) for m in METHODS]


def assert_ordered(results, truth, tolerance=1e-9):
    chain = [r.lower for r in results] + [truth] + [r.upper for r in results[::-1]]
    assert np.diff(chain).min() >= -tolerance * (1 + abs(truth)), chain


@pytest.mark.parametrize(
    ("side", "expected"),
    [(1, [1.68048] * 3), (2, [2.31952, 2.62832, 2.93712])]
    + [(side, [2.93712] * 3) for side in (3, 5, 10, 15)],
)
def test_the_talks_table(side, expected):
    world = Linear()
    batch = collect(world, states=grid_states([1 / side] * 2, [1, 1], side))
    results = ladder(batch, world.start, [1, 0], world.lipschitz, hurried=False)
    assert [r.lower for r in results[:3]] == pytest.approx(expected, abs=1e-6)
    assert_ordered(results, 4 * 0.5772 + 2 * 0.31416)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
@pytest.mark.parametrize("steps", [1, 2, 3, 4, 5, 6])
def test_each_bound_is_tighter_than_the_last_and_none_passes_the_truth(width, steps):
    system = RandomSystem(10 * width + steps, width, dynamics=(0.6, 1.0, 1.4)[steps % 3])
    start, actions = system.states(1)[0], system.rng.integers(2, size=steps)
    gamma = (1.0, 0.8)[width % 2]
    results = ladder(system.batch(30), start, actions, system.lipschitz(), gamma=gamma)
    assert_ordered(results, system.true_return(start, actions, gamma))


@pytest.mark.parametrize("seed", range(30))
def test_trust_region_equals_its_dense_twin(seed):
    dynamics, reward = (0.0, 0.5, 1.0, 1.5)[seed % 4], (2.0, 40.0, 0.0)[seed % 3]
    system, error = RandomSystem(seed, 1 + seed % 5, 3, dynamics, min(reward, 2)), seed % 2 * 0.01
    lipschitz = Lipschitz(dynamics, reward, state_error=error, reward_error=error)
    task = system.batch(900, error, error), system.states(1)[0], system.rng.integers(3, size=7)
    bounds = bound_return(*task, lipschitz, "trust-region", gamma=0.9)
    assert bounds.lower == pytest.approx(dense_trust_region(*task, lipschitz, 0.9))
    assert bounds.upper == pytest.approx(dense_trust_region(*task, lipschitz, 0.9, -1))


@pytest.mark.parametrize("seed", range(5))
def test_one_pair_of_constraints_gives_the_trust_region_value(seed):
    system = RandomSystem(seed, 1 + seed % 3, dynamics=0.9)
    task = system.batch(2), system.states(1)[0], [0, 1], system.lipschitz()
    premises = checked_premises(task[0], task[3])
    program = Program(premises, task[1], regions(premises, task[1], np.arange(2)), 1.0)
    program.seed()
    value = lagrangian_bound(program, 1.0, math.inf).value
    assert value == pytest.approx(dense_trust_region(*task), abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_lagrangian_equals_the_whole_program(seed, monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath / "scripts")
    from benchmarks.bounds import whole_program

    system = RandomSystem(seed, 1 + seed % 3)
    actions = system.rng.integers(2, size=2 + seed % 4)
    task = system.batch(200), system.states(1)[0], actions, system.lipschitz()
    bounds = bound_return(*task, "lagrangian")
    assert bounds.complete
    assert bounds.lower == pytest.approx(whole_program(*task), abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_exact_equals_a_search_over_every_state(seed):
    system = RandomSystem(seed, 1, dynamics=1.2)
    batch, start, lipschitz = system.batch(12), system.states(1)[0], system.lipschitz()
    first, second = batch[batch.actions == 0], batch[batch.actions == 1]
    apart = np.abs(first.observations - start)[:, 0]
    reached = first.next_observations[:, 0]
    states = np.linspace((reached - 1.2 * apart).max(), (reached + 1.2 * apart).min(), 100_001)
    later = (second.rewards - 2 * distances(states[:, None], second.observations)).max(axis=1)
    bounds = bound_return(batch, start, [0, 1], lipschitz, "exact")
    assert bounds.lower == pytest.approx((first.rewards - 2 * apart).max() + later.min(), abs=1e-4)


@pytest.mark.parametrize("time_limit", [None, 0])
def test_the_worst_case_is_a_trajectory_that_the_data_allow(time_limit):
    system, actions, scale = RandomSystem(3), [0, 0, 0], np.array([10.0, 0.1])
    plain, start = system.batch(40), system.states(1)[0] * scale
    batch = Batch(
        plain.observations * scale, plain.actions, plain.rewards, plain.next_observations * scale
    )
    lipschitz = system.lipschitz(scale=scale)
    bounds = bound_return(batch, start, actions, lipschitz, "exact", time_limit=time_limit)
    path = bounds.worst_case
    assert (path.states[0] == start).all()
    assert path.rewards.sum() == pytest.approx(bounds.lower + bounds.gap)
    assert (bounds.gap < 1e-3) == bounds.complete == (time_limit is None)

    own, visited = plain[plain.actions == 0], path.states / scale
    states, rewards = np.vstack([visited, own.observations]), np.r_[path.rewards, own.rewards]
    assert (np.abs(rewards[:, None] - rewards) <= 2 * distances(states, states) + 1e-6).all()
    states, reached = np.delete(states, 2, 0), np.vstack([visited[1:], own.next_observations])
    assert (distances(reached, reached) <= distances(states, states) + 1e-6).all()


def translations(seed, width, offset=0.0, unit=1.0, dtype=np.float64, count=60):
    """A system whose constants are exactly tight, so that the data pin its trajectory down."""
    rng = np.random.default_rng(seed)
    moves, slope = (
        0.1 * unit * rng.normal(size=(2, width)),
        np.linalg.qr(rng.normal(size=(width, 1)))[0],
    )
    states, actions = offset + unit * rng.uniform(-1, 1, (count, width)), np.arange(count) % 2
    columns = states, actions, (states - offset) @ slope[:, 0], states + moves[actions]
    batch = Batch(*(c if c is actions else c.astype(dtype) for c in columns))
    start, played = (
        offset + unit * rng.uniform(-0.3, 0.3, width),
        rng.integers(2, size=2 + seed % 3),
    )
    visited = np.cumsum(np.vstack([start - offset, moves[played[:-1]]]), axis=0)
    cones = columns[2] - distances(visited, states - offset)
    worst = np.where(actions == played[:, None], cones, -np.inf).max(axis=1).sum()
    return batch, start, played, worst, float((visited @ slope).sum())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "log", [{}, {"offset": 1e6}, {"unit": 1e-8}, {"unit": 1e8}, {"dtype": np.float32}], ids=str
)
def test_tight_constants_leave_a_proof_at_the_worst_case(seed, log):
    *task, worst, truth = translations(seed, 1 + seed, **log)
    results, unit = ladder(*task, Lipschitz(1, 1)), log.get("unit", 1)
    assert all(r.lower <= truth + 1e-9 * unit and truth - 1e-9 * unit <= r.upper for r in results)
    assert worst - (2e-3 if log else 2e-4) * unit <= results[2].lower
    assert results[3].lower <= worst + 1e-9 * unit


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "log", [{}, {"offset": 1e6}, {"unit": 1e-8}, {"unit": 1e8}, {"dtype": np.float32}], ids=str
)
def test_scip_alone_closes_in_on_the_worst_case_from_below(seed, log):
    """It has no time limit, and no Lagrangian bound that could settle the matter first."""
    batch, start, actions, worst, _ = translations(seed, 1, **log)
    premises, unit = checked_premises(batch, Lipschitz(1, 1)), log.get("unit", 1)
    program = Program(premises, start, regions(premises, start, actions), 1.0)
    program.seed()
    solved = exact_bound(program, 1.0, math.inf, Relaxed(-math.inf, None, True))
    assert solved.complete
    assert worst - 2e-3 * unit <= solved.value <= worst + 1e-9 * unit


def test_a_constant_that_passes_only_by_the_checks_tolerance_stays_sound():
    *task, _, truth = translations(1, 2)
    assert_ordered(ladder(*task, Lipschitz(1 - 9e-10, 1 - 9e-10)), truth, 1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_declared_errors_cover_the_log_and_the_run(seed):
    system, error = RandomSystem(seed, 1 + seed % 2), 0.05
    lipschitz = system.lipschitz(state_error=error, reward_error=error)
    start, actions = system.states(1)[0], system.rng.integers(2, size=3)
    results = ladder(system.batch(400, error, error), start, actions, lipschitz)
    states, returns = np.tile(start, (2_000, 1)), np.zeros(2_000)
    for action in actions:
        states, rewards = system.transition(states, np.full(len(states), action))
        states, returns = states + system.errors(len(states), error), returns + rewards
    assert_ordered(results, returns.min() - 3 * error)
    assert_ordered(results, returns.max() + 3 * error)
    assert results[2].lower > results[1].lower


@pytest.mark.parametrize("method", METHODS)
def test_a_logged_trajectory_is_proved_exactly(method):
    system, states, rewards = RandomSystem(0), [np.zeros((1, 2))], []
    for _ in range(4):
        state, reward = system.transition(states[-1], np.zeros(1, int))
        states, rewards = [*states, state], [*rewards, reward[0]]
    batch = Batch(np.vstack(states[:-1]), ["go"] * 4, rewards, np.vstack(states[1:]))
    bounds = bound_return(batch, [0, 0], ["go"] * 4, system.lipschitz(), method)
    assert [bounds.lower, bounds.upper] == pytest.approx([sum(rewards)] * 2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("constants", [(0, 0), (0, 2), (1, 0)])
def test_constants_of_zero(method, constants):
    system = RandomSystem(0, 2, 2, *constants)
    bounds = bound_return(system.batch(20), [0, 0], [0, 1, 0], system.lipschitz(), method)
    assert_ordered([bounds], system.true_return([0, 0], [0, 1, 0]))


@pytest.mark.parametrize("method", METHODS[:2])
def test_overflow_gives_no_nan(method):
    batch, actions = RandomSystem(0).batch(20), [0, 1] * 200
    bounds = bound_return(batch, [0, 0], actions, Lipschitz(10, 2), method)
    assert (bounds.lower, bounds.upper, bounds.proved_by) == (-math.inf, math.inf, "nothing")
    bounds = bound_return(batch, [0, 0], actions, Lipschitz(10, 2, reward_range=(-3, 3)), method)
    assert (bounds.lower, bounds.upper, bounds.proved_by) == (-1200, 1200, "reward_range")
    for gamma in (0, 0.05):
        bounds = bound_return(batch, [0, 0], actions, Lipschitz(10, 2), method, gamma=gamma)
        assert math.isfinite(bounds.lower)
        assert_ordered([bounds], RandomSystem(0).true_return([0, 0], actions, gamma))


@pytest.mark.parametrize("dynamics", [1e10, 1e60, 1e200])
def test_solvers_survive_huge_constants(dynamics):
    system = RandomSystem(0)
    results = ladder(system.batch(20), [0, 0], [0, 1, 0, 0], Lipschitz(dynamics, 2))
    assert all(r.lower <= system.true_return([0, 0], [0, 1, 0, 0]) <= r.upper for r in results)


def test_exact_uses_the_reward_range_at_each_stage():
    batch = Batch([[0.0]], [0], [0.0], [[5.0]])
    bounds = bound_return(batch, [0], [0, 0], Lipschitz(1, 1, reward_range=(-1, 1)), "exact")
    assert [bounds.lower, bounds.upper] == pytest.approx([-1, 1], abs=1e-4)


def test_a_failed_solver_leaves_the_last_proof(monkeypatch):
    import cvxpy

    def fail(*arguments, **options):
        raise cvxpy.SolverError

    system = RandomSystem(1)
    task = system.batch(40), [0, 0], [0, 1, 0], system.lipschitz()
    weaker, timed_out = (
        bound_return(*task, "trust-region"),
        bound_return(*task, "exact", time_limit=0),
    )
    monkeypatch.setattr(cvxpy.Problem, "solve", fail)
    for bounds in (timed_out, bound_return(*task, "lagrangian")):
        assert (bounds.lower, bounds.upper) == (weaker.lower, weaker.upper)
        assert (bounds.proved_by, bounds.complete) == ("trust-region", False)
        assert "stopped early" in repr(bounds)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": [0, 7]}, "action 7, which the batch lacks"),
        ({"actions": []}, "one action or more"),
        ({"actions": [[0, 1]]}, "one action or more"),
        ({"method": "best"}, "method is 'best'"),
        ({"x0": [0, 0, 0]}, "x0 has shape"),
        ({"x0": [[0, 0], [1, 1]]}, "x0 holds 2 states"),
        ({"gamma": 2}, "gamma is 2"),
        ({"time_limit": -1}, "time_limit is -1"),
        ({"batch": None}, "pass a Batch"),
        ({"lipschitz": 1.0}, "lipschitz is 1.0"),
        ({"lipschitz": Lipschitz(0.1, 2)}, "contradict dynamics"),
        ({"lipschitz": Lipschitz(1, 2, continues_in=(-9, 9))}, "continues_in"),
        ({"actions": [0] * 100, "method": "lagrangian"}, "too many for method='lagrangian'"),
        ({"actions": [0] * 60, "method": "exact"}, "too many for method='exact'"),
    ],
)
def test_bad_input_is_refused(change, message):
    system = RandomSystem(0)
    task = {
        "batch": system.batch(20),
        "x0": [0, 0],
        "actions": [0],
        "lipschitz": system.lipschitz(),
    }
    with pytest.raises(ValueError, match=message):
        bound_return(**task | change)


def test_exact_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyscipopt", None)
    with pytest.raises(ValueError, match="pip install pyscipopt"):
        bound_return(RandomSystem(0).batch(20), [0, 0], [0], Lipschitz(1, 2), "exact")
