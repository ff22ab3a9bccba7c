"""What a log's step numbers show: where episodes restart, how old they are, and missing rows."""

import numpy as np

from minmax_agent.arrays import Flags, Floats
from minmax_agent.data.logs.log import Log, changes, is_whole
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.errors import OptionError

_FALSE_ENDS = 0.1  # how many ends a log's missing rows may be expected to fake
_UNCHAINED = 0.98  # a share of jumps that shows next states measured apart, and no missing rows


def step_breaks(log: Log, known: Flags, options: ReadOptions) -> tuple[Flags, Flags]:
    """The rows, besides those `known`, after which the count restarts, and after which it skips."""
    assert log.steps is not None
    strides = np.where(known, np.nan, np.diff(log.steps, append=np.nan))
    _check_restarts(log, log.steps, strides <= 0)
    if counted := _counts_steps(log):
        _check_sampled(log, strides, options)
    return strides <= 0, (strides > 1) & counted


def counted_ages(log: Log, limit: int) -> Floats | None:
    """Each step's number in its episode, from 1, if the log's own count restarts with each."""
    if log.steps is None or not _counts_steps(log) or not _restarts(log.steps):
        return None
    # A sample may lack every first step, so only the limit shows a count that starts at 1.
    sampled = _missing_share(log) > 0 and log.steps.min() > 0
    return np.asarray(log.steps - ((log.steps.max() == limit) if sampled else log.steps.min()) + 1)


def _check_restarts(log: Log, steps: Floats, falls: Flags) -> None:
    odd = np.flatnonzero(falls[:-1] & (steps[1:] > np.fmin.reduce(steps))) + 1
    if 2 * len(odd) > falls.sum():
        raise OptionError(
            f"{log.cite(odd[0], 'step')} goes back to {steps[odd[0]]:g}, so the rows are not in "
            "time order; sort them, add an episode column, or pass columns={'step': []} if that "
            "column does not count steps.",
            "columns",
        )


def _check_sampled(log: Log, strides: Floats, options: ReadOptions) -> None:
    if (strides > 1).sum() > (strides == 1).sum() and not options.names("step"):
        (name,) = log.roles["step"]
        raise OptionError(
            f"{log.source} skips numbers in most rows of {name!r}. Pass columns={ {'step': name} } "
            "if those rows are missing, or columns={'step': []} if that column is a clock.",
            "columns",
        )


def check_complete(log: Log, ends: Flags, doubt: str) -> None:
    """Ask before the kind of `ends` is inferred from a sample of rows."""
    if (share := _missing_share(log)) * ends.sum() >= _FALSE_ENDS:
        gaps = "its states" if log.steps is None else repr(log.roles["step"][0])
        raise OptionError(
            f"{log.source} lacks {share:.0%} of its rows, by the gaps in {gaps}, so {doubt}. Add a "
            "terminated column, or pass ends='truncated' to count no step as terminal.",
            "ends",
        )


def _counts_steps(log: Log) -> bool:
    """Whether `steps` goes up by one between successive steps, as a clock does not."""
    assert log.steps is not None
    strides = np.diff(log.steps)
    if log.next_observations is not None:
        chained = strides[(strides > 0) & ~log.jumps()[:-1]]
        return bool(2 * (chained == 1).sum() >= len(chained)) and is_whole(np.nan_to_num(log.steps))
    return bool((strides == 1).any()) and is_whole(np.nan_to_num(log.steps))


def _missing_share(log: Log) -> float:
    """The share of the steps within episodes that the step numbers, or else the states, skip."""
    inside = ~(changes(log.episodes, len(log)) | log.ended())
    if log.steps is None:
        if log.episodes is None or log.next_observations is None or not inside.any():
            return 0.0
        share = float(log.jumps()[inside].mean())
        return share if share < _UNCHAINED else 0.0
    strides = np.diff(log.steps)
    strides = strides[(strides > 0) & inside[:-1]]
    if not (strides > 1).any() or not _counts_steps(log):
        return 0.0
    return float(1 - len(strides) / strides.sum())


def _restarts(steps: Floats) -> bool:
    """Whether the count starts again with each episode, so that its numbers repeat."""
    return bool((steps == steps.min()).sum() > 1 or len(np.unique(steps)) < len(steps))
