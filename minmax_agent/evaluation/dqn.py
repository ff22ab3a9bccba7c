"""The deep baseline: Stable-Baselines3's DQN, trained on a batch alone."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.agents.agent import NotFittedError
from minmax_agent.arguments import check_count, check_horizon
from minmax_agent.arrays import Array
from minmax_agent.data.batch import Batch, check_batch
from minmax_agent.runtime.progress import track

_ROUNDS = 25  # copies to the target network; with 100, values diverge on small batches
_MINIBATCH = 128
_global_generators = threading.Lock()


def has_sb3() -> bool:
    return find_spec("stable_baselines3") is not None


class DQNAgent:
    """DQN on standardised observations, with no environment. It proves nothing.

    Args:
        gamma: the discount.
        steps: gradient steps; by default two per transition, from 4,000 to 20,000.
    """

    def __init__(self, *, gamma: float = 0.99, steps: int | None = None, seed: int = 0) -> None:
        if not has_sb3():
            raise ValueError("DQNAgent needs the extra sb3; pip install stable-baselines3.")
        self.gamma = check_horizon(None, gamma)[1]
        self.steps = None if steps is None else check_count("steps", steps)
        self.seed = check_count("seed", seed, least=0)
        self._fitted: tuple[Any, Batch, Array, Array] | None = None

    def clone(self, seed: int | None = None) -> Self:
        """An unfitted agent with the same settings, but for `seed` if one is given."""
        seed = self.seed if seed is None else seed
        return type(self)(gamma=self.gamma, steps=self.steps, seed=seed)

    def fit(self, batch: Batch) -> Self:
        states = check_batch(batch).observations.astype(np.float64)
        centre, spread = states.mean(axis=0), states.std(axis=0)
        spread[spread == 0] = 1
        steps = self.steps or int(np.clip(2 * len(batch), 4_000, 20_000))
        with _isolated():
            model = _model(batch, centre, spread, self.gamma, self.seed)
            for count in track(np.diff(np.linspace(0, steps, _ROUNDS + 1, dtype=int)), "DQN"):
                if count:
                    model.train(gradient_steps=int(count), batch_size=_MINIBATCH)
                    model.q_net_target.load_state_dict(model.q_net.state_dict())
        self._fitted = model.policy, batch, centre, spread
        return self

    @property
    def batch(self) -> Batch:
        """The batch that was fitted."""
        return self._parts()[1]

    def predict(
        self,
        observation: ArrayLike,
        state: None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
    ) -> tuple[Any, None]:
        """Return the greedy action for one observation, or (n,) for a stack."""
        network, batch, centre, spread = self._parts()
        states, single = batch.to_states(observation)
        chosen = network.predict((states - centre) / spread, deterministic=True)[0]
        actions = batch.to_actions(chosen)
        return (actions[0] if single else actions), None

    def _parts(self) -> tuple[Any, Batch, Array, Array]:
        if self._fitted is None:
            raise NotFittedError("This DQNAgent is not fitted; call fit(batch) first.")
        return self._fitted


class _Spaces(gym.Env[Any, Any]):
    """All that DQN's constructor reads of an environment. It cannot be stepped."""

    def __init__(self, batch: Batch) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (batch.width,))
        self.action_space = gym.spaces.Discrete(len(batch.labels))


def _model(batch: Batch, centre: Array, spread: Array, gamma: float, seed: int) -> Any:
    from stable_baselines3 import DQN
    from stable_baselines3.common.logger import Logger

    model: Any = DQN(
        "MlpPolicy", _Spaces(batch), 1e-3, len(batch), gamma=gamma, seed=seed, device="cpu"
    )
    model.set_logger(Logger(None, []))
    buffer = model.replay_buffer
    buffer.observations[:, 0] = (batch.observations - centre) / spread
    buffer.next_observations[:, 0] = np.nan_to_num((batch.next_observations - centre) / spread)
    buffer.actions[:, 0, 0] = batch.action_indices
    buffer.rewards[:, 0] = batch.rewards
    buffer.dones[:, 0] = batch.terminated
    buffer.full = True
    return model


@contextmanager
def _isolated() -> Iterator[None]:
    """Stable-Baselines3 seeds and draws from the global generators: take turns, and restore them.

    One thread is the fastest for so small a network, and gives the same sums in any worker.
    """
    import torch

    with _global_generators, torch.random.fork_rng(devices=[]):
        python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            random.setstate(python)
            np.random.set_state(numpy)  # noqa: NPY002
