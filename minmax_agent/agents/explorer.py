"""A policy that gathers what an agent lacks, where states cannot be set."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.agents.agent import Agent
from minmax_agent.agents.plan import Fit, Plan
from minmax_agent.arguments import check_count
from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.claims.horizon import discounted_steps
from minmax_agent.data.policies import draw
from minmax_agent.planning.experiments.coverage import Coverage
from minmax_agent.planning.experiments.frontier import can_lower_ceiling

_MOST_STRAYING = 0.2  # the chance of another action than the chosen one, in the boldest episode
_MOST_NOISE = 0.4  # of half a `Box`'s width, in the boldest episode
_PERSISTENCE = 0.8  # of that noise from step to step, so that it moves the state
_TRIES = 4  # draws of that noise, of which the least known is played


class ExplorerState(NamedTuple):
    """The state that `Explorer.predict` passes on: that of n episodes under way."""

    plan: Plan | None
    played: Ints  # (n,)
    switches: Floats  # (n,) the step from which each is optimistic
    boldness: Floats  # (n,) from 0 to 1
    noise: Floats  # (n, k) for `Box` actions


class Explorer:
    """Optimistic where the agent is cautious. It is random, and nothing is proved of it.

    An episode follows the agent for a random number of steps, and then the optimistic policy, if
    the method has one. Some steps stray to actions of which the batch says little. The first
    episode of an agent with claims is the agent's own, which tightens its floor.
    """

    def __init__(self, agent: Agent, seed: int | None = None) -> None:
        self._agent, problem = copy(agent), agent.fitted.problem  # a later fit leaves this alone
        seed = problem.seed if seed is None else check_count("seed", seed, least=0)
        self._rng = np.random.default_rng([seed, len(problem.batch)])
        self._coverage, self._optimist = Coverage(problem), _optimist(agent.fitted)
        self._owes_plan = problem.lipschitz is not None

    def predict(
        self,
        observation: ArrayLike,
        state: ExplorerState | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
        *,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, ExplorerState]:
        """As `Agent.predict`. It explores whatever `deterministic` says."""
        agent, batch = self._agent, self._agent.batch
        states, single = batch.to_states(observation)
        if state is not None and not (
            isinstance(state, ExplorerState) and len(state.played) == len(states)
        ):
            raise ValueError(
                f"state is no explorer's for {len(states)} observations; pass the second value "
                "that predict returned for the same environments, or None."
            )
        masked = action_masks is not None and agent.offers("q_values")
        actions, plan = agent.predict(
            observation,
            state and state.plan,
            episode_start,
            action_masks=action_masks if masked else None,
        )
        choices = batch.to_choices(np.asarray(actions)[None] if single else actions)
        episodes = self._continued(state, episode_start, len(states))
        if batch.continuous:
            choices, noise = self._perturbed(states, choices, episodes)
            episodes = episodes._replace(noise=noise)
        else:
            allowed = np.ones((len(states), len(batch.labels)), dtype=bool)
            allowed &= action_masks is None or batch.to_allowed(action_masks)
            choices = self._chosen(states, choices, episodes, allowed)
        actions = batch.to_actions(choices)
        return actions[0] if single else actions, episodes._replace(
            plan=plan, played=episodes.played + 1
        )

    def _continued(
        self, state: ExplorerState | None, episode_start: ArrayLike | None, count: int
    ) -> ExplorerState:
        """`state`, with new draws for the episodes that start."""
        problem = self._agent.fitted.problem
        starts = np.full(count, state is None)
        starts |= episode_start is not None and np.asarray(episode_start, dtype=bool).ravel()
        if state is not None and not starts.any():
            return state
        lateness, boldness = self._rng.random((2, count))
        switches = np.floor(lateness**3 * discounted_steps(problem.horizon, problem.gamma))
        if self._owes_plan:
            switches[0], boldness[0], self._owes_plan = np.inf, 0.0, False
        noise = self._rng.normal(size=(count, len(self._coverage.scale) - problem.batch.width))
        fresh = ExplorerState(None, np.zeros(count, dtype=np.int64), switches, boldness, noise)
        for new, old in zip(fresh[1:], (state or fresh)[1:], strict=True):
            new[~starts] = old[~starts]
        return fresh

    def _chosen(self, states: Floats, own: Ints, episodes: ExplorerState, allowed: Flags) -> Ints:
        horizon, choices = self._agent.horizon, own.copy()
        if self._optimist and (rows := episodes.played >= episodes.switches).any():
            left = None if horizon is None else horizon - episodes.played[rows] % horizon
            values = self._optimist(states[rows], left)
            choices[rows] = np.where(allowed[rows], values, -np.inf).argmax(axis=1)
        strays = self._rng.random(len(states)) < _MOST_STRAYING * episodes.boldness
        strays |= ~allowed[np.arange(len(states)), choices]
        if strays.any():
            gaps = (
                self._coverage.gaps_by_action(states[strays]) + self._coverage.resolution + 1e-100
            )
            choices[strays] = draw(gaps * allowed[strays], self._rng)
        return choices

    def _perturbed(
        self, states: Floats, own: Array, episodes: ExplorerState
    ) -> tuple[Floats, Floats]:
        """`Box` actions with noise, and that noise."""
        low, high = self._agent.batch.action_bounds
        fresh = self._rng.normal(size=(_TRIES, *episodes.noise.shape))
        noises = _PERSISTENCE * episodes.noise + (1 - _PERSISTENCE**2) ** 0.5 * fresh
        sizes = _MOST_NOISE * episodes.boldness[:, None] * (high - low) / 2
        tries = np.clip(own + sizes * noises, low, high)
        gaps = self._coverage.gaps(np.tile(states, (_TRIES, 1)), np.concatenate(tries))
        best = gaps.reshape(_TRIES, -1).argmax(axis=0), np.arange(len(states))
        return tries[best], noises[best]


def _optimist(fit: Fit) -> Callable[[Floats, Ints | None], Floats] | None:
    """Optimistic values of the actions: the method's own, or else those of the upper bound."""
    if hasattr(fit.planner, "optimist"):
        values: Callable[[Floats, Ints | None], Floats] = fit.planner.optimist()
        return values
    if can_lower_ceiling(fit.problem) and (ceiling := fit.ceiling):
        return lambda states, steps_left: ceiling.by_action(states)
    return None
