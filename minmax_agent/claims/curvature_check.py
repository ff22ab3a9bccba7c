"""The check of `curvature` and `reward_curvature` against the data.

A contradiction is a point around which the rows leave no value or slope possible, with all errors
paid, so true claims never fail. Such a test costs linear programs over the rows. In a large batch
it runs where a fitted polynomial bends beyond the claim or misses a row, and at a few other rows.
"""

from typing import Any, NamedTuple

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.curvature import Samples
from minmax_agent.claims.declared import Claims
from minmax_agent.claims.polynomial import fit_polynomial
from minmax_agent.claims.premises import Premises
from minmax_agent.claims.smooth import SmoothSystem
from minmax_agent.claims.step import TOLERATED
from minmax_agent.data.grouping import evenly, sample
from minmax_agent.errors import OptionError

_FEW = 100  # rows of one action, up to which every one is tested
_TESTED = 8  # rows tested for each of the three reasons
_FITTED = 600  # rows of the polynomial
_SCREENED = 2_000  # rows at which its second derivatives are compared with the claim
_NEIGHBOURS = 4_096  # rows offered to a test in a batch of many times as many

# What a contradiction blames: by whether it is in the reward, and needs claims on slopes to show.
_CLAIMS = {
    (False, False): ["curvature"],
    (True, False): ["reward_curvature"],
    (False, True): ["slopes", "dynamics"],
    (True, True): ["reward"],
}


class _Function(NamedTuple):
    """One coordinate of the next state or, if `output` is d, the reward, on one set of samples."""

    premises: Premises
    samples: Samples
    rows: Ints  # in `premises.batch`
    output: int

    def on(self, rows: Ints | slice, slopes: bool = True) -> Samples:
        noise = np.append(self.premises.step_with(TOLERATED).noise, 0.0)[self.output]
        return self.samples.part(self.output, rows, slopes, noise)

    def refuted(self, rows: Ints, point: Floats, slopes: bool) -> bool:
        return bool(len(rows) and self.on(rows, slopes).enclose(point[None]).refuted.any())

    def check(self) -> None:
        own, lipschitz = self.on(slice(None)), self.premises.lipschitz
        points, many = own.inputs, len(own.inputs) > 6 * _NEIGHBOURS
        if len(points) > _FEW and not lipschitz.check_all_pairs:
            points = points[_rows_to_test(own)]
            self.premises.checked_all_pairs = False
        neighbours = _NEIGHBOURS if many and not lipschitz.check_all_pairs else None
        for point in points[own.enclose(points, neighbours).refuted[:, 0]][:1]:
            raise self._contradiction(own, point, own.support(point, neighbours))

    def _contradiction(self, own: Samples, point: Floats, rows: Ints) -> OptionError:
        """Name as few rows as show it, and the claim that they contradict."""
        slopes = not self.refuted(rows, point, slopes=False) and self.refuted(rows, point, True)
        for row in rows:
            if self.refuted(rows[rows != row], point, slopes):
                rows = rows[rows != row]
        of_reward = self.output == self.premises.batch.width
        names = _CLAIMS[of_reward, slopes]
        names = [name for name in names if name in self.premises.lipschitz.claims()]
        by_row = {name: f"{name}[{self.output}]" for name in ("curvature", "slopes")}
        claim, found = " or ".join(by_row.get(name, name) for name in names), ""
        if not slopes:
            # The entry whose excess adds most to the remainders of these rows.
            bends, spans = _screen(own, rows)[1].max(axis=0), np.ptp(own.inputs[rows], axis=0)
            excess = (bends - own.curvature[0]) * spans * spans[:, None]
            j, k = sorted(np.unravel_index(excess.argmax(), excess.shape))
            if excess[j, k] > 0:
                claim += f"[{j}][{k}]={self.samples.curvature[self.output, j, k]:.6g}"
                found = f", and suggest about {bends[j, k]:.3g}"
        error = "reward_error" if of_reward else "state_error"
        *others, last = self.premises.rows[self.rows[rows]].tolist()
        listed = f"Rows {', '.join(map(str, others))} and {last}" if others else f"Row {last}"
        outcome = "reward" if of_reward else f"coordinate {self.output} of the next state"
        return OptionError(
            f"The data contradict {claim}. {listed}, tested around the inputs "
            f"[{', '.join(f'{value:.4g}' for value in point)}], fit no {outcome} that keeps to "
            f"it{found}. Raise it, or declare a {error} if the log is noisy; "
            "Lipschitz.estimate proposes both.",
            *names,
            error,
        )


def check_curvature(premises: Premises) -> None:
    """Refuse curvature that the rows contradict, alone or together with the claims on slopes."""
    claims, batch = premises.lipschitz, premises.batch
    functions = [*range(batch.width * bool(claims.curvature))]
    functions += [batch.width] * bool(claims.reward_curvature)
    if not functions:
        return
    shape = np.shape(claims.reward_curvature or claims.curvature or ())[-2:]
    blank: dict[str, Any] = {
        "curvature": np.zeros((batch.width, *shape)),
        "reward_curvature": np.zeros(shape),
    }
    system = SmoothSystem(batch, Claims(**blank | claims.claims()))
    for samples, rows in zip(system.samples, system.rows, strict=True):
        if samples is not None:
            for output in functions:
                _Function(premises, samples, rows, output).check()


def _screen(samples: Samples, rows: Ints) -> tuple[Floats, Floats]:
    """A polynomial's residuals at all rows, and the sizes of its second derivatives at `rows`."""
    inputs, values = samples.inputs, samples.outputs[:, 0]
    fitted = sample(np.arange(len(values)), _FITTED)
    fit = fit_polynomial(inputs, values, fitted, 1e-13 * np.abs(values).max())
    return values - fit.values(inputs), np.abs(fit.derivatives(inputs[rows])[1])


def _rows_to_test(samples: Samples) -> Ints:
    rows = np.arange(len(samples.inputs))
    screened, spans = sample(rows, _SCREENED), np.ptp(samples.inputs, axis=0)
    residuals, bends = _screen(samples, screened)
    excess = ((bends - samples.curvature[0]) * spans * spans[:, None]).max(axis=(1, 2))
    # Spread over the worst twentieth, since the very worst lie at the edge, with rows on one side.
    bent = evenly(screened[np.argsort(-excess)[: len(screened) // 20]], _TESTED)
    missed = np.argpartition(-np.abs(residuals), _TESTED)[:_TESTED]
    return np.concatenate([missed, bent, evenly(rows, _TESTED)])
