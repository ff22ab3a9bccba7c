"""The weighted doubly robust estimate (Thomas and Brunskill, ICML 2016), over logged episodes.

With w_t an episode's product of π(u|x)/μ(u|x) up to step t, divided by that of all episodes,

    estimate = mean V_0(x_0) + Σ_t Σ_episodes w_t·(γ^t·r_t + V_{t+1}(y_t) − Q_t(x_t, u_t)).

V_t and Q_t are discounted to step 0, and come from the model of the half that lacks the episode.
"""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import sample
from minmax_agent.evaluation.offline.logging_policy import rows_left
from minmax_agent.evaluation.offline.simulation import Simulator
from minmax_agent.evaluation.offline.targets import FeedbackTarget
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.protocol import Model

_MOST_STEPS = 20_000  # logged ones, in each half
_ROLLOUTS = 128  # whose returns to go make V
_NEIGHBOURS = 8
_DRAWS = 4  # of the model, behind each Q
_SAMPLES = 16  # of a policy that draws its actions and gives no probabilities


class DoublyRobust(NamedTuple):
    """A second opinion on the return from the log's own starts. No proof."""

    estimate: float
    effective_sample_size: float  # (Σw)²/Σw² of whole episodes; near 0, it only repeats the model
    episodes: int

    def __str__(self) -> str:
        return f"{self.estimate:.4g} (ESS {self.effective_sample_size:,.0f} of {self.episodes:,})"


def applies(batch: Batch) -> bool:
    """It needs the chances of finitely many actions, and flagged episodes."""
    flagged = (batch.terminated | batch.truncated).any() and batch.in_order
    return batch.action_probabilities is not None and not batch.continuous and bool(flagged)


def doubly_robust(simulator: Simulator, targets: list[FeedbackTarget]) -> DoublyRobust | None:
    """`targets` go with the two halves' models, and so meet the other half's episodes."""
    task, firsts = simulator.task, np.flatnonzero(simulator.task.batch.episode_starts)
    most = int(_MOST_STEPS / min(len(task.batch) / len(firsts), task.steps)) + 1
    parts = [
        (target, half.model, sample(own, most))
        for target, half in zip(targets, simulator.models.halves, strict=True)
        if len(own := firsts[~half.rows[firsts]])
    ]
    walks = [_terms(simulator, *part) for part in parts]
    estimate = float(np.concatenate([next(walk)[1] for walk in walks]).mean())
    over = [(np.ones(len(part[2])), np.zeros(len(part[2]))) for part in parts]
    weights = np.concatenate([ones for ones, _ in over])
    for terms in zip_longest(*walks):
        filled = (term or rest for term, rest in zip(terms, over, strict=True))
        ratios, errors = map(np.concatenate, zip(*filled, strict=True))
        weights *= ratios
        if not weights.any():
            return DoublyRobust(estimate, 0.0, len(weights))
        weights /= weights.sum()
        estimate += float(weights @ errors)
    return DoublyRobust(estimate, float(1 / (weights @ weights)), len(weights))


def _terms(
    simulator: Simulator, target: FeedbackTarget, model: Model, firsts: Ints
) -> Iterator[tuple[Floats, Floats]]:
    """Yield each episode's V_0, and then step by step its ratio π/μ and its error."""
    task, batch, count = simulator.task, simulator.task.batch, len(firsts)
    assert batch.action_probabilities is not None
    lengths = np.minimum(rows_left(batch)[firsts], task.steps)
    values = _Values(simulator, target, model, batch.observations[firsts].astype(np.float64))
    copies = _SAMPLES if target.samples and not target.gives_probabilities else 1
    playing = target.actor(np.arange(copies * count), task.seed)

    def chances_at(time: int, live: Ints, states: Floats) -> Floats:
        lanes = (count * np.arange(copies)[:, None] + live).ravel()
        played = playing(time, lanes, np.tile(states, (copies, 1))).reshape(copies, -1, 1)
        if playing.probabilities is not None:
            return playing.probabilities
        return np.asarray((played == np.arange(len(batch.labels))).mean(axis=0))

    live, ratios, errors = np.arange(count), np.ones(count), np.zeros(count)
    for time in range(task.steps):
        if not len(live):
            break
        rows = firsts[live] + time
        states = batch.observations[rows].astype(np.float64)
        chances = chances_at(time, live, states)
        q_values = np.zeros(chances.shape)
        q_values[chances > 0] = values.q(time, states, *chances.nonzero())
        errors[live] += (chances * q_values).sum(axis=1)  # this V completes the step before
        yield ratios, errors

        ratios, errors = np.ones(count), np.zeros(count)
        logged = np.arange(len(live)), batch.action_indices[rows]
        ratios[live] = chances[logged] / batch.action_probabilities[rows]
        errors[live] = task.weights[time] * batch.rewards[rows] - q_values[logged]
        last = lengths[live] == time + 1
        cut = last & ~batch.terminated[rows]
        errors[live[cut]] += values.at(time + 1, batch.next_observations[rows[cut]])
        live = live[~last & (ratios[live] > 0)]
    yield ratios, errors


class _Values:
    """V_t is the mean return to go of the nearest roll-outs at step t, and Q_t one step before."""

    def __init__(
        self, simulator: Simulator, target: FeedbackTarget, model: Model, starts: Floats
    ) -> None:
        self._task, self._model, self._units = simulator.task, model, simulator.models.fitted.units
        origins = np.arange(_ROLLOUTS) * len(starts) // _ROLLOUTS
        steps = [
            (step.rows, step.states, step.outcome.rewards, step.outcome.ends)
            for step in simulator.steps(target, model, origins, starts)
        ]
        self._visits: dict[int, tuple[Floats, Floats]] = {}
        to_go = np.zeros(_ROLLOUTS)
        for time, (rows, states, rewards, ends) in reversed(list(enumerate(steps))):
            to_go[rows] = self._task.weights[time] * rewards + (1 - ends) * to_go[rows]
            self._visits[time] = states, to_go[rows]

    def at(self, time: int, states: Floats) -> Floats:
        if time not in self._visits or not len(states):
            return np.zeros(len(states))
        visited, to_go = self._visits[time]
        tree = build_tree(self._units.points(visited))
        return np.asarray(to_go[nearest(tree, self._units.points(states), _NEIGHBOURS)[1]].mean(1))

    def q(self, time: int, states: Floats, rows: Ints, actions: Ints) -> Floats:
        draws = np.tile((np.arange(_DRAWS) + 0.5) / _DRAWS, len(rows))
        outcome = self._model.step(states[rows.repeat(_DRAWS)], actions.repeat(_DRAWS), draws)
        later = (1 - outcome.ends) * self.at(time + 1, outcome.next_states)
        values = self._task.weights[time] * outcome.rewards + later
        return np.asarray(values.reshape(-1, _DRAWS).mean(axis=1))
