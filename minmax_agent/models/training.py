"""Supervised training of networks. It loads JAX, so import it only where a fit needs one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax

from minmax_agent.arrays import Array, Flags
from minmax_agent.models import soap
from minmax_agent.models.networks import Activation, Layers, Tensor, forward, swish
from minmax_agent.runtime.progress import track

# From (members, n, outputs) and the rows' targets to (members, n).
Loss: TypeAlias = Callable[..., Tensor]

_CHUNK = 100  # steps in one compiled call, between which Ctrl-C and progress get through
_HELD_OUT = 2000  # rows scored after each chunk; fewer are repeated, so that shapes stay the same


class Schedule(NamedTuple):
    """AdamW or SOAP, with a rate that falls linearly to 0."""

    steps: int
    rate: float = 0.01
    decay: float = 0.01
    sparsity: float = 0.0  # a group-lasso penalty on each input's weights
    rows: int = 128  # in each member's minibatch
    patience: float = 0.3  # the share of the steps without a held-out gain that ends the training
    preconditioned: bool = False  # SOAP, which gains digits on targets with little noise


def train(
    layers: Layers,
    loss: Loss,
    columns: Sequence[Array],
    held_out: Flags,
    schedule: Schedule,
    rng: np.random.Generator,
    activation: Activation = swish,
) -> Layers:
    """Minimise `loss(outputs, *columns[1:])`, where `columns[0]` holds the inputs.

    Each member draws its own minibatches, and is returned as it was when it did best on the rows
    that are `held_out`, or at the end if there are none. Those are (n,), or each member's own
    (members, n). Compiled code is reused for the same `loss` and widths, whatever n is.
    """
    columns = [np.asarray(column, dtype=np.float32) for column in columns]
    chunks, members = -(-schedule.steps // _CHUNK), len(layers[0])
    held_out = np.broadcast_to(held_out, (members, len(columns[0])))
    lessons = [np.flatnonzero(~own | own.all()) for own in held_out]
    tests = [np.resize(rng.permutation(np.flatnonzero(own)), _HELD_OUT) for own in held_out]
    exam, untested = [column[np.array(tests)] for column in columns], ~held_out.any(axis=1)
    rates = np.linspace(schedule.rate, 0, chunks * _CHUNK, endpoint=False, dtype=np.float32)
    best, least, last_gain = layers, np.full(members, np.inf), 0
    state = layers, (soap.initial_moments if schedule.preconditioned else _start)(layers)
    for chunk in track(range(chunks), "Training"):
        rows = np.stack([rng.choice(own, (_CHUNK, schedule.rows)) for own in lessons], axis=1)
        steps = rates[chunk * _CHUNK :][:_CHUNK], [column.take(rows, axis=0) for column in columns]
        state = _descend(loss, activation, state, steps, schedule.decay, schedule.sparsity)
        layers = tuple(np.array(layer) for layer in state[0])
        if schedule.preconditioned:
            state = layers, soap.rotated(state[1])
        losses = np.asarray(_score(loss, activation, layers, *exam))
        gains = (losses < least) | untested
        best = tuple(
            np.where(gains[:, None, None], new, old) for new, old in zip(layers, best, strict=True)
        )
        least, last_gain = np.fmin(least, losses), chunk if gains.any() else last_gain
        if chunk - last_gain > schedule.patience * chunks:
            break
    return best


@jax.jit
def _start(layers: Layers) -> Any:
    return optax.adamw(0.0).init(layers)


@partial(jax.jit, static_argnums=(0, 1))
def _score(
    loss: Loss, activation: Activation, layers: Layers, inputs: Tensor, *targets: Tensor
) -> Tensor:
    return loss(forward(layers, inputs, activation), *targets).mean(axis=1)


@partial(jax.jit, static_argnums=(0, 1))
def _descend(
    loss: Loss, activation: Activation, state: Any, steps: Any, decay: float, sparsity: float
) -> Any:
    def objective(layers: Layers, *minibatch: Tensor) -> Tensor:
        lengths = jnp.sqrt(jnp.square(layers[0][:, :-1]).sum(axis=2) + 1e-8)
        return _score(loss, activation, layers, *minibatch).sum() + sparsity * lengths.sum()

    def step(state: Any, given: Any) -> tuple[Any, None]:
        (layers, moments), (rate, minibatch) = state, given
        gradients = jax.grad(objective)(layers, *minibatch)
        if isinstance(moments[0], soap.Moments):
            return soap.descend(layers, gradients, moments, rate, decay), None
        updates, moments = optax.adamw(rate, b2=0.99, weight_decay=decay).update(
            gradients, moments, layers
        )
        return (optax.apply_updates(layers, updates), moments), None

    return jax.lax.scan(step, state, steps)[0]
