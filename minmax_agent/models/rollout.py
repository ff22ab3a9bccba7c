"""Playing a policy in a one-step model.

The chance that an episode ends weighs the rest of its roll-out down, which has less variance than
drawing the end. A return that is longer than its roll-out follows the tail rule of `step_weights`.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.claims.horizon import discounted_steps
from minmax_agent.models.protocol import Model, Outcome
from minmax_agent.runtime.progress import track

# Both take the step, the rows of the starts whose roll-outs still run, and those rows' states.
Actor: TypeAlias = Callable[[int, Ints, Floats], Array]  # gives their actions
Advance: TypeAlias = Callable[[int, Ints, Floats, Array], Outcome]  # also takes their actions

_ENDED = 1e-4  # the chance of still running below which a roll-out stops


class Step(NamedTuple):
    """One step of the k roll-outs that still run."""

    time: int
    rows: Ints  # (k,) of the starts
    states: Floats  # (k, d)
    actions: Array
    outcome: Outcome
    alive: Floats  # (k,) the chance that the episode lasts until this step


def roll_out(advance: Advance, actor: Actor, starts: Floats, steps: int) -> Iterator[Step]:
    """Yield up to `steps` steps from (n, d) starts."""
    rows, states, alive = np.arange(len(starts)), starts, np.ones(len(starts))
    for time in track(range(steps), "Rolling out"):
        actions = actor(time, rows, states)
        outcome = advance(time, rows, states, actions)
        yield Step(time, rows, states, actions, outcome, alive)
        alive = alive * (1 - outcome.ends)
        going = alive > _ENDED
        rows, states, alive = rows[going], outcome.next_states[going], alive[going]
        if not len(rows):
            return


def in_model(model: Model, draws: Floats | None = None) -> Advance:
    """Step in `model`. Start i takes column i of the (steps, c) `draws`, cyclically."""
    return lambda time, rows, states, actions: model.step(
        states, actions, None if draws is None else draws[time, rows % draws.shape[1]]
    )


def closed_loop(act: Callable[[Floats, Ints | None], Array], horizon: int | None) -> Actor:
    """Play a function of the states and the steps left."""
    return lambda time, rows, states: act(
        states, None if horizon is None else np.full(len(rows), horizon - time)
    )


def open_loop(actions: Array) -> Actor:
    """Play one row of (n, T) actions from each start."""
    return lambda time, rows, states: actions[rows, time]


def rollout_length(horizon: int | None, gamma: float, negligible: float, most: int) -> int:
    """The steps, up to `most`, until the horizon or until the discount is `negligible`."""
    fading = math.ceil(math.log(negligible, gamma)) if 0 < gamma < 1 else most if gamma else 1
    return min(horizon or most, fading, most)


def step_weights(horizon: int | None, gamma: float, steps: int) -> Floats:
    """(steps,) the weight of each reward in the return: γ^t, and a share of the tail.

    The tail rule: the steps after the roll-out earn the mean reward of its second half.
    """
    weights = np.asarray(float(gamma) ** np.arange(steps), dtype=np.float64)
    tail = discounted_steps(horizon, gamma) - discounted_steps(steps, gamma)
    weights[steps // 2 :] += tail / (steps - steps // 2)
    return weights


def estimate_returns(advance: Advance, actor: Actor, starts: Floats, weights: Floats) -> Floats:
    """(n,) returns under the `weights` of `step_weights`."""
    returns = np.zeros(len(starts))
    for step in roll_out(advance, actor, starts, len(weights)):
        returns[step.rows] += weights[step.time] * step.alive * step.outcome.rewards
    return returns


def forecast_actions(model: Model, actor: Actor, starts: Floats, steps: int) -> Array:
    """(n, steps) actions, or (n, steps, k). After an episode's end its last action repeats."""
    played: list[Array] = []
    for step in roll_out(in_model(model), actor, starts, steps):
        played.append((played[-1] if played else step.actions).copy())
        played[-1][step.rows] = step.actions
    return np.stack(played + played[-1:] * (steps - len(played)), axis=1)
