"""Where episodes end and how: the one place that turns any source's rows into transitions.

Three things are kept apart: terminated, truncated, and "next state unknown". A terminal step keeps
its reward without a next state; any other step without one is dropped and counted.
"""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from minmax_agent.arrays import Array, Flags
from minmax_agent.data.grouping import distinct
from minmax_agent.data.labels import MAX_ACTIONS
from minmax_agent.data.logs import unused
from minmax_agent.data.logs.filler import without_filler
from minmax_agent.data.logs.log import (
    Log,
    any_per_row,
    changes,
    in_time_order,
    is_whole,
    step_numbers,
)
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.data.logs.previous import own_actions
from minmax_agent.data.logs.steps import check_complete, counted_ages, step_breaks
from minmax_agent.errors import OptionError

_EXTRAS = ("action_masks", "next_action_masks", "action_probabilities")


class _Breaks(NamedTuple):
    """(n,) rows after which the next row does not carry on, whatever the end flags say."""

    closes: Flags  # the episode is over
    stops: Flags  # only the record stops: a gap, or the end of a stream


def transitions(log: Log, options: ReadOptions) -> dict[str, Any]:
    """The arguments of the `Batch` in `log`. It asks for `options` where the log is ambiguous."""
    if len(log):
        log, counts = without_filler(in_time_order(log), options)
    if not len(log) or log.flags("bare").all():
        raise ValueError("The log holds no steps; pass one with at least one transition.")
    paired = log.next_observations is not None
    log = own_actions(log, options)
    breaks = _find_breaks(log, options)
    shows_all_ends = log.done is not None or bool(
        breaks.closes[:-1].any() or log.flags("bare").any()
    )
    log, following, breaks = _pair_states(log, breaks)
    if not options.settles_ends:
        _check_unused(log, breaks, shows_all_ends, None, options)
    terminated, truncated = _settle(log, breaks, options, following if paired else None)
    if options.settles_ends:
        _check_unused(log, breaks, shows_all_ends, terminated, options)
    if not paired:
        following[truncated & ~breaks.closes] = np.nan  # a time limit that no flag marked

    lacking = ~terminated & any_per_row(np.isnan(following))
    unexplained = np.flatnonzero(lacking & ~(truncated | breaks.closes | breaks.stops))
    if unexplained.size:
        raise ValueError(
            f"{log.cite(unexplained[0], 'next_observations')} is blank; only an episode's last "
            "step may lack its next observation, so fill it in or drop that row."
        )
    if lacking.all():
        raise ValueError(
            f"None of the log's {len(log):,} steps has a next observation or is terminal; log the "
            "next observations, or keep each episode's rows in time order."
        )
    logger = logging.getLogger("minmax_agent")
    for cause in filter(counts.get, counts):
        logger.warning(f"Dropped {counts[cause]:,} rows {cause}.")
    if lacking.any():
        logger.warning(
            f"Dropped {lacking.sum():,} of {len(log):,} steps: their episodes were cut off before "
            "the next observation was logged."
        )
        truncated[:-1] |= lacking[1:]
        kept = np.flatnonzero(~lacking)
        log, following = log.take(kept), following.take(kept, axis=0)
        terminated, truncated = terminated[kept], truncated[kept]

    given = {name: getattr(options, name) for name in ("observation_space", "action_space")}
    described = {**log.described, **{k: space for k, space in given.items() if space is not None}}
    labelled = described.get("action_space") is None and _are_labels(log.actions)
    return {
        "observations": log.observations,
        "actions": log.actions.astype(np.int64) if labelled else log.actions,
        "rewards": log.rewards,
        "next_observations": following,
        "terminated": terminated,
        "truncated": truncated,
        "observation_shape": _observation_shape(log, following),
        "words": log.words,
        "roles": log.roles,
        "dropped": int(lacking.sum()) + sum(counts.values()),
        **{name: getattr(log, name) for name in _EXTRAS},
        **described,
    }


def _find_breaks(log: Log, options: ReadOptions) -> _Breaks:
    closes = changes(log.episodes, len(log))
    stops = changes(log.streams, len(log)) | log.flags("gaps")
    stops[-1] = True
    if log.starts is not None:
        closes |= np.append(log.starts[1:], True)
    marked = log.episodes is not None or log.starts is not None

    if log.next_observations is not None:
        if not marked and options.settles_ends:
            jumps = log.jumps()
            _check_chained(log, jumps[:-1], options)
            (stops if log.has_end_flags else closes)[:] |= jumps
        elif log.steps is not None and log.terminated is None:
            closes |= marked & (np.diff(log.steps, append=np.nan) <= 0)  # a key used again
        return _Breaks(closes, stops)

    if log.steps is not None:
        restarts, skips = step_breaks(log, closes | stops, options)
        closes, stops = closes | restarts, stops | skips
    if not log.has_end_flags:
        closes |= log.last_rows()
    return _Breaks(closes, stops)


def _check_unused(
    log: Log, breaks: _Breaks, complete: bool, terminated: Flags | None, options: ReadOptions
) -> None:
    """Ask about unused flags. `complete` says whether `breaks` has every episode's end."""
    if log.spare_flags is None:
        return
    ends, paired = breaks.closes | breaks.stops, log.next_observations is not None
    if paired and (jumps := log.jumps() & ~ends).any():
        ends, complete = ends | jumps, True
    settled = log.done is not None and (log.truncated is not None or options.settles_ends)
    if log.terminated is None and not settled and not options.names("terminated", "done"):
        unused.check_terminations(log, ends if complete else None, terminated)
    elif not (paired or complete or options.time_limit or options.names("truncated")):
        unused.check_time_limits(log, ends)


