"""A probabilistic ensemble of networks for one step (after Chua et al., 2018). It proves nothing.

With x a point in standard units and u an action's features (one-hot, its effects, or a scaled
`Box` action), member k predicts

    move        = linear(x, u) + scale·net_k(x, u),   with Gaussian noise of its own spread
    reward, end = outcome_k(x, u, move)

The spread is randomness that no data would remove. Where the members differ, data are lacking.
Predictions run on NumPy's arrays and, differentiably, on JAX's; only `fit_ensemble` loads JAX.
"""

from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats
from minmax_agent.data.grouping import evenly
from minmax_agent.models.networks import (
    Layers,
    Tensor,
    forward,
    initial_layers,
    sharp_swish,
    swish,
    with_plain_swish,
)
from minmax_agent.models.units import Transitions
from minmax_agent.runtime.forks import fork_safe

_WILDEST = 30.0  # standard deviations, at which inputs and targets are clipped
_LOG_SPREADS = -5.0, 2.0  # the least and the most, in units of `scale`
_REWEIGHTINGS = 12
_SETTLED = 1e-3  # a change of weights at which they stop
_MOST_ROWS = 20_000  # for linear fits and quantiles


class Prediction(NamedTuple):
    """What each of k members expects of n steps."""

    arrivals: Tensor  # (k, n, d) the mean, if the episode goes on
    spreads: Tensor  # (k, n, d) the standard deviation of its noise
    rewards: Tensor  # (k, n) the mean, over ending and going on
    ends: Tensor  # (k, n) the chance that the episode terminates


