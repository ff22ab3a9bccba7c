"""The check of the claims against the data: each action's pairs must obey `step.py`."""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.claims.curvature_check import check_curvature
from minmax_agent.claims.declared import Claims
from minmax_agent.claims.noise.check import check_noise
from minmax_agent.claims.premises import Group, Premises
from minmax_agent.claims.ranges import check_continues_in, check_ends, check_reward_range
from minmax_agent.claims.slopes import check_slopes
from minmax_agent.claims.step import TOLERATED, Limit
from minmax_agent.data.batch import Batch, check_batch
from minmax_agent.errors import OptionError
from minmax_agent.geometry.envelope import raise_cones
from minmax_agent.geometry.pairs import Excess, Stretch, all_pairs, some_pairs
from minmax_agent.geometry.sweep import Sweep
from minmax_agent.runtime.digits import rounded_up

_CHECK_BUDGET = 2e7  # n²·d of one action, up to which a fit checks the dynamics on all pairs
_SEARCH_BUDGET = 1e9  # the same for `from_batch`
_FEW = 1024  # transitions, whose pairs cost less than a tree for each action

SAMPLED = "on a sample of the pairs of rows; Lipschitz(check_all_pairs=True) tests them all"
_checked: WeakKeyDictionary[Batch, Premises] = WeakKeyDictionary()


class _Constant(NamedTuple):
    """A Lipschitz constant, and the pairs of rows that test it."""

    name: str
    premises: Premises
    limit: Limit
    excess: Excess  # between two rows of the batch

    def violation(self, constant: float) -> Stretch | None:
        limit = self.limit._replace(slope=constant * (1 + TOLERATED.of_constants))
        worst = self.excess(limit.slope)
        value = worst.value - limit.offset(logged=2)
        return worst._replace(value=value) if value > 0 else None

    def distance(self, pair: Stretch) -> float:
        return math.dist(self.premises.states[pair.first], self.premises.states[pair.second])

    def least_constant(self, constant: float) -> tuple[float, Stretch | None]:
        """Raise `constant` to what the worst pair needs until none is left (Dinkelbach)."""
        last = None
        while constant < math.inf and (pair := self.violation(constant)):
            last, reach = pair, self.distance(pair) + 2 * self.limit.state_error
            constant *= 1 + TOLERATED.of_constants
            constant += pair.value / reach if reach else math.inf
        return constant, last

    def check(self, constant: float) -> None:
        worst = self.violation(constant)
        if worst is None:
            return
        needed, pair = self.least_constant(constant)
        assert pair is not None
        lipschitz = self.premises.lipschitz
        if self.name == "dynamics":
            error, size = "state_error", lipschitz.state_error + worst.value / (2 + 2 * constant)
        else:
            error, size = "reward_error", lipschitz.reward_error + worst.value / 2
        steeper = f"{self.name}={rounded_up(needed)} or more, or " if self.distance(pair) else ""
        raise OptionError(
            f"The data contradict {self.name}={constant!r}. {self.describe(pair)} "
            f"Pass {steeper}{error}={rounded_up(size)} if the log is noisy.",
            self.name,
            error,
        )

    def describe(self, pair: Stretch) -> str:
        premises, (first, second) = self.premises, sorted((pair.first, pair.second))
        noun = "next states" if self.name == "dynamics" else "rewards"
        outcomes = premises.next_states if self.name == "dynamics" else premises.rewards
        return (
            f"Rows {premises.rows[first]} and {premises.rows[second]} take the action "
            f"{premises.labels[premises.actions[first]].tolist()!r} in states "
            f"{self.distance(pair):.6g} apart, and their {noun} are "
            f"{np.linalg.norm(outcomes[first] - outcomes[second]):.6g} apart."
        )


def checked_premises(batch: Batch, lipschitz: Claims) -> Premises:
    """Return the premises, or raise `ValueError` if the data contradict them.

    The last premises of each batch are kept, so that many bounds pay for one check.
    """
    premises = _checked.get(check_batch(batch))
    if premises is None or premises.lipschitz != lipschitz:
        premises = Premises(copy.copy(batch), lipschitz)  # or they would keep their key alive
        check_ends(batch, lipschitz)
        check_reward_range(batch, premises)
        check_continues_in(premises)
        if not batch.continuous:  # these claims compare rows of one action
            check_noise(premises)
            _check_pairs(premises)
        check_curvature(premises)
        _checked[batch] = premises
    return premises


def _check_pairs(premises: Premises) -> None:
    lipschitz = premises.lipschitz
    budget = math.inf if lipschitz.check_all_pairs else _CHECK_BUDGET
    if lipschitz.dynamics is not None:
        _dynamics_claim(premises, budget).check(lipschitz.dynamics)
    if lipschitz.reward is not None:
        _reward_claim(premises).check(lipschitz.reward)
    check_slopes(premises, budget)
    if lipschitz.dynamics is not None or lipschitz.slopes is not None:
        most = int(np.bincount(premises.actions).max())
        premises.checked_all_pairs = most**2 * len(premises.scale) <= budget


def smallest_constants(premises: Premises) -> tuple[float, float]:
    """The least L_f and L_ρ that pass the check."""
    constants = []
    for claim in (_dynamics_claim(premises, _SEARCH_BUDGET), _reward_claim(premises)):
        constant, pair = claim.least_constant(0.0)
        if pair and claim.distance(pair) == 0:
            raise OptionError(
                f"{claim.describe(pair)} No constant allows that; "
                "declare the noise with Lipschitz(..., state_error=, reward_error=).",
                "state_error",
                "reward_error",
            )
        constants.append(constant)
    return constants[0], constants[1]


def _dynamics_claim(premises: Premises, budget: float) -> _Constant:
    def of(group: Group) -> Excess:
        return some_pairs(group.tree, group.next_states, budget)

    excess = _over_actions(premises, premises.next_states, of)
    return _Constant("dynamics", premises, premises.step_with(TOLERATED).dynamics, excess)


def _reward_claim(premises: Premises) -> _Constant:
    excess = _over_actions(premises, premises.rewards[:, None], _reward_excess)
    return _Constant("reward", premises, premises.step_with(TOLERATED).reward, excess)


def _over_actions(premises: Premises, outcomes: Floats, of: Callable[[Group], Excess]) -> Excess:
    if len(outcomes) <= _FEW and premises.states.size * len(outcomes) <= _CHECK_BUDGET:
        return all_pairs(premises.states, outcomes, premises.actions)
    parts = [(group.rows, of(group)) for group in premises.groups]

    def greatest(slope: float) -> Stretch:
        found = [(excess(slope), rows) for rows, excess in parts]
        (value, first, second), rows = max(found, key=lambda each: each[0].value)
        return Stretch(value, int(rows[first]), int(rows[second]))

    return greatest


def _reward_excess(group: Group) -> Excess:
    """Exact over all pairs: a pair is too steep when one's cone passes over the other."""
    sweep = Sweep(group.states, np.arange(len(group.rows)))
    cones = raise_cones(group.tree, group.rewards)

    def excess(slope: float) -> Stretch:
        values, winners = sweep.over(cones, slope)
        worst = int((values - group.rewards).argmax())
        return Stretch(float(values[worst] - group.rewards[worst]), worst, int(winners[worst]))

    return excess
