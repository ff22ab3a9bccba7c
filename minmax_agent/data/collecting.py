"""Collecting a batch from a Gymnasium environment."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress, islice
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv, VectorEnv
from numpy.typing import ArrayLike

from minmax_agent.arguments import as_states, check_count
from minmax_agent.arrays import Array, Flags
from minmax_agent.data import spaces
from minmax_agent.data.actions import action_rows
from minmax_agent.data.autoreset import autoreset_mode
from minmax_agent.data.batch import Batch
from minmax_agent.data.behaviour import Behaviour
from minmax_agent.data.labels import MAX_ACTIONS
from minmax_agent.data.policies import Policy
from minmax_agent.data.spaces import Space
from minmax_agent.runtime.memory import require_memory
from minmax_agent.runtime.progress import track

Environment: TypeAlias = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]

_BYTES_PER_STEP = 500  # Python's overhead on a step while it waits in a list

# The wrappers that leave states, actions and rewards alone.
_TRANSPARENT = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)


class LoggedStep(NamedTuple):
    """One transition, with the fields of `Batch`, and which environment of a vector made it."""

    observation: Array
    action: Any
    reward: Any
    next_observation: Array
    terminated: bool
    truncated: bool
    mask: Flags | None
    next_mask: Flags | None
    probability: float | None
    source: int = 0


def collect(
    env: Environment,
    steps: int | None = None,
    policy: Policy | None = None,
    seed: int = 0,
    *,
    epsilon: float = 0.0,
    deterministic: bool = True,
    states: ArrayLike | None = None,
    actions: ArrayLike | None = None,
) -> Batch:
    """Log `steps` transitions of `policy` (random by default), or sample `env` at `states`.

    The batch takes the environment's spaces, and its masks from `action_masks()` or
    `info["action_mask"]`.

    Args:
        env: a Gymnasium environment or vector environment. A vector's rows are grouped by
            environment, so that episodes stay in order.
        epsilon: the share of the policy's actions that are replaced by random ones.
        deterministic: False lets the policy sample its actions.
        states: (n, d), in place of `steps`, for an environment with `transition`. Each state is
            tried with its row of `actions`, or else the policy's action, or else every action; in
            a `Box`, with one drawn uniformly.
    """
    observation_space, action_space = checked_spaces(env)
    if (steps is None) == (states is None):
        raise ValueError("Pass either steps, for rollouts, or states, to sample at chosen states.")
    if actions is not None and (states is None or policy is not None):
        raise ValueError("actions gives one action for each of states; pass those, and no policy.")
    seed = check_count("seed", seed, least=0)
    play = Behaviour(policy, action_space, epsilon, seed, deterministic)
    if states is not None:
        return _sample(env, *_trials(observation_space, states, actions, play), seed)

    steps = check_count("steps", steps)
    needed = steps * (_BYTES_PER_STEP + 48 * sum(map(spaces.width, checked_spaces(env))))
    require_memory(needed, f"Collecting {steps:,} steps", "pass fewer steps")
    stream = _vector_steps(env, play, seed) if isinstance(env, VectorEnv) else run(env, play, seed)
    with _fresh_observations(env):
        log = sorted(track(islice(stream, steps), "Collecting", steps), key=attrgetter("source"))
    return _as_batch(env, LoggedStep(*zip(*log, strict=True)))


def make_env(name: str, **options: Any) -> gym.Env[Any, Any]:
    """`gymnasium.make`, which here also knows "minmax/…" without its module in front."""
    try:
        return gym.make(f"minmax_envs:{name}" if name.startswith("minmax/") else name, **options)
    except (gym.error.Error, ImportError, TypeError) as error:
        raise ValueError(
            f"env is {name!r}, which Gymnasium cannot make ({error}); check its id and arguments, "
            "and write 'module:Id-v0' for one that a module registers."
        ) from None


def checked_spaces(env: Environment) -> tuple[Space, Space]:
    """Return the observation and action spaces of one environment, if batches can hold them."""
    if isinstance(env, VectorEnv):
        found = env.single_observation_space, env.single_action_space
    elif isinstance(env, gym.Env):
        found = env.observation_space, env.action_space
    else:
        raise ValueError(
            f"env is a {type(env).__name__}; pass the result of gymnasium.make or make_vec."
        )
    spaces.check_spaces(*found)
    return found


def env_mask(env: gym.Env[Any, Any], info: dict[str, Any]) -> Flags | None:
    """The actions that `env` allows now, as one row of flags, if it says."""
    layer: Any = env
    while not hasattr(layer, "action_masks") and isinstance(layer, gym.Wrapper):
        layer = layer.env
    mask = getattr(layer, "action_masks", info.get("action_mask"))
    mask = mask() if callable(mask) else mask
    return None if mask is None else np.hstack(mask).ravel() != 0


def run(env: gym.Env[Any, Any], play: Behaviour, seed: int) -> Iterator[LoggedStep]:
    """Yield the steps of one episode after another, without end."""
    space, scalar = env.observation_space, not play.space.shape and not play.boxed
    keep = partial(as_kept, space) if space.shape is None else np.array
    show = partial(as_shown, space) if space.shape is None else np.ndarray.copy
    first, info = env.reset(seed=seed)
    asks = not play.boxed and env_mask(env, {}) is not None
    later = np.zeros(1, dtype=bool)

    def allowed(info: dict[str, Any]) -> Flags | None:
        return env_mask(env, info) if asks or ("action_mask" in info and not play.boxed) else None

    while True:
        observation, mask = keep(first), allowed(info)
        starts, terminated, truncated = ~later, False, False
        while not (terminated or truncated):
            stack = play(show(observation[None]), starts, None if mask is None else mask[None])
            action = stack.item() if scalar else stack[0]
            reached, reward, terminated, truncated, info = env.step(
                action if scalar else action.copy()
            )
            reached, next_mask = keep(reached), allowed(info)
            chance = None if play.probabilities is None else play.probabilities.item()
            yield LoggedStep(
                observation, action, reward, reached, terminated, truncated, mask, next_mask, chance
            )
            observation, mask, starts = reached, next_mask, later.copy()
        first, info = env.reset()


def _vector_steps(
    env: VectorEnv[Any, Any, Any], play: Behaviour, seed: int
) -> Iterator[LoggedStep]:
    mode = autoreset_mode(env)
    space, unknown = env.single_observation_space, [None] * env.num_envs
    members: Any = env.unwrapped
    asks = hasattr(members, "call") and all(members.call("has_wrapper_attr", "action_masks"))

    def seen(stack: Any, info: dict[str, Any], before: Any = None) -> tuple[Array, Any]:
        given = members.call("action_masks") if asks else info.get("action_mask")
        if given is None or play.boxed:
            return as_kept(space, stack, stacked=True), None
        masks = np.array(
            [before[i] if mask is None else np.hstack(mask) != 0 for i, mask in enumerate(given)]
        )
        if before is not None and not asks:  # a partial reset reports on its own members alone
            masks = np.where(info["_action_mask"][:, None], masks, before)
        return as_kept(space, stack, stacked=True), masks

    observations, masks = seen(*env.reset(seed=seed))
    fresh = np.ones(env.num_envs, dtype=bool)
    resetting = ~fresh
    while True:
        actions = play(as_shown(space, observations), fresh, masks)
        reached, rewards, terminated, truncated, info = env.step(actions.copy())
        (reached, next_masks), ended = seen(reached, info, masks), terminated | truncated
        finals, final_masks = list(reached), unknown if next_masks is None else list(next_masks)
        for i in np.flatnonzero(ended).tolist() if mode == "SameStep" else ():
            finals[i], final_masks[i] = as_kept(space, info["final_obs"][i]), None
        steps = map(
            LoggedStep,
            observations,
            actions,
            rewards,
            finals,
            terminated,
            truncated,
            unknown if masks is None else masks,
            final_masks,
            unknown if play.probabilities is None else play.probabilities.tolist(),
            range(env.num_envs),
        )
        yield from compress(steps, (~resetting).tolist())
        if mode == "NextStep":
            fresh, resetting = resetting, ended  # the step after an end only resets
        else:
            fresh = ended
        observations, masks = reached, next_masks
        if mode == "Disabled" and ended.any():
            observations, masks = seen(*env.reset(options={"reset_mask": ended}), masks)


def as_kept(space: Space, observation: Any, stacked: bool = False) -> Array:
    """A copy as one array, since an environment may reuse its own."""
    if space.shape is not None:
        return np.array(observation)
    rows = np.array(spaces.flatten(space, observation)[0])
    return rows if stacked else np.asarray(rows[0])


def as_shown(space: Space, kept: Array) -> Any:
    """A stack of kept observations as a policy takes it."""
    return spaces.unflatten(space, kept) if space.shape is None else kept.copy()


def _as_batch(env: Environment, columns: Any) -> Batch:
    observation_space, action_space = checked_spaces(env)
    extras: dict[str, Any] = {}
    if (example := next((mask for mask in columns.mask if mask is not None), None)) is not None:
        for name, masks in (
            ("action_masks", columns.mask),
            ("next_action_masks", columns.next_mask),
        ):
            extras[name] = np.array(
                [example | True if m is None or not m.any() else m for m in masks]
            )
    if None not in columns.probability:
        extras["action_probabilities"] = np.array(columns.probability)
    observations, actions, *others = map(np.array, columns[:6])
    # These are the very actions that were played, so their dtype left no error.
    actions = actions.astype(np.float64)
    return Batch(observations, actions, *others, observation_space, action_space, **extras)  # type: ignore[arg-type,call-arg]


def _trials(space: Space, states: ArrayLike, actions: Any, play: Behaviour) -> tuple[Array, Array]:
    """The states to sample at, and an action for each."""
    points, single = as_states(
        "states", states, (spaces.width(space),) if space.shape is None else space.shape
    )
    if actions is not None:
        actions = [actions] if single and np.shape(actions)[:1] != (1,) else actions
        return points, spaces.unflatten(play.space, action_rows(play.space, actions, len(points)))
    if play.player is not None or play.boxed:
        return points, play(as_shown(space, points), np.ones(len(points), dtype=bool))
    if play.labels is None:
        raise ValueError(f"env has more than {MAX_ACTIONS:,} actions; pass actions, or a policy.")
    every = spaces.unflatten(play.space, play.labels)
    return points.repeat(len(every), axis=0), every[np.tile(np.arange(len(every)), len(points))]


@contextmanager
def _fresh_observations(env: Environment) -> Iterator[None]:
    """Keep a same-step reset from overwriting `final_obs`, where an array is reused."""
    vector = env.unwrapped
    if not isinstance(vector, SyncVectorEnv):
        yield
        return
    members = vector.envs
    vector.envs = [wrappers.TransformObservation(member, copy.deepcopy, None) for member in members]
    try:
        yield
    finally:
        vector.envs = members


def _sample(env: Environment, states: Array, actions: Array, seed: int) -> Batch:
    transition = getattr(env.unwrapped, "transition", None)
    if transition is None:
        raise ValueError(
            f"states needs an environment with transition(states, actions), which {env} lacks; "
            "pass steps to collect rollouts instead."
        )
    layer: Any = env
    while layer is not env.unwrapped:
        if type(layer) not in _TRANSPARENT:
            raise ValueError(
                f"states would bypass env's wrapper {type(layer).__name__}, and so sample another "
                "system; pass steps to collect rollouts, or env.unwrapped if it changes nothing."
            )
        layer = layer.env
    env.reset(seed=seed)
    next_states, rewards, terminated = transition(states, actions)
    return Batch(
        states,
        actions.astype(np.float64),
        rewards,
        next_states,
        terminated,
        None,
        *checked_spaces(env),
    )
