"""When every step pays the same and episodes can end, no policy beats one that never ends.

An invariant set may prove that where the game on cells cannot. Since it earns the most that the
cells could prove, a policy may turn to it at any step, and the cells' bounds still hold.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.bounds.cells.invariant_set import (
    Drifts,
    InvariantSet,
    find_invariant_set,
    tabulate_drifts,
)
from minmax_agent.claims.horizon import discounted_steps
from minmax_agent.claims.step import PADDED
from minmax_agent.planning.feedback.policy import grid_arrays, stored_grid
from minmax_agent.planning.feedback.resolution import Resolution, cell_counts, even_grid
from minmax_agent.planning.protocol import Problem, stored

_MOST_CELLS = 2**20
_MOST_SEQUENCES = 256
_DEEPEST = 8
_THINNEST = 1e-100  # side of a region that a search can divide by


class Survival(NamedTuple):
    """From any state with a way into `invariant`, the return is at least `value`: a proof."""

    invariant: InvariantSet
    value: float

    @classmethod
    def find(cls, problem: Problem, resolution: Resolution, rewards: Floats) -> Self | None:
        """An invariant set, if there is one and the cells' least `rewards` are all equal."""
        premises, pay, grid = problem.premises(), float(rewards.min()), resolution.rough
        lipschitz, actions = premises.lipschitz, len(premises.labels)
        everywhere = lipschitz.reward == 0 or lipschitz.reward_range == (pay, pay)
        if lipschitz.noise or not (lipschitz.slopes and lipschitz.continues_in and everywhere):
            return None
        depth = sum(actions**steps <= _MOST_SEQUENCES for steps in range(1, _DEEPEST + 1))
        if not 0 < pay == rewards.max() or depth < 2 or (grid.high - grid.low).min() <= _THINNEST:
            return None
        counts = cell_counts(np.ones(len(grid.shape)), min(resolution.counts.prod(), _MOST_CELLS))
        even = even_grid(grid.low, grid.high, counts)
        invariant = find_invariant_set(even, tabulate_drifts(premises, even), depth)
        value = pay * discounted_steps(problem.horizon, problem.gamma)
        return cls(invariant, value) if invariant.safe.any() else None

    def arrays(self) -> dict[str, Array]:
        grid, drifts, depth, safe = self.invariant
        return grid_arrays(grid, "refuge_edges") | {
            "refuge": safe.view(np.uint8),
            "refuge_value": np.array([self.value]),
            "refuge_depth": np.array([depth]),
            "drift_gaps": drifts.gaps,
            "drift_ceilings": drifts.ceilings,
            "drift_pads": drifts.pads,
        }

    @classmethod
    def restore(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self | None:
        if "refuge" not in arrays:
            return None
        premises, width = problem.premises(), problem.batch.width
        grid, slopes = stored_grid(arrays, "refuge_edges", width), premises.step_with(PADDED).slopes
        gaps = stored(arrays, "drift_gaps", (width,), below=1024).astype(np.int64)
        depth = int(stored(arrays, "refuge_depth", (1,), below=_DEEPEST + 1)[0])
        thin = (grid.high - grid.low).min() <= _THINNEST
        if thin or min(depth, *gaps) < 1 or slopes is None:
            raise ValueError("its invariant set is damaged")
        nodes = int(((gaps + 1) ** (slopes > 0).sum(axis=1)).sum())
        ceilings = stored(arrays, "drift_ceilings", (len(premises.labels), nodes, 2))
        drifts = Drifts.of(ceilings, gaps, slopes, stored(arrays, "drift_pads", (width,)))
        safe = stored(arrays, "refuge", (grid.size,), below=2).astype(bool)
        value = float(stored(arrays, "refuge_value", (1,))[0])
        return cls(InvariantSet(grid, drifts, depth, safe), value)
