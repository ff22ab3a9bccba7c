"""A system that obeys its constants inside a box, and does its worst or its best outside."""

import itertools

import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, MinMaxAgent, bound_return, load_agent
from tests.systems import RandomSystem

RANGE = (-3.0, 3.0)
METHODS = ["cgrl", "trust-region", "lagrangian", "exact", "feedback"]


class Walled:
    def __init__(self, seed, side, outside):
        self.system = RandomSystem(seed, 1 + seed % 2, 2, dynamics=0.9)
        self.system.shifts *= 2
        self.side, self.outside = side, outside

    def transition(self, states, actions):
        moved, rewards = self.system.transition(states, actions)
        out = (np.abs(states) > self.side).any(axis=1)
        return np.where(out[:, None], 5.0, moved), np.where(out, self.outside, rewards)

    def batch(self, count=300):
        states, actions = self.system.states(count), np.arange(count) % 2
        moved, rewards = self.transition(states, actions)
        return Batch(states, actions, rewards, moved)

    def claims(self, **others):
        return self.system.lipschitz(holds_in=(-self.side, self.side), **others)

    def returns(self, starts, choose, steps, gamma=1.0):
        states, totals = starts, np.zeros(len(starts))
        for step in range(steps):
            states, rewards = self.transition(states, choose(step, states))
            totals += gamma**step * rewards
        return totals


def played(world, agent, starts, steps):
    control = agent.controller()
    return world.returns(starts, lambda step, states: control(states), steps, agent.gamma)


@pytest.mark.parametrize("method", METHODS)
def test_no_method_counts_on_the_constants_outside(method):
    informative = lost = 0
    for seed in range(2 if method == "exact" else 6):
        world = Walled(seed, 0.6, RANGE[0])
        options = {"memory_budget": 3e5} if method == "feedback" else {}
        options |= {"search_budget": 2} if method in ("lagrangian", "exact") else {}
        agent = MinMaxAgent(3, world.claims(reward_range=RANGE), method=method, **options)
        starts = world.system.states(4 if "search_budget" in options else 40) * 0.7
        plan = agent.fit(world.batch()).plan(starts)
        assert (plan.lower <= played(world, agent, starts, 3) + 1e-9).all(), seed
        informative += (plan.lower > -8).sum()
        lost += (plan.lower == -9).sum()
    assert informative > lost > 0 or (method == "exact" and informative)


@pytest.mark.parametrize("outside", RANGE)
@pytest.mark.parametrize("method", ["cgrl", "trust-region", "lagrangian"])
def test_a_sequence_earns_the_trivial_bound_once_it_may_have_left(method, outside):
    left = 0
    for seed in range(6):
        world = Walled(seed, 0.5, outside)
        start, actions = world.system.states(1) / 2, world.system.rng.integers(2, size=4)
        bounds = bound_return(
            world.batch(), start[0], actions, world.claims(reward_range=RANGE), method
        )
        truth = world.returns(start, lambda step, _, u=actions: u[[step]], 4)[0]
        assert -12 < bounds.lower <= truth <= bounds.upper < 12
        left += bounds.lost is not None and "outside holds_in" in str(bounds)
    assert 0 < left < 6


@pytest.mark.parametrize("method", ["cgrl", "feedback"])
def test_no_policy_beats_the_ceiling_by_leaving(method):
    finite = 0
    for seed, side in itertools.product(range(4), (0.5, 1.0)):
        world = Walled(seed, side, 100.0)
        options = {"memory_budget": 1e5} if method == "feedback" else {}
        agent = MinMaxAgent(4, world.claims(), method=method, **options).fit(world.batch())
        starts = world.system.states(50)
        upper = agent.upper_bound(starts)
        for actions in world.system.sequences(4):
            returns = world.returns(starts, lambda t, x, u=actions: np.full(len(x), u[t]), 4)
            assert (returns <= upper + 1e-9).all()
        finite += np.isfinite(upper).sum()
    assert 50 < finite < 350


def test_a_feedback_ceiling_uses_the_constants_only_around_the_batch():
    states, actions = np.tile(np.linspace(-1, 1, 51), 2)[:, None], np.repeat([-1, 1], 51)
    batch = Batch(states, actions, states[:, 0] ** 2, states + 0.4 * actions[:, None])
    short, long = (MinMaxAgent(T, Lipschitz(1, 2), method="feedback").fit(batch) for T in (3, 20))
    assert short.upper_bound([0.0]) == pytest.approx(0.4**2 + 0.8**2)
    assert long.upper_bound([0.0]) == np.inf


def test_an_endless_cgrl_bound_needs_a_box_that_cannot_be_left():
    for side, proved in ((0.4, False), (1.0, True)):
        world = Walled(2, side, RANGE[0])
        agent = MinMaxAgent(None, world.claims(), method="cgrl", gamma=0.8).fit(world.batch())
        plan = agent.plan(starts := world.system.states(20) * 0.3)
        assert np.isfinite(plan.lower).all() == proved
        assert (plan.lower <= played(world, agent, starts, 150) + 1e-9).all()
    assert MinMaxAgent(None, world.claims()).method == "feedback"


@pytest.mark.parametrize("start", [0.5, 0.52, 0.57])
def test_the_default_plan_keeps_off_an_edge_that_pays(start):
    states, actions = np.random.default_rng(0).random((3000, 1)), np.tile([-1, 0, 1], 1000)
    batch = Batch(states, actions, states[:, 0], states + 0.1 * actions[:, None])
    plan = MinMaxAgent(15, Lipschitz(1, 1, holds_in=(0, 1))).fit(batch).plan([start])
    assert plan.lost is None
    assert plan.lower > 12.3


def test_rows_keep_their_numbers_and_a_wide_box_changes_nothing(tmp_path):
    world = Walled(1, 0.7, 50.0)
    batch, start = world.batch(), [0.1, 0.1]
    MinMaxAgent(2, world.claims()).fit(batch).save(tmp_path / "agent.npz")
    rows = load_agent(tmp_path / "agent.npz").plan(start).transitions
    assert np.abs(batch.observations[rows[0]] - start).max() < 0.3
    with pytest.raises(ValueError, match="contradict dynamics"):
        MinMaxAgent(2, world.system.lipschitz()).fit(batch)
    clean = world.system.batch(200)
    wide, free = (world.system.lipschitz(holds_in=box) for box in ((-99, 99), None))
    found = [bound_return(clean, start, [0, 1, 1], claims) for claims in (wide, free)]
    assert (found[0].lower, found[0].upper) == (found[1].lower, found[1].upper)


def test_mistakes_are_named():
    batch = Batch([[0.0], [2.0]], ["a", "b"], [0, 0], [[0.0], [2.0]])
    with pytest.raises(ValueError, match="no state of the action 'b'"):
        MinMaxAgent(2, Lipschitz(1, 1, holds_in=(-1, 1))).fit(batch)
    with pytest.raises(ValueError, match="replan=True could steer out"):
        MinMaxAgent(2, Lipschitz(1, 1, holds_in=(-1, 1)), replan=True)
    with pytest.raises(ValueError, match="add reward to lipschitz"):
        MinMaxAgent(2, Lipschitz(1), method="cgrl").fit(batch)
