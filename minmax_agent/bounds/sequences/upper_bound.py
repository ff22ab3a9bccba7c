"""A ceiling on the return of every policy over the batch's actions:

U_N(x) = max_u min_{k: u_k = u} [ r_k + m_N + γ·U_{N−1}(y_k) + L_N·‖x − x_k‖ ],

with L_N and m_N as in `cgrl.py`. Each minimum is a cone envelope of negated heights.
"""

from functools import partial

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.bounds.sequences.cgrl import (
    CLAIMS,
    Stage,
    endless_stage,
    stages,
)
from minmax_agent.bounds.sequences.containment import Containment
from minmax_agent.bounds.sequences.fixed_point import settle
from minmax_agent.claims.horizon import return_range
from minmax_agent.claims.premises import Premises
from minmax_agent.geometry.envelope import Cones, drop, raise_cones
from minmax_agent.geometry.sweep import Sweep
from minmax_agent.geometry.tree import build_tree
from minmax_agent.runtime.memory import require_memory
from minmax_agent.runtime.progress import track

_MOST_TABLED = 32_768  # transitions, up to which the tables of all the sweeps take 512 MB


class Ceiling:
    """U for a horizon, or for none. Building it costs a few CGRL fits; asking it, little.

    Given the `box` in which the constants hold, it is trivial where some policy may leave that.
    """

    def __init__(
        self,
        premises: Premises,
        horizon: int | None,
        gamma: float,
        box: tuple[Floats, Floats] | None = None,
    ) -> None:
        self._premises, self._gamma = premises, gamma
        self._trivial = return_range(premises.lipschitz, horizon, gamma)[1]
        self._cones: list[Cones] = []
        unstable = horizon is None and gamma * premises.step.dynamics.slope >= 1
        if premises.batch.continuous or not CLAIMS.met_by(premises.lipschitz):
            return
        if premises.lipschitz.continues_in is not None or unstable:
            return  # cones describe neither an end nor an endless, growing error
        self._containment = None
        if box is not None and np.isfinite(box).any():
            self._containment = Containment(premises, box, horizon if gamma else 1)
        self._ends = np.cumsum([len(group.rows) for group in premises.groups])
        next_states = np.concatenate([group.next_states for group in premises.groups])
        count, actions = len(next_states), len(premises.groups)
        require_memory(
            8 * count * actions * (next_states.shape[1] + 8),
            f"An upper bound on {count:,} transitions of {actions:,} actions",
            "pass fewer transitions or fewer actions",
        )
        order, tabled = build_tree(next_states).order, count <= _MOST_TABLED
        sweeps = [Sweep(next_states, order, repeated=tabled) for _ in premises.groups]

        def improve(stage: Stage, later: Floats) -> tuple[Floats, Ints]:
            self._raise(stage, later)
            return self._negated(sweeps)

        if horizon is None:
            last = endless_stage(premises, gamma)
            later = settle(partial(improve, last), len(next_states), gamma)
        else:
            *earlier, last = stages(premises, horizon, gamma)
            later = np.zeros(len(next_states))
            for stage in track(earlier, "Upper bound"):
                later = improve(stage, later)[0].min(axis=0)
        self._raise(last, later)

    def at(self, states: Floats, precision: float = 0.0) -> Floats:
        """(n,) proved ceilings from (n, d) observations of that relative rounding."""
        if not self._cones:
            return np.full(len(states), self._trivial)
        starts = self._premises.scaled(states)
        errors = self._premises.observation_errors(starts, precision)
        negated, _ = self._negated([Sweep(starts)] * len(self._cones))
        ceilings: Floats = np.minimum(
            drop(self._slope, errors) - negated.min(axis=0), self._trivial
        )
        if self._containment:
            ceilings[~self._containment.holds(starts, errors)] = self._trivial
        return ceilings

    def by_action(self, states: Floats) -> Floats:
        """(n, m) each first action's term of U over the whole horizon, before any cap. No proof."""
        if not self._cones:
            return np.zeros((len(states), len(self._premises.labels)))
        return -self._negated([Sweep(self._premises.scaled(states))] * len(self._cones))[0].T

    def _raise(self, stage: Stage, later: Floats) -> None:
        """Set the cones of −U_N from −U_{N−1} at the next states, listed group after group."""
        self._slope = stage.slope
        self._cones = [
            raise_cones(group.tree, stage.heights(-group.rewards, self._gamma, part))
            for group, part in zip(self._premises.groups, np.split(later, self._ends), strict=False)
        ]

    def _negated(self, sweeps: list[Sweep]) -> tuple[Floats, Ints]:
        """(m, q) each action's −U at the sweeps' queries, and the transitions that set it."""
        found = [
            sweep.over(own, self._slope) for sweep, own in zip(sweeps, self._cones, strict=True)
        ]
        values, winners = map(np.array, zip(*found, strict=True))
        winners[1:] += self._ends[:-1, None]
        return values, winners
