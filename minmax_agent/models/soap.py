"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each layer's gradients. It loads JAX.

A controller needs small differences of correlated inputs, such as a position less its target.
Plain Adam learns those last, and in these bases they are coordinates of their own.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from minmax_agent.models.networks import Layers, Tensor

_MOMENTUM, _MEMORY = 0.9, 0.98
_OVERFLOW = 1e15  # its square is still a float32


class Moments(NamedTuple):
    """Of the gradients G of one layer, for each member."""

    bases: tuple[Tensor, Tensor]  # the eigenvectors of `products` when they were last `rotated`
    products: tuple[Tensor, Tensor]  # running means of G·Gᵀ and Gᵀ·G
    mean: Tensor  # in those bases
    square: Tensor


def initial_moments(layers: Layers) -> tuple[Moments, ...]:
    def moments(layer: Tensor) -> Moments:
        members, *sizes = layer.shape
        left, right = (np.tile(np.eye(n, dtype=np.float32), (members, 1, 1)) for n in sizes)
        return Moments((left, right), (0 * left, 0 * right), 0 * layer, 0 * layer)

    return tuple(map(moments, layers))


def descend(
    layers: Layers, gradients: Layers, moments: tuple[Moments, ...], rate: Tensor, decay: Tensor = 0
) -> tuple[Layers, tuple[Moments, ...]]:
    """One step, inside a compiled function."""

    def step(layer: Tensor, gradient: Tensor, old: Moments) -> tuple[Tensor, Moments]:
        # One overflow, as along an unstable roll-out, would spoil every later step.
        gradient = jnp.where(jnp.abs(gradient) < _OVERFLOW, gradient, 0)
        left, right = old.bases
        turned = left.mT @ gradient @ right
        mean = _MOMENTUM * old.mean + (1 - _MOMENTUM) * turned
        square = _MEMORY * old.square + (1 - _MEMORY) * turned**2
        products = (
            _MEMORY * old.products[0] + gradient @ gradient.mT,
            _MEMORY * old.products[1] + gradient.mT @ gradient,
        )
        change = left @ (mean / jnp.sqrt(square + 1e-16)) @ right.mT + decay * layer
        return layer - rate * change, Moments(old.bases, products, mean, square)

    stepped, updated = zip(*map(step, layers, gradients, moments), strict=True)
    return stepped, updated


def rotated(moments: tuple[Moments, ...]) -> tuple[Moments, ...]:
    """In the present eigenbases. Call it between compiled runs of a few dozen steps."""

    def rotate(old: Moments) -> Moments:
        left, right = (
            np.linalg.eigh(np.asarray(product, dtype=np.float64))[1].astype(np.float32)
            for product in old.products
        )
        into, back = left.mT @ np.asarray(old.bases[0]), np.asarray(old.bases[1]).mT @ right
        mean = into @ np.asarray(old.mean) @ back
        square = into**2 @ np.asarray(old.square) @ back**2
        return Moments((left, right), old.products, mean, square)

    return tuple(map(rotate, moments))
