"""The validated, frozen set of transitions that everything else starts from."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import as_numbers, as_states, check_count
from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data import spaces, validation
from minmax_agent.data.actions import action_rows, finite_bounds, join_actions, settle_actions
from minmax_agent.data.grouping import deal
from minmax_agent.data.labels import find_labels, index_labels
from minmax_agent.data.masks import Masks, allowed_labels, join_masks, logged_masks
from minmax_agent.data.rounding import Rounding
from minmax_agent.data.spaces import Space
from minmax_agent.data.words import Words, joined_words, recoded, to_codes, to_words
from minmax_agent.runtime.files import PathLike, as_path, write_archive
from minmax_agent.runtime.text import listing

if TYPE_CHECKING:
    from minmax_agent.data.logs.log import Log
    from minmax_agent.data.logs.options import ReadOptions

COLUMNS = ("observations", "actions", "rewards", "next_observations", "terminated", "truncated")

_SPACES = ("observation_space", "action_space")
_OTHER_FORMATS = (".csv", ".tsv", ".parquet", ".json", ".jsonl", ".h5", ".hdf5", ".pkl", ".gz")
_SHORTEST_LIMIT = 10  # steps
_SEAMS = 16  # gaps to be expected where several environments' rows were joined


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Batch:
    """Logged transitions (x, u, r, y), copied, validated once and read-only.

    Attributes:
        observations, next_observations: (n, d), flattened. Only a terminated transition may
            lack its next observation (NaN).
        actions: (n,) labels: integers, floats or strings. (n, k) integers for a `MultiDiscrete`
            or `MultiBinary` space, and (n, k) float64 for a `Box`.
        rewards: (n,).
        terminated, truncated: (n,) flags. Where both were given, terminated wins.
        observation_space, action_space: Gymnasium spaces, or None. Actions that are vectors, or
            floats that hardly repeat, get the space that spans them.
        continuous: whether the actions lie in a `Box`, and so have no `labels`.
        action_probabilities: (n,) the logging policy's chance of each logged action, or None.
        observation_shape: one observation's shape, by default as given; `()` for whole numbers
            given as (n,), which is how a `Discrete` space is logged.
        precision: the relative rounding error of the states and of the rewards. It is 0 for
            float64; float32 and float16 columns keep their dtype and set it.
        rounding: the absolute error that printing left. Proofs are widened by both errors.
        words: the vocabulary of each coordinate that a reader found words in. A state holds a
            word's place in it.
        dropped: how many rows a reader left out.
        roles: the columns that a reader took for each role, and under "unused" the others.

    `batch[rows]` takes a slice, a mask or row numbers, and `first + second` joins two batches.
    """

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminated: Flags
    truncated: Flags
    observation_space: "Space | None"
    action_space: "Space | None"
    continuous: bool
    action_probabilities: Floats | None
    observation_shape: tuple[int, ...]
    precision: tuple[float, float]
    rounding: Rounding
    words: Words
    dropped: int
    roles: Mapping[str, tuple[str, ...]]
    _indexed: tuple[Array, Ints] | None
    _masks: Masks | None

    def __init__(
        self,
        observations: Any,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_observations: Any,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        observation_space: "Space | None" = None,
        action_space: "Space | None" = None,
        *,
        action_masks: ArrayLike | Masks | None = None,
        next_action_masks: ArrayLike | None = None,
        action_probabilities: ArrayLike | None = None,
        observation_shape: tuple[int, ...] | None = None,
        precision: tuple[float, float] = (0.0, 0.0),
        rounding: tuple[ArrayLike, float, ArrayLike] = (0.0, 0.0, 0.0),
        words: Words | None = None,
        dropped: int = 0,
        roles: Mapping[str, tuple[str, ...]] | None = None,
    ) -> None:
        spaces.check_spaces(observation_space, action_space)
        given = validation.as_stack("observations", observations, observation_space)
        following = validation.as_stack("next_observations", next_observations, observation_space)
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
        states = validation.as_floats(given).reshape(count, -1)
        next_states = validation.as_floats(following).reshape(count, -1)
        payoffs = validation.as_floats(
            validation.as_column("rewards", as_numbers("rewards", rewards), count)
        )
        choices, action_space = settle_actions(
            actions, action_space, count, np.max(rounding[2], initial=0)
        )
        continuous = choices.ndim == 2 and choices.dtype.kind == "f"
        ended = validation.as_flags("terminated", terminated, count)

        validation.check_values(states, payoffs, next_states, ended)
        if observation_space is not None:
            validation.check_labelled(observation_space, states, next_states)
            observation_shape = validation.space_shape(observation_space)
        self.__setstate__(
            {
                "observations": states,
                "actions": choices,
                "rewards": payoffs,
                "next_observations": next_states,
                "terminated": ended,
                "truncated": validation.as_flags("truncated", truncated, count) & ~ended,
                "observation_space": observation_space,
                "action_space": action_space,
                "continuous": continuous,
                "action_probabilities": validation.as_probabilities(
                    action_probabilities, count, continuous
                ),
                "observation_shape": validation.as_shape(given, observation_shape),
                "precision": validation.as_precision(
                    precision, observation_space, states, next_states, payoffs
                ),
                "rounding": validation.as_rounding(
                    rounding, states, np.asarray(actions) if continuous else None
                ),
                "dropped": check_count("dropped", dropped, least=0),
                "words": dict(words or {}),
                "roles": dict(roles or {}),
                "_indexed": None if continuous else index_labels(choices),
            }
        )
        if action_masks is None and next_action_masks is not None:
            raise ValueError("next_action_masks needs action_masks; pass both.")
        if action_masks is not None and not isinstance(action_masks, Masks):
            carries_on = np.append(self._follows(), False)
            action_masks = logged_masks(
                action_masks, next_action_masks, self.labels, action_space, carries_on
            )
        self.__setstate__({"_masks": action_masks})

    def __setstate__(self, fields: dict[str, Any]) -> None:
        # Copies pass through here too, since copying an array makes it writable.
        for value in fields.values():
            for part in value if isinstance(value, tuple) else [value]:
                if isinstance(part, np.ndarray):
                    part.flags.writeable = False
        self.__dict__.update(fields)

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        actions = (
            f"actions in {self.action_space}" if self.continuous else f"{len(self.labels)} actions"
        )
        return (
            f"Batch({len(self):,} transitions, {self.width} state coordinates, "
            f"{actions}, {self.terminated.sum():,} terminated, "
            f"{self.truncated.sum():,} truncated"
            + (f", {self.dropped:,} dropped" if self.dropped else "")
            + "".join(
                f"; {role}: {listing(names, 4)}"
                for role, names in self.roles.items()
                if names and role != "unused"
            )
            + (f"; unused: {listing(self.roles['unused'])})" if self.roles.get("unused") else ")")
        )

    def __getitem__(self, rows: slice | ArrayLike) -> "Batch":
        try:
            chosen = np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]
        except (IndexError, TypeError) as error:
            raise ValueError(
                f"The batch has no such rows ({error}); pass a slice, a mask or row numbers."
            ) from None
        chances = self.action_probabilities
        return Batch(
            **{name: getattr(self, name)[chosen] for name in COLUMNS},
            observation_space=self.observation_space,
            action_space=self.action_space,
            action_masks=self._masks and self._masks.take(chosen),
            action_probabilities=None if chances is None else chances[chosen],
            observation_shape=self.observation_shape,
            precision=self.precision,
            rounding=self.rounding,
            words=self.words,
        )

    __iter__ = None  # or Python would loop over `__getitem__`

    def __add__(self, other: "Batch") -> "Batch":
        return Batch.concatenate([self, other])

    @staticmethod
    def concatenate(batches: Iterable["Batch"]) -> "Batch":
        """Join batches of one system, in order. The result has the coarsest rounding."""
        parts = [batches] if isinstance(batches, Batch) else list(batches)
        if not parts or not all(isinstance(part, Batch) for part in parts):
            kinds = [type(part).__name__ for part in parts]
            raise ValueError(f"batches holds {kinds}; pass one Batch or more.")
        widths = sorted({part.width for part in parts})
        if len(widths) > 1:
            raise ValueError(f"batches have {widths} state coordinates; join those of one system.")
        shapes = {part.observation_shape for part in parts}
        of_states, of_rewards = zip(*(part.precision for part in parts), strict=True)
        columns: dict[str, Any] = {
            name: [getattr(part, name) for part in parts] for name in COLUMNS
        }
        words = joined_words([part.words for part in parts])
        for name in ("observations", "next_observations"):
            columns[name] = [recoded(getattr(part, name), part.words, words) for part in parts]
        actions, action_space = join_actions(
            columns.pop("actions"), [part.action_space for part in parts]
        )
        masks = None
        if any(part._masks for part in parts):
            masks = join_masks([(part._masks, part.labels, len(part)) for part in parts])
        chances = [found for part in parts if (found := part.action_probabilities) is not None]
        joined: dict[str, Any] = {name: np.concatenate(arrays) for name, arrays in columns.items()}
        errors = [part.rounding for part in parts]
        return Batch(
            actions=actions,
            **joined,
            observation_space=validation.shared_space([part.observation_space for part in parts]),
            action_space=action_space,
            action_masks=masks,
            action_probabilities=np.concatenate(chances) if len(chances) == len(parts) else None,
            observation_shape=shapes.pop() if len(shapes) == 1 else (widths[0],),
            precision=(max(of_states), max(of_rewards)),
            rounding=(
                np.max([error.states for error in errors], axis=0),
                max(error.rewards for error in errors),
                np.max([e.actions for e in errors if e.actions.size] or [np.zeros(1)], axis=0),
            ),
            words=words,
            dropped=sum(part.dropped for part in parts),
        )

    def split(self, parts: int | float = 0.8, seed: int = 0) -> tuple["Batch", ...]:
        """Deal whole episodes at random into batches, each in the order of this one.

        A share such as 0.8 gives two, with about that share of the rows in the first. A whole
        number gives that many, of about one size.
        """
        folds = self.folds(parts, seed)
        return tuple(self[folds == fold] for fold in range(folds.max() + 1))

    def folds(self, parts: int | float = 0.8, seed: int = 0) -> Ints:
        """(n,) the number of the batch of `split` that each row goes to."""
        if isinstance(parts, float) and 0 < parts < 1:
            shares = np.array([parts])
        else:
            count = check_count("parts, unless it is a share between 0 and 1,", parts, least=2)
            shares = np.arange(1, min(count, len(self) + 1)) / count
        episodes = np.cumsum(self.episode_starts) - 1
        return deal(episodes, shares, check_count("seed", seed, least=0))

    # The readers load when they are called, since most programs need none of them.

    @staticmethod
    def from_frame(frame: Any, **options: Any) -> "Batch":
        """Read a pandas, Polars or Arrow frame, or a mapping of columns, as `read_batch` would."""
        from minmax_agent.data.logs.parsing import table_log
        from minmax_agent.data.logs.tables import frame_table

        return _read(lambda given: table_log(frame_table(frame, given), given), options)

    @staticmethod
    def from_episodes(episodes: Iterable[Any], **options: Any) -> "Batch":
        """Read mappings or objects with T actions and rewards, and T or T + 1 observations.

        `terminated` and `truncated` are one flag per step, or one for the episode. The options are
        those of `read_batch`.
        """
        from minmax_agent.data.logs.episodes import episodes_log

        return _read(lambda given: episodes_log(episodes, given), options)

    @staticmethod
    def from_replay_buffer(buffer: Any, **options: Any) -> "Batch":
        """Read a live Stable-Baselines3 `ReplayBuffer`, or a model's, oldest row first.

        The options, those of `read_batch`, are needed only without `handle_timeout_termination`.
        """
        from minmax_agent.data.logs.replay import replay_log

        return _read(lambda _: replay_log(buffer), {"filler": "keep", **options})

    def save(self, path: PathLike) -> None:
        """Write one `.npz` at exactly `path`, from which `read_batch` returns the same batch."""
        check_batch_path(path)
        write_archive(path, "batch", {}, self.arrays())

    def arrays(self) -> dict[str, Array]:
        """All that `from_arrays` needs to make the same batch, bit for bit."""
        arrays = {name: getattr(self, name) for name in COLUMNS}
        arrays["observation_shape"] = np.array(self.observation_shape, dtype=np.int64)
        arrays["precision"] = np.array(self.precision)
        for prefix, group in (("rounding", self.rounding), ("masks", self._masks)):
            if group is not None:
                arrays |= {f"{prefix}.{k}": np.asarray(v) for k, v in group._asdict().items()}
        for name in _SPACES:
            if (space := getattr(self, name)) is not None:
                text = json.dumps(spaces.space_to_json(space))
                arrays[name] = np.frombuffer(text.encode(), dtype=np.uint8)
        if self.action_probabilities is not None:
            arrays["action_probabilities"] = self.action_probabilities
        return arrays | {f"words.{j}": np.array(words) for j, words in self.words.items()}

    @staticmethod
    def from_arrays(
        arrays: Mapping[str, Array],
        observation_space: "Space | None" = None,
        action_space: "Space | None" = None,
    ) -> "Batch":
        """The batch that `arrays()` gave, validated again, in other spaces if they are given."""
        try:
            masks = None
            if "masks.actions" in arrays:
                masks = Masks(*(arrays[f"masks.{name}"] for name in Masks._fields))
            errors: Any = [arrays.get(f"rounding.{name}", 0.0) for name in Rounding._fields]
            declared: dict[str, Any] = {
                name: spaces.space_from_json(arrays[name].tobytes())
                if space is None and name in arrays
                else space
                for name, space in zip(_SPACES, (observation_space, action_space), strict=True)
            }
            declared |= {name: arrays[name] for name in COLUMNS}
            return Batch(
                **declared,
                action_masks=masks,
                action_probabilities=arrays.get("action_probabilities"),
                observation_shape=tuple(arrays["observation_shape"].ravel().tolist()),
                precision=tuple(arrays["precision"].ravel().tolist()),
                rounding=errors,
                words={
                    int(name[6:]): tuple(arrays[name].tolist())
                    for name in arrays
                    if name.startswith("words.")
                },
            )
        except KeyError as error:
            raise ValueError(f"The saved batch lacks {error.args[0]}; save it again.") from None

    def to_states(self, observation: Any, name: str = "observation") -> tuple[Floats, bool]:
        """One observation or a stack as (n, d) float64 rows, and whether it was one alone."""
        shape, space = self.observation_shape, self.observation_space
        if self.words:
            observation = to_codes(self.words, observation, self.width, name)
        elif space is not None and space.shape is None:
            rows, single = spaces.flatten(space, observation, name)
            return as_states(name, rows, shape)[0], single
        # A vector of `Discrete` environments sends (n,) integers, however their log was stored.
        if shape == (1,) and space is None and isinstance(observation, np.ndarray):
            shape = () if observation.dtype.kind in "iu" else shape
        return as_states(name, observation, shape)

    def to_observations(self, states: Array) -> Any:
        """(n, d) rows as the stack of observations that a vector environment would give."""
        if self.words:
            return to_words(self.words, states).reshape(len(states), *self.observation_shape)
        if self.observation_space is not None:
            return spaces.unflatten(self.observation_space, states)
        if not self.observation_shape:
            return np.rint(states[:, 0]).astype(np.int64)
        return states.reshape(len(states), *self.observation_shape)

    def to_actions(self, choices: Array) -> Array:
        """Choices as the stack of actions that a vector environment takes.

        Choices are (n,) places in `labels`, or (n, k) points, which are clipped to the `Box`.
        """
        space: Any = self.action_space
        if self.continuous:
            points = choices.reshape(len(choices), *space.shape)
            choices = np.minimum(np.maximum(points, space.low), space.high)
        else:
            choices = self.labels[choices]
        return choices if space is None else np.asarray(spaces.unflatten(space, choices))

    def to_choices(self, actions: Any, name: str = "actions") -> Array:
        """The inverse of `to_actions`, which refuses an action that is no label of the batch."""
        if self.action_space is not None and self.actions.ndim > 1:
            actions = action_rows(self.action_space, actions, len(actions), name)
        return actions if self.continuous else find_labels(self.labels, actions, name)

    def to_allowed(self, action_masks: ArrayLike) -> Flags:
        """(..., m) flags over `labels`, from masks over them or over the whole action space."""
        return allowed_labels(action_masks, self.labels, self.action_space)

    @property
    def labels(self) -> Array:
        """(m,) the distinct actions, sorted; (m, k) where each is a vector of whole numbers."""
        return self._finite_actions()[0]

    @property
    def action_indices(self) -> Ints:
        """(n,) each action's place in `labels`."""
        return self._finite_actions()[1]

    @property
    def choices(self) -> Array:
        """The actions as `to_actions` takes them: places in `labels`, or points of the `Box`."""
        return self.actions if self.continuous else self.action_indices

    @property
    def action_groups(self) -> Ints:
        """(n,) `action_indices`, or 0 for all the actions of a `Box`."""
        return np.zeros(len(self), dtype=np.int64) if self.continuous else self.action_indices

    def _finite_actions(self) -> tuple[Array, Ints]:
        if self._indexed is None:
            raise ValueError(
                "This method needs finitely many actions, but the batch's are continuous; use "
                "MinMaxAgent() or FQIAgent(), or round them to a few levels."
            )
        return self._indexed

    @cached_property
    def action_bounds(self) -> tuple[Floats, Floats]:
        """The (k,) corners of the actions' `Box`; the logged range where it is unbounded."""
        if self.action_space is None or not self.continuous:
            raise ValueError("The batch's actions are labels; pass a Box as its action_space.")
        return finite_bounds(self.action_space, self.actions)

    @cached_property
    def action_masks(self) -> Flags | None:
        """(n, m) which of `labels` each state allowed, or None if the log does not say."""
        return self._masks.over(self.labels, self._masks.current) if self._masks else None

    @cached_property
    def next_action_masks(self) -> Flags | None:
        """The same at the next states. A row is all true where that mask is unknown."""
        return self._masks.over(self.labels, self._masks.following) if self._masks else None

    @property
    def discrete_coordinates(self) -> Flags:
        """(d,) which coordinates of a state are labels, and not quantities."""
        if self.observation_space is not None:
            return spaces.discrete_coordinates(self.observation_space)
        return np.isin(np.arange(self.width), list(self.words)) | (not self.observation_shape)

    @property
    def width(self) -> int:
        """d, the number of coordinates of a state."""
        return int(self.observations.shape[1])

    @cached_property
    def episode_starts(self) -> Flags:
        """(n,) which rows open an episode: those that do not carry on from the row above."""
        starts = np.append(True, ~self._follows())
        starts.flags.writeable = False
        return starts

    def _follows(self) -> Flags:
        jumps = (self.observations[1:] != self.next_observations[:-1]).any(axis=1)
        return np.asarray(~(jumps | self.terminated[:-1] | self.truncated[:-1]))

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


def check_batch_path(path: PathLike) -> None:
    """Refuse a name that promises another format than the one written."""
    if as_path(path).suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"{path} names another format, but batches are saved as .npz; use that.")


def _read(reader: Callable[["ReadOptions"], "Log"], given: dict[str, Any]) -> Batch:
    from minmax_agent.data.logs.ends import transitions
    from minmax_agent.data.logs.options import ReadOptions

    options = ReadOptions(**given)
    return Batch(**transitions(reader(options), options))
