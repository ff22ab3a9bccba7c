"""Rows as a source gives them, and their order in time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data import grouping
from minmax_agent.data.words import Words

FEW = 20  # rows, below which a coincidence is no evidence
PATTERN = 3  # episodes that make a pattern
JUMP = 3  # how many times the usual move a reset moves the state

_SPREAD_ROWS = 5_000  # that give each coordinate's standard deviation
_LONG_RUN = 8  # rows of one episode, on average


@dataclass(frozen=True)
class Log:
    """n rows whose episode ends are not yet settled. None means that the source does not say.

    Attributes:
        observations, next_observations: (n, ...) floats; NaN where a next one is unknown.
        cite: names the place of a role's value in a row, for messages.
        done: an end of either kind.
        starts: the first row of an episode.
        episodes, streams: (n,) keys of the episode, and of the environment among several.
        steps: (n,) a number that grows within an episode.
        bare: rows that hold only an episode's last state.
        valid: rows that are no filler.
        cuts: ends that are known to be no terminations, in a log that does not flag them all.
        gaps: rows whose successor was left out.
        spare_flags: (n, k) the unused columns that hold flags, whose names are `spare_names`.
        midway: whether each stream may open in the middle of an episode.
        roles: the names of each role's columns, and under "unused" those of the others.
        described: the arguments of `Batch` that hold for all rows, such as its spaces.
    """

    observations: Array
    actions: Array
    rewards: Array
    cite: Callable[[int, str], str]
    next_observations: Array | None = None
    terminated: Flags | None = None
    truncated: Flags | None = None
    done: Flags | None = None
    starts: Flags | None = None
    episodes: Array | None = None
    streams: Array | None = None
    steps: Floats | None = None
    bare: Flags | None = None
    valid: Flags | None = None
    cuts: Flags | None = None
    gaps: Flags | None = None
    action_masks: Array | None = None
    next_action_masks: Array | None = None
    action_probabilities: Floats | None = None
    spare_flags: Flags | None = None
    spare_names: tuple[str, ...] = ()
    midway: bool = False
    source: str = "The log"
    words: Words = field(default_factory=dict)
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    described: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rewards)

    def take(self, rows: Ints) -> "Log":
        """Return these rows, which still cite their first places."""
        arrays = {
            name: value.take(rows, axis=0)
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray)
        }
        return replace(self, cite=lambda row, role: self.cite(int(rows[row]), role), **arrays)  # type: ignore[arg-type]

    def without(self, rows: Flags) -> "Log":
        """Return the other rows, none of which leads to the next across those left out."""
        if not rows.any():
            return self
        gaps = self.flags("gaps") | np.append(rows[1:], False)
        starts = self.starts
        if starts is not None:  # a start that is left out passes to the next row kept
            starts = starts.copy()
            starts[~rows] = np.diff(np.cumsum(starts)[~rows], prepend=0) > 0
        return replace(self, gaps=gaps, starts=starts).take(np.flatnonzero(~rows))

    def possible_marks(self) -> Iterator[tuple[str, bool, Flags]]:
        """Yield each unused flag's name with its true rows, and then with its false ones."""
        columns = () if self.spare_flags is None else self.spare_flags.T
        for name, flags in zip(self.spare_names, columns, strict=True):
            yield from ((name, value, flags == value) for value in (True, False))

    def flags(self, name: str) -> Flags:
        """Return a copy of the flags of this name, all false if the source has none."""
        given: Flags | None = getattr(self, name)
        return np.zeros(len(self), dtype=bool) if given is None else given.copy()

    def ended(self) -> Flags:
        """Return which rows are flagged as an end of any kind."""
        return self.flags("terminated") | self.flags("truncated") | self.flags("done")

    def last_rows(self) -> Flags:
        """Return which rows are the last of an episode's key, of a stream, or of the log."""
        lasts = changes(self.episodes, len(self)) | changes(self.streams, len(self))
        lasts[-1] = True
        return lasts

    def move(self, rows: Ints, reached: Array) -> float:
        """The median distance from these rows' states to `reached`, in standard deviations."""
        unit = np.nanstd(self.observations[:: len(self) // _SPREAD_ROWS + 1], axis=0, dtype=float)
        moves = (reached - self.observations[rows]) / (unit + 1e-100)
        return float(np.nanmedian(np.linalg.norm(moves.reshape(len(rows), -1), axis=1)))

    def jumps(self) -> Flags:
        """Return which rows have a logged next state that is not the state of the row below."""
        assert self.next_observations is not None
        return np.append(any_per_row(self.next_observations[:-1] != self.observations[1:]), True)

    @property
    def has_end_flags(self) -> bool:
        return any(flags is not None for flags in (self.terminated, self.truncated, self.done))


def in_time_order(log: Log) -> Log:
    """Bring each episode's rows together, in the order of its steps. Episodes keep their order."""
    groups = combine_keys([key for key in (log.streams, log.episodes) if key is not None])
    if groups is None:
        return log
    if (np.diff(groups) < 0).any():
        _check_resumptions(log, groups)
        order = np.argsort(groups, kind="stable")
        log, groups = log.take(order), groups[order]
    if log.steps is None or log.episodes is None:
        return log
    inside = np.diff(groups) == 0
    if not (inside & ~np.isnan(log.steps[1:]) & ~(np.diff(log.steps) > 0)).any():
        return log
    order = np.lexsort((log.steps, groups))
    # A step that comes twice means that an episode's key was used again, so the file's order holds.
    return log if (inside & (np.diff(log.steps[order]) == 0)).any() else log.take(order)


def _check_resumptions(log: Log, groups: Ints) -> None:
    """Ask about a key that returns after long runs of others, as when two logs are joined."""
    if log.steps is not None or log.next_observations is not None or log.streams is not None:
        return
    opens = np.flatnonzero(np.diff(groups, prepend=-1))
    if len(log) < _LONG_RUN * len(opens):
        return  # interleaved step by step
    runs = np.argsort(groups[opens], kind="stable")
    left_open = ~(log.ended() | log.flags("bare"))[np.append(opens[1:], len(log)) - 1]
    resumed = runs[1:][(np.diff(groups[opens][runs]) == 0) & left_open[runs[:-1]]]
    if resumed.size:
        raise ValueError(
            f"{log.cite(opens[resumed.min()], 'episode')} returns to an earlier episode after "
            "long runs of others. Give each episode a key of its own if this is a new one, or add "
            "a step column if it carries on."
        )


def changes(keys: Array | None, count: int) -> Flags:
    """Which rows are the last of a run of equal keys; none without keys."""
    if keys is None:
        return np.zeros(count, dtype=bool)
    return np.append(keys[1:] != keys[:-1], True)


def step_numbers(lasts: Flags) -> Ints:
    """Each row's place in its run, from 1, where `lasts` flags the last row of each run."""
    return grouping.ages(np.roll(lasts, 1)) + 1


def is_whole(values: Array) -> bool:
    """Whether `values` are floats that integers could hold."""
    if values.dtype.kind != "f":
        return False
    return bool((values == np.rint(values)).all() and float(np.abs(values).max()) < 2**53)


def any_per_row(flags: Flags) -> Flags:
    found = np.zeros(len(flags), dtype=bool)
    found[np.flatnonzero(flags) // int(np.prod(flags.shape[1:]))] = True
    return found


def combine_keys(keys: list[Array]) -> Ints | None:
    """Number the distinct combinations of (n,) keys by first appearance; None without keys."""
    if not keys:
        return None
    opens = np.append(True, np.any([key[1:] != key[:-1] for key in keys], axis=0))
    runs = np.zeros(opens.sum(), dtype=np.int64)
    for key in keys:
        codes = np.unique(key[opens], return_inverse=True)[1]
        _, first, runs = np.unique(runs * len(runs) + codes, return_index=True, return_inverse=True)
    return np.asarray(first[runs][np.cumsum(opens) - 1])
