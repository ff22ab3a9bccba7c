"""A batch and its claims of curvature, as evidence about one step. All is in the user's units."""

import numpy as np

from minmax_agent.arguments import FLOAT32
from minmax_agent.arrays import Array, Floats
from minmax_agent.claims.curvature import UNKNOWN, Enclosure, Samples, symmetric
from minmax_agent.claims.declared import Claims
from minmax_agent.data.batch import Batch

_NEIGHBOURS = 1_024  # rows offered to an enclosure: more cost time, and are seldom chosen


class SmoothSystem:
    """The d + 1 functions (next state, reward) of p inputs: the state, then a `Box` action.

    `factor` multiplies every claimed derivative. `precision` is the relative rounding of
    observations at run time; that of float32 is always allowed for.

    Attributes:
        curvature: (d + 1, p, p).
        samples: the rows inside `holds_in`: one set, or one per label. None where there are none.
        rows: the place of each set's rows in the batch.
        holds_in, continues_in: (2, d) corners, infinite where nothing is claimed.
        action_box: (2, p − d).
        disturbance: (d + 1,) bounds on what is added to each function at run time.
        action_error: (p − d,) how far casting to the action space can move an action.
    """

    def __init__(
        self, batch: Batch, claims: Claims, factor: float = 1.0, precision: float = 0.0
    ) -> None:
        self.precision = max(precision, FLOAT32)
        self.claims, self.continuous, self.width = claims, batch.continuous, batch.width
        bends = np.concatenate([np.array(claims.curvature), [np.array(claims.reward_curvature)]])
        self.curvature = factor * symmetric(bends)
        self.holds_in = self._box(claims.holds_in)
        self.continues_in = self._box(claims.continues_in)
        self.action_box, self.action_error = _action_limits(batch)

        outputs = np.column_stack([batch.next_observations, batch.rewards]).astype(np.float64)
        inputs = batch.observations.astype(np.float64)
        sizes = np.nanmax(np.abs(outputs), axis=0, initial=0.0)
        sizes[:-1] = np.maximum(sizes[:-1], np.abs(inputs).max(axis=0))
        declared = np.full(self.width, claims.scale or 1.0) * claims.state_error
        declared = np.append(declared, claims.reward_error)
        self.disturbance = declared + np.repeat(batch.precision, (self.width, 1)) * sizes
        logged = self.disturbance + np.append(batch.rounding.states, batch.rounding.rewards)
        input_error = self._sensor_error = logged[:-1]

        low, high = self.holds_in[0] + input_error, self.holds_in[1] - input_error
        usable = ((low <= inputs) & (inputs <= high)).all(axis=1) & ~np.isnan(outputs).any(axis=1)
        if self.continuous:
            groups, inputs = [usable], np.column_stack([inputs, batch.actions])
            input_error = np.append(input_error, self.action_error + batch.rounding.actions)
        else:
            groups = [usable & (batch.action_indices == a) for a in range(len(batch.labels))]
        # A logged outcome may carry a disturbance as well as the error of its measurement.
        rest = self.curvature, input_error, logged + declared, self._slopes(factor)
        self.rows = [np.flatnonzero(rows) for rows in groups]
        self._sharpened: dict[int, Samples] = {}  # made on first use
        self.samples = [
            Samples(inputs[rows], outputs[rows], *rest) if rows.any() else None for rows in groups
        ]

    @property
    def allowed(self) -> Floats:
        """(2, d) the box in which the claims hold and episodes go on."""
        return np.clip(self.continues_in, *self.holds_in)

    def observation_error(self, sizes: Floats) -> Floats:
        """(d,) how far an observation can be from a state this large."""
        error: Floats = self._sensor_error + self.precision * (sizes + self._sensor_error)
        return error

    def enclose(self, states: Floats, choices: Array) -> Enclosure:
        """Enclose a step from (q, d) states of `holds_in`, with (q, k) actions or (q,) indices."""
        shape = len(states), *self.curvature.shape[:2]
        values, slopes = np.zeros(shape[:2]), np.zeros(shape)
        found = Enclosure(values, slopes, values + UNKNOWN, slopes + UNKNOWN, values > 0)
        points = np.column_stack([states, choices]) if self.continuous else states
        groups = np.zeros(len(states), dtype=np.int64) if self.continuous else choices
        for group in set(groups.tolist()):
            if (samples := self.samples[group]) is not None:
                # A search of the tree repays its cost only where it spares most rows.
                neighbours = _NEIGHBOURS if len(samples.inputs) > 10 * _NEIGHBOURS else None
                if group not in self._sharpened:
                    self._sharpened[group] = samples.with_shared_slopes(neighbours)
                parts = self._sharpened[group].enclose(points[groups == group], neighbours)
                for whole, part in zip(found, parts, strict=True):
                    whole[groups == group] = part
        return found

    def _box(self, corners: object) -> Floats:
        given = np.array(corners or [[-np.inf], [np.inf]], dtype=np.float64)
        return np.array(np.broadcast_to(given, (2, self.width)))

    def _slopes(self, factor: float) -> tuple[Floats, Floats]:
        """The tightest that the other claims say of each slope, as (centre, radius)."""
        claims, d, shape = self.claims, self.width, self.curvature.shape[:2]
        centre, radius = np.zeros(shape), np.full(shape, np.inf)
        scale = np.full(d, claims.scale or 1.0)
        if claims.dynamics is not None:
            radius[:-1, :d] = claims.dynamics * scale[:, None] / scale
        if claims.reward is not None:
            radius[-1, :d] = claims.reward / scale
        if claims.slopes is not None:
            centre[:-1, :d] = np.eye(d) * (np.array(claims.slopes) <= radius[:-1, :d])
            radius[:-1, :d] = np.minimum(claims.slopes, radius[:-1, :d])
        return centre, factor * radius


def _action_limits(batch: Batch) -> tuple[Floats, Floats]:
    if not batch.continuous:
        return np.zeros((2, 0)), np.zeros(0)
    box = np.array(batch.action_bounds)
    dtype = np.dtype(getattr(batch.action_space, "dtype", float))
    if dtype.kind != "f":
        return box, np.ones(box.shape[1])
    return box, max(FLOAT32, float(np.finfo(dtype).eps)) * np.abs(box).max(axis=0)