def _pair_states(log: Log, breaks: _Breaks) -> tuple[Log, Array, _Breaks]:
    """Give each step its next state, and fold each bare row into the step before it."""
    closes, stops = breaks
    bare = log.flags("bare")
    flagged = log.ended()
    finished = np.append(bare[1:], False) & ~(closes | stops | bare)  # by the bare row below
    if log.has_end_flags or log.episodes is not None:
        stray = np.flatnonzero(bare & ~(closes | stops | flagged | np.roll(flagged & finished, 1)))
        if stray.size:
            raise OptionError(
                f"{log.cite(stray[0], 'actions')} is blank; only an episode's last row may hold "
                "just a state, so fill in its action and reward, or pass previous='both' if each "
                "row holds those that led to its state.",
                "previous",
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
    log: Log, breaks: _Breaks, options: ReadOptions, logged_next: Array | None
) -> tuple[Flags, Flags]:
    """Return which steps are terminated and which truncated."""
    terminated, truncated, done = map(log.flags, ("terminated", "truncated", "done"))
    _check_terminal_flag(log, breaks, options)
    if log.terminated is not None:
        undecided = np.zeros(len(log), dtype=bool)
    elif log.done is None:
        undecided = breaks.closes & ~truncated
        if options.ends != "truncated":
            check_complete(log, undecided, "the last row of an episode need not be its end")
    elif log.truncated is None:
        undecided = done & ~log.flags("cuts")
        if options.time_limit is not None and options.ends is None and log.steps is None:
            check_complete(log, undecided, "its episodes cannot be measured")
    else:
        terminated, undecided = done & ~truncated, np.zeros(len(log), dtype=bool)

    # An end that no flag explains is a cut, unless the log states everything itself.
    if log.truncated is None or logged_next is None:
        truncated |= breaks.closes & ~undecided
    truncated |= done & ~undecided
    if options.time_limit is not None:
        at_limit = _at_limit(log, breaks, options.time_limit, logged_next)
        if log.midway and options.ends is None:
            at_limit |= _first_ends(log, breaks.closes)  # of unknown length, so never terminal
        truncated |= at_limit
        undecided &= ~at_limit
    if undecided.any() and not options.settles_ends:
        raise OptionError(_question(undecided, breaks.closes), "time_limit", "ends")
    (truncated if options.ends == "truncated" else terminated)[undecided] = True
    return terminated, truncated & ~terminated


def _at_limit(log: Log, breaks: _Breaks, limit: int, logged_next: Array | None) -> Flags:
    """Which steps reach the time limit, which also cuts runs that nothing else divides."""
    age: Array | None = counted_ages(log, limit)
    age = step_numbers(breaks.closes | breaks.stops) if age is None else age
    marked = any(marks is not None for marks in (log.episodes, log.starts, log.truncated))
    if (marked or logged_next is not None) and age.max() > limit:
        raise OptionError(
            f"time_limit is {limit}, but an episode of the log has {age.max():,.0f} steps; "
            "pass the limit under which it was recorded.",
            "time_limit",
        )
    return np.asarray(age % limit == 0)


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


def _check_chained(log: Log, jumps: Flags, options: ReadOptions) -> None:
    inside = ~log.ended()[:-1]
    needs_order = log.terminated is None and (options.time_limit is not None or log.done is None)
    if needs_order and 2 * (jumps & inside).sum() > inside.sum() + 1:
        raise ValueError(
            "The log's rows do not follow on from each other, so its episodes cannot be measured; "
            "add an episode or a terminated column, or put the rows in time order."
        )


def _check_terminal_flag(log: Log, breaks: _Breaks, options: ReadOptions) -> None:
    """Beside `done`, SCOPE-RL's `terminal` flags the step limit, and not a termination."""
    if log.terminated is None or log.done is None or log.truncated is not None:
        return
    ends = np.flatnonzero(breaks.closes)
    lengths, flagged = np.diff(ends, prepend=-1), log.terminated[ends]
    if options.names("terminated", "not_terminated", "truncated") or not flagged.any():
        return
    name = log.roles.get("terminated", ("terminated",))[0]
    if (flagged == (lengths == lengths.max())).all() and "terminat" not in name.lower():
        raise OptionError(
            f"{log.source} sets {name!r} only in its longest episodes, of {lengths.max():,} steps. "
            f"Pass columns={ {'truncated': name} } if it flags a step limit, or "
            f"columns={ {'terminated': name} } if it flags terminations.",
            "columns",
        )


def _are_labels(actions: Array) -> bool:
    """Whether floats are whole, and few enough to be the numbers of a finite set."""
    if not is_whole(actions):
        return False
    if np.prod(np.ptp(actions, axis=0) + 1.0) <= MAX_ACTIONS:
        return True
    return len(distinct(actions.reshape(len(actions), -1))[0]) <= MAX_ACTIONS


def _observation_shape(log: Log, following: Array) -> tuple[int, ...]:
    if log.observations[0].size > 1:
        return log.observations.shape[1:]
    # One column of whole numbers is how a Discrete space is logged.
    return () if is_whole(log.observations) and is_whole(np.nan_to_num(following)) else (1,)
