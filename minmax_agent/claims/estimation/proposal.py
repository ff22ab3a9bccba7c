"""From what a log shows to claims that it does not contradict."""

import math
import re
from collections import Counter
from decimal import ROUND_CEILING, Context
from typing import Any, TypeVar

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.claims.consistency import checked_premises
from minmax_agent.claims.declared import Claims
from minmax_agent.claims.estimation.ends import find_box
from minmax_agent.claims.estimation.evidence import Evidence
from minmax_agent.claims.estimation.metric import best_scale, norms
from minmax_agent.claims.estimation.residuals import noise_source
from minmax_agent.data.batch import Batch
from minmax_agent.data.rounding import column_rounding
from minmax_agent.errors import OptionError

Kind = TypeVar("Kind", bound=Claims)

# The claims that a kink breaks, then those that only a jump does.
_OF_STATES = ("curvature",), ("dynamics", "slopes")
_OF_REWARDS = ("reward_curvature",), ("reward",)
_GAUSSIAN = (
    "The process has Gaussian noise. Its tails leave every box, so reward_range is claimed for all "
    "states, logged or not."
)
_RAISES = 3  # by a quarter each, of a claim that the rows contradict
_PAD = 1e-3  # of each half-range, around the logged states, so that all of them are evidence
# The derivatives of a term of low degree that a residual of 1 would hide.
_HIDDEN_BEND, _HIDDEN_SLOPE = 8.0, 2.0


