"""Where episodes end and how: the one place that turns any source's rows into transitions.

Three things are kept apart: terminated, truncated, and "next state unknown". A terminal step keeps
its reward without a next state; any other step without one is dropped and counted.
"""

import logging
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from minmax_agent.arguments import check_count
from minmax_agent.arrays import Array, Flags, Floats
from minmax_agent.data.log import Log, in_time_order
from minmax_agent.data.rounding import apparent_rounding

Ends: TypeAlias = Literal["terminated", "truncated"]


@dataclass(frozen=True)
class EndRule:
    """The user's word on ends whose kind the source leaves open."""

    ends: Ends | None = None
    time_limit: int | None = None

    def __post_init__(self) -> None:
        if self.ends not in (None, "terminated", "truncated"):
            raise ValueError(f"ends is {self.ends!r}; pass 'terminated' or 'truncated'.")
        if self.time_limit is not None:
            check_count("time_limit", self.time_limit)

    @property
    def given(self) -> bool:
        return self.ends is not None or self.time_limit is not None


class _Breaks(NamedTuple):
    """(n,) rows after which the next row does not carry on, whatever the end flags say."""

    closes: Flags  # the episode is over
    stops: Flags  # only the record stops: a gap, or the end of a stream


def transitions(log: Log, rule: EndRule) -> dict[str, Any]:
    """The arguments of the `Batch` in `log`. It asks for `rule` where the log is ambiguous."""
    if not len(log) or log.flags("bare").all():
        raise ValueError("The log holds no steps; pass one with at least one transition.")
    log = in_time_order(log)
    paired = log.next_observations is not None
    log, following, breaks = _pair_states(log, _find_breaks(log, rule))
    terminated, truncated = _settle(log, breaks, rule, following if paired else None)
    if not paired:
        following[truncated & ~breaks.closes] = np.nan  # a time limit that no flag marked

    lacking = ~terminated & _any_per_row(np.isnan(following))
    unexplained = np.flatnonzero(lacking & ~(truncated | breaks.closes | breaks.stops))
    if unexplained.size:
        raise ValueError(
            f"{log.cite(unexplained[0], 'next_observations')} is blank; only an episode's last "
            "step may lack its next observation, so fill it in or drop that row."
        )
    dropped = int(lacking.sum())
    if dropped == len(log):
        raise ValueError(
            f"None of the log's {dropped:,} steps has a next observation or is terminal; log the "
            "next observations, or keep each episode's rows in time order."
        )
    if dropped:
        logging.getLogger("minmax_agent").warning(
            f"Dropped {dropped:,} of {len(log):,} steps: their episodes were cut off before the "
            "next observation was logged."
        )
        truncated[:-1] |= lacking[1:]
        kept = np.flatnonzero(~lacking)
        log, following = log.take(kept), following.take(kept, axis=0)
        terminated, truncated = terminated[kept], truncated[kept]
    return {
        "observations": log.observations,
        "actions": log.actions.astype(np.int64) if _whole(log.actions) else log.actions,
        "rewards": log.rewards,
        "next_observations": following,
        "terminated": terminated,
        "truncated": truncated,
        "observation_shape": _observation_shape(log, following),
        "precision": (
            max(log.precision[0], *map(apparent_rounding, (log.observations, following))),
            max(log.precision[1], apparent_rounding(log.rewards)),
        ),
        "dropped": dropped,
    }


def _find_breaks(log: Log, rule: EndRule) -> _Breaks:
    closes, stops = _changes(log.episodes, len(log)), _changes(log.streams, len(log))
    stops[-1] = True
    if log.starts is not None:
        closes |= np.append(log.starts[1:], True)
    marked = log.episodes is not None or log.starts is not None

    if log.next_observations is not None:
        if not marked and rule.given:
            jumps = _any_per_row(log.next_observations[:-1] != log.observations[1:])
            _check_chained(log, jumps, rule)
            (stops if log.has_end_flags else closes)[:] |= np.append(jumps, True)
        return _Breaks(closes, stops)

    if log.steps is not None:
        strides = np.where(closes | stops, np.nan, np.diff(log.steps, append=np.nan))
        _check_restarts(log, log.steps, strides <= 0)
        closes |= strides <= 0
        if _counts_steps(log.steps):
            stops |= strides > 1
    if not log.has_end_flags:
        closes |= _changes(log.streams, len(log))
        closes[-1] = True
    return _Breaks(closes, stops)


def _pair_states(log: Log, breaks: _Breaks) -> tuple[Log, Array, _Breaks]:
    """Give each step its next state, and fold each bare row into the step before it."""
    closes, stops = breaks
    bare = log.flags("bare")
    flagged = log.ended()
    finished = np.append(bare[1:], False) & ~(closes | stops | bare)  # by the bare row below
    if log.has_end_flags or log.episodes is not None:
        stray = np.flatnonzero(bare & ~(closes | stops | flagged | np.roll(flagged & finished, 1)))
        if stray.size:
            raise ValueError(
                f"{log.cite(stray[0], 'actions')} is blank; only an episode's last row may hold "
                "just a state, so fill in its action and reward."
            )
    following = log.next_observations
    if following is None:
        following = np.roll(log.observations, -1, axis=0)
        following[(closes | stops | flagged) & ~finished] = np.nan
    if not bare.any():
        return log, following, _Breaks(closes | flagged, stops)

    moved = {
        name: flags | (np.roll(flags, -1) & finished)
        for name in ("terminated", "truncated", "done")
        if (flags := getattr(log, name)) is not None
    }
    steps = np.flatnonzero(~bare)
    breaks = _Breaks((closes | flagged | finished)[steps], stops[steps])
    return replace(log, **moved).take(steps), following.take(steps, axis=0), breaks


