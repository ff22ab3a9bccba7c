"""Behaviour cloning: the logging policy's likeliest action, from the simplest model that fits.

The logging policy is taken to be ε-greedy, p(u | x) = (1 − ε)·softmax(f(x))_u + ε/m, so that its
random actions do not blur the edges between the others. f is linear, unless that fails a test
of fit; then it is the mean of a few networks.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data.grouping import evenly
from minmax_agent.models.effects import action_features
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.folds import FOLDS, episode_folds
from minmax_agent.models.networks import Layers, Tensor, forward, initial_layers, relu
from minmax_agent.models.terms import affordable_rows, critical_square, make_terms, standardised
from minmax_agent.runtime.forks import fork_safe

_WILDEST = 100  # standard deviations
_MOST_ROWS = 10_000  # of a linear fit
_FEW_ROWS = 1000  # below which the weights of needless columns fit the random actions
_MOST_SELECTED = 4  # columns; each costs a fit for every other
_FAINTEST = 1e-3  # the variance below which a direction is not stretched further
_RIDGE = 1e-3  # only keeps the weights finite where the actions can be told apart exactly
_NEGLIGIBLE = 0.005  # a mean squared error of chances that calls for no better model
_TRIALS = 2000
_FEWEST_ROWS = 200  # to train networks on
_STEPS = 6000, 10_000  # the fewest and the most
_UNITS = 32
_CHUNK = 512


class Imitation(NamedTuple):
    layers: Layers
    epsilon: float = 0.0

    def logits(self, points: Floats) -> Floats:
        starts = range(0, max(len(points), 1), _CHUNK)
        parts = [forward(self.layers, points[start : start + _CHUNK], relu) for start in starts]
        return np.concatenate([part.mean(axis=0) for part in parts])

    def chances(self, points: Floats) -> Floats:
        """(n, m) how likely the logging policy is to play each action."""
        chances: Floats = _chances(self.logits(points), self.epsilon)
        return chances


def imitate(model: FittedModel, rows: Flags, seed: int) -> Imitation:
    """Learn the actions of some `rows` of the model's transitions."""
    points, actions, *_ = model.logged.take(rows)
    folds = episode_folds(model.episode_starts[rows], FOLDS, np.random.default_rng(seed))
    points, choices = points.clip(-_WILDEST, _WILDEST), action_features(actions, model.action_count)
    imitation = (_sparse if len(points) < _FEW_ROWS else _linear)(points, choices)
    if len(points) >= _FEWEST_ROWS and _misfits(imitation, points, choices):
        return _networks(points, choices, folds, seed)
    return imitation


def _chances(logits: Tensor, epsilon: Tensor) -> Tensor:
    odds = logits.__array_namespace__().exp(logits - logits.max(axis=-1, keepdims=True))
    return (1 - epsilon) * odds / odds.sum(axis=-1, keepdims=True) + epsilon / logits.shape[-1]


def _linear(points: Floats, choices: Array) -> Imitation:
    """Maximise the likelihood over the weights and ε."""
    rows, count = evenly(np.arange(len(points)), _MOST_ROWS), choices.shape[1]
    design, chosen = np.vstack([points[rows].T, np.ones(len(rows))]), choices[rows].argmax(axis=1)
    # A controller holds the very direction that it reads nearly still, so whiten the inputs.
    strengths, axes = np.linalg.eigh(design @ design.T / len(rows))
    whitening = axes / np.sqrt(strengths + _FAINTEST)
    design, played = whitening.T @ design, (chosen, np.arange(len(rows)))

    def cost(guess: Floats) -> tuple[float, Floats]:
        weights, epsilon = guess[1:].reshape(count, -1), guess[0] / 100
        odds = weights @ design  # changed in place, as there may be hundreds of actions
        np.exp(np.subtract(odds, odds.max(axis=0), out=odds), out=odds)
        totals = odds.sum(axis=0)
        hits = odds[played] / totals
        likelihoods = (1 - epsilon) * hits + epsilon / count
        odds[played] -= totals
        slopes = odds @ (design * ((1 - epsilon) * hits / likelihoods / totals)).T
        of_epsilon = ((hits - 1 / count) / likelihoods).sum() / 100
        value = _RIDGE * (weights**2).sum() / 2 - np.log(likelihoods).sum()
        return value, np.append(of_epsilon, slopes + _RIDGE * weights)

    start = np.append(50, np.zeros(count * len(design)))  # ε is in percent, to suit the weights
    bounds = [(1e-4, 99)] + [(None, None)] * (len(start) - 1)
    best = minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": 100}).x
    return Imitation((whitening @ best[1:].reshape(1, count, -1).mT,), float(best[0] / 100))


def _sparse(points: Floats, choices: Array) -> Imitation:
    """The linear fit of all columns, or of those that forward selection takes, by least BIC."""
    count, width = points.shape

    def fitted(columns: list[int]) -> tuple[float, list[int], Imitation]:
        (weights,), epsilon = _linear(points[:, columns], choices)
        layer = np.zeros((1, width + 1, choices.shape[1]))
        layer[:, [*columns, width]] = weights
        imitation = Imitation((layer,), epsilon)
        loss = -np.log((imitation.chances(points) * choices).sum(axis=1)).sum()
        return 2 * loss + len(columns) * (choices.shape[1] - 1) * np.log(count), columns, imitation

    best = fitted([])
    while len(best[1]) < min(width - 1, _MOST_SELECTED):
        wider = min(fitted([*best[1], column]) for column in range(width) if column not in best[1])
        if wider[0] >= best[0]:
            break
        best = wider
    return min(best, fitted(list(range(width))))[2]


def _misfits(imitation: Imitation, points: Floats, choices: Array) -> bool:
    """Whether some bend or product of the coordinates goes with the imitation's errors."""
    rows = affordable_rows(len(points), points.shape[1], 0)
    errors = (choices[rows] - imitation.chances(points[rows])).astype(np.float32)
    terms = standardised(make_terms(points[rows], choices[rows, :0])[0])
    squares, variances = (terms @ errors) ** 2, (errors**2).mean(axis=0)
    return bool(
        (squares > critical_square(squares.size) * variances)[:, variances > _NEGLIGIBLE].any()
    )


@fork_safe
def _networks(points: Floats, choices: Array, folds: Ints, seed: int) -> Imitation:
    from minmax_agent.models.training import Schedule, train

    rng, (count, action_count) = np.random.default_rng(seed), choices.shape
    layers = initial_layers((points.shape[1], _UNITS, _UNITS, action_count + 1), FOLDS, rng)
    schedule = Schedule(int(np.clip(count, *_STEPS)), rate=0.02, decay=0.05, patience=1)
    held_out = folds == np.arange(FOLDS)[:, None]
    *hidden, last = train(layers, _loss, [points, choices], held_out, schedule, rng, relu)
    rows = evenly(np.arange(count), _TRIALS)
    epsilon = _epsilon(forward((*hidden, last), points[rows], relu)).mean()
    layers = tuple(layer.astype(np.float64) for layer in (*hidden, last[..., :-1]))
    return Imitation(layers, float(epsilon))


def _epsilon(outputs: Tensor) -> Tensor:
    """(members, 1, 1) from the mean of the last output, so that it is one for all states."""
    mean = outputs[..., -1:].mean(axis=-2, keepdims=True)
    return 0.5 + 0.4999 * outputs.__array_namespace__().tanh(mean - 1)


def _loss(outputs: Tensor, choices: Tensor) -> Tensor:
    chances = _chances(outputs[..., :-1], _epsilon(outputs))
    return -outputs.__array_namespace__().log((chances * choices).sum(axis=-1))
