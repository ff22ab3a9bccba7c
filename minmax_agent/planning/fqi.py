"""Fitted Q iteration (Ernst, Geurts and Wehenkel, JMLR 2005), with one model per action:

Q_N(·, u) = the regression of r_k + γ·max_v Q_{N−1}(y_k, v) on x_k, over the transitions of u.

Regressors see states and values in standard units: scikit-learn's trees work in float32, and stop
splitting at fixed thresholds.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.models.nearest import NearestModel
from minmax_agent.models.rollout import closed_loop, forecast_actions
from minmax_agent.planning.forest import BYTES_PER_NODE, Forest, rebuild_regressor
from minmax_agent.planning.protocol import Problem, Valuing, stored
from minmax_agent.runtime.memory import require_memory
from minmax_agent.runtime.progress import track
from minmax_agent.runtime.threads import run_each

TREES = 50
_MOST_ITERATIONS = 100
_VALUE_STEP = 2.0**-32  # standard values are rounded to it, or rounding errors would choose splits


class QFunction(NamedTuple):
    """Q(x, u) = offset + unit · regressors[u]((x − centre) / spread)."""

    regressors: list[Any]
    state_units: Floats  # (2, d) centre and spread
    value_units: Floats  # (2,) offset and unit


class FittedQ(Valuing):
    """`stages[N − 1]` is Q_N. Without a horizon, only the last iteration is kept."""

    def __init__(self, problem: Problem, stages: list[QFunction]) -> None:
        self._batch, self._horizon, self._stages = problem.batch, problem.horizon, stages

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        batch, regressor = problem.batch, rebuild_regressor(problem.options["regressor"])
        iterations = problem.horizon or problem.options["iterations"]
        iterations = iterations or min(math.ceil(3 / (1 - problem.gamma)), _MOST_ITERATIONS)
        trees = TREES if regressor is None else getattr(regressor, "n_estimators", 1) or 1
        if regressor is None or getattr(regressor, "max_depth", 0) is None:  # fully grown trees
            nodes = 2 * len(batch) * trees / max(getattr(regressor, "min_samples_leaf", 1), 1)
            require_memory(
                nodes * (BYTES_PER_NODE * (problem.horizon or 1) + 100),
                f"FQI with {trees} trees on {len(batch):,} transitions",
                "use fewer trees, a shorter horizon or fewer transitions",
                "horizon",
            )
        masks = batch.next_action_masks
        allowed = np.ones((1, 1), dtype=bool) if masks is None else masks[~batch.terminated]
        allowed |= ~allowed.any(axis=1, keepdims=True)  # where no logged action is allowed

        def best(values: Floats) -> Floats:
            return np.asarray(values.max(axis=1, where=allowed, initial=-np.inf))

        fits = iterate_q(batch, problem.gamma, regressor, problem.seed, best)
        stages: list[QFunction] = []
        for _ in track(range(iterations), "Fitting FQI"):
            stages = [*stages, next(fits)] if problem.horizon else [next(fits)]
        return cls(problem, stages)

    def arrays(self) -> dict[str, Array]:
        arrays = {
            "state_units": self._stages[0].state_units,
            "value_units": np.array([stage.value_units for stage in self._stages]),
        }
        for number, stage in enumerate(self._stages):
            for action, model in enumerate(stage.regressors):
                if not isinstance(model, Forest):
                    raise ValueError(
                        f"regressor is a {type(model).__name__}, which only a pickle could save; "
                        "use ExtraTreesRegressor, RandomForestRegressor or a single tree."
                    )
                arrays |= {f"{number}.{action}.{k}": v for k, v in model._asdict().items()}
        return arrays

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        width, actions, count = problem.batch.width, len(problem.batch.labels), problem.horizon or 1
        states, values = _raw_units(width), _raw_units(count).T  # format 1's trees saw raw numbers
        if "state_units" in arrays or "value_units" in arrays:
            states = stored(arrays, "state_units", states.shape)
            values = stored(arrays, "value_units", values.shape)
        stages = [
            QFunction(
                [Forest.restore(arrays, f"{n}.{u}.", width) for u in range(actions)], states, own
            )
            for n, own in enumerate(values)
        ]
        return cls(problem, stages)

    def q_values(self, states: Floats, steps_left: Ints | None) -> Floats:
        if steps_left is None:
            return predict_q(self._stages[-1], states)
        values = np.empty((len(states), len(self._batch.labels)))
        for steps in set(steps_left.tolist()):
            rows = steps_left == steps
            values[rows] = predict_q(self._stages[steps - 1], states[rows])
        return values

    def estimate(self, states: Floats) -> Floats:
        best: Floats = predict_q(self._stages[-1], states).max(axis=1)
        return best

    def forecast(self, states: Floats, steps: int) -> Ints:
        """FQI has no model, so a forecast moves as the nearest transitions did."""
        return forecast_actions(self._model, closed_loop(self.act, self._horizon), states, steps)

    @cached_property
    def _model(self) -> NearestModel:
        spread = np.ptp(self._batch.observations.astype(np.float64), axis=0)
        return NearestModel(self._batch, np.where(spread > 0, spread, 1))


def iterate_q(
    batch: Batch, gamma: float, regressor: Any, seed: int, follow: Callable[[Floats], Floats]
) -> Iterator[QFunction]:
    """Yield Q_1, Q_2, ….

    `follow` turns Q at the next states of the transitions that go on, (k, m), into values (k,).
    """
    from sklearn.base import clone
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.pipeline import Pipeline

    regressor = ExtraTreesRegressor(TREES) if regressor is None else regressor
    states, goes_on = batch.observations.astype(np.float64), ~batch.terminated
    next_states = batch.next_observations[goes_on].astype(np.float64)
    rewards, rng = batch.rewards.astype(np.float64), np.random.default_rng(seed)
    # A pipeline makes its own features, such as the cosine of an angle, from the user's units.
    if isinstance(regressor, Pipeline):
        state_units = _raw_units(batch.width)
    else:
        state_units = np.array([_centre_and_spread(column) for column in states.T]).T
    states, unit = _standard(states, state_units), _centre_and_spread(rewards)[1]

    def fit(job: tuple[int, int]) -> Any:
        action, random_state = job
        model, rows = clone(regressor), batch.action_indices == action
        unseeded = [k for k, v in model.get_params().items() if "random_state" in k and v is None]
        model.set_params(**dict.fromkeys(unseeded, random_state)).fit(states[rows], standard[rows])
        return Forest.of(model) or model

    targets = rewards
    while True:
        offset = np.median(targets)
        standard = np.rint((targets - offset) / unit / _VALUE_STEP) * _VALUE_STEP
        seeds = rng.integers(2**31, size=len(batch.labels)).tolist()
        q = QFunction(run_each(fit, list(enumerate(seeds))), state_units, np.array([offset, unit]))
        yield q
        if len(next_states):
            targets = rewards.copy()
            targets[goes_on] += gamma * follow(predict_q(q, next_states))


def predict_q(q: QFunction, states: Floats) -> Floats:
    """(n, m) the value of each action at (n, d) states."""
    points, (offset, unit) = _standard(states, q.state_units), q.value_units
    values = np.array([model.predict(points) for model in q.regressors], dtype=np.float64)
    return np.asarray(offset + unit * values.T)


def _centre_and_spread(values: Floats) -> tuple[float, float]:
    """The median, and the median distance of the other values from it, which no outlier moves."""
    centre = float(np.median(values))
    distances = np.abs(values[values != centre] - centre)
    return centre, float(np.median(distances)) if len(distances) else abs(centre) or 1.0


def _raw_units(count: int) -> Floats:
    return np.array([np.zeros(count), np.ones(count)])


def _standard(states: Floats, units: Floats) -> Floats:
    """In these units, and within the range of float32."""
    with np.errstate(over="ignore"):
        return np.asarray(((states - units[0]) / units[1]).clip(-3e38, 3e38))