class Regressor(NamedTuple):
    """c targets, as a linear fit plus networks for what it leaves."""

    linear: Array  # (inputs + 1, c)
    scales: Array  # (c,) of what it leaves
    gains: Array  # (c,) whether the networks help on held-out rows, and so are used
    layers: Layers  # whose outputs are c corrections, c spreads, and any further ones

    def predict(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each member's means, standard deviations and further outputs."""
        xp, count = inputs.__array_namespace__(), len(self.scales)
        outputs = forward(self.layers, inputs)
        means = inputs @ self.linear[:-1] + self.linear[-1]
        spreads = xp.exp(_log_spreads(outputs[..., count : 2 * count]))
        corrections = self.gains * self.scales * outputs[..., :count]
        return means + corrections, self.scales * spreads, outputs[..., 2 * count :]


class Ensemble(NamedTuple):
    """A tree of arrays, which can be an argument of a function that JAX compiles."""

    dynamics: Regressor
    outcomes: Regressor  # of the reward; its further output is the logit of an end
    can_end: Array  # () 0 if no logged episode terminated, else 1
    usual_disagreement: Array  # () that 99% of the logged steps stay below
    effects: Array | None = None  # (m, a) the features of finitely many actions, unless one-hot

    def predict(self, points: Tensor, features: Tensor) -> Prediction:
        """From (n, d) points and (n, a) features, or from each member's own (k, n, ·)."""
        arrivals, spreads = self.move(points, features)
        return Prediction(arrivals, spreads, *self.pay(points, features, arrivals))

    def move(self, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """The arrivals and spreads of a `Prediction`."""
        moves, spreads, _ = self.dynamics.predict(_inputs(points, features))
        return points + moves, spreads

    def pay(self, points: Tensor, features: Tensor, arrivals: Tensor) -> tuple[Tensor, Tensor]:
        """Its rewards and ends, given (n, d) or (k, n, d) expected arrivals."""
        xp, shape = points.__array_namespace__(), arrivals.shape[:-1]
        given = (xp.broadcast_to(part, (*shape, part.shape[-1])) for part in (points, features))
        rewards, _, logits = self.outcomes.predict(_inputs(*given, arrivals))
        return rewards[..., 0], self.can_end * (0.5 + 0.5 * xp.tanh(0.5 * logits[..., 0]))

    def first_members(self, count: int) -> "Ensemble":
        dynamics, outcomes = (
            part._replace(layers=tuple(layer[:count] for layer in part.layers))
            for part in (self.dynamics, self.outcomes)
        )
        return self._replace(dynamics=dynamics, outcomes=outcomes)

    def disagreement(self, prediction: Prediction) -> Tensor:
        """(n,) how far the members' arrivals from the same points differ. 1 is rare in the log."""
        xp = prediction.arrivals.__array_namespace__()
        variances = prediction.arrivals.var(axis=0) / self.dynamics.scales**2
        return xp.sqrt(variances.mean(axis=-1) + 1e-12) / self.usual_disagreement


class Recipe(NamedTuple):
    """The networks of a `Regressor`, and their training."""

    steps: int
    hidden: tuple[int, ...] = (64, 64)
    rate: float = 0.01
    rows: int = 128
    preconditioned: bool = False
    sharp: bool = False  # whether the targets may have kinks


@fork_safe
def fit_ensemble(
    transitions: Transitions,
    held_out: Flags,
    seed: int,
    *,
    members: int = 4,
    steps: int = 2000,
    recipes: tuple[Recipe, Recipe] | None = None,
) -> Ensemble:
    """Train on the rows that are not `held_out`; those decide when to stop.

    `held_out` is (n,), or each member's own (members, n), so that all rows are learnt from. The
    `actions` of the transitions are (n, a) features, of about unit size. `recipes`, of the
    dynamics and of the outcomes, replace the plain one of so many `steps`.
    """
    from minmax_agent.models.training import Schedule, train

    rng = np.random.default_rng(seed)
    recipes = recipes or (Recipe(steps), Recipe(steps))

    def regressor(
        recipe: Recipe, inputs: Array, targets: Array, tests: Flags, *ended: Flags
    ) -> Regressor:
        used = ~tests.all(axis=0) | tests.all()
        linear = _robust_linear(inputs[used], targets[used])
        left = targets - inputs @ linear[:-1] - linear[-1]
        scales = np.sqrt(np.mean(left**2, axis=0)) + 1e-6
        left, count = left / scales, len(scales)
        sizes = inputs.shape[1], *recipe.hidden, 2 * count + len(ended)
        layers = initial_layers(sizes, members, rng)
        schedule = Schedule(
            recipe.steps, recipe.rate, rows=recipe.rows, preconditioned=recipe.preconditioned
        )
        activation = sharp_swish if recipe.sharp else swish
        layers = train(layers, _loss, [inputs, left, *ended], tests, schedule, rng, activation)
        layers = with_plain_swish(layers) if recipe.sharp else layers
        gains = np.ones(count, dtype=bool)
        if tests.any():
            rows = evenly(np.flatnonzero(tests.any(axis=0)), _MOST_ROWS)
            outputs = forward(layers, inputs[rows])[..., :count]
            gains = _helps(outputs.mean(axis=0, where=tests[:, rows, None]), left[rows])
        return Regressor(linear.astype(np.float32), scales.astype(np.float32), gains, layers)

    points, features, rewards, arrivals, ended = transitions
    inputs, held_out = _inputs(points, features), np.broadcast_to(held_out, (members, len(points)))
    moves = np.where(ended[:, None], 0, arrivals - points).clip(-_WILDEST, _WILDEST)
    known = transitions.known
    dynamics = regressor(recipes[0], inputs[known], moves[known], held_out[:, known])

    # The expected arrival stands for the logged one, which is often missing after an end.
    parts = np.array_split(inputs, 1 + len(inputs) // _MOST_ROWS)
    expected = points + np.vstack([dynamics.predict(part)[0].mean(axis=0) for part in parts])
    inputs = _inputs(points, features, expected)
    outcomes = regressor(recipes[1], inputs, rewards[:, None], held_out, ended)

    ensemble = Ensemble(dynamics, outcomes, *np.array([ended.any(), 1], dtype=np.float32))
    rows = evenly(np.arange(len(points)), _MOST_ROWS)
    usual = np.quantile(ensemble.disagreement(ensemble.predict(points[rows], features[rows])), 0.99)
    return ensemble._replace(usual_disagreement=np.asarray(usual, dtype=np.float32))


def _inputs(*parts: Tensor) -> Tensor:
    xp = parts[0].__array_namespace__()
    return xp.clip(xp.concat(parts, axis=-1), -_WILDEST, _WILDEST).astype(xp.float32)


def _log_spreads(outputs: Tensor) -> Tensor:
    """Outputs squeezed into `_LOG_SPREADS`, with 0 staying near 0."""
    low, high = _LOG_SPREADS
    middle, half = (high + low) / 2, (high - low) / 2
    return middle + half * outputs.__array_namespace__().tanh((outputs - middle) / half)


def _loss(outputs: Tensor, targets: Tensor, ended: Tensor | None = None) -> Tensor:
    """A proper score of each Gaussian, error²/σ + σ, plus the cross-entropy of ends.

    The likelihood weighs errors by 1/σ², and so gives up on the rows that are hard to fit.
    """
    xp, count = outputs.__array_namespace__(), targets.shape[-1]
    spreads = xp.exp(_log_spreads(outputs[..., count : 2 * count]))
    losses = ((outputs[..., :count] - targets) ** 2 / spreads + spreads).mean(axis=-1)
    if ended is None:
        return losses
    return losses + 4 * (xp.logaddexp(0.0, outputs[..., -1]) - ended * outputs[..., -1])


def _robust_linear(inputs: Array, targets: Array) -> Floats:
    """(inputs + 1, c) Huber regression by reweighting, so that rare jumps do not tilt it."""
    rows = evenly(np.arange(len(inputs)), _MOST_ROWS)
    design = np.column_stack([inputs[rows], np.ones(len(rows))])
    products, ridge = design.T @ design, 1e-7 * np.eye(design.shape[1])
    columns = []
    for target in targets[rows].T:
        weights = np.ones(len(rows))
        for _ in range(_REWEIGHTINGS):
            light = weights < 1  # few rows, so their part is taken off the products of all
            lost = (design[light].T * (1 - weights[light])) @ design[light]
            matrix = products - lost + weights.sum() * ridge
            slopes = np.linalg.solve(matrix, (weights * target) @ design)
            errors = np.abs(target - design @ slopes)
            limit = 2 * np.quantile(errors, 0.9) + 1e-9
            before, weights = weights, limit / np.maximum(errors, limit)
            if np.abs(weights - before).max() < _SETTLED:
                break
        columns.append(slopes)
    return np.column_stack(columns)


def _helps(corrections: Floats, targets: Floats) -> Flags:
    """(c,) whether the corrections lower the squared error by more than its standard error."""
    gains = targets**2 - (targets - corrections) ** 2
    helps: Flags = gains.mean(axis=0) > gains.std(axis=0) / np.sqrt(len(gains))
    return helps
