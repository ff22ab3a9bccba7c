"""How good a policy is, from the batch alone."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import check_choice, check_count, check_horizon, check_regressor
from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.data.batch import Batch, check_batch
from minmax_agent.errors import OptionError
from minmax_agent.evaluation.offline.evaluator import Evaluator
from minmax_agent.evaluation.offline.ranking import Ranking
from minmax_agent.evaluation.offline.results import Evaluation
from minmax_agent.evaluation.offline.targets import own_discount, own_horizon
from minmax_agent.evaluation.offline.task import EvaluationTask
from minmax_agent.runtime.progress import track

METHODS = ("local-model", "monte-carlo", "fqe")
MOST_DEFAULT_STARTS = 1_000


def evaluate_offline(
    policy: Any,
    batch: Batch,
    starts: ArrayLike | None = None,
    *,
    horizon: int | None = None,
    gamma: float | None = None,
    lipschitz: Lipschitz | None = None,
    method: str = "auto",
    regressor: Any = None,
    seed: int = 0,
    deterministic: bool | None = None,
    cross_fit: bool = True,
) -> Evaluation:
    """Estimate a policy's mean return from `starts` and, given constants, prove bounds on it.

    Args:
        policy: a sequence of actions, a function from one observation to an action or to
            probabilities, or an object with the `predict` of Stable-Baselines3 or d3rlpy.
        starts: one observation or a stack; by default the batch's episode starts, of which 1,000
            are drawn if there are more.
        horizon: by default a sequence's length or an agent's horizon; otherwise there is none.
        gamma: by default an agent's own discount; otherwise 1 with a horizon and 0.99 without.
        lipschitz: with it, `lower` and `upper` are proofs about this very policy. One that holds
            no proof also gets a `table` on cells, with proofs of its own.
        method: "local-model" ("auto"), "monte-carlo" or "fqe".
        regressor: for "fqe", any scikit-learn regressor; 50 Extra-Trees by default.
        deterministic: False scores a policy as it samples, and True its likeliest actions. By
            default probabilities are sampled, and `predict` is asked for deterministic actions.
        cross_fit: whether to fit an agent of this batch again on its halves, to remove the
            optimism of scoring it on what it learnt from.
    """
    task = _task([policy], batch, starts, horizon, gamma, seed)
    method = _checked_method(method, regressor, batch)
    evaluator = Evaluator(task, lipschitz, method, regressor, _flag(deterministic), cross_fit)
    return evaluator.evaluate(policy, evaluator.target(policy))[0]


def rank_offline(
    policies: Mapping[Any, Any] | Iterable[Any],
    batch: Batch,
    starts: ArrayLike | None = None,
    *,
    horizon: int | None = None,
    gamma: float | None = None,
    lipschitz: Lipschitz | None = None,
    method: str = "auto",
    regressor: Any = None,
    seed: int = 0,
    deterministic: bool | None = None,
    cross_fit: bool = True,
) -> Ranking:
    """`evaluate_offline` for each policy, with one model, the same starts and the same draws.

    `policies` maps names to policies; those of a list are named by their places in it.
    """
    named = _named(policies)
    task = _task(list(named.values()), batch, starts, horizon, gamma, seed)
    method = _checked_method(method, regressor, batch)
    evaluator = Evaluator(task, lipschitz, method, regressor, _flag(deterministic), cross_fit)
    targets = {name: evaluator.target(policy) for name, policy in named.items()}
    found = {n: evaluator.evaluate(named[n], targets[n]) for n in track(named, "Evaluating")}
    return Ranking(found, evaluator.logging_policy())


def _named(policies: Any) -> dict[Any, Any]:
    named = {}
    if isinstance(policies, Iterable) and not isinstance(policies, str):
        named = dict(policies if isinstance(policies, Mapping) else enumerate(policies))
    if not named:
        raise ValueError(
            f"policies is {policies!r}; pass a list, or a mapping of names to policies."
        )
    return named


def _checked_method(method: str, regressor: Any, batch: Batch) -> str:
    check_choice("method", method, ("auto", *METHODS))
    if regressor is not None and method != "fqe":
        raise ValueError(f'regressor means nothing to method={method!r}; use method="fqe".')
    check_regressor(regressor)
    if batch.continuous and method in METHODS[1:]:
        raise OptionError(
            f"method={method!r} needs finitely many actions; leave it out, for the default.",
            "method",
        )
    return METHODS[0] if method == "auto" else method


def _flag(deterministic: Any) -> bool | None:
    return None if deterministic is None else bool(deterministic)


def _task(
    policies: list[Any], batch: Batch, starts: Any, horizon: Any, gamma: Any, seed: int
) -> EvaluationTask:
    check_batch(batch)
    seed = check_count("seed", seed, least=0)
    if horizon is None:
        horizon = _shared("horizon", [own_horizon(policy, batch) for policy in policies])
    if gamma is None:
        gamma = _shared("gamma", [own_discount(policy, horizon) for policy in policies])
    states, rows = _starts(starts, batch, seed)
    return EvaluationTask(batch, states, *check_horizon(horizon, gamma), seed, rows)


def _shared(name: str, own: list[Any]) -> Any:
    values = sorted(set(own) - {None})
    if len(values) > 1:
        raise OptionError(f"The policies have the {name}s {values}; pass one {name} for all.", name)
    return values[0] if values else None


def _starts(starts: Any, batch: Batch, seed: int) -> tuple[Floats, Ints | None]:
    if starts is not None:
        return batch.to_states(starts, "starts")[0], None
    if not batch.in_order:
        raise OptionError(
            "starts is None, but the batch's rows do not follow one another, so it does not show "
            "where episodes start; pass starts=, one observation or a stack.",
            "starts",
        )
    rows = np.flatnonzero(batch.episode_starts)
    if len(rows) > MOST_DEFAULT_STARTS:
        rows = np.sort(np.random.default_rng(seed).choice(rows, MOST_DEFAULT_STARTS, replace=False))
    return batch.observations[rows].astype(np.float64), rows
