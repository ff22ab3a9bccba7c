"""All that proposes plans, in units in which the batch's inputs and rewards span about ±1."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.bounds.tubes.policy import AffinePolicy
from minmax_agent.claims.smooth import SmoothSystem
from minmax_agent.planning.protocol import stored
from minmax_agent.planning.tube.density import COMPONENTS, Density, fit_density
from minmax_agent.planning.tube.surrogate import CENTRES, Surrogate, fit_surrogate


class Scaling(NamedTuple):
    """An input z is (z − middle)/half here. The outputs are the next state, then the reward."""

    middle: Floats  # (p,)
    half: Floats  # (p,)
    output_middle: Floats  # (d + 1,)
    output_half: Floats  # (d + 1,)

    @classmethod
    def of(cls, system: SmoothSystem) -> "Scaling":
        sets = [np.column_stack([s.inputs, s.outputs[:, -1]]) for s in system.samples if s]
        if not sets:
            raise ValueError(
                "No row of the batch within holds_in has a next observation; log some that do."
            )
        rows, width = np.concatenate(sets), system.width
        low, high = rows.min(axis=0), rows.max(axis=0)
        low[width:-1], high[width:-1] = system.action_box
        middle, half = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)
        outputs = [*range(width), -1]
        return cls(middle[:-1], half[:-1], middle[outputs], half[outputs])

    def inward(self, points: Floats) -> Floats:
        """(..., d) states, or (..., p) inputs, from the user's units."""
        return (points - self.middle[: points.shape[-1]]) / self.half[: points.shape[-1]]

    def curvature(self, system: SmoothSystem) -> Floats:
        ratios = self.half * self.half[:, None] / self.output_half[:, None, None]
        return np.asarray(system.curvature * ratios)


class Sketch(NamedTuple):
    """A surrogate and a density for each set of the system's samples that has rows."""

    units: Scaling
    surrogates: dict[int, Surrogate]
    densities: dict[int, Density]

    @classmethod
    def fit(cls, system: SmoothSystem, seed: int) -> "Sketch":
        sketch, rng = cls(units := Scaling.of(system), {}, {}), np.random.default_rng(seed)
        for group, samples in enumerate(system.samples):
            if samples:
                inputs = units.inward(samples.inputs)
                outputs = (samples.outputs - units.output_middle) / units.output_half
                sketch.surrogates[group] = fit_surrogate(
                    inputs, outputs, units.curvature(system), rng
                )
                sketch.densities[group] = fit_density(inputs, rng)
        return sketch

    def estimate(
        self, system: SmoothSystem, policy: AffinePolicy, start: Floats, gamma: float
    ) -> float:
        """The return of `policy` on the surrogate, from a (d,) start in the user's units."""
        units, state, total = self.units, start, 0.0
        reach = units.middle[: system.width] + units.half[: system.width] * [[-1e4], [1e4]]
        for t in range(len(policy.actions)):
            choice, state = policy.act(t, state), np.clip(state, *np.clip(system.holds_in, *reach))
            group, point = (
                (0, np.append(state, choice)) if system.continuous else (int(choice), state)
            )
            outputs = self.surrogates[group].values(units.inward(point)[None])[0]
            outputs = outputs * units.output_half + units.output_middle
            state, total = outputs[:-1], total + gamma**t * outputs[-1]
            if (state != np.clip(state, *system.continues_in)).any():
                break
        return float(total)

    def arrays(self) -> dict[str, Array]:
        return {
            f"{name}.{group}": array
            for fits in (self.surrogates, self.densities)
            for group, fit in fits.items()
            for name, array in fit._asdict().items()
        }

    @classmethod
    def restore(cls, system: SmoothSystem, arrays: Mapping[str, Array]) -> "Sketch":
        sketch, (k, p, _) = cls(Scaling.of(system), {}, {}), system.curvature.shape
        shapes: tuple[tuple[int, ...], ...] = (k, p + 1, p + 1), (k, p), (p, CENTRES), (k, CENTRES)
        shapes += (COMPONENTS, p), (COMPONENTS, p, p), (COMPONENTS,)
        for group, samples in enumerate(system.samples):
            if samples:
                names = (f"{name}.{group}" for name in Surrogate._fields + Density._fields)
                parts = [stored(arrays, *pair) for pair in zip(names, shapes, strict=True)]
                sketch.surrogates[group] = Surrogate(*parts[:4])
                sketch.densities[group] = Density(*parts[4:])
        return sketch
