"""The network that plays, and fitting one to given actions. Actions are scaled to ±1."""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.models.networks import Layers, Tensor, forward, initial_layers, relu
from minmax_agent.runtime.forks import fork_safe

_WILDEST = 30.0  # standard deviations, at which inputs are clipped
_FINEST = 0.003  # errors below it count quadratically


class Actor(NamedTuple):
    """Networks from a point and a *clock*, 1/(steps left) or 0, to k actions and their k errors."""

    layers: Layers

    def predict(self, points: Tensor, clocks: Tensor) -> tuple[Tensor, Tensor]:
        """(n, k) the members' mean action, and the typical error of a fitted one."""
        return _read(forward(self.layers, inputs_of(points, clocks), relu).mean(axis=0))

    def act(self, points: Floats, steps_left: Ints | None) -> Floats:
        actions: Floats = self.predict(points, clocks_of(steps_left, len(points)))[0]
        return actions

    def first_member(self) -> "Actor":
        return Actor(tuple(layer[:1] for layer in self.layers))


def clocks_of(steps_left: Ints | None, count: int) -> Floats:
    return np.zeros(count) if steps_left is None else 1 / steps_left


def inputs_of(points: Tensor, clocks: Tensor) -> Tensor:
    xp = points.__array_namespace__()
    inputs = xp.concat([points, clocks[..., None]], axis=-1)
    return xp.minimum(xp.maximum(inputs, -_WILDEST), _WILDEST).astype(xp.float32)


@fork_safe
def fit_actor(
    points: Floats,
    actions: Floats,
    held_out: Flags,
    units: int,
    steps: int,
    seed: int,
    *,
    steps_left: Ints | None = None,
    weights: Floats | None = None,
) -> Actor:
    """The weighted median action at each point. Member k holds out row k of `held_out`.

    Clipping and stray random actions bias a mean, and the mean of two habits may be neither.
    """
    from minmax_agent.models.training import Schedule, train

    rng, inputs = np.random.default_rng(seed), inputs_of(points, clocks_of(steps_left, len(points)))
    layers = initial_layers(
        (inputs.shape[1], units, units, 2 * actions.shape[1]), len(held_out), rng
    )
    columns = [inputs, actions, np.ones(len(points)) if weights is None else weights]
    schedule = Schedule(steps, decay=0.05, preconditioned=True)
    layers = train(layers, _loss, columns, held_out, schedule, rng, relu)
    if steps_left is None:  # the clock's weights have learnt nothing
        layers[0][:, -2] = 0
    return Actor(layers)


def _read(outputs: Tensor) -> tuple[Tensor, Tensor]:
    xp, count = outputs.__array_namespace__(), outputs.shape[-1] // 2
    squashed = xp.tanh(outputs)
    return squashed[..., :count], _FINEST + 0.5 * (1 + squashed[..., count:])


def _loss(outputs: Tensor, actions: Tensor, weights: Tensor) -> Tensor:
    """The absolute error, plus the squared error of its own prediction."""
    from jax.lax import stop_gradient

    played, expected = _read(outputs)
    errors = ((played - actions) ** 2 + _FINEST**2) ** 0.5
    return weights * (errors + 0.3 * (expected - stop_gradient(errors)) ** 2).mean(axis=-1)
