"""How good a policy is, from the batch alone."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import (
    as_states,
    check_choice,
    check_count,
    check_horizon,
    check_regressor,
)
from minmax_agent.arrays import Floats
from minmax_agent.claims.consistency import checked_premises
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.data.batch import Batch, check_batch
from minmax_agent.evaluation.offline.fitted_q import check_fitted_q, fitted_q_returns
from minmax_agent.evaluation.offline.monte_carlo import monte_carlo_returns
from minmax_agent.evaluation.offline.proofs import prove
from minmax_agent.evaluation.offline.results import Evaluation, PerStart, Ranking
from minmax_agent.evaluation.offline.simulation import Simulator
from minmax_agent.evaluation.offline.targets import FeedbackTarget, Target, own_horizon, target_of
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
) -> Evaluation:
    """Estimate a policy's mean return from `starts` and, given constants, prove bounds on it.

    Args:
        policy: a sequence of actions, a function from one observation to an action, or an object
            with Stable-Baselines3's `predict`.
        starts: one observation or a stack; by default the batch's episode starts, of which 1,000
            are drawn if there are more.
        horizon: by default a sequence's length or an agent's horizon; otherwise there is none.
        gamma: the discount; 1 with a horizon and 0.99 without.
        lipschitz: with it, `lower` and `upper` are proofs. For a feedback policy they, and the
            estimate, are about its table on cells, which is returned as `table`.
        method: "local-model" ("auto"), "monte-carlo" or "fqe".
        regressor: for "fqe", any scikit-learn regressor; 50 Extra-Trees by default.
    """
    return rank_offline(
        [policy],
        batch,
        starts,
        horizon=horizon,
        gamma=gamma,
        lipschitz=lipschitz,
        method=method,
        regressor=regressor,
        seed=seed,
    )[0]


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
) -> Ranking:
    """`evaluate_offline` for each policy, with one model, the same starts and the same draws.

    `policies` maps names to policies; those of a list are named by their places in it.
    """
    named = _named(policies)
    method, seed = _checked_method(method, regressor), check_count("seed", seed, least=0)
    check_batch(batch)
    if horizon is None:
        horizon = _shared_horizon(named.values(), batch)
    task = EvaluationTask(batch, _starts(starts, batch, seed), *check_horizon(horizon, gamma))
    if lipschitz is not None:
        checked_premises(batch, lipschitz)
    targets = {name: _target(policy, task, method) for name, policy in named.items()}
    simulator = Simulator(batch, seed)

    def evaluate(policy: Any, target: Target) -> Evaluation:
        lower, upper, table = prove(task, policy, target, lipschitz)
        target = target if table is None else FeedbackTarget(table, batch)
        returns, interval, supported, *straying = simulator.simulate(task, target)
        if method == "monte-carlo":
            returns = monte_carlo_returns(task, target)
        elif method == "fqe":
            returns = fitted_q_returns(task, target, regressor, seed)
        found = PerStart(task.starts, np.clip(returns, lower, upper), lower, upper, *straying)
        # The other estimators know no error of their own: the model's interval stretches to them.
        ends = np.clip([*interval, found.estimate.mean()], lower.mean(), upper.mean())
        interval = float(ends.min()), float(ends.max())
        return Evaluation(method, task.horizon, task.gamma, interval, supported, found, table)

    return Ranking({n: evaluate(named[n], targets[n]) for n in track(named, "Evaluating")})


def _named(policies: Any) -> dict[Any, Any]:
    named = {}
    if isinstance(policies, Iterable) and not isinstance(policies, str):
        named = dict(policies if isinstance(policies, Mapping) else enumerate(policies))
    if not named:
        raise ValueError(
            f"policies is {policies!r}; pass a list, or a mapping of names to policies."
        )
    return named


def _checked_method(method: str, regressor: Any) -> str:
    check_choice("method", method, ("auto", *METHODS))
    if regressor is not None and method != "fqe":
        raise ValueError(f'regressor means nothing to method={method!r}; use method="fqe".')
    check_regressor(regressor)
    return METHODS[0] if method == "auto" else method


def _shared_horizon(policies: Iterable[Any], batch: Batch) -> int | None:
    horizons = sorted({own for policy in policies if (own := own_horizon(policy, batch))})
    if len(horizons) > 1:
        raise ValueError(f"The policies have the horizons {horizons}; pass one horizon for all.")
    return horizons[0] if horizons else None


def _starts(starts: ArrayLike | None, batch: Batch, seed: int) -> Floats:
    if starts is not None:
        return as_states("starts", starts, batch.observation_shape)[0]
    if not batch.in_order:
        raise ValueError(
            "starts is None, but the batch's rows do not follow one another, so it does not show "
            "where episodes start; pass starts=, one observation or a stack."
        )
    rows = np.flatnonzero(batch.episode_starts)
    if len(rows) > MOST_DEFAULT_STARTS:
        rows = np.sort(np.random.default_rng(seed).choice(rows, MOST_DEFAULT_STARTS, replace=False))
    return batch.observations[rows].astype(np.float64)


def _target(policy: Any, task: EvaluationTask, method: str) -> Target:
    target = target_of(policy, task.batch, task.starts, task.horizon)
    if method == "fqe":
        check_fitted_q(task, target)
    return target
