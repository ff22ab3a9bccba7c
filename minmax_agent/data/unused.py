"""Questions about columns with no role, asked where one could supply what would be inferred.

Their values decide, and not their names.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data import cells
from minmax_agent.data.columns import is_switched_off
from minmax_agent.data.log import Log, any_per_row
from minmax_agent.data.options import ReadOptions
from minmax_agent.data.tables import HEAD, Table
from minmax_agent.errors import OptionError

_FEW = 20  # rows, below which only equal values are evidence
_PAIRS = 500  # of rows in one state, from which what follows that state can be told
_CHANCE = 0.01  # below which a coincidence is worth a question
_OUTCOMES = 5  # the most ways in which a column says that a step went
_JUMP = 3  # times the usual move
_NEARER = 0.6  # how much closer than chance the values at neighbouring states must be
_ALIGNED = 0.9  # the share of a column's marks that must fall on the ends of episodes
_CLOCK = re.compile(r"\d[-/:.]\d|\d{9}")


def with_unused(log: Log, table: Table, options: ReadOptions) -> Log:
    """Ask about the columns that could hold next states or episodes, and keep those of flags."""
    paired = log.next_observations is not None
    if paired and log.terminated is not None:
        return log
    heads = {
        table.names[i]: found
        for i, head in table.heads.items()
        if (found := _parsed(head, table)) is not None
    }
    singles = {name: head.ravel() for name, head in heads.items() if head.size == len(head)}
    if paired:
        silent = log.done is None and log.episodes is None and log.starts is None
        if silent and not options.settles_ends and not options.names("terminated", "done"):
            _check_outcomes(log, singles)
    else:
        if not options.names("next_observations"):
            states = [_parsed(table.values[i][:HEAD], table) for i in table.roles["observations"]]
            _check_next_states(
                table.source, [s for s in states if s is not None], log.actions, heads
            )
        if log.episodes is None and log.streams is None and not options.names("stream", "episode"):
            _check_turns(log, singles)
        marks = log.episodes, log.starts, log.streams, log.done, log.truncated
        restarts = log.steps is not None and (np.diff(log.steps) < 0).any()
        if all(x is None for x in marks) and not (
            restarts or log.flags("bare").any() or options.names("episode")
        ):

            def keys(name: str) -> Array:
                return cells.keys(np.ravel(table.spare(table.names.index(name), "episode")))  # type: ignore[arg-type]

            _check_episode_keys(log, singles, keys, options.time_limit)
            if not options.time_limit and not options.names("step"):
                _check_counters(log, singles)
    likely = [index for index, head in table.heads.items() if as_marks(head) is not None]
    likely = [index for index in likely if not is_switched_off(table.names[index], options.columns)]
    columns = {
        table.names[i]: whole for i in likely if (whole := table.spare(i, "valid")) is not None
    }
    flags = {
        name: found for name, whole in columns.items() if (found := as_marks(whole)) is not None
    }
    if not flags:
        return log
    return replace(log, spare_flags=np.column_stack([*flags.values()]), spare_names=tuple(flags))


def _parsed(head: Array, table: Table) -> Array | None:
    """Cells as numbers, or else as text; None if they are neither."""
    if head.dtype.kind not in "biufOUS":
        return None
    with suppress(cells.BadCell):
        return cells.numbers(head, table.decimal)
    return np.char.strip(head.astype(str)) if isinstance(head.flat[0], str | bytes) else None


def _check_next_states(
    source: str, states: list[Array], actions: Array, heads: Mapping[str, Array]
) -> None:
    """Ask if unused columns could hold the next value of each coordinate of the state.

    Each array holds the first rows, as (n, ...) numbers or as (n,) words.
    """
    count = min(HEAD, len(actions))
    coordinates = [
        c for part in states for c in part[:count].reshape(count, -1).T if (c != c[0]).any()
    ]
    narrow = {name: head for name, head in heads.items() if head.size <= sum(map(np.size, states))}
    spare = [(name, c) for name, head in narrow.items() for c in head.reshape(count, -1).T]
    if not coordinates or len(spare) < len(coordinates):
        return
    neighbours = _neighbours([*coordinates, *actions[:count].reshape(count, -1).T])
    found: dict[int, str] = {}
    for own, state in enumerate(coordinates):
        # Next states mostly come in the order of the states, so the search starts there.
        order = np.roll(np.arange(len(spare)), -max(found, default=own - 1) - 1).tolist()
        fits = (
            i for i in order if i not in found and _could_follow(state, spare[i][1], neighbours)
        )
        if (place := next(fits, None)) is None:
            return
        found[place] = spare[place][0]
    copies = [any(_copies(spare[place][1], state) for state in coordinates) for place in found]
    if all(copies):  # the state again, as in a simulator's own variables
        return
    names = list(dict.fromkeys(found.values()))
    raise OptionError(
        f"{source} has the unused column{'s' * (len(names) > 1)} {', '.join(map(repr, names))}, "
        f"which could hold the next state. Pass columns={ {'next_observations': names} } if so, or "
        "columns={'next_observations': []} to take each next state from the row below.",
        "columns",
    )


def _copies(column: Array, state: Array) -> bool:
    if "U" in (column.dtype.kind, state.dtype.kind):
        return column.dtype.kind == state.dtype.kind and bool((column == state).all())
    return bool(np.allclose(column, state, rtol=1e-6, atol=0))


def _neighbours(columns: list[Array]) -> Array:
    """Each row's nearest other row."""
    points = np.column_stack(
        [np.unique(c, return_inverse=True)[1] / len(np.unique(c)) for c in columns]
    )
    products = points @ points.T
    distances = np.diag(products) - 2 * products
    np.fill_diagonal(distances, np.inf)
    return np.asarray(distances.argmin(axis=1))


