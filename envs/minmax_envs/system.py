"""What the environments share: Gymnasium's interface around one vectorised transition."""

from abc import abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import as_numbers, as_states
from minmax_agent.arrays import Array, Flags, Floats

_PIXELS = 256
_MARKER_RADIUS = 5


class System(gym.Env[Floats, Any]):
    """A system with float64 states, and either so many `actions` or a `Box` of them.

    `reset()` starts at `start`, and `reset(options={"state": x})` at x. A frame shows the state
    as a dot on a map of the first two coordinates over `view`: rewards in green, costs in blue.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    view: tuple[tuple[float, float], tuple[float, float]]  # (low, high)

    def __init__(
        self, start: ArrayLike, actions: int | gym.spaces.Box, render_mode: str | None
    ) -> None:
        self.start = np.array(start, dtype=np.float64)
        self.state = self.start.copy()
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.start.shape, np.float64)
        self.action_space = gym.spaces.Discrete(actions) if isinstance(actions, int) else actions
        self.render_mode = render_mode
        self._map: Array | None = None

    @abstractmethod
    def _advance(self, states: Floats, actions: Array) -> tuple[Floats, Floats, Flags]:
        """`transition` on validated (n, d) states, and (n,) indices or (n, k) points."""

    def transition(self, states: ArrayLike, actions: ArrayLike) -> tuple[Floats, Floats, Flags]:
        """Return the next states (n, d), rewards (n,) and terminations (n,) of n states."""
        points, _ = as_states("states", states, self.start.shape)
        chosen = self._checked(actions)
        if len(chosen) not in (1, len(points)):
            raise ValueError(f"actions holds {len(chosen)}; pass one, or one for each state.")
        return self._advance(points, chosen.repeat(len(points) // len(chosen), axis=0))

    def _checked(self, actions: ArrayLike) -> Array:
        """A stack of actions. Points beyond a `Box` are clipped to it, as an actuator would."""
        space: Any = self.action_space
        given = as_numbers("actions", actions)
        if isinstance(space, gym.spaces.Box):
            width = space.shape[0]
            if (width == 1 or given.shape[-1:] == (width,)) and np.isfinite(given).all():
                return np.clip(given.reshape(-1, width).astype(np.float64), space.low, space.high)
        elif set(range(space.n)).issuperset(given.ravel().tolist()):
            return given.ravel().astype(np.int64)
        raise ValueError(f"actions is {actions!r}; pass one of {space} for each state.")

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        states, single = as_states(
            "state", (options or {}).get("state", self.start), self.start.shape
        )
        if not single:
            raise ValueError(f"state has shape {states.shape}; pass one, of {self.start.shape}.")
        self.state = states[0]
        return self.state.copy(), {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        next_states, rewards, terminated = self.transition(self.state, action)
        self.state = next_states[0]
        return self.state.copy(), float(rewards[0]), bool(terminated[0]), False, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        low, high = np.array(self.view)
        across, up = np.meshgrid(
            np.linspace(low[0], high[0], _PIXELS), np.linspace(high[1], low[1], _PIXELS)
        )
        if self._map is None:
            self._map = self._draw_map(across, up)
        x, y = np.append(self.state, (low[1] + high[1]) / 2)[:2]
        offsets = np.hypot((across - x) / (high - low)[0], (up - y) / (high - low)[1])
        frame = self._map.copy()
        frame[offsets * _PIXELS <= _MARKER_RADIUS] = (220, 40, 40)
        return frame

    def _draw_map(self, across: Floats, up: Floats) -> Array:
        states = np.tile(self.start, (across.size, 1))
        states[:, :2] = np.column_stack([across.ravel(), up.ravel()])[:, : len(self.start)]
        # Drawing must not use up the episode's random numbers.
        generator, self._np_random = self._np_random, np.random.default_rng(0)
        rewards = self.transition(states, np.zeros(self.action_space.shape or ()))[1].reshape(
            *across.shape, 1
        )
        self._np_random = generator
        strength = np.sqrt(np.abs(rewards) / (np.abs(rewards).max() or 1))
        ink = np.where(rewards > 0, (40, 160, 70), (40, 90, 200))
        picture: Array = (255 + strength * (ink - 255)).astype(np.uint8)
        return picture
