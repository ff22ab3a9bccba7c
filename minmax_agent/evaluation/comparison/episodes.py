"""Playing a policy in an environment, from starts that every policy shares."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.agents.agent import Agent
from minmax_agent.agents.plan import Plan
from minmax_agent.arguments import as_states, check_count, check_horizon
from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.claims.horizon import return_range
from minmax_agent.data.collecting import behaviour, checked_spaces, make_env
from minmax_agent.data.policies import Player, Policy
from minmax_agent.runtime.progress import track

Env: TypeAlias = gym.Env[Any, Any]
EnvSource: TypeAlias = str | Env | Callable[[], Env]

MAX_EPISODES = 10_000  # each has an environment of its own, so that a policy sees stacks
_FIRST_SEED = 1_000_000  # far from the seeds that batches are collected with
_ROUNDING = 1e-6  # relative; observations may be float32
_PATIENCE = 10_000  # steps of an episode that nothing limits


class Episodes(NamedTuple):
    """What n episodes gave."""

    returns: Floats  # (n,)
    lower: Floats  # (n,) a proof on each return, or -inf
    lengths: Ints  # (n,)
    trajectories: list[Array]  # each (length + 1, ...), if they were kept


@dataclass(frozen=True)
class Trial:
    """How policies are scored: the return of `episodes` episodes, discounted by `gamma`.

    An episode stops when the environment ends it, or after `horizon` steps.
    """

    make: Callable[[], Env]
    episodes: int
    starts: Floats | None
    horizon: int | None
    gamma: float

    @classmethod
    def of(
        cls,
        env: EnvSource,
        episodes: int | None = None,
        starts: ArrayLike | None = None,
        horizon: int | None = None,
        gamma: float | None = None,
    ) -> "Trial":
        """Validate the settings. By default there are 20 episodes, or one from each start."""
        make = _maker(env)
        sample = make()
        if not isinstance(sample, gym.Env):
            raise ValueError(
                f"env gives a {type(sample).__name__}; pass one Gymnasium environment."
            )
        shape = checked_spaces(sample)[0].shape or ()
        points = None if starts is None else as_states("starts", starts, shape)[0]
        usual = 20 if points is None else len(points)
        count = check_count("episodes", usual if episodes is None else episodes, most=MAX_EPISODES)
        if points is not None and count % len(points):
            raise ValueError(f"episodes is {count}; pass a multiple of the {len(points)} starts.")
        steps = None if horizon is None else check_horizon(horizon, None)[0]
        trial = cls(make, count, points, steps, check_horizon(1, gamma)[1])
        trial._reset(sample, 0, 0)
        sample.close()
        return trial

    def play(
        self, policy: Policy | None, seed: int, epsilon: float = 0.0, keep: bool = False
    ) -> Episodes:
        """Play `policy` (random if None), a share `epsilon` at random, from `seed`'s starts."""
        envs = [self.make() for _ in range(self.episodes)]
        try:
            starts = np.array([self._reset(env, seed, i) for i, env in enumerate(envs)])
            witness = _Witness(policy) if isinstance(policy, Agent) and not epsilon else None
            play = behaviour(witness or policy, checked_spaces(envs[0])[1], epsilon, seed)
            played, terminated = self._run(envs, starts, play, keep)
        finally:
            for env in envs:
                env.close()
        if witness is None:
            return played
        lower = self._proved(witness, starts, played.lengths, terminated)
        _check_proofs(lower, played.returns)
        return played._replace(lower=lower)

    def _reset(self, env: Env, seed: int, episode: int) -> Array:
        start = None if self.starts is None else self.starts[episode % len(self.starts)]
        options = None if start is None else {"state": start.copy()}
        seed = _FIRST_SEED + seed * self.episodes + episode
        observation = np.array(env.reset(seed=seed, options=options)[0])
        if start is not None and not np.allclose(observation.ravel(), start):
            raise ValueError(
                f"starts needs an environment that obeys reset(options={{'state': x}}), which "
                f"{env} does not; leave out starts."
            )
        return observation

    def _run(
        self, envs: list[Env], starts: Array, play: Player, keep: bool
    ) -> tuple[Episodes, Flags]:
        count, observations = len(envs), list(starts)
        returns, lengths = np.zeros(count), np.zeros(count, dtype=np.int64)
        running, terminated = np.ones(count, dtype=bool), np.zeros(count, dtype=bool)
        paths = [[start] for start in starts] if keep else []
        limit = self.horizon or getattr(envs[0].spec, "max_episode_steps", None)
        for step in track(range(limit or _PATIENCE), "Playing"):
            actions = play(np.array(observations), np.full(count, step == 0)).tolist()
            for i in np.flatnonzero(running).tolist():
                reached, reward, terminated[i], truncated, _ = envs[i].step(actions[i])
                observations[i] = np.array(reached)
                returns[i] += self.gamma**step * float(reward)
                lengths[i], running[i] = step + 1, not (terminated[i] or truncated)
                if keep:
                    paths[i].append(observations[i])
            if not running.any():
                break
        if running.any() and not limit:
            raise ValueError(f"An episode went on for {_PATIENCE:,} steps; pass a horizon.")
        unproved = np.full(count, -math.inf)
        return Episodes(returns, unproved, lengths, list(map(np.array, paths))), terminated

    def _proved(
        self, witness: "_Witness", starts: Array, lengths: Ints, terminated: Flags
    ) -> Floats:
        """The agent's bound, less the most that the steps it was denied could have paid."""
        agent, lower = witness.agent, np.full(len(starts), -math.inf)
        lipschitz = agent.fitted.setting.problem.lipschitz
        if lipschitz is None or agent.gamma != self.gamma:
            return lower
        whole = (witness.first_plan or agent.plan(starts)).lower
        for i, length in enumerate(lengths.tolist()):
            left = None if agent.horizon is None else agent.horizon - length
            if left is not None and left < 0:
                continue
            over = left == 0 or (terminated[i] and lipschitz.continues_in is not None)
            denied = 0.0 if over else return_range(lipschitz, left, self.gamma)[1]
            if denied < math.inf:
                lower[i] = whole[i] - self.gamma**length * denied
        return lower


def _check_proofs(lower: Floats, returns: Floats) -> None:
    """A return below its floor shows that the proof was about another system."""
    broken = np.flatnonzero(lower - returns > _ROUNDING * (1 + np.abs(returns)))
    if broken.size:
        raise ValueError(
            f"Episode {broken[0]} earned {returns[broken[0]]:.6g}, below its proved floor of "
            f"{lower[broken[0]]:.6g}. So env is not the system of the agent's batch, or it breaks "
            "the agent's lipschitz; check both."
        )


class _Witness:
    """Plays as its agent and keeps the first plan, which may have cost a long search."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.first_plan: Plan | None = None

    def predict(self, observation: Any, *args: Any, **options: Any) -> tuple[Any, Any]:
        actions, plan = self.agent.predict(observation, *args, **options)
        self.first_plan = self.first_plan or plan
        return actions, plan


def _maker(env: EnvSource) -> Callable[[], Env]:
    if isinstance(env, str):
        sample = make_env(env)
        sample.close()
        # A worker has not run the user's `register`, so it gets the whole specification.
        assert sample.spec is not None
        return partial(gym.make, sample.spec, disable_env_checker=True)
    if isinstance(env, gym.Env):
        return partial(copy.deepcopy, env)
    if not callable(env):
        raise ValueError(
            f"env is a {type(env).__name__}; pass one Gymnasium environment, its id, or a "
            "function that makes it."
        )
    return env
