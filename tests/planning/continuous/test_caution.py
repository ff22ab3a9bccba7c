"""Hand-made ensembles and actors, so that nothing is trained."""

import numpy as np
import pytest

from minmax_agent import Batch
from minmax_agent.models.ensemble import Ensemble, Regressor
from minmax_agent.models.units import Units
from minmax_agent.planning.continuous.actor import Actor
from minmax_agent.planning.continuous.caution import cautious_model
from minmax_agent.planning.continuous.iteration import best_actions
from minmax_agent.planning.continuous.judging import sure_gains
from minmax_agent.planning.continuous.model import BoxModel
from minmax_agent.planning.local_model.values import Objective


def constant(action, error=0.5):
    layer = np.zeros((1, 3, 2))
    layer[0, -1] = np.arctanh([action, 2 * error - 1])
    return Actor((layer,))


def linear(slopes, biases, further=0):
    """Five members, each of which adds its own bias."""
    layer = np.zeros((5, len(slopes) + 1, 2 + further))
    layer[:, -1, 0] = biases
    return Regressor(np.append(slopes, 0)[:, None], np.ones(1), np.ones(1), (layer,))


def gain(action, *, spread=1.0, payoff=1.0, biases=0.0, error=0.5):
    """Of a constant action, where the state is noise and the teachers think that actions pay 1."""
    rng = np.random.default_rng(0)
    states, actions = rng.normal(size=(2001, 1)), spread * rng.uniform(-1, 1, (2000, 1))
    actions[:2, 0] = -1, 1
    batch = Batch(states[:-1], actions, actions[:, 0], states[1:], None, np.arange(2000) % 20 == 19)
    ensemble = Ensemble(linear([-1, 0], 0), linear([0, payoff, 0], biases, 1), 0.0, 1.0)
    model = BoxModel(batch, Units(np.arange(1), np.zeros(1), np.ones(1), 1.0), ensemble)
    imitation, objective = constant(0, error), Objective(20, 1.0, -1.0, -1.0)
    judges = cautious_model(ensemble, imitation, model.scaled)
    return sure_gains(model, judges, objective, imitation, [constant(action)], rng)[0]


def test_a_gain_that_the_log_shows_is_believed():
    assert gain(0.8) == pytest.approx(16, abs=1.5)
    assert gain(-0.8) < -15


def test_actions_that_the_log_hardly_tried_gain_nothing():
    assert gain(0.8, spread=0.02, error=0.01) < 0


def test_judges_that_miss_the_logged_return_are_not_believed():
    assert gain(0.8, biases=1.0) < 0


def test_value_iteration_walks_to_a_distant_reward_unless_time_is_short():
    rng = np.random.default_rng(0)
    states, actions = rng.uniform(-2, 2, (2, 1000, 1)) * [[[1]], [[0.5]]]
    batch = Batch(states, actions, np.zeros(1000), states + 0.2 * actions)
    # The reward is max(x − 1.5, 0), which is flat almost everywhere, less a little for the action.
    hidden, last = np.zeros((5, 4, 1)), np.zeros((5, 2, 3))
    hidden[:, [0, 3], 0], last[:, 0, 0] = (100, -150), 0.01
    outcomes = linear([0, -0.01, 0], 0, 1)._replace(layers=(hidden, last))
    ensemble = Ensemble(linear([0, 0.2], 0), outcomes, 0.0, 1.0)
    logged = Units(np.arange(1), np.zeros(1), np.ones(1), 1.0).transitions(batch)
    model = cautious_model(ensemble, constant(0), logged)
    nodes, best, left = best_actions(model, logged.points, Objective(40, 1.0, -1.0, 0.0), rng)
    far = np.abs(nodes[:, 0] + 0.5) < 0.5
    assert (best[far & (left > 25)] == 1).all()
    assert (best[far & (left < 4)] == -1).all()