def _settle(
    log: Log, breaks: _Breaks, rule: EndRule, logged_next: Array | None
) -> tuple[Flags, Flags]:
    """Return which steps are terminated and which truncated."""
    terminated, truncated, done = map(log.flags, ("terminated", "truncated", "done"))
    if log.terminated is not None:
        undecided = np.zeros(len(log), dtype=bool)
    elif log.done is None:
        undecided = breaks.closes & ~truncated
    elif log.truncated is None:
        undecided = done
    else:
        terminated, undecided = done & ~truncated, np.zeros(len(log), dtype=bool)

    # An end that no flag explains is a cut, unless the log states everything itself.
    if log.truncated is None or logged_next is None:
        truncated |= breaks.closes & ~undecided
    truncated |= done & ~undecided
    if rule.time_limit is not None:
        at_limit = _at_limit(log, breaks, rule.time_limit, logged_next)
        if log.midway and rule.ends is None:
            at_limit |= _first_ends(log, breaks.closes)  # of unknown length, so never terminal
        truncated |= at_limit
        undecided &= ~at_limit
    if undecided.any() and not rule.given:
        raise ValueError(_question(undecided, breaks.closes))
    (truncated if rule.ends == "truncated" else terminated)[undecided] = True
    return terminated, truncated & ~terminated


def _at_limit(log: Log, breaks: _Breaks, limit: int, logged_next: Array | None) -> Flags:
    """Which steps reach the time limit, which also cuts runs that nothing else divides."""
    if log.steps is not None and _counts_steps(log.steps) and _restarts(log.steps):
        ages = log.steps - log.steps.min() + 1
    else:
        rows = np.arange(len(log))
        opens = np.roll(breaks.closes | breaks.stops, 1)
        ages = rows - np.maximum.accumulate(np.where(opens, rows, 0)) + 1
    marked = any(marks is not None for marks in (log.episodes, log.starts, log.truncated))
    if (marked or logged_next is not None) and ages.max() > limit:
        raise ValueError(
            f"time_limit is {limit}, but an episode of the log has {ages.max():,.0f} steps; "
            "pass the limit under which it was recorded."
        )
    return np.asarray(ages % limit == 0)


def _first_ends(log: Log, closes: Flags) -> Flags:
    ends = np.flatnonzero(closes)
    streams = np.zeros(len(log)) if log.streams is None else log.streams
    first = np.zeros(len(log), dtype=bool)
    first[ends[np.unique(streams[ends], return_index=True)[1]]] = True
    return first


def _question(undecided: Flags, closes: Flags) -> str:
    ends = np.flatnonzero(closes)
    lengths = np.diff(ends, prepend=-1)[undecided[ends]]
    longest = lengths.max()
    return (
        f"The log does not say how {len(lengths):,} of its episodes ended: did they terminate, or "
        f"were they cut off? They have {lengths.min():,} to {longest:,} steps, and "
        f"{(lengths == longest).sum():,} reached {longest:,}. Pass time_limit=N if episodes were "
        "cut off after N steps and the shorter ones terminated, or ends='terminated' or "
        "ends='truncated' if all ended in one way."
    )


def _check_chained(log: Log, jumps: Flags, rule: EndRule) -> None:
    inside = ~log.ended()[:-1]
    needs_order = log.terminated is None and (rule.time_limit is not None or log.done is None)
    if needs_order and 2 * (jumps & inside).sum() > inside.sum() + 1:
        raise ValueError(
            "The log's rows do not follow on from each other, so its episodes cannot be measured; "
            "add an episode or a terminated column, or put the rows in time order."
        )


def _check_restarts(log: Log, steps: Floats, falls: Flags) -> None:
    odd = np.flatnonzero(falls[:-1] & (steps[1:] > np.fmin.reduce(steps))) + 1
    if 2 * len(odd) > falls.sum():
        raise ValueError(
            f"{log.cite(odd[0], 'step')} goes back to {steps[odd[0]]:g}, so the rows are not in "
            "time order; sort them, add an episode column, or pass columns={'step': []} if that "
            "column does not count steps."
        )


def _counts_steps(steps: Floats) -> bool:
    """Whether `steps` goes up by one as a rule, as a clock does not."""
    strides = np.diff(steps)
    return bool(2 * (strides == 1).sum() >= max(1, (strides > 0).sum()))


def _restarts(steps: Floats) -> bool:
    return bool((steps == steps.min()).sum() > 1)


def _changes(keys: Array | None, count: int) -> Flags:
    if keys is None:
        return np.zeros(count, dtype=bool)
    return np.append(keys[1:] != keys[:-1], True)


def _any_per_row(flags: Flags) -> Flags:
    found = np.zeros(len(flags), dtype=bool)
    found[np.flatnonzero(flags) // int(np.prod(flags.shape[1:]))] = True
    return found


def _whole(values: Array) -> bool:
    if values.dtype.kind != "f":
        return False
    return bool((values == np.rint(values)).all() and float(np.abs(values).max()) < 2**53)


def _observation_shape(log: Log, following: Array) -> tuple[int, ...]:
    if log.observation_shape is not None:
        return log.observation_shape
    if log.observations[0].size > 1:
        return log.observations.shape[1:]
    # One column of whole numbers is how a Discrete space is logged.
    return () if _whole(log.observations) and _whole(np.nan_to_num(following)) else (1,)
