"""Playing a policy in an environment, from starts that every policy shares."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.agents.agent import Agent
from minmax_agent.agents.plan import Plan
from minmax_agent.arguments import as_states, check_count, check_horizon
from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.claims.horizon import return_range
from minmax_agent.data import spaces
from minmax_agent.data.behaviour import Behaviour
from minmax_agent.data.collecting import as_kept, as_shown, checked_spaces, env_mask
from minmax_agent.data.policies import Policy
from minmax_agent.errors import OptionError
from minmax_agent.evaluation.comparison.environments import Env, Environments, EnvSource
from minmax_agent.runtime.progress import track

MAX_EPISODES = 10_000  # they are played side by side, so that a policy sees stacks
_FIRST_SEED = 1_000_000  # far from the seeds that batches are collected with
_ROUNDING = 1e-6  # relative; observations may be float32
_MOST_STEPS = 10_000  # of an episode with no horizon and no time limit


class Episodes(NamedTuple):
    """What n episodes gave."""

    returns: Floats  # (n,)
    lower: Floats  # (n,) a proof on each return, or -inf
    lengths: Ints  # (n,)
    trajectories: list[Array]  # each (length + 1, ...), if they were kept
    confidence: float = 1.0  # below 1, `lower` is about the expected return


@dataclass(frozen=True)
class Trial:
    """How policies are scored: the return of `episodes` episodes, discounted by `gamma`.

    An episode stops when the environment ends it, or after `horizon` steps.
    """

    envs: Environments
    episodes: int
    starts: Floats | None
    horizon: int | None
    gamma: float

    @classmethod
    def of(
        cls,
        env: EnvSource | Environments,
        episodes: int | None = None,
        starts: ArrayLike | None = None,
        horizon: int | None = None,
        gamma: float | None = None,
    ) -> "Trial":
        """Validate the settings. By default there are 20 episodes, or one from each start."""
        envs = env if isinstance(env, Environments) else Environments.of(env)
        with envs.opened() as (sample,):
            space = checked_spaces(sample)[0]
        points = None
        if starts is not None and space.shape is None:
            points = spaces.flatten(space, starts, "starts")[0].astype(np.float64)
        elif starts is not None:
            points = as_states("starts", starts, space.shape or ())[0]
        usual = 20 if points is None else len(points)
        count = check_count("episodes", usual if episodes is None else episodes, most=MAX_EPISODES)
        if points is not None and count % len(points):
            raise ValueError(f"episodes is {count}; pass a multiple of the {len(points)} starts.")
        steps = None if horizon is None else check_horizon(horizon, None)[0]
        trial = cls(envs, count, points, steps, check_horizon(1, gamma)[1])
        with envs.opened() as (sample,):
            trial._reset(sample, 0, 0)
        return trial

    def play(
        self, policy: Policy | None, seed: int, epsilon: float = 0.0, keep: bool = False
    ) -> Episodes:
        """Play `policy` (random if None), a share `epsilon` at random, from `seed`'s starts."""
        with self.envs.opened(self.episodes) as envs:
            recorder = _PlanRecorder(policy) if isinstance(policy, Agent) else None
            play = Behaviour(recorder or policy, envs[0].action_space, epsilon, seed)
            parts = []
            for first in range(0, self.episodes, len(envs)):
                resets = [self._reset(env, seed, first + i) for i, env in enumerate(envs)]
                played, terminated = self._run(envs, resets, play, keep)
                if recorder is not None and not epsilon:
                    played = self._with_proofs(played, recorder, terminated)
                parts.append(played)
        returns, lower, lengths = (np.concatenate([part[i] for part in parts]) for i in range(3))
        paths = [path for part in parts for path in part.trajectories]
        confidence = min(part.confidence for part in parts)
        if confidence == 1:
            _check_proofs(lower, returns)
        return Episodes(returns, lower, lengths, paths, confidence)

    def _reset(self, env: Env, seed: int, episode: int) -> tuple[Array, dict[str, Any]]:
        start = None if self.starts is None else self.starts[episode % len(self.starts)]
        options = None if start is None else {"state": start.copy()}
        seed = _FIRST_SEED + seed * self.episodes + episode
        observation, info = env.reset(seed=seed, options=options)
        observation = as_kept(env.observation_space, observation)
        if start is not None and not np.allclose(observation.ravel(), start):
            raise ValueError(
                f"starts needs an environment that obeys reset(options={{'state': x}}), which "
                f"{env} does not; leave out starts."
            )
        return observation, info

    def _run(
        self, envs: list[Env], resets: list[tuple[Array, Any]], play: Behaviour, keep: bool
    ) -> tuple[Episodes, Flags]:
        """One episode in each environment. Observations keep their dtype, which proofs heed."""
        count, space = len(envs), envs[0].observation_space
        observations = [observation for observation, _ in resets]
        masks = [env_mask(env, info) for env, (_, info) in zip(envs, resets, strict=True)]
        masked = not play.boxed and all(mask is not None for mask in masks)
        returns, lengths = np.zeros(count), np.zeros(count, dtype=np.int64)
        running, terminated = np.ones(count, dtype=bool), np.zeros(count, dtype=bool)
        paths = [[start] for start in observations] if keep else []
        limit = self.horizon or getattr(envs[0].spec, "max_episode_steps", None)
        for step in track(range(limit or _MOST_STEPS), "Playing"):
            shown = as_shown(space, np.array(observations))
            stack = play(shown, np.full(count, step == 0), np.array(masks) if masked else None)
            actions = list(stack) if play.boxed or stack.ndim > 1 else stack.tolist()
            for i in np.flatnonzero(running).tolist():
                reached, reward, terminated[i], truncated, info = envs[i].step(actions[i])
                observations[i] = as_kept(space, reached)
                returns[i] += self.gamma**step * float(reward)
                lengths[i], running[i] = step + 1, not (terminated[i] or truncated)
                if masked and running[i]:
                    masks[i] = env_mask(envs[i], info)
                if keep:
                    paths[i].append(observations[i])
            if not running.any():
                break
        if running.any() and not limit:
            raise OptionError(
                f"An episode went on for {_MOST_STEPS:,} steps; pass a horizon.", "horizon"
            )
        unproved = np.full(count, -math.inf)
        return Episodes(returns, unproved, lengths, list(map(np.array, paths))), terminated

    def _with_proofs(
        self, played: Episodes, recorder: "_PlanRecorder", terminated: Flags
    ) -> Episodes:
        """Add the agent's bound, less the most that the steps after an early end could pay."""
        agent, lower = recorder.agent, played.lower.copy()
        lipschitz = agent.lipschitz
        if lipschitz is None or agent.gamma != self.gamma:
            return played
        plan = recorder.first_plan or agent.plan(recorder.starts)
        whole, confidence = plan.lower, getattr(plan, "confidence", 1.0)
        for i, length in enumerate(played.lengths.tolist()):
            left = None if agent.horizon is None else agent.horizon - length
            if left is not None and left < 0:
                continue
            over = left == 0 or (terminated[i] and lipschitz.continues_in is not None)
            unplayed = 0.0 if over else return_range(lipschitz, left, self.gamma)[1]
            if unplayed < math.inf and (over or confidence == 1):
                lower[i] = whole[i] - self.gamma**length * unplayed
        return played._replace(lower=lower, confidence=confidence)


def _check_proofs(lower: Floats, returns: Floats) -> None:
    """A return below its floor shows that the proof was about another system."""
    broken = np.flatnonzero(lower - returns > _ROUNDING * (1 + np.abs(returns)))
    if broken.size:
        raise ValueError(
            f"Episode {broken[0]} earned {returns[broken[0]]:.6g}, below its proved floor of "
            f"{lower[broken[0]]:.6g}. So env is not the system of the agent's batch, or it breaks "
            "the agent's lipschitz; check both."
        )


class _PlanRecorder:
    """Plays as its agent and keeps the episodes' first plan, which may have cost a long search."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.starts: Any = None
        self.first_plan: Plan | None = None

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        masks = action_masks if self.agent.offers("q_values") else None
        actions, plan = self.agent.predict(observation, state, episode_start, action_masks=masks)
        if episode_start.all():
            self.starts, self.first_plan = observation, plan
        return actions, plan
