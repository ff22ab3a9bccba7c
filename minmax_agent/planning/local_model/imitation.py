"""The logging policy's likeliest action, learnt by a small network.

Neighbours' votes blur the edges between actions, and a blurred controller can crash. Two layers of
rectifiers, fitted to the cross-entropy by Adam, keep the edges sharp.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints

_UNITS = 32
_STEPS = 1500, 10_000  # least and most
_STEPS_PER_SLOPE = 150  # of the edges between pairs of actions
_ROWS = 128
_RATE = 0.02
_DECAY = 0.02
_MOST_HELD_OUT = 500
_WILDEST = 100  # standard deviations


class Imitation(NamedTuple):
    """Each layer's weights, with its biases as one more row."""

    layers: tuple[Array, ...]

    def chances(self, points: Array) -> Floats:
        """(n, m) how likely the logging policy is to play each action."""
        return _softmax(_forward(self.layers, points)[-1])

    def act(self, points: Array) -> Ints:
        actions: Ints = _forward(self.layers, points)[-1].argmax(axis=1)
        return actions


def layer_shapes(width: int, action_count: int) -> list[tuple[int, int]]:
    sizes = width, _UNITS, _UNITS, action_count
    return [(inputs + 1, outputs) for inputs, outputs in pairwise(sizes)]


def imitate(
    points: Floats, actions: Ints, action_count: int, rng: np.random.Generator
) -> tuple[Imitation, float]:
    """The imitation, and its cloning accuracy on held-out rows.

    The accuracy is 0 where it does no better than chance, and 1 where it is always right, or
    where the rows are too few to tell.
    """
    held_out = min(len(points) // 10, _MOST_HELD_OUT)
    tests, training = np.split(rng.permutation(len(points)), [held_out])
    imitation = _train(points[training], actions[training], action_count, rng)
    misses = (imitation.act(points[tests]) != actions[tests]).sum() / (held_out + 1)
    return imitation, float(max(1 - misses * action_count / max(action_count - 1, 1), 0))


def _train(points: Floats, actions: Ints, action_count: int, rng: np.random.Generator) -> Imitation:
    shapes = layer_shapes(points.shape[1], action_count)
    cuts = np.cumsum([rows * columns for rows, columns in shapes])
    weights, gradient, mean, square = np.zeros((4, cuts[-1]), dtype=np.float32)
    layers, gradients = (
        tuple(
            part.reshape(shape) for part, shape in zip(np.split(flat, cuts), shapes, strict=False)
        )
        for flat in (weights, gradient)
    )
    for layer in layers[:-1]:
        layer[:-1] = rng.normal(size=layer[:-1].shape) / np.sqrt(len(layer) - 1)

    inputs, ones = (
        points.clip(-_WILDEST, _WILDEST).astype(np.float32),
        np.ones(_ROWS, dtype=np.float32),
    )
    targets = np.eye(action_count, dtype=np.float32)
    slopes = math.comb(action_count, 2) * points.shape[1]
    steps = min(int(np.clip(_STEPS_PER_SLOPE * slopes, *_STEPS)), 100 + len(points))
    for step, rows in enumerate(rng.integers(len(points), size=(steps, _ROWS))):
        signals = _forward(layers, inputs[rows])
        errors = _softmax(signals[-1]) - targets[actions[rows]]
        for depth in reversed(range(len(layers))):
            gradients[depth][:-1], gradients[depth][-1] = signals[depth].T @ errors, ones @ errors
            if depth:
                errors = (errors @ layers[depth][:-1].T) * (signals[depth] > 0)
        gradient += 1e-12  # the moments of an idle unit would turn subnormal, which is slow
        mean += 0.1 * (gradient - mean)
        square += max(0.01, 1 / (step + 1)) * (gradient * gradient - square)
        weights -= _RATE * (1 - step / steps) * (mean / (np.sqrt(square) + 1e-6) + _DECAY * weights)
    return Imitation(tuple(layer.astype(np.float64) for layer in layers))


def _forward(layers: tuple[Array, ...], inputs: Array) -> list[Array]:
    """Each layer's input, and last the logits."""
    signals = [inputs]
    for depth, layer in enumerate(layers, 1):
        output = signals[-1] @ layer[:-1] + layer[-1]
        signals.append(output if depth == len(layers) else np.maximum(output, 0))
    return signals


def _softmax(logits: Array) -> Array:
    odds = np.exp(logits.T - np.ascontiguousarray(logits.T).max(axis=0), order="C")
    chances: Array = (odds / odds.sum(axis=0)).T
    return chances