class Proposal:
    """The arguments of `Claims`, each `margin` times what the evidence shows."""

    def __init__(self, batch: Batch, margin: float) -> None:
        self.batch, self.margin, self.seen = batch, margin, Evidence(batch)
        self.claims: dict[str, Any] = {}
        self.remarks: list[str] = []
        self.raised: Counter[str] = Counter()
        seen, width = self.seen, batch.width
        half = seen.half[:width]
        jacobians = np.eye(width) + seen.drifts * half / half[:, None]
        scale = half * best_scale(jacobians, seen.reward_gradients * half)
        self.scale = _tidy(scale / np.exp(np.log(scale).mean()))
        # What the residuals may hide of each function, unless an error is declared for them.
        self.hidden = np.nanmax(np.abs(seen.residuals), axis=0) * (seen.inexact & ~seen.noisy)
        self._errors()
        self._constants()
        self._leave_out_rough()
        self._leave_out_unseen()

    def tested(self, kind: type[Kind]) -> Kind:
        """The claims, amended until all rows pass the check, held out of the fits or not."""
        while True:
            boxes, ends = self._boxes()
            notes: dict[str, Any] = {"margin": self.margin, "remarks": [*self.remarks, *ends]}
            claims = kind(scale=self.scale, **self.claims, **boxes, **notes)
            if self.batch.terminated.any() and claims.continues_in is None:
                return claims  # every proof refuses them
            try:
                checked_premises(self.batch, claims)
            except OptionError as error:
                self._amend(error)
            else:
                return claims

    def _amend(self, error: OptionError) -> None:
        """Declare the residuals as errors; failing that raise the claim, and at last drop it."""
        name, claims = error.options[0], self.claims
        bound = "reward_error" if "reward_error" in error.options else "state_error"
        inexact = self.seen.inexact[-1] if bound == "reward_error" else self.seen.inexact[:-1].any()
        if name == "noise":
            del claims["noise"], claims["noise_tolerance"], claims["reward_range"]
            self.remarks.remove(_GAUSSIAN)
        if inexact and bound not in claims and (bound == "reward_error" or "noise" not in claims):
            claims[bound] = self._error(bound)
            self.remarks.append(f"{bound} covers what no smooth fit explains.")
        elif name not in claims:
            raise error
        elif self.raised[name] < _RAISES:
            claims[name], self.raised[name] = _tidy(1.25 * claims[name]), self.raised[name] + 1
        else:
            self._leave_out((name,), re.split(r"\. (Raise|Pass) ", str(error))[0])

    def _error(self, name: str) -> float:
        """A bound on the residuals of the rewards, or on those of the states in scaled units."""
        residuals = np.nan_to_num(self.seen.residuals)
        of_states = np.linalg.norm(residuals[:, :-1] / self.scale, axis=1)
        sizes = of_states if name == "state_error" else np.abs(residuals[:, -1])
        return float(_tidy(self.margin * sizes.max()))

    def _errors(self) -> None:
        batch, seen = self.batch, self.seen
        if seen.noisy[-1]:
            self.claims["reward_error"] = self._error("reward_error")
        if not (noisy := seen.noisy[:-1]).any():
            return
        residuals, inputs = seen.residuals[:, :-1][:, noisy], seen.inputs
        if not batch.continuous:
            inputs = np.column_stack([inputs, batch.action_indices])
        follows = ~batch.episode_starts[1:]
        source = noise_source(residuals, seen.residuals[:, -1] * seen.noisy[-1], inputs, follows)
        printed = np.array([column_rounding(column)[0] for column in batch.observations.T])
        if (np.nanmax(np.abs(residuals), axis=0) < 4 * printed[noisy]).all():
            source = "sensors"  # the sum of a few rounding errors can pass for Gaussian
        if source == "gaussian" and not batch.continuous:
            self._noise()
            return
        self.claims["state_error"] = self._error("state_error")
        cause = {
            "sensors": "noise or rounding in the sensors, which the claim noise does not describe",
            "gaussian": "Gaussian noise in the process, as a worst case, since actions are a Box",
            "process": "what no smooth fit explains, which is not Gaussian of one size",
        }[source]
        self.remarks.append(f"state_error covers {cause}.")

    def _noise(self) -> None:
        batch, seen = self.batch, self.seen
        residuals, noisy = seen.residuals[:, :-1], seen.noisy[:-1]
        deviations = np.nanstd(residuals, axis=0) * noisy
        count = np.count_nonzero(~np.isnan(residuals).any(axis=1))
        low, high = float(batch.rewards.min()), float(batch.rewards.max())
        spare = (self.margin - 1) * (high - low) / 2
        self.claims |= {
            "noise": _tidy(deviations, 4),
            "noise_tolerance": _tidy(min(4 / math.sqrt(2 * count), 0.5)),
            "reward_range": (low - spare, high + spare),
        }
        # Averaging finds a term once it is a few standard errors large.
        self.hidden[:-1] = np.maximum(self.hidden[:-1], 5 * deviations / math.sqrt(seen.fewest))
        self.remarks.append(_GAUSSIAN)

    def _constants(self) -> None:
        seen, margin, scale, width = self.seen, self.margin, self.scale, self.batch.width
        varies = np.ptp(seen.inputs, axis=0) > 0
        units, hidden = varies / seen.half, self.hidden[:, None]
        slopes = (seen.slopes + _HIDDEN_SLOPE * hidden * units)[:, :width]
        bends = seen.bends + _HIDDEN_BEND * hidden[..., None] * units * units[:, None]
        if "noise" in self.claims:
            # Averages over bins gain most from straight inputs, and a bend too slight to be seen in
            # the whole log moves them by less than their confidence radius.
            units_bent = units * seen.bends.any(axis=(0, 1))
            least = _HIDDEN_BEND * hidden[:-1, :, None] * units_bent * units_bent[:, None]
            bends[:-1] = np.maximum(seen.bends[:-1], least)
        unseen = _HIDDEN_SLOPE * hidden * units[:width] * scale
        stretch = norms(np.eye(width) + seen.drifts, scale).max()
        # The margin multiplies the change over a step: standing still needs none.
        change = min(stretch, norms(seen.drifts, scale).max())
        doubt = np.linalg.norm(unseen[:-1] / scale[:, None])
        steepest = np.linalg.norm(seen.reward_gradients * scale, axis=1).max()
        self.claims |= {
            "dynamics": _tidy(stretch + (margin - 1) * change + margin * doubt, 4),
            "reward": _tidy(margin * (steepest + np.linalg.norm(unseen[-1]))),
            "slopes": _tidy(margin * slopes[:-1]),
            "curvature": _tidy(margin * bends[:-1]),
            "reward_curvature": _tidy(margin * bends[-1]),
        }

    def _leave_out(self, names: tuple[str, ...], reason: str) -> None:
        for name in names:
            self.claims.pop(name, None)
        self.remarks.append(f"{reason}. Left out: {', '.join(names)}.")

    def _leave_out_rough(self) -> None:
        batch = self.batch
        for i, (kind, row) in sorted(self.seen.rough.items()):
            bent, steep = _OF_REWARDS if i == batch.width else _OF_STATES
            owner = "The reward" if i == batch.width else f"Coordinate {i} of the next state"
            what = {
                "jump": "a jump",
                "step": "a kink or a small jump",
                "kink": "a kink, or a bend too sharp for the log,",
            }[kind]
            action = (
                _listed(batch.actions[row])
                if batch.continuous
                else repr(batch.actions[row].tolist())
            )
            place = f"state {_listed(batch.observations[row])}, action {action}"
            self._leave_out(
                steep * (kind == "jump") + bent, f"{owner} has {what} near row {row} ({place})"
            )

    def _leave_out_unseen(self) -> None:
        """Curvature in a `Box` action shows only where the log varies that action."""
        batch = self.batch
        if not batch.continuous:
            return
        for j, (column, low, high) in enumerate(
            zip(batch.actions.T, *batch.action_bounds, strict=True)
        ):
            if low < high and (count := len(np.unique(column))) < 4:
                reason = f"Action {j} takes only {count} values, too few to show how it bends"
                self._leave_out(("curvature", "reward_curvature"), reason)
            elif np.ptp(column) < 0.9 * (high - low):
                self.remarks.append(
                    f"Action {j} was logged from {column.min():.4g} to {column.max():.4g}, and the "
                    f"claims are made for its whole space, {low:.4g} to {high:.4g}."
                )

    def _boxes(self) -> tuple[dict[str, Any], list[str]]:
        """`holds_in`, `continues_in` and `reward_range`, and any remark on them."""
        batch, states = self.batch, self.batch.observations.astype(np.float64)
        errors = self.claims.get("state_error", 0.0) * self.scale + batch.rounding.states
        errors += max(batch.precision[0], 1e-6) * np.abs(states).max(axis=0)
        pad = _PAD * self.seen.half[: batch.width] + 2 * errors
        digits = (2 - np.floor(np.log10(10 * pad))).astype(int).tolist()
        sides = states.min(axis=0) - pad, states.max(axis=0) + pad
        boxes: dict[str, Any] = {"holds_in": [list(map(round, s.tolist(), digits)) for s in sides]}
        if not np.ptp(batch.rewards) and "reward_range" not in self.claims:
            boxes["reward_range"] = (float(batch.rewards[0]),) * 2
        if not batch.terminated.any():
            return boxes, []
        slack = self.claims.get("state_error", 0.0) * self.scale
        if np.isnan(batch.next_observations).any():  # then fitted states stand in
            slack = slack + self.margin * np.nanmax(np.abs(self.seen.residuals[:, :-1]), axis=0)
        box, remark = find_box(self.seen.next_states, batch.terminated, slack)
        return boxes | {"continues_in": box}, [remark]


def _tidy(values: Any, digits: int = 3) -> Any:
    """Sizes, rounded up to so many digits."""
    context = Context(digits, ROUND_CEILING)
    above = [float(context.create_decimal(f"{value:.10g}")) for value in np.ravel(values)]
    return np.reshape(above, np.shape(values))[()]


def _listed(values: Floats) -> str:
    return f"[{', '.join(f'{value:.4g}' for value in values)}]"
