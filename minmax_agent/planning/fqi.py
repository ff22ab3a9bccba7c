"""Fitted Q iteration (Ernst, Geurts and Wehenkel, JMLR 2005), with one model per action:

Q_N(·, u) = the regression of r_k + γ·max_v Q_{N−1}(y_k, v) on x_k, over the transitions of u.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.claims.premises import Premises
from minmax_agent.data.batch import Batch
from minmax_agent.planning.forest import BYTES_PER_NODE, Forest
from minmax_agent.planning.nearest import nearest_step
from minmax_agent.planning.protocol import Problem, Valuing
from minmax_agent.runtime.memory import require_memory
from minmax_agent.runtime.progress import track
from minmax_agent.runtime.threads import run_each

TREES = 50
_MOST_ITERATIONS = 100


class FittedQ(Valuing):
    """`models[N − 1][u]` is Q_N(·, u). Without a horizon, only the last iteration is kept."""

    def __init__(self, batch: Batch, models: list[list[Any]]) -> None:
        self._batch, self._models = batch, models

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        batch, regressor = problem.batch, problem.options["regressor"]
        iterations = problem.horizon or problem.options["iterations"]
        iterations = iterations or min(math.ceil(3 / (1 - problem.gamma)), _MOST_ITERATIONS)
        trees = TREES if regressor is None else getattr(regressor, "n_estimators", 1) or 1
        if regressor is None or getattr(regressor, "max_depth", 0) is None:  # fully grown trees
            nodes = 2 * len(batch) * trees / max(getattr(regressor, "min_samples_leaf", 1), 1)
            require_memory(
                nodes * (BYTES_PER_NODE * (problem.horizon or 1) + 100),
                f"FQI with {trees} trees on {len(batch):,} transitions",
                "pass a regressor with fewer trees, a shorter horizon or fewer transitions",
            )
        fits = iterate_q(batch, problem.gamma, regressor, problem.seed, lambda q: q.max(axis=1))
        models: list[list[Any]] = []
        for _ in track(range(iterations), "Fitting FQI"):
            models = [*models, next(fits)] if problem.horizon else [next(fits)]
        return cls(batch, models)

    def arrays(self) -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for stage, models in enumerate(self._models):
            for action, model in enumerate(models):
                if not isinstance(model, Forest):
                    raise ValueError(
                        f"regressor is a {type(model).__name__}, which only a pickle could save; "
                        "use ExtraTreesRegressor, RandomForestRegressor or a single tree."
                    )
                arrays |= {f"{stage}.{action}.{k}": v for k, v in model._asdict().items()}
        return arrays

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        batch = problem.batch
        models = [
            [Forest.restore(arrays, f"{stage}.{u}.", batch.width) for u in range(len(batch.labels))]
            for stage in range(problem.horizon or 1)
        ]
        return cls(batch, models)

    def q_values(self, states: Floats, steps_left: Ints | None) -> Floats:
        if steps_left is None:
            return predict_q(self._models[-1], states)
        values = np.empty((len(states), len(self._batch.labels)))
        for steps in set(steps_left.tolist()):
            rows = steps_left == steps
            values[rows] = predict_q(self._models[steps - 1], states[rows])
        return values

    def estimate(self, states: Floats) -> Floats:
        best: Floats = predict_q(self._models[-1], states).max(axis=1)
        return best

    def forecast(self, states: Floats, steps: int) -> Ints:
        """FQI has no model, so a forecast moves as the nearest transitions did."""
        actions, model = np.empty((len(states), steps), dtype=np.int64), self._model
        for step in range(steps):
            models = self._models[max(len(self._models) - 1 - step, 0)]
            actions[:, step] = predict_q(models, states).argmax(axis=1)
            states = nearest_step(model, model.scaled(states), actions[:, step])[0] * model.scale
        return actions

    @cached_property
    def _model(self) -> Premises:
        spread = np.ptp(self._batch.observations.astype(np.float64), axis=0)
        return Premises(self._batch, Lipschitz(1, 0, scale=np.where(spread > 0, spread, 1)))


def iterate_q(
    batch: Batch, gamma: float, regressor: Any, seed: int, follow: Callable[[Floats], Floats]
) -> Iterator[list[Any]]:
    """Yield the models of Q_1, Q_2, …, one per action.

    `follow` turns Q at the next states of the transitions that go on, (k, m), into values (k,).
    """
    from sklearn.base import clone
    from sklearn.ensemble import ExtraTreesRegressor

    regressor = ExtraTreesRegressor(TREES) if regressor is None else regressor
    states, goes_on = batch.observations.astype(np.float64), ~batch.terminated
    next_states = batch.next_observations[goes_on].astype(np.float64)
    rng = np.random.default_rng(seed)
    targets = batch.rewards.astype(np.float64)

    def fit(job: tuple[int, int]) -> Any:
        action, random_state = job
        model, rows = clone(regressor), batch.action_indices == action
        unseeded = [k for k, v in model.get_params().items() if "random_state" in k and v is None]
        model.set_params(**dict.fromkeys(unseeded, random_state)).fit(states[rows], targets[rows])
        return Forest.of(model) or model

    while True:
        models = run_each(
            fit, list(enumerate(rng.integers(2**31, size=len(batch.labels)).tolist()))
        )
        yield models
        if len(next_states):
            targets = batch.rewards.astype(np.float64)
            targets[goes_on] += gamma * follow(predict_q(models, next_states))


def predict_q(models: list[Any], states: Floats) -> Floats:
    """(n, m) values of each action's model."""
    return np.array([model.predict(states) for model in models], dtype=np.float64).T
