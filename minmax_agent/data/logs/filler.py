"""Rows that are no transitions: padding, unfilled rows, and the steps that only reset."""

from dataclasses import replace

import numpy as np

from minmax_agent.arrays import Array, Flags, Ints
from minmax_agent.data.logs.log import FEW, JUMP, PATTERN, Log, any_per_row, changes
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.errors import OptionError

_MOST_ENVIRONMENTS = 1024  # whose rows may alternate with no column to say so
_LONG_IDLE = 20  # rows at a zero state that are odd even where that state is common
_MOVES = 5_000  # rows that give the usual move


def without_filler(log: Log, options: ReadOptions) -> tuple[Log, dict[str, int]]:
    """Return the real rows of a log in time order, and how many others there were, by cause."""
    counts = {}
    if log.valid is not None:
        counts["flagged as not valid"] = int((~log.valid).sum())
        log = log.without(~log.valid)
    if options.filler == "keep" or not len(log):
        return log, counts
    resets = _reset_steps(log)
    counts["that only reset a vector environment after an end"] = int(resets.sum())
    if all(x is None for x in (log.next_observations, log.episodes, log.starts, log.steps)):
        log = replace(log, bare=log.flags("bare") | resets)  # they hold the episodes' last states
    else:
        log = log.without(resets)
    padding = _after_ends(log)
    log = _without_padding(log, padding)
    zeros = _runs_of_zeros(log, options)
    counts["of padding"] = int(padding.sum() + zeros.sum())
    return _without_padding(log, zeros), counts


