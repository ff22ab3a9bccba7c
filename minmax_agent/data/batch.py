"""The validated, frozen set of transitions that everything else starts from."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import as_numbers, check_count, check_finite, check_size
from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data.labels import as_labels, index_labels, join_labels
from minmax_agent.data.rounding import dtype_rounding

if TYPE_CHECKING:
    from minmax_agent.data.columns import Columns
    from minmax_agent.data.ends import Ends
    from minmax_agent.runtime.files import PathLike

COLUMNS = ("observations", "actions", "rewards", "next_observations", "terminated", "truncated")

_SHORTEST_LIMIT = 10  # steps
_SEAMS = 16  # gaps to be expected where several environments' rows were joined


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Batch:
    """Logged transitions (x, u, r, y), copied, validated once and read-only.

    Attributes:
        observations, next_observations: (n, d), flattened. Only a terminated transition may
            lack its next observation (NaN).
        actions: (n,) labels: integers, floats or strings.
        rewards: (n,).
        terminated, truncated: (n,) flags. Where both were given, terminated wins.
        observation_shape: one observation's shape, by default as given; `()` for whole numbers
            given as (n,), which is how a `Discrete` space is logged.
        precision: the relative rounding of the states and of the rewards, which proofs give
            away. It is 0 for float64; float32 and float16 columns keep their dtype and set it.
            Pass a larger one for numbers that were rounded on their way here.
        labels: (m,) the distinct actions, sorted.
        action_indices: (n,) each action's place in `labels`.
        dropped: how many steps a reader left out, for want of a next observation.

    `batch[rows]` takes a slice, a mask or row numbers, and `first + second` joins two batches.
    """

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminated: Flags
    truncated: Flags
    observation_shape: tuple[int, ...]
    precision: tuple[float, float]
    labels: Array
    action_indices: Ints
    dropped: int

    def __init__(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_observations: ArrayLike,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        *,
        observation_shape: tuple[int, ...] | None = None,
        precision: tuple[float, float] = (0.0, 0.0),
        dropped: int = 0,
    ) -> None:
        given = as_numbers("observations", observations)
        following = as_numbers("next_observations", next_observations)
        if given.ndim == 0 or given.size == 0:
            raise ValueError(
                f"observations has shape {given.shape}, so the batch is empty; "
                "pass at least one transition, one per row."
            )
        if following.shape != given.shape:
            raise ValueError(
                f"next_observations has shape {following.shape} and observations {given.shape}; "
                "pass one next observation of the same shape per row."
            )
        count = len(given)
        states = _as_floats(given).reshape(count, -1)
        next_states = _as_floats(following).reshape(count, -1)
        payoffs = _as_floats(_column("rewards", as_numbers("rewards", rewards), count))
        choices = _column("actions", as_labels(actions), count).copy()
        ended = _flags("terminated", terminated, count)

        _check_values(states, payoffs, next_states, ended)
        labels, action_indices = index_labels(choices)
        self.__setstate__(
            {
                "observations": states,
                "actions": choices,
                "rewards": payoffs,
                "next_observations": next_states,
                "terminated": ended,
                "truncated": _flags("truncated", truncated, count) & ~ended,
                "observation_shape": _shape(given, observation_shape),
                "precision": _precision(precision, states, next_states, payoffs),
                "labels": labels,
                "action_indices": action_indices,
                "dropped": check_count("dropped", dropped, least=0),
            }
        )

    def __setstate__(self, fields: dict[str, Any]) -> None:
        # Copies pass through here too, since copying an array makes it writable.
        for value in fields.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        self.__dict__.update(fields)

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return (
            f"Batch({len(self):,} transitions, {self.width} state coordinates, "
            f"{len(self.labels)} actions, {self.terminated.sum():,} terminated, "
            f"{self.truncated.sum():,} truncated"
            + (f", {self.dropped:,} dropped)" if self.dropped else ")")
        )

    def __getitem__(self, rows: slice | ArrayLike) -> "Batch":
        try:
            chosen = np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]
        except (IndexError, TypeError) as error:
            raise ValueError(
                f"The batch has no such rows ({error}); pass a slice, a mask or row numbers."
            ) from None
        return Batch(
            *(getattr(self, name)[chosen] for name in COLUMNS),
            observation_shape=self.observation_shape,
            precision=self.precision,
        )

    __iter__ = None  # or Python would loop over `__getitem__`

    def __add__(self, other: "Batch") -> "Batch":
        return Batch.concatenate([self, other])

    @staticmethod
    def concatenate(batches: Iterable["Batch"]) -> "Batch":
        """Join batches of one system, in order. The result has the coarsest `precision`."""
        parts = [batches] if isinstance(batches, Batch) else list(batches)
        if not parts or not all(isinstance(part, Batch) for part in parts):
            kinds = [type(part).__name__ for part in parts]
            raise ValueError(f"batches holds {kinds}; pass one Batch or more.")
        widths = sorted({part.width for part in parts})
        if len(widths) > 1:
            raise ValueError(f"batches have {widths} state coordinates; join those of one system.")
        shapes = {part.observation_shape for part in parts}
        of_states, of_rewards = zip(*(part.precision for part in parts), strict=True)
        columns = {name: [getattr(part, name) for part in parts] for name in COLUMNS}
        return Batch(
            actions=join_labels(columns.pop("actions")),
            **{name: np.concatenate(arrays) for name, arrays in columns.items()},
            observation_shape=shapes.pop() if len(shapes) == 1 else (widths[0],),
            precision=(max(of_states), max(of_rewards)),
            dropped=sum(part.dropped for part in parts),
        )

    # The modules below build on this one, so they load when they are called.

    @staticmethod
    def from_frame(
        frame: Any,
        *,
        ends: "Ends | None" = None,
        time_limit: int | None = None,
        columns: "Columns | None" = None,
    ) -> "Batch":
        """Read a pandas, Polars or Arrow frame, or a mapping of columns, as `read_batch` would."""
        from minmax_agent.data.ends import EndRule, to_batch
        from minmax_agent.data.tables import frame_table, table_log

        return to_batch(table_log(frame_table(frame, columns)), EndRule(ends, time_limit))

    @staticmethod
    def from_episodes(
        episodes: Iterable[Any],
        *,
        ends: "Ends | None" = None,
        time_limit: int | None = None,
        columns: "Columns | None" = None,
    ) -> "Batch":
        """Read mappings or objects with T actions and rewards, and T or T + 1 observations.

        `terminated` and `truncated` are one flag per step, or one for the episode. The options are
        those of `read_batch`.
        """
        from minmax_agent.data.ends import EndRule, to_batch
        from minmax_agent.data.episodes import episodes_log

        return to_batch(episodes_log(episodes, columns), EndRule(ends, time_limit))

    @staticmethod
    def from_replay_buffer(
        buffer: Any, *, ends: "Ends | None" = None, time_limit: int | None = None
    ) -> "Batch":
        """Read a live Stable-Baselines3 `ReplayBuffer`, oldest row first, by environment.

        The options, those of `read_batch`, are needed only without `handle_timeout_termination`.
        """
        from minmax_agent.data.ends import EndRule, to_batch
        from minmax_agent.data.replay import replay_log

        return to_batch(replay_log(buffer), EndRule(ends, time_limit))

    def save(self, path: "PathLike") -> None:
        """Write one `.npz` at exactly `path`, from which `read_batch` returns the same batch."""
        from minmax_agent.data.storage import save_batch

        save_batch(self, path)

    @property
    def width(self) -> int:
        """d, the number of coordinates of a state."""
        return int(self.observations.shape[1])

    @cached_property
    def episode_starts(self) -> Flags:
        """(n,) which rows open an episode: those that do not carry on from the row above."""
        jumps = (self.observations[1:] != self.next_observations[:-1]).any(axis=1)
        starts = np.append(True, jumps | self.terminated[:-1] | self.truncated[:-1])
        starts.flags.writeable = False
        return starts

    @property
    def in_order(self) -> bool:
        """False if shuffling or thinning the rows has hidden where the flagged episodes start."""
        ends, firsts = self.terminated | self.truncated, np.flatnonzero(self.episode_starts)
        unflagged = np.diff(firsts)[~ends[firsts[1:] - 1]]  # the lengths of runs that just stop
        # A time limit that nobody flagged stops the longest runs, and all at one length.
        gaps = (unflagged < max(unflagged.max(initial=0), _SHORTEST_LIMIT)).sum()
        return bool(not ends.any() or gaps <= _SEAMS + ends.sum() / 4)

    @property
    def episode_returns(self) -> Floats:
        """The plain sum of rewards of each flagged episode; none unless the rows are `in_order`."""
        if not self.in_order:
            return np.empty(0)
        firsts = np.flatnonzero(self.episode_starts)
        ended = (self.terminated | self.truncated)[np.append(firsts[1:], len(self)) - 1]
        return np.asarray(np.add.reduceat(self.rewards.astype(np.float64), firsts)[ended])


def check_batch(batch: object) -> Batch:
    if not isinstance(batch, Batch):
        raise ValueError(
            f"batch is a {type(batch).__name__}; pass a Batch, as collect and read_batch give."
        )
    return batch


def _as_floats(values: Array) -> Array:
    dtype = values.dtype.newbyteorder("=") if dtype_rounding(values) else np.dtype(np.float64)
    return np.array(values, dtype=dtype, order="C")


def _check_values(states: Array, rewards: Array, next_states: Array, ended: Flags) -> None:
    check_finite("observations", states)
    check_finite("rewards", rewards)
    fix = "repair or drop that row (only a terminated transition may lack it, as NaN)"
    if not ended.any():
        return check_finite("next_observations", next_states, fix)
    # The permitted NaNs are set aside in place, since a copy of a large batch is slow.
    rows = np.flatnonzero(ended)
    finals = next_states[rows]
    next_states[rows] = np.where(np.isnan(finals), 0, finals)
    check_finite("next_observations", next_states, fix)
    next_states[rows] = finals


def _shape(given: Array, declared: tuple[int, ...] | None) -> tuple[int, ...]:
    if declared is None:
        return given.shape[1:] or (() if given.dtype.kind in "iu" else (1,))
    shape = tuple(check_count("observation_shape", size) for size in np.atleast_1d(declared))
    if math.prod(shape) != given[0].size:
        raise ValueError(
            f"observation_shape is {declared}, but an observation has {given[0].size} "
            "coordinates; pass a shape of that size."
        )
    return shape


def _precision(
    declared: tuple[float, float], states: Array, next_states: Array, rewards: Array
) -> tuple[float, float]:
    if np.shape(declared) != (2,):
        raise ValueError(f"precision is {declared!r}; pass a pair, for states and for rewards.")
    of_states, of_rewards = (check_size("precision", share) for share in declared)
    return (
        max(of_states, dtype_rounding(states), dtype_rounding(next_states)),
        max(of_rewards, dtype_rounding(rewards)),
    )


def _column(name: str, values: Array, count: int) -> Array:
    if values.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} has shape {values.shape}, but observations has {count} rows; "
            "pass one value per row."
        )
    return values.reshape(count)


def _flags(name: str, values: ArrayLike | None, count: int) -> Flags:
    if values is None:
        return np.zeros(count, dtype=bool)
    column = _column(name, as_numbers(name, values), count)
    odd = np.flatnonzero((column != 0) & (column != 1))
    if odd.size:
        raise ValueError(f"{name} holds {column[odd[0]]} in row {odd[0]}; pass True or False.")
    return column.astype(bool)
