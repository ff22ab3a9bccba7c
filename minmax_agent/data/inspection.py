"""What a batch holds, how well it covers its states, and which rows look wrong. No proof.

Distances are in standard deviations of each coordinate, but for the Lipschitz constants.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.spatial import KDTree

from minmax_agent.arrays import Floats
from minmax_agent.data.anomalies import ActionRows, missed_ends, short_moves, steep_pairs
from minmax_agent.data.batch import Batch
from minmax_agent.data.grouping import by_action, sample
from minmax_agent.data.rounding import column_rounding
from minmax_agent.runtime.digits import rounded_up
from minmax_agent.runtime.progress import track
from minmax_agent.runtime.text import aligned, listing

# From a batch and the errors of its states and rewards, to the least claims that it allows.
Constants: TypeAlias = Callable[[Batch, float, float], dict[str, Any]]

_PROBES = 2_000  # states from which coverage is measured
_CONSTANT_CELLS = 400_000  # rows × coordinates searched for constants, which can be quadratic
_STARTS = 2_000  # episode starts that a jump's landing is compared with
_RESOLUTION = 1e-6  # distances below it count as rounding
_SHOWN = 5
_SHOWN_COORDINATES = 12


@dataclass(frozen=True)
class Inspection:
    """A description of a batch. It prints readably.

    Attributes:
        actions: each label, its count, and the median and 95th percentile of the distance from a
            logged state to the nearest other state at which that action was taken.
        returns: the mean, least and greatest sum of rewards of the episodes that ended.
        states: each coordinate's least, mean and greatest value, and standard deviation.
        rounding: the largest errors that printing left in states, rewards and actions.
        columns: those that the reader took for each role, and under "unused" the others.
        constants: the smallest `dynamics` and `reward` that the data allow, with the errors of
            rounding if the data need them; or the `error` that says why there are none.
        constants_rows: how many of the first rows they come from; not all, in a large batch.
        noisy_pairs: rows with one action and nearly one state, but unlike outcomes; worst first.
        missed_ends: rows that jump to where episodes start, and are not marked as ends.
    """

    transitions: int
    terminated: int
    truncated: int
    dropped: int
    episodes: int
    actions: list[dict[str, Any]]
    returns: dict[str, float] | None
    states: list[dict[str, float]]
    precision: tuple[float, float]
    rounding: dict[str, Any]
    columns: dict[str, list[str]]
    constants: dict[str, Any]
    constants_rows: int
    noisy_pairs: list[list[int]]
    missed_ends: list[int]

    def __str__(self) -> str:
        ends = f"{self.terminated:,} terminated, {self.truncated:,} truncated"
        returns = "no episode ends in this log"
        if self.returns:
            returns = "mean {mean:.6g}, from {least:.6g} to {greatest:.6g}".format(**self.returns)
        constants = self.constants.get("error")
        if constants is None:
            claims = (f"{name} {rounded_up(value)}" for name, value in self.constants.items())
            constants = f"{', '.join(claims)} (the least; the true ones can be larger)"
        if self.constants_rows < self.transitions:
            constants = f"in the first {self.constants_rows:,} rows: {constants}"
        largest = {name: np.max(errors, initial=0) for name, errors in self.rounding.items()}
        rounded = ", ".join(f"{name} ±{error:.3g}" for name, error in largest.items() if error)
        columns = [(role, listing(names)) for role, names in self.columns.items()]
        pairs = [f"{first} and {second}" for first, second in self.noisy_pairs]
        lines = [
            ("transitions", f"{self.transitions:,} ({self.dropped:,} dropped)"),
            ("episodes", f"{self.episodes:,} ({ends})"),
            ("returns", returns),
            ("rounding", rounded or "none"),
            ("constants", constants),
            ("noise", _anomalies(pairs, "close pairs have unlike outcomes")),
            ("missed ends", _anomalies(self.missed_ends, "steps jump to a start, unmarked")),
        ]
        actions = [
            [repr(a["label"]), f"{a['count']:,}", f"{a['median_gap']:.3g}", f"{a['wide_gap']:.3g}"]
            for a in self.actions
        ]
        states = [
            [str(j), *(f"{value:.4g}" for value in state.values())]
            for j, state in enumerate(self.states[:_SHOWN_COORDINATES])
        ]
        hidden = len(self.states) - len(states)
        return "\n\n".join(
            [
                "\n".join(f"{name:<12} {text}" for name, text in lines),
                *["\n".join(f"{role:<21} {names}" for role, names in columns)] * bool(columns),
                aligned([["action", "count", "median gap", "95% gap"], *actions])
                + "\n(a gap is from a state to that action's nearest, in standard deviations)",
                aligned([["coordinate", *self.states[0]], *states])
                + (f"\n... and {hidden:,} more" if hidden else ""),
            ]
        )


def inspect_batch(batch: Batch, least_constants: Constants) -> Inspection:
    """Describe `batch`. Coverage, noise and constants are measured on part of a large one."""
    raw = batch.observations.astype(np.float64)
    inputs = np.hstack([raw, batch.actions]) if batch.continuous else raw
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0)
    unit, own = np.where(spread > 0, spread, 1), slice(batch.width)
    scaled = (inputs - centre) / unit
    following = (batch.next_observations - centre[own]) / unit[own]
    moves = short_moves(batch) / unit[own]
    held = 10 * np.count_nonzero(moves, axis=0) < len(moves)
    starts = KDTree(scaled[sample(np.flatnonzero(batch.episode_starts), _STARTS), own])

    # A batch that was made from arrays does not know if their decimals were rounded.
    *errors, reward_error = (column_rounding(c)[0] for c in (*batch.observations.T, batch.rewards))
    rounding = 2 * np.array(errors) + batch.precision[0] * np.abs(raw).max(axis=0)
    blur = max(_RESOLUTION, float(np.linalg.norm(rounding / unit[own] * (spread[own] > 0))))

    groups = batch.action_groups
    actions, pairs, missed = [], [], []
    for index, rows in track(by_action(groups), "Inspecting", groups.max() + 1):
        action = ActionRows(rows, scaled[rows], moves[rows], following[rows])
        label = str(batch.action_space) if batch.continuous else batch.labels[index].tolist()
        jumps = missed_ends(action, ~batch.terminated[rows] & ~batch.truncated[rows], starts, held)
        actions.append({"label": label, "count": len(rows), **_gaps(action, scaled)})
        pairs += steep_pairs(action, batch, jumps, blur, 2 * reward_error)
        missed += jumps.tolist()
    returns = batch.episode_returns
    head = batch if batch.continuous else batch[: max(2, _CONSTANT_CELLS // batch.width)]
    columns = zip(raw.min(axis=0), centre[own], raw.max(axis=0), spread[own], strict=True)
    return Inspection(
        transitions=len(batch),
        terminated=int(batch.terminated.sum()),
        truncated=int(batch.truncated.sum()),
        dropped=batch.dropped,
        episodes=int(batch.episode_starts.sum()),
        actions=actions,
        returns=_summary(returns) if returns.size else None,
        states=[
            dict(zip(("least", "mean", "greatest", "deviation"), map(float, column), strict=True))
            for column in columns
        ],
        precision=batch.precision,
        rounding={
            "states": batch.rounding.states.tolist(),
            "rewards": batch.rounding.rewards,
            "actions": batch.rounding.actions.tolist(),
        },
        columns={role: list(names) for role, names in batch.roles.items()},
        constants=_constants(head, least_constants, (float(np.linalg.norm(errors)), reward_error)),
        constants_rows=len(head),
        noisy_pairs=[[first, second] for _, first, second in sorted(pairs)],
        missed_ends=sorted(missed),
    )


def _summary(values: Floats) -> dict[str, float]:
    return {"mean": values.mean(), "least": values.min(), "greatest": values.max()}


def _constants(batch: Batch, least: Constants, errors: tuple[float, float]) -> dict[str, Any]:
    """If the numbers cannot be exact, they may still be rounded to their last decimal."""
    if batch.continuous:
        return {"error": "none, since they compare rows with one action"}
    for tried in dict.fromkeys([(0.0, 0.0), errors]):
        try:
            return least(batch, *tried)
        except ValueError as error:
            reason = str(error)
    return {"error": reason}


def _gaps(action: ActionRows, states: Floats) -> dict[str, float]:
    probes = sample(np.arange(len(states)), _PROBES // (1 + states.shape[1] // 10))
    tree = KDTree(action.inputs, balanced_tree=False, compact_nodes=False)
    nearest, second = tree.query(states[probes], k=2)[0].T
    gaps = np.where(np.isin(probes, action.rows), second, nearest)
    median, wide = np.quantile(gaps, [0.5, 0.95], method="lower")
    return {"median_gap": float(median), "wide_gap": float(wide)}


def _anomalies(found: list[Any], what: str) -> str:
    if not found:
        return "none seen"
    more = ", ..." if len(found) > _SHOWN else ""
    return f"{len(found):,} {what}: rows {', '.join(map(str, found[:_SHOWN]))}{more}"