def _reset_steps(log: Log) -> Flags:
    """Under next-step autoreset, every end is followed by a free step from its last state."""
    found, ended = np.zeros(len(log), dtype=bool), log.ended()
    ends, stride = np.flatnonzero(ended), _stride(log)
    following = log.next_observations
    ends = ends[ends + stride + (following is None) < len(log)]
    if log.streams is not None:
        ends = ends[log.streams[ends] == log.streams[ends + stride + (following is None)]]
    rows = ends + stride
    if not rows.size or (log.rewards[rows] != 0).any() or ended[rows].any():
        return found
    if following is not None and (following[ends] != log.observations[rows]).any():
        return found
    found[rows] = True

    # So far a task with sparse rewards fits too, but its jump to a new start comes a row earlier.
    states = log.observations
    reached = states[1:] if following is None else following
    usual = np.arange(0, len(reached), len(reached) // _MOVES + 1)
    after_end, at_end, elsewhere = (log.move(r, reached[r]) for r in (rows, ends, usual))
    others_earn = log.rewards[~found].all()
    if len(rows) < PATTERN:
        enough = following is not None or len(log) >= FEW
        return found & (enough and others_earn and after_end > at_end)
    fixed_start = (reached[rows] == states[0]).all() and (states[rows] != states[0]).any()
    return found & bool(others_earn or fixed_start or after_end > JUMP * max(at_end, elsewhere))


def _stride(log: Log) -> int:
    """How many rows down a step's successor is, where several environments take turns."""
    if log.next_observations is None or not log.has_end_flags:
        return 1
    states, following = (
        x[: 2 * _MOST_ENVIRONMENTS] for x in (log.observations, log.next_observations)
    )
    count = min(32, len(states) // 2)
    for stride in range(1, min(_MOST_ENVIRONMENTS, len(states) - count) + 1):
        if any_per_row(following[:count] != states[stride : stride + count]).sum() <= count / 4:
            return stride
    return 1


def _after_ends(log: Log) -> Flags:
    """The rows of each episode after its flagged end, if nothing happens in any of them."""
    ended = log.ended()
    lasts = _block_ends(log) if log.episodes is None else changes(log.episodes, len(log))
    if not lasts.any() or not (ended & ~lasts).any():
        return np.zeros(len(log), dtype=bool)
    first, last = _spans(lasts)
    earlier: Ints = np.cumsum(ended) - ended
    tails = (earlier > earlier[first]) & ~log.flags("bare")
    rows = np.flatnonzero(tails)

    def same(others: Ints) -> Flags:
        moved = any_per_row(log.observations[rows] != log.observations[others])
        return np.asarray(~moved & (log.rewards[rows] == log.rewards[others]))

    # Padding earns nothing and is flagged as ended, or it repeats one row. Its first row may
    # hold the final state.
    unpaid = (log.rewards[rows] == 0) & (~tails[rows - 1] | ended[rows])
    repeats = np.where(
        rows == last[rows], same(rows - 1) | (log.rewards[rows] == 0), same(last[rows])
    )
    return tails & bool((unpaid | repeats).all())


def _block_ends(log: Log) -> Flags:
    """The last rows of blocks of one length, if the rows that repeat after ends fill up such."""
    states, rows = log.observations, np.flatnonzero(log.ended()[:-2]) + 1
    rows = rows[~any_per_row(states[rows] != states[rows + 1])]
    if not rows.size:
        return np.zeros(len(log), dtype=bool)
    moves = np.flatnonzero(np.append(any_per_row(states[1:] != states[:-1]), True))
    stops = np.unique(moves[np.searchsorted(moves, rows)]) + 1
    length = np.gcd.reduce(stops, initial=len(log))
    return np.asarray((np.arange(1, len(log) + 1) % length == 0) & (len(stops) >= PATTERN))


def _runs_of_zeros(log: Log, options: ReadOptions) -> Flags:
    """Runs of zeros that close an episode or that no step led to, as in arrays allocated ahead."""
    none = np.zeros(len(log), dtype=bool)
    if log.words or log.observations.reshape(len(log), -1)[:, 0].all():
        return none
    at_zero = ~any_per_row(log.observations != 0)
    zero = at_zero & (log.rewards == 0) & ~any_per_row((log.actions != 0) & (log.actions != -1))
    reached = ~np.roll(log.ended(), 1)
    if log.next_observations is not None:
        zero &= ~any_per_row(np.abs(log.next_observations) > 0)
        reached &= ~np.roll(any_per_row(log.next_observations != 0), 1)
    closes = log.last_rows()
    first, last = _spans(closes | changes(zero, len(log)))
    # One row between an end and the zeros may hold the final state.
    found: Flags = zero & (closes[last] | ~reached[first] | np.roll(log.ended(), 2)[first])
    common = (at_zero & ~found).any()
    found &= last - first + 1 >= (_LONG_IDLE if common else 1)
    least = 1 if log.next_observations is not None and len(log) >= FEW else 2
    if found.all() or (found & (closes[last] | (last > first))).sum() < least:
        return none
    if options.filler is None and (common or reached[first[found]].any()):
        raise OptionError(
            f"{log.cite(int(found.argmax()), 'observations')} begins a run of rows that hold only "
            f"zeros, {found.sum():,} in all. Pass filler='drop' if they are padding or were never "
            "filled, or filler='keep' if the system rested there.",
            "filler",
        )
    return found


def _without_padding(log: Log, padding: Flags) -> Log:
    """Drop `padding`, and forget each next state that is only the value padded with."""
    if log.next_observations is not None and padding.any():
        rows = np.flatnonzero(padding[1:] & ~padding[:-1])
        last = _spans(~np.append(padding[1:], False))[1]
        following: Array = log.next_observations.copy()
        following[rows[~any_per_row(following[rows] != log.observations[last[rows]])]] = np.nan
        log = replace(log, next_observations=following)
    return log.without(padding)


def _spans(lasts: Flags) -> tuple[Ints, Ints]:
    """The first and the last row of each row's run, from the flags of the last rows."""
    stops = np.flatnonzero(lasts)
    lengths = np.diff(stops, prepend=-1)
    return (stops - lengths + 1).repeat(lengths), stops.repeat(lengths)
