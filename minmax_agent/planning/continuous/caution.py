"""A step against the worst of the models, on NumPy's arrays or, differentiably, on JAX's.

A step's *risk* is the share of it that the log cannot vouch for, and that earns the floor:
risk = e/(1 + e), where e adds up the squared excess of

- the members' disagreement over what is usual in the log,
- the next state over the logged range, and
- the action's departure from the logging policy's. All members may agree on an effect that the
  log never showed.
"""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array
from minmax_agent.data.grouping import sample
from minmax_agent.models.constraints import Constraints, find_constraints
from minmax_agent.models.ensemble import Ensemble
from minmax_agent.models.networks import Tensor
from minmax_agent.models.protocol import Outcome
from minmax_agent.models.units import Transitions
from minmax_agent.planning.continuous.actor import Actor

_ROWS = 4096  # that set what is usual, and lend their errors to random steps
_USUAL = 0.99  # the quantile of the log up to which a step has no risk
# The weights of the three excesses. Greater ones keep closer to the log, and gain less on it.
_DISAGREEING, _OVERSHOOTING, _DEPARTING = 0.03, 0.1, 0.3
_HARMLESS = 0.1  # of a typical move: an error or a disagreement that carries no risk
_LARGEST_ERROR = 3  # predicted standard deviations; rarer errors belong to other states
_FARTHEST = 3  # standard deviations beyond the logged range, at which roll-outs are held


class CautiousModel(NamedTuple):
    """A `Model` in standard units, and a tree of arrays that JAX can take as an argument."""

    ensemble: Ensemble
    shares: Array  # (members,) of each in the prediction; all count in the disagreement
    constraints: Constraints
    behaviour: Actor
    errors: Array  # (_ROWS, d) of logged steps, over their predicted spreads
    corners: Array  # (2, d) of the logged points
    tolerances: Array  # (d,) the usual standard deviation among the members' arrivals
    radius: Array  # () how many of its typical errors an action may lie from the behaviour's
    typical_error: Array  # () of a step, in the median coordinate

    def step(self, states: Tensor, actions: Tensor, draws: Tensor | None = None) -> Outcome:
        return self.assess(states, actions, *self.move(states, actions, draws))

    def move(self, states: Tensor, actions: Tensor, draws: Tensor | None) -> tuple[Tensor, Tensor]:
        """The (n, d) next states, and the members' (k, n, d) expected ones."""
        xp = states.__array_namespace__()
        arrivals, spreads = self.ensemble.move(states, actions)
        reached = self._mixed(arrivals)
        if draws is not None:
            picks = (draws * _ROWS).astype(xp.int32) % _ROWS
            reached = reached + _constant(spreads.mean(axis=0)) * self.errors[picks]
        low, high = self.corners
        return xp.clip(
            self.constraints.project(reached), low - _FARTHEST, high + _FARTHEST
        ), arrivals

    def assess(self, states: Tensor, actions: Tensor, reached: Tensor, arrivals: Tensor) -> Outcome:
        """The outcome of a `move`. Apart from it, so that a whole roll-out is assessed at once."""
        xp, expected = states.__array_namespace__(), self._mixed(arrivals)
        rewards, ends = self.ensemble.pay(states, actions, expected)
        doubts, ends = xp.sqrt(rewards.var(axis=0) + 1e-8), self._mixed(ends)
        disagreement = xp.sqrt((arrivals.var(axis=0) / self.tolerances**2).mean(axis=-1) + 1e-8)
        beyond = expected - xp.clip(expected, *self.corners)
        departure = xp.log(_departures(self.behaviour, _constant(states), actions) / self.radius)
        excess = (
            _DISAGREEING * xp.maximum(disagreement - 1, 0) ** 2
            + _OVERSHOOTING * (1 - ends) * (beyond**2).sum(axis=-1)
            + _DEPARTING * xp.maximum(departure, 0) ** 2
        )
        return Outcome(reached, self._mixed(rewards), ends, excess / (1 + excess), doubts, doubts)

    def _mixed(self, each: Tensor) -> Tensor:
        return (each * self.shares.reshape(-1, *[1] * (each.ndim - 1))).sum(axis=0)


def cautious_model(ensemble: Ensemble, behaviour: Actor, logged: Transitions) -> CautiousModel:
    """With equal shares for all members. The `actions` are scaled to ±1."""
    rows = sample(np.flatnonzero(logged.known), _ROWS)
    points, actions, _, arrivals, _ = logged.take(np.resize(rows, _ROWS))
    each, spreads = ensemble.move(points, actions)
    errors, moves = arrivals - each.mean(axis=0), arrivals - points

    scales = ensemble.dynamics.scales
    usual = np.quantile(np.sqrt((each.var(axis=0) / scales**2).mean(axis=1)), _USUAL)
    tolerances = np.maximum(usual * scales, _HARMLESS * moves.std(axis=0)) + 1e-6

    behaviour, sizes = behaviour.first_member(), np.abs(errors).mean(axis=0)
    # The log shows what actions do, to about the model's error for each typical departure.
    error = np.median(sizes / (np.abs(moves).mean(axis=0) + 1e-9))
    departure = np.quantile(_departures(behaviour, points, actions), _USUAL)
    radius = max(1.25 * departure, _HARMLESS / (error + 1e-6))

    reached, members = np.vstack([logged.points, logged.arrivals]), len(each)
    errors = (errors / spreads.mean(axis=0)).clip(-_LARGEST_ERROR, _LARGEST_ERROR)
    corners = reached.min(axis=0), reached.max(axis=0)
    parts = errors, corners, tolerances, radius, np.median(sizes)
    return CautiousModel(
        ensemble,
        np.full(members, 1 / members, dtype=np.float32),
        find_constraints(logged.points),
        behaviour,
        *(np.array(part, dtype=np.float32) for part in parts),
    )


def _departures(behaviour: Actor, points: Tensor, actions: Tensor) -> Tensor:
    usual, errors = behaviour.predict(points, 0 * points[:, 0])
    return ((((actions - usual) / errors) ** 2).mean(axis=-1) + 1e-6) ** 0.5


def _constant(values: Tensor) -> Tensor:
    """The same values, through which no gradient flows."""
    if isinstance(values, np.ndarray):
        return values
    from jax.lax import stop_gradient

    return stop_gradient(values)
