"""What a batch holds, how well it covers its states, and which rows look wrong. No proof.

Distances are in standard deviations of each coordinate, but for the Lipschitz constants.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.bounds.consistency import smallest_constants
from minmax_agent.bounds.digits import rounded_up
from minmax_agent.bounds.lipschitz import Lipschitz
from minmax_agent.bounds.premises import Premises
from minmax_agent.data.batch import Batch
from minmax_agent.data.rounding import last_decimal
from minmax_agent.runtime.progress import track
from minmax_agent.runtime.text import aligned

_PROBES = 2_000  # states from which coverage is measured
_PAIR_CELLS = 100_000  # rows × coordinates of one action that are searched for noise
_CONSTANT_CELLS = 400_000  # the same for the constants, whose search can be quadratic
_STARTS = 2_000  # episode starts that a jump's landing is compared with
_STEEP = 10  # times the usual, from which a pair or a move is suspect
_QUADRATIC_WIDTH = 8  # above it, the model of moves is linear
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
        pairs = [f"{first} and {second}" for first, second in self.noisy_pairs]
        lines = [
            ("transitions", f"{self.transitions:,} ({self.dropped:,} dropped)"),
            ("episodes", f"{self.episodes:,} ({ends})"),
            ("returns", returns),
            ("constants", constants),
            ("noise", _suspects(pairs, "close pairs have unlike outcomes")),
            ("missed ends", _suspects(self.missed_ends, "steps jump to a start, unmarked")),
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
                aligned([["action", "count", "median gap", "95% gap"], *actions])
                + "\n(a gap is from a state to that action's nearest, in standard deviations)",
                aligned([["coordinate", *self.states[0]], *states])
                + (f"\n... and {hidden:,} more" if hidden else ""),
            ]
        )


class _Action(NamedTuple):
    """The rows of one action, and their states and next states in standard deviations."""

    rows: Ints
    states: Floats
    next_states: Floats


def inspect_batch(batch: Batch) -> Inspection:
    """Describe `batch`. Coverage, noise and constants are measured on part of a large one."""
    raw = batch.observations.astype(np.float64)
    centre, spread = raw.mean(axis=0), raw.std(axis=0)
    unit = np.where(spread > 0, spread, 1)
    states, following = (raw - centre) / unit, (batch.next_observations - centre) / unit
    starts = KDTree(states[_sample(np.flatnonzero(batch.episode_starts), _STARTS)])
    counts = np.bincount(batch.action_indices)
    groups = np.split(np.argsort(batch.action_indices, kind="stable"), np.cumsum(counts)[:-1])

    rounding = last_decimal(raw) + batch.precision[0] * np.abs(raw).max(axis=0)
    blur = max(_RESOLUTION, float(np.linalg.norm(rounding / unit * (spread > 0))))

    actions, pairs, missed = [], [], []
    for label, rows in track(
        zip(batch.labels.tolist(), groups, strict=True), "Inspecting", len(groups)
    ):
        action = _Action(rows, states[rows], following[rows])
        jumps = _jumps(action, ~batch.terminated[rows] & ~batch.truncated[rows], starts)
        actions.append({"label": label, "count": len(rows), **_gaps(action, states)})
        pairs += _steep_pairs(action, batch, jumps, blur)
        missed += jumps.tolist()
    returns, head = batch.episode_returns, batch[: max(2, _CONSTANT_CELLS // batch.width)]
    columns = zip(raw.min(axis=0), centre, raw.max(axis=0), spread, strict=True)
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
        constants=_constants(head),
        constants_rows=len(head),
        noisy_pairs=[[first, second] for _, first, second in sorted(pairs)],
        missed_ends=sorted(missed),
    )


def _summary(values: Floats) -> dict[str, float]:
    return {"mean": values.mean(), "least": values.min(), "greatest": values.max()}


def _constants(batch: Batch) -> dict[str, Any]:
    """If the numbers cannot be exact, they may still be rounded to their last decimal."""
    rounded = Lipschitz(
        0,
        0,
        state_error=last_decimal(batch.observations) / 2 * batch.width**0.5,
        reward_error=last_decimal(batch.rewards) / 2,
    )
    for errors in dict.fromkeys((Lipschitz(0, 0), rounded)):
        try:
            dynamics, reward = smallest_constants(Premises(batch, errors))
        except ValueError as error:
            reason = str(error)
        else:
            return errors.claims() | {"dynamics": dynamics, "reward": reward}
    return {"error": reason}


def _sample(rows: Ints, most: int) -> Ints:
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _gaps(action: _Action, states: Floats) -> dict[str, float]:
    probes = _sample(np.arange(len(states)), _PROBES // (1 + states.shape[1] // 10))
    tree = KDTree(action.states, balanced_tree=False, compact_nodes=False)
    nearest, second = tree.query(states[probes], k=2)[0].T
    gaps = np.where(np.isin(probes, action.rows), second, nearest)
    median, wide = np.quantile(gaps, [0.5, 0.95], method="lower")
    return {"median_gap": float(median), "wide_gap": float(wide)}


def _jumps(action: _Action, unmarked: Flags, starts: KDTree) -> Ints:
    """Rows whose move no smooth model of the others explains, and which land near a start."""
    rows, states = action.rows[unmarked], action.states[unmarked]
    moves = action.next_states[unmarked] - states
    first, second = np.triu_indices(states.shape[1] * (states.shape[1] <= _QUADRATIC_WIDTH))
    terms = [np.ones((len(rows), 1)), states, states[:, first] * states[:, second]]
    design, lengths = (
        np.hstack(terms[: 2 + (len(rows) > 10 * len(first))]),
        np.linalg.norm(moves, axis=1),
    )
    if len(rows) <= 2 * design.shape[1]:
        return rows[:0]
    misses = lengths
    for _ in range(2):  # each fit leaves out the fifth that the last one missed most
        usual = _sample(np.flatnonzero(misses <= np.quantile(misses, 0.8)), _PROBES * 10)
        slopes = np.linalg.lstsq(design[usual], moves[usual])[0]
        misses = np.linalg.norm(moves - design @ slopes, axis=1)
    odd = np.flatnonzero(
        (misses > _STEEP * np.quantile(misses, 0.8))
        & (misses > lengths / 2)
        & (lengths > 2 * np.median(lengths))
    )
    landing = starts.query(states[odd] + moves[odd])[0]
    return np.asarray(rows[odd[landing < lengths[odd] / 2]])


def _steep_pairs(
    action: _Action, batch: Batch, jumps: Ints, blur: float
) -> list[tuple[float, int, int]]:
    """Nearest pairs whose outcomes differ far more than usual, each after minus its steepness.

    Rounding makes distances below `blur` meaningless.
    """
    sound = np.flatnonzero(~np.isin(action.rows, jumps))
    chosen = _sample(sound, max(2, _PAIR_CELLS // batch.width))
    if len(chosen) < 2:
        return []
    states, own = action.states[chosen], np.arange(len(chosen))
    # Equal states pair with the first of them; a tree of many equal points is slow.
    _, firsts, same = np.unique(states, axis=0, return_index=True, return_inverse=True)
    partners = firsts[same]
    if len(firsts) > 1:
        nearest = KDTree(states[firsts]).query(states[firsts], k=2, eps=1)[1][:, 1]
        partners = np.where(partners == own, firsts[nearest][same], partners)
    rows, following = action.rows[chosen], action.next_states[chosen]
    apart = np.linalg.norm(states - states[partners], axis=1)
    outcomes = np.nan_to_num(np.linalg.norm(following - following[partners], axis=1))
    rewards = batch.rewards[rows].astype(np.float64)
    unequal = (apart == 0) & ~np.isclose(
        rewards, rewards[partners], atol=_STEEP * last_decimal(rewards)
    )
    slopes = np.where(unequal, np.inf, outcomes / np.maximum(apart, blur))
    usual = max(1.0, np.median(slopes[apart > 0])) if apart.any() else 1.0
    steep = np.flatnonzero(slopes > _STEEP * usual)
    ends = np.sort([rows[steep], rows[partners[steep]]], axis=0).tolist()
    return list(set(zip((-slopes[steep]).tolist(), *ends, strict=True)))


def _suspects(found: list[Any], what: str) -> str:
    if not found:
        return "none seen"
    more = ", ..." if len(found) > _SHOWN else ""
    return f"{len(found):,} {what}: rows {', '.join(map(str, found[:_SHOWN]))}{more}"
