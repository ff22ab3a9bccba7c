"""Choosing between a plan and the logging policy's own actions, on rows that neither has seen."""

import math

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.imitation import Imitation, imitate
from minmax_agent.models.legality import Legality, find_legality
from minmax_agent.planning.local_model.nodes import first_nodes
from minmax_agent.planning.local_model.policy import Policy, imitated
from minmax_agent.planning.local_model.rollouts import Scores, score_policies
from minmax_agent.planning.local_model.rounds import plan
from minmax_agent.planning.local_model.values import Objective, build_graph, solve

_FEWEST_TESTS = 500  # rows behind the cloning accuracy, from further folds if need be
_NEARLY_RANDOM = 0.1  # the cloning accuracy below which an imitation leaves the data as a plan does


def fit_policy(
    model: FittedModel, objective: Objective, seed: int, training: FittedModel | None = None
) -> Policy:
    """Both candidates learn from three folds, and are rolled out in a model of the fourth.

    The winner then learns from all four. A log of random actions has nothing to imitate.
    `training` is the model of the three folds, if it is at hand.
    """
    rng, legality = np.random.default_rng(seed), find_legality(model)
    if model.kind == "counts":  # every logged state is a node, and no distance counts
        graph = build_graph(model, first_nodes(model, rng), legality, rng)
        return Policy(solve(graph, objective, np.eye(1), tolerance=1e-7), legality)

    folds = model.folds(seed)
    imitation, accuracy = _tested_imitation(model, legality, folds, seed)
    if imitation is None:
        return Policy(plan(model, objective, legality, rng), legality).sharpened(model.ensemble)

    # Rules that rest on neither masks nor recurring states may be mere habits. They hold a plan
    # back, but an imitation knows the habits better.
    firm = legality if legality and len(legality.states) else None

    def logging(points: Floats, steps_left: Ints | None) -> Ints:
        chances = imitation.chances(points) * (firm.allowed(points) if firm else 1)
        actions: Ints = (chances / rng.exponential(size=chances.shape)).argmax(axis=1)
        return actions

    training = training or model.refit(folds != 0, seed)
    table = plan(training, objective, legality, rng)
    planned = Policy(table, legality).sharpened(training.ensemble)
    acts = [planned.act, Policy(table, firm, imitation).act, logging]
    scores = score_policies(model.refit(folds == 0, seed), objective, acts, rng, imitation)

    graph = build_graph(model, table.nodes, legality, rng)
    if plan_wins(scores, accuracy, objective):
        table = solve(graph, objective, table.metric, table)
        return Policy(table, legality).sharpened(model.ensemble)
    final = imitate(model, folds >= 0, seed)
    plays = imitated(final, firm, graph.arrivals)
    return Policy(solve(graph, objective, np.eye(len(table.metric)), table, plays), firm, final)


def plan_wins(scores: Scores, accuracy: float, objective: Objective) -> bool:
    """Whether the plan surely beats the imitation or the log, and is surely behind neither.

    `scores` holds those three, in the order plan, imitation, logging policy. The plan alone pays
    for the model's errors and for leaving the data. What it must prove is scaled by the cloning
    `accuracy`, since a nearly random log has little to lose; but never below the odds that the
    model loses track of the logging policy itself, as that of a small batch does.
    """
    forgiven = min(accuracy / _NEARLY_RANDOM, 1) * scores.risks[1:]
    others = scores.returns[1:] - objective.worst_reward * forgiven
    gains = scores.returns[0] - others - accuracy * (scores.errors[0] + scores.errors[1:])
    means, margins = gains.mean(axis=1), 2 * gains.std(axis=1) / math.sqrt(gains.shape[1])
    lost = min(scores.risks[2].mean(), 0.99)
    strictness = max(accuracy, lost / (1 - lost))
    return bool((means > 1e-9 - margins).all() and (means > 1e-9 + strictness * margins).any())


def _tested_imitation(
    model: FittedModel, legality: Legality | None, folds: Ints, seed: int
) -> tuple[Imitation | None, float]:
    """An imitation that has not seen fold 0, or none if chance foretells actions as well.

    Its accuracy runs from 0, by chance, to 1 if it foretells every held-out action.
    """
    allowed = model.batch.action_masks
    if allowed is None:
        allowed = np.ones((len(folds), model.action_count), dtype=bool)
        # Rules that mostly leave one action are the logging policy, and no limits on it.
        if (
            legality
            and np.median((ruled := legality.by_rules(model.logged.points)).sum(axis=1)) > 1
        ):
            allowed = ruled
    imitations, hits = [], np.zeros(len(folds), dtype=bool)
    for fold in range(folds.max() + 1):
        tests = folds == fold
        if tests.all() or not tests.any():
            return None, 0.0
        imitations.append(imitate(model, ~tests, seed))
        logits = np.where(
            allowed[tests], imitations[-1].logits(model.logged.points[tests]), -np.inf
        )
        hits[tests] = logits.argmax(axis=1) == model.logged.actions[tests]
        chances = 1 / allowed[folds <= fold].sum(axis=1)
        if len(chances) >= _FEWEST_TESTS:
            break
    excess = hits.sum() - chances.sum()
    if excess <= 3 * math.sqrt(chances @ (1 - chances)):
        return None, 0.0
    return imitations[0], float(excess / (1 - chances).sum())