def _could_follow(state: Array, column: Array, neighbours: Array) -> bool:
    worded = state.dtype.kind == "U"
    if worded != (column.dtype.kind == "U"):
        return False
    known = ~cells.blank_labels(column)
    if known.sum() < 2 or _copies(column[known], state[known]) or len(np.unique(column[known])) < 2:
        return False

    def share(first: Array, second: Array) -> float:
        return float(np.mean(first == second))

    chance = share(column[:, None], state)
    if share(column[:-1], state[1:]) >= max((1 + chance) / 2, share(column[1:], state[:-1])):
        return True  # the row below often agrees
    if len(state) < _FEW or worded:
        return bool(np.isin(column[known], state).mean() >= 0.75)

    # In rows that are out of order, a next state has the state's range and depends on the state.
    values, low, high = column.astype(np.float64), np.nanmin(state), np.nanmax(state)
    inside = np.abs(values[known] - (low + high) / 2) <= high - low
    if inside.mean() < 0.9 or not 0.2 < values[known].std() / np.nanstd(state) < 3:
        return False

    def roughness(series: Floats) -> float:
        apart = np.nanmean(np.abs(series[:, None] - series))
        return float(np.nanmean(np.abs(series - series[neighbours])) / apart)

    def likeness(series: Floats) -> float:
        both = np.isfinite(series + state)
        return abs(float(np.corrcoef(series[both], state[both])[0, 1]))

    def lift(series: Floats) -> float:
        """How much more often two rows agree in `series` if they have the same state."""
        agree = (series[:, None] == series) & others
        return float(agree[alike].mean() / max(agree[others].mean(), 1e-9))

    below = np.roll(state, -1).astype(np.float64)
    others = ~np.eye(len(state), dtype=bool)
    alike = (state[:, None] == state) & others
    labels = alike.sum() >= _PAIRS and np.isin(column[known], state).mean() >= 0.75
    if labels and lift(values) > 1.5 * max(1, lift(below)):
        return True
    if roughness(values) < _NEARER * min(1, roughness(below) / 0.8):
        return True
    return 1 - likeness(values) < 0.3 * min(1, 1 - likeness(below))


def as_marks(values: Array) -> Flags | None:
    """(n,) where a column is true, if it holds flags, or a discount that is 0 at some steps."""
    if values.size != len(values):
        return None
    for parse in (cells.flags, cells.numbers):
        try:
            found = np.nan_to_num(parse(values.ravel()))
        except cells.BadCell:
            continue
        top = found.max(initial=0)
        if (
            found.size == len(values)
            and (top == 0 or 0.5 < top <= 1)
            and np.isin(found, (0, top)).all()
        ):
            return np.asarray(found.ravel() > 0)
    return None


def check_terminations(log: Log, ends: Flags | None, terminated: Flags | None) -> None:
    """Ask if an unused flag could mark terminations, other than those that the options gave.

    `ends` flags the last row of every episode, or is None if the log does not show them all.
    """
    opens = None if ends is None else np.roll(ends, 1)
    for name, flags in log.unused_flags():
        for marks in (flags, ~flags):
            if not marks.any() or marks.all():
                continue
            if ends is not None and opens is not None:
                inside = marks & ~ends
                # Marks may run on through padding, but those of a whole episode say something else.
                stray = inside & (~np.roll(marks, -1) | opens)
                if stray.sum() > (1 - _ALIGNED) * (marks & ends).sum():
                    continue
            if terminated is not None and (marks == terminated).all():
                break
            raise OptionError(
                f"{log.source} has the unused column {name!r}, which may flag the ends of "
                f"episodes. Pass columns={ {'terminated': name} } if it is true at terminations, "
                f"or columns={ {'not_terminated': name} } if it is false at them. The roles 'done' "
                "and 'not_done' flag ends of either kind, 'truncated' time limits, and 'valid' the "
                "rows that are no padding. Pass columns={'terminated': []} to ignore it.",
                "columns",
            )


