"""Finding columns that only count up, such as the distance covered, and that nothing needs.

Such a column goes with everything else in the log, so networks lean on it. A better policy then
takes it past its logged range, where they know nothing.
"""

import numpy as np

from minmax_agent.arrays import Flags, Floats
from minmax_agent.data.grouping import sample
from minmax_agent.models.ensemble import Recipe, fit_ensemble
from minmax_agent.models.units import Transitions
from minmax_agent.planning.continuous.actor import fit_actor

_ONE_WAY = 0.8  # the mean move over the mean size of a move
_MOST_TESTS = 3
_FEWEST_ROWS, _MOST_ROWS = 100, 4000  # held out
_PROBE = Recipe(800, preconditioned=True)
_HARMLESS = 0.07  # a rise in the error, as a share of the target's mean absolute deviation


def needed_columns(logged: Transitions, held_out: Flags, seed: int) -> Flags:
    """(d,) all but the one-way columns without which `held_out` rows are predicted as well."""
    moves = logged.arrivals - logged.points
    one_way = np.flatnonzero(np.abs(moves.sum(axis=0)) > _ONE_WAY * np.abs(moves).sum(axis=0))
    kept = np.ones(moves.shape[1], dtype=bool)
    if not 0 < len(one_way) < len(kept) or held_out.sum() < _FEWEST_ROWS:
        return kept
    allowed = _errors(logged, held_out, seed) + _HARMLESS
    for column in one_way[:_MOST_TESTS]:
        kept[column] = False
        blind = logged._replace(points=logged.points * kept, arrivals=logged.arrivals * kept)
        kept[column] = (_errors(blind, held_out, seed) > allowed).any()
    return kept


def _errors(logged: Transitions, held_out: Flags, seed: int) -> Floats:
    """Of small networks, in each coordinate's move, the reward, the end and each action."""
    ensemble = fit_ensemble(logged, held_out, seed, members=1, recipes=(_PROBE, _PROBE))
    actor = fit_actor(logged.points, logged.actions, held_out[None], 64, _PROBE.steps, seed)
    points, actions, rewards, arrivals, ended = logged.take(
        sample(np.flatnonzero(held_out), _MOST_ROWS)
    )
    guess = ensemble.predict(points, actions)
    moves = (guess.arrivals[0] - points) * ~ended[:, None]
    guesses = np.column_stack([moves, guess.rewards[0], guess.ends[0], actor.act(points, None)])
    truths = np.column_stack([arrivals - points, rewards, ended, actions])
    deviations = np.abs(truths - truths.mean(axis=0)).mean(axis=0)
    errors: Floats = np.abs(guesses - truths).mean(axis=0) / np.where(
        deviations, deviations, np.inf
    )
    return errors
