"""Small networks as plain arrays. The same code runs on NumPy's arrays and on JAX's."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from minmax_agent.arrays import Array

Tensor: TypeAlias = Any  # an array of NumPy or of JAX
Activation: TypeAlias = Callable[[Tensor], Tensor]
# Each is (members, inputs + 1, outputs), with the biases as its last row.
Layers: TypeAlias = tuple[Array, ...]

_SHARPNESS = 16  # a power of 2, so that `with_plain_swish` is exact


def relu(signals: Tensor) -> Tensor:
    return signals * (signals > 0)


def swish(signals: Tensor) -> Tensor:
    """x·σ(x), a smooth rectifier."""
    half = 0.5 * signals
    return half + half * signals.__array_namespace__().tanh(half)


def sharp_swish(signals: Tensor) -> Tensor:
    """Nearly `relu`, for targets with kinks, such as a distance."""
    return swish(_SHARPNESS * signals) / _SHARPNESS


def with_plain_swish(layers: Layers) -> Layers:
    """Layers that give under `swish` what these give under `sharp_swish`."""
    scaled = [layer.copy() for layer in layers]
    for before, after in pairwise(scaled):
        before *= _SHARPNESS
        after[:, :-1] /= _SHARPNESS
    return tuple(scaled)


def forward(layers: Layers, inputs: Tensor, activation: Activation = swish) -> Tensor:
    """(members, n, outputs) from (n, inputs), or from each member's own (members, n, inputs)."""
    for depth, layer in enumerate(layers):
        inputs = (activation(inputs) if depth else inputs) @ layer[..., :-1, :] + layer[..., -1:, :]
    return inputs


def initial_layers(sizes: Sequence[int], members: int, rng: np.random.Generator) -> Layers:
    """Random float32 networks with `sizes` units from input to output, whose outputs start at 0."""
    layers = [
        rng.normal(size=(members, inputs + 1, outputs)) / np.sqrt(inputs + 1)
        for inputs, outputs in pairwise(sizes)
    ]
    layers[-1] *= 0
    return tuple(layer.astype(np.float32) for layer in layers)
