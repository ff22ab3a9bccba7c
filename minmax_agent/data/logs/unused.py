"""Questions about columns with no role, asked where one could supply what would be inferred.

Their values decide, and not their names.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from minmax_agent.arrays import Array, Flags, Ints
from minmax_agent.data.logs import cells
from minmax_agent.data.logs.columns import (
    is_switched_off,
)
from minmax_agent.data.logs.log import FEW, JUMP, Log, any_per_row, step_numbers
from minmax_agent.data.logs.next_states import check_next_states
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.data.logs.tables import HEAD, Table
from minmax_agent.errors import OptionError

_CHANCE = 0.01  # below which a coincidence is worth a question
_OUTCOMES = 5  # the most ways in which a column says that a step went
_ALIGNED = 0.9  # the share of a column's marks that must fall on the ends of episodes
_CLOCK = re.compile(r"\d[-/:.]\d|\d{9}")


def check_unused(log: Log, table: Table, options: ReadOptions) -> None:
    """Ask about the columns that could hold next states, or divide the rows into episodes."""
    heads = {
        table.names[i]: found
        for i, head in table.heads.items()
        if (found := _parsed(head, table)) is not None
    }
    singles = {name: head.ravel() for name, head in heads.items() if head.size == len(head)}
    keyed = log.episodes is not None or log.starts is not None
    if log.next_observations is not None:
        told = options.settles_ends or options.names("terminated", "done")
        if not (keyed or told or log.done is not None):
            _check_outcomes(log, singles)
        return
    if not options.names("next_observations"):
        states = [_parsed(table.values[i][:HEAD], table) for i in table.roles["observations"]]
        check_next_states(table.source, [s for s in states if s is not None], log.actions, heads)
        if heads and _is_sorted(log):
            _check_shuffled(log, table)
    if log.episodes is not None or log.streams is not None or options.names("episode"):
        return
    if not options.names("stream"):
        _check_turns(log, singles)
    flagged = log.done is not None or log.truncated is not None or log.flags("bare").any()
    if not (keyed or flagged or (log.steps is not None and (np.diff(log.steps) < 0).any())):
        _check_episode_keys(log, singles, table, options.time_limit)
        if not options.time_limit and not options.names("step"):
            _check_counters(log, singles)


def _is_sorted(log: Log) -> bool:
    """Whether rows come in the order of their states, or of their actions, and so not of time."""
    firsts = (rows.reshape(len(log), -1)[:, 0] for rows in (log.observations, log.actions))
    return len(log) >= FEW and any(
        c[0] != c[-1] and (c[1:] >= c[:-1]).all() and (c[1:] == c[:-1]).mean() >= 0.4
        for c in firsts
    )


def _check_shuffled(log: Log, table: Table) -> None:
    """Look for next states in rows drawn from the whole table, since its first are all alike."""
    rows = np.random.default_rng(0).permutation(len(log))[:HEAD]
    drawn = {}
    for index in (*table.roles["observations"], *table.heads):
        whole = table.values[index] if index in table.values else table.spare(index, "observations")
        if whole is not None and (found := _parsed(whole[rows], table)) is not None:
            drawn[index] = found
    states = [drawn[i] for i in table.roles["observations"] if i in drawn]
    others = {table.names[i]: drawn[i] for i in table.heads if i in drawn}
    check_next_states(table.source, states, log.actions[rows], others)


def with_unused_flags(log: Log, table: Table, options: ReadOptions) -> Log:
    """Keep the unused columns of flags, which can be judged once the ends are known."""
    flags = {}
    for index, head in table.heads.items():
        if cells.marks(head) is None or is_switched_off(table.names[index], options.columns):
            continue
        whole = table.spare(index, "valid")
        if whole is not None and (marks := cells.marks(whole)) is not None:
            flags[table.names[index]] = marks
    if not flags:
        return log
    return replace(log, spare_flags=np.column_stack([*flags.values()]), spare_names=tuple(flags))


def _question(log: Log, name: str, clue: str, role: str, off: str = "") -> OptionError:
    return OptionError(
        f"{log.source} has the unused column {name!r}, which {clue}. Pass columns={ {role: name} } "
        f"if so, or columns={ {off or role: []} } to ignore it.",
        "columns",
    )


def _parsed(head: Array, table: Table) -> Array | None:
    """Cells as numbers, or else as text; None if they are neither."""
    if head.dtype.kind not in "biufOUS":
        return None
    with suppress(cells.BadCell):
        return cells.numbers(head, table.decimal)
    return np.char.strip(head.astype(str)) if isinstance(head.flat[0], str | bytes) else None


def check_terminations(log: Log, ends: Flags | None, terminated: Flags | None) -> None:
    """Ask if an unused flag could mark terminations, other than those that the options gave.

    `ends` flags the last row of every episode, or is None if the log does not show them all.
    """
    for name, _, marks in log.possible_marks():
        if not marks.any() or marks.all():
            continue
        if terminated is not None and len(np.unique(marks == terminated)) == 1:
            continue  # it agrees with them, as it is or negated
        if ends is not None:
            # Marks may run on through padding, but those of a whole episode say something else.
            stray = marks & ~ends & (~np.roll(marks, -1) | np.roll(ends, 1))
            if stray.sum() > (1 - _ALIGNED) * (marks & ends).sum():
                continue
        raise OptionError(
            f"{log.source} has the unused column {name!r}, which may flag the ends of episodes. "
            f"Pass columns={ {'terminated': name} } if it is true at terminations, or "
            f"columns={ {'not_terminated': name} } if it is false at them. The roles 'done' and "
            "'not_done' flag ends of either kind, 'truncated' time limits, and 'valid' the rows "
            "that are no padding. Pass columns={'terminated': []} to ignore it.",
            "columns",
        )


def check_time_limits(log: Log, ends: Flags) -> None:
    """Ask if an unused flag marks one age of the episodes, where the row below would cross it."""
    for name, value, marks in log.possible_marks():
        age, cuts = step_numbers(ends | marks), np.flatnonzero(marks & ~ends)
        at_limit = cuts.size and age[cuts].min() == age.max() > 1
        if at_limit and (cuts.size > 1 or _jumps_at(log, cuts)):
            clue = f"may flag a time limit of {age.max():,} steps"
            raise _question(log, name, clue, "truncated" if value else "not_done", "truncated")


def _jumps_at(log: Log, rows: Ints) -> bool:
    """Whether the state moves far more than usual from `rows` to the rows below them."""
    if len(log) < FEW:
        return False
    first = np.arange(min(HEAD, len(log)) - 1)
    there, usually = (log.move(r, log.observations[r + 1]) for r in (rows, first))
    return there > JUMP * usually > 0


def _check_counters(log: Log, heads: Mapping[str, Array]) -> None:
    """Ask if an unused column counts up, and starts again where the state jumps unflagged."""
    for name, head in heads.items():
        if head.dtype.kind != "f":
            continue
        strides = np.diff(head)
        falls = np.flatnonzero((strides < 0) & ~log.ended()[: len(strides)])
        counts = (head[falls + 1] == head.min()).all() and 2 * (strides > 0).sum() > len(head)
        if falls.size and counts and _jumps_at(log, falls):
            raise _question(log, name, "may count each episode's steps", "step")


def _check_turns(log: Log, heads: Mapping[str, Array]) -> None:
    """Ask if an unused column names several systems, whose rows take turns."""
    for name, head in heads.items():
        order = np.argsort(head, kind="stable")
        same = head[order[1:]] == head[order[:-1]]
        rows, later = order[:-1][same], order[1:][same]  # each row, and the next with its value
        gaps = later - rows
        if len(rows) < FEW or np.median(gaps) < 2 or (np.diff(gaps) == 0).mean() < 0.5:
            continue
        own, below = (log.move(rows, log.observations[r]) for r in (later, rows + 1))
        if 0 < JUMP * own < below:
            raise _question(log, name, "may name systems whose rows take turns", "stream")


def _check_outcomes(log: Log, heads: Mapping[str, Array]) -> None:
    """Ask if a word or a code, such as "failed", stands only in steps that no other carries on."""
    assert log.next_observations is not None
    for name, head in heads.items():
        values, codes = np.unique(head, return_inverse=True)
        if not 1 < len(values) <= _OUTCOMES or cells.marks(head) is not None:
            continue
        ends = log.jumps()[: len(head)]
        if 2 * ends.sum() > len(ends):  # out of order, so look for each next state in all rows
            states, following = (
                rows.reshape(len(rows), -1).sum(axis=1, dtype=np.float64)
                for rows in (log.observations, log.next_observations[: len(head)])
            )
            ends = ~np.isin(following, states)
        marks = codes != np.bincount(codes).argmax()
        if ends[marks].all() and ends.mean() ** marks.sum() < _CHANCE:
            raise OptionError(
                f"{log.source} has the unused column {name!r}, which may say how episodes ended. "
                "Add a terminated column of true and false, or pass time_limit=N or ends= to "
                "settle the ends. Pass columns={'terminated': []} to ignore it.",
                "columns",
                "time_limit",
                "ends",
            )


def _check_episode_keys(
    log: Log, heads: Mapping[str, Array], table: Table, time_limit: int | None
) -> None:
    """Ask if an unused column could name the episodes, which the row below would run together."""
    ended = log.ended()
    for name, head in heads.items():
        fractions = head.dtype.kind == "f" and (head % 1 > 0).any()
        if fractions or _CLOCK.search(str(head[0]).removesuffix(".0")):
            continue
        whole = (
            None if _key_changes(head) is None else table.spare(table.names.index(name), "episode")
        )
        if whole is None or (lasts := _key_changes(cells.keys(whole.ravel()))) is None:
            continue
        explained = ended[lasts] | (step_numbers(ended)[lasts] % (time_limit or len(log)) == 0)
        if not explained.all() and ended[lasts].sum() == ended[:-1].sum():
            raise _question(log, name, "may name the episodes", "episode")


def _key_changes(keys: Array) -> Array | None:
    """The rows after which `keys` change, if they are never blank and come in runs, once each."""
    lasts = np.flatnonzero(any_per_row(keys[1:] != keys[:-1]))
    once = len(np.unique(keys[np.append(lasts, -1)])) > len(lasts)
    in_runs = once and 2 * len(lasts) < len(keys)
    return lasts if in_runs and not cells.blank_labels(keys).any() else None
