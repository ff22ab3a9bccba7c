"""The surveys of all of a system's functions, gathered over its actions, in the user's units."""

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.estimation.survey import Function, Rough
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import by_action, evenly
from minmax_agent.runtime.progress import track

MOST_INPUTS = 32  # the table of curvature grows with their cube
_HELD_OUT = 0.2  # of the rows
_JACOBIANS = 4_000  # rows at which whole Jacobians are taken


class Evidence:
    """Function i < d is the change in coordinate i over a step, and function d is the reward.

    Attributes:
        inputs: (n, p) the state and any `Box` action, spanning ±1; `half`, (p,), is their unit.
        next_states: (n, d) with fitted values where the log has none.
        slopes, bends: (d + 1, p) and (d + 1, p, p), the greatest first and second derivatives.
        drifts: (q, d, d) Jacobians of the change in the state.
        reward_gradients: (r, d).
        residuals: (n, d + 1), NaN where unknown.
        noisy, inexact: (d + 1,) where residuals are noise, and where they pass the log's rounding.
        rough: the worst kink or jump of each function that has one.
        fewest: the rows of the rarest action.
    """

    def __init__(self, batch: Batch) -> None:
        states, width = batch.observations.astype(np.float64), batch.width
        given = np.column_stack([states, batch.actions]) if batch.continuous else states
        groups = _groups(batch, given.shape[1])
        low, high = given.min(axis=0), given.max(axis=0)
        self.half = half = np.where(high > low, (high - low) / 2, 1.0)
        self.inputs, self.fewest = (given - (low + high) / 2) / half, min(map(len, groups))
        self.next_states = batch.next_observations.astype(np.float64)
        values = np.column_stack([self.next_states - states, batch.rewards])
        sizes = np.nanmax(np.abs(np.column_stack([self.next_states, batch.rewards])), axis=0)
        sizes[:-1] = np.maximum(sizes[:-1], np.abs(states).max(axis=0))
        rounding, blur = _rounding(batch, sizes)
        held_out = np.random.default_rng(0).random(len(batch)) < _HELD_OUT

        self.slopes = np.zeros((width + 1, len(half)))
        self.bends = np.zeros((width + 1, len(half), len(half)))
        self.residuals = np.full(values.shape, np.nan)
        self.noisy, self.inexact = np.zeros((2, width + 1), dtype=bool)
        self.rough: dict[int, Rough] = {}
        drifts: list[Floats] = []
        reward_gradients = []
        jobs = [(rows, i) for rows in groups for i in range(width + 1)]
        for rows, i in track(jobs, "Estimating"):
            known, lacking = rows[~np.isnan(values[rows, i])], rows[np.isnan(values[rows, i])]
            logged = self.inputs[known], values[known, i], held_out[known]
            function = Function(*logged, sizes[i], rounding[i])
            found = function.survey(blur / half)
            self.slopes[i] = np.maximum(self.slopes[i], np.abs(found.gradients).max(axis=0) / half)
            self.bends[i] = np.maximum(self.bends[i], found.bends / half / half[:, None])
            self.residuals[known, i] = found.residuals
            self.noisy[i] |= found.residue == "noise"
            self.inexact[i] |= found.residue != "none"
            if found.rough and (i not in self.rough or self.rough[i].kind != "jump"):
                self.rough[i] = found.rough._replace(row=int(known[found.rough.row]))
            if i == width:
                reward_gradients.append(found.gradients[:, :width] / half[:width])
                continue
            if len(lacking):
                change = function.whole.values(self.inputs[lacking])
                self.next_states[lacking, i] = states[lacking, i] + change
            probes = self.inputs[evenly(rows, _JACOBIANS // len(groups) + 1)]
            limits = found.gradients.min(axis=0), found.gradients.max(axis=0)
            drifts.append((np.clip(function.gradients(probes), *limits) / half)[:, :width])
        self.reward_gradients = np.concatenate(reward_gradients)
        self.drifts = np.stack([np.concatenate(drifts[i::width]) for i in range(width)], axis=1)


def _groups(batch: Batch, inputs: int) -> list[Ints]:
    """The rows of each function: all of them, or those of one action."""
    if inputs > MOST_INPUTS:
        raise ValueError(
            f"The batch has {inputs} coordinates of state and action, and claims are estimated "
            f"for at most {MOST_INPUTS}; keep fewer columns, or declare the claims."
        )
    # Repeats of a row say nothing new, and would not be held out with it.
    table = np.column_stack([batch.observations, batch.next_observations, batch.rewards])
    table = np.column_stack([table, batch.choices])
    mixer = np.random.default_rng(0).integers(2**62, size=table.shape[1]) | 1
    bits = table.astype(np.float64).view(np.int64)
    fresh = np.zeros(len(batch), dtype=bool)
    fresh[np.unique((bits ^ (bits >> 32)) @ mixer, return_index=True)[1]] = True
    groups, whole = [], ~np.isnan(batch.next_observations.sum(axis=1, dtype=np.float64))
    for action, rows in by_action(batch.action_groups):
        rows = rows[fresh[rows]]
        if (count := whole[rows].sum()) < (needed := 10 * (inputs + 1)):
            owner = "" if batch.continuous else f" of the action {batch.labels.tolist()[action]!r}"
            raise ValueError(
                f"The batch has {count} distinct transitions{owner}, and estimating claims needs "
                f"{needed} or more; log more, or declare the claims."
            )
        groups.append(rows)
    return groups


def _rounding(batch: Batch, sizes: Floats) -> tuple[Floats, Floats]:
    """The rounding that the batch declares: (d + 1,) of each function, and (p,) of each input."""
    of_states = batch.precision[0] * sizes[:-1] + batch.rounding.states
    of_rewards = batch.precision[1] * sizes[-1] + batch.rounding.rewards
    return np.append(2 * of_states, of_rewards), np.append(of_states, batch.rounding.actions)