def check_time_limits(log: Log, ends: Flags) -> None:
    """Ask if an unused flag marks one age of the episodes, where the row below would cross it."""
    rows = np.arange(len(log))
    for name, flags in log.unused_flags():
        for marks in (flags, ~flags):
            ages = rows - np.maximum.accumulate(np.where(np.roll(ends | marks, 1), rows, 0))
            cuts = marks & ~ends
            at_limit = cuts.any() and ages[cuts].min() == ages.max() > 0
            if at_limit and (cuts.sum() > 1 or _jump_at(log, np.flatnonzero(cuts))):
                role = "truncated" if marks is flags else "not_done"
                raise OptionError(
                    f"{log.source} has the unused column {name!r}, which changes every "
                    f"{ages.max() + 1:,} steps, as at a time limit. Pass columns={ {role: name} } "
                    "if so, or columns={'truncated': []} to ignore it.",
                    "columns",
                )


def _move(log: Log, rows: Ints, later: Ints) -> float:
    """The median distance from the states of `rows` to those of `later`, in standard deviations."""
    states = log.observations.reshape(len(log), -1)
    unit = np.nanstd(states[:HEAD], axis=0, dtype=np.float64) + 1e-100
    return float(np.median(np.linalg.norm((states[later] - states[rows]) / unit, axis=1)))


def _jump_at(log: Log, rows: Ints) -> bool:
    """Whether the state moves far more than usual from `rows` to the rows below them."""
    first = np.arange(min(HEAD, len(log)) - 1)
    return (
        len(log) >= _FEW and _move(log, rows, rows + 1) > _JUMP * _move(log, first, first + 1) > 0
    )


def _check_counters(log: Log, heads: Mapping[str, Array]) -> None:
    """Ask if an unused column counts up, and starts again where the state jumps unflagged."""
    for name, head in heads.items():
        if head.dtype.kind != "f":
            continue
        strides = np.diff(head)
        falls = np.flatnonzero((strides < 0) & ~log.ended()[: len(strides)])
        counts = (head[falls + 1] == head.min()).all() and 2 * (strides > 0).sum() > len(head)
        if falls.size and counts and _jump_at(log, falls):
            raise OptionError(
                f"{log.source} has the unused column {name!r}, which starts again where the state "
                f"jumps. Pass columns={ {'step': name} } if it counts each episode's steps, or "
                "columns={'step': []} to ignore it.",
                "columns",
            )


def _check_turns(log: Log, heads: Mapping[str, Array]) -> None:
    """Ask if an unused column names several systems, whose rows take turns."""
    for name, head in heads.items():
        order = np.argsort(head, kind="stable")
        same = head[order[1:]] == head[order[:-1]]
        rows, later = order[:-1][same], order[1:][same]  # each row, and the next with its value
        gaps = later - rows
        if len(rows) < _FEW or np.median(gaps) < 2 or (np.diff(gaps) == 0).mean() < 0.5:
            continue
        if _JUMP * _move(log, rows, later) < _move(log, rows, rows + 1):
            raise OptionError(
                f"{log.source} has the unused column {name!r}, which may name systems whose rows "
                f"take turns. Pass columns={ {'stream': name} } if so, or "
                "columns={'stream': []} if each row leads to the row below.",
                "columns",
            )


def _check_outcomes(log: Log, heads: Mapping[str, Array]) -> None:
    """Ask if a word or a code, such as "failed", stands only in steps that no other carries on."""
    assert log.next_observations is not None
    for name, head in heads.items():
        values, codes = np.unique(head, return_inverse=True)
        if not 1 < len(values) <= _OUTCOMES or as_marks(head) is not None:
            continue
        states, following = (
            rows.reshape(len(rows), -1).sum(axis=1, dtype=np.float64)
            for rows in (log.observations, log.next_observations[: len(head)])
        )
        ends = log.jumps()[: len(head)]
        if 2 * ends.sum() > len(ends):  # the rows are out of order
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
    log: Log, heads: Mapping[str, Array], whole: Callable[[str], Array], time_limit: int | None
) -> None:
    """Ask if an unused column could name the episodes, which the row below would run together."""
    ended = log.ended()
    for name, head in heads.items():
        fractions = head.dtype.kind == "f" and (head % 1 > 0).any()
        if fractions or _CLOCK.search(str(head[0]).removesuffix(".0")):
            continue
        if _key_changes(head) is None or (lasts := _key_changes(whole(name))) is None:
            continue
        explained = ended[lasts] | (np.diff(lasts, prepend=-1) == time_limit)
        if not explained.all() and ended[lasts].sum() == ended[:-1].sum():
            raise OptionError(
                f"{log.source} has the unused column {name!r}, which may name the episodes. Pass "
                f"columns={ {'episode': name} } if so, or columns={{'episode': []}} if each row "
                "leads to the row below even where that column changes.",
                "columns",
            )


def _key_changes(keys: Array) -> Array | None:
    """The rows after which `keys` change, if they are never blank and come in runs, once each."""
    lasts = np.flatnonzero(any_per_row(keys[1:] != keys[:-1]))
    once = len(np.unique(keys[np.append(lasts, -1)])) > len(lasts)
    return (
        lasts
        if once and 2 * len(lasts) < len(keys) and not cells.blank_labels(keys).any()
        else None
    )
