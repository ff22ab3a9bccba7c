"""Collecting a batch from a Gymnasium environment."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from numpy.typing import ArrayLike

from minmax_agent.arguments import as_states, check_count
from minmax_agent.arrays import Array, Flags, Ints
from minmax_agent.data.batch import Batch
from minmax_agent.data.policies import Player, Policy, player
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


class Step(NamedTuple):
    """One transition, with the fields of `Batch`, and which environment of a vector made it."""

    observation: Array
    action: int
    reward: Any
    next_observation: Array
    terminated: bool
    truncated: bool
    source: int = 0


def collect(
    env: Environment,
    steps: int | None = None,
    policy: Policy | None = None,
    seed: int = 0,
    *,
    epsilon: float = 0.0,
    states: ArrayLike | None = None,
) -> Batch:
    """Log `steps` transitions of `policy` (random by default), or sample `env` at `states`.

    Args:
        env: a Gymnasium environment or vector environment with `Discrete` actions. A vector's
            rows are grouped by environment, so that episodes stay in order.
        epsilon: the share of the policy's actions that are replaced by random ones.
        states: (n, d), in place of `steps`, for an environment with `transition`. Each state is
            tried with every action, or with the policy's action if there is a policy.
    """
    observation_space, action_space = checked_spaces(env)
    if (steps is None) == (states is None):
        raise ValueError("Pass either steps, for rollouts, or states, to sample at chosen states.")
    seed = check_count("seed", seed, least=0)
    play = behaviour(policy, action_space, epsilon, seed)
    shape = observation_space.shape or ()
    if states is not None:
        points, _ = as_states("states", states, shape)
        if policy is not None:
            return _sample(env, points, play(points, np.ones(len(points), dtype=bool)), seed)
        actions = action_space.start + np.arange(action_space.n)
        return _sample(env, points.repeat(len(actions), 0), np.tile(actions, len(points)), seed)

    steps = check_count("steps", steps)
    needed = steps * (_BYTES_PER_STEP + 48 * math.prod(shape))
    require_memory(needed, f"Collecting {steps:,} steps", "pass fewer steps")
    stream = _vector_steps(env, play, seed) if isinstance(env, VectorEnv) else run(env, play, seed)
    with _fresh_observations(env):
        log = sorted(track(islice(stream, steps), "Collecting", steps), key=attrgetter("source"))
    return Batch(*(np.array(column) for column in islice(zip(*log, strict=True), 6)))


def make_env(name: str, **options: Any) -> gym.Env[Any, Any]:
    """`gymnasium.make`, which here also knows "minmax/…" without its module in front."""
    try:
        return gym.make(f"minmax_envs:{name}" if name.startswith("minmax/") else name, **options)
    except (gym.error.Error, ImportError, TypeError) as error:
        raise ValueError(
            f"env is {name!r}, which Gymnasium cannot make ({error}); check its id and arguments, "
            "and write 'module:Id-v0' for one that a module registers."
        ) from None


def checked_spaces(env: Environment) -> tuple[spaces.Space[Any], spaces.Discrete[Any]]:
    """Return the observation and action spaces of one environment, if batches can hold them."""
    if isinstance(env, VectorEnv):
        observations, actions = env.single_observation_space, env.single_action_space
    elif isinstance(env, gym.Env):
        observations, actions = env.observation_space, env.action_space
    else:
        raise ValueError(
            f"env is a {type(env).__name__}; pass the result of gymnasium.make or make_vec."
        )
    if not isinstance(actions, spaces.Discrete):
        raise ValueError(
            f"env has the action space {actions}, and only Discrete is supported; offer a few "
            "levels of a continuous action with gymnasium.wrappers.TransformAction."
        )
    if observations.shape is None:
        raise ValueError(
            f"env has the observation space {observations}, which is no array; "
            "wrap it in gymnasium.wrappers.FlattenObservation."
        )
    return observations, actions


def behaviour(
    policy: Policy | None, space: spaces.Discrete[Any], epsilon: float, seed: int
) -> Player:
    """Return a player of `policy` whose actions lie in `space`, a share `epsilon` at random."""
    if not 0 <= epsilon <= 1:
        raise ValueError(f"epsilon is {epsilon!r}; pass a share from 0 to 1.")
    rng = np.random.default_rng([seed, 1])  # apart from the environment's own stream
    allowed = range(space.start, space.start + space.n)
    wanted = None if policy is None else player(policy)

    def draw(count: int) -> Ints:
        if count == 1:  # the same numbers, in a third of the time
            return np.array([rng.integers(allowed.start, allowed.stop)])
        return rng.integers(allowed.start, allowed.stop, count)

    def play(observations: Array, episode_start: Flags) -> Ints:
        count = len(observations)
        if wanted is None:
            return draw(count)
        actions = wanted(observations, episode_start)
        for action in actions.tolist():
            if action not in allowed:
                raise ValueError(f"policy chose {action!r}; it must choose within env's {space}.")
        actions = actions.astype(np.int64)
        if epsilon:
            random = draw(count)
            return np.where(rng.random(count) < epsilon, random, actions)
        return actions

    return play


def run(env: gym.Env[Any, Any], play: Player, seed: int) -> Iterator[Step]:
    """Yield the steps of one episode after another, without end."""
    observation, fresh = np.array(env.reset(seed=seed)[0]), True
    while True:
        action = int(play(observation[None].copy(), np.array([fresh]))[0])
        reached, reward, terminated, truncated, _ = env.step(action)
        reached = np.array(reached)  # an environment may reuse its array
        yield Step(observation, action, reward, reached, terminated, truncated)
        fresh = bool(terminated or truncated)
        observation = np.array(env.reset()[0]) if fresh else reached


def _vector_steps(env: VectorEnv[Any, Any, Any], play: Player, seed: int) -> Iterator[Step]:
    # Vectors of one class can share a metadata dictionary, so the attribute goes first.
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
    observations = np.array(env.reset(seed=seed)[0])
    fresh = np.ones(env.num_envs, dtype=bool)
    resetting = ~fresh
    while True:
        actions = play(observations.copy(), fresh)
        reached, rewards, terminated, truncated, info = env.step(actions)
        reached, ended = np.array(reached), terminated | truncated
        for i in np.flatnonzero(~resetting).tolist():
            replaced = ended[i] and mode is AutoresetMode.SAME_STEP
            last = np.array(info["final_obs"][i]) if replaced else reached[i]
            yield Step(
                observations[i], actions[i], rewards[i], last, terminated[i], truncated[i], i
            )
        if mode is AutoresetMode.NEXT_STEP:
            fresh, resetting = resetting, ended  # the step after an end only resets
        else:
            fresh = ended
        if mode is AutoresetMode.DISABLED and ended.any():
            reached = np.array(env.reset(options={"reset_mask": ended})[0])
        observations = reached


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
    return Batch(states, actions, rewards, next_states, terminated)
