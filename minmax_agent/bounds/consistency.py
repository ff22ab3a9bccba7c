"""The check of the constants against the data. With errors e and e_r, each action's pairs obey

‖Δy‖ ≤ L_f·(‖Δx‖ + 2e) + 2e        |Δr| ≤ L_ρ·(‖Δx‖ + 2e) + 2e_r.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from minmax_agent.bounds.digits import rounded_up
from minmax_agent.bounds.finer_claims import check_continues_in, check_slopes
from minmax_agent.bounds.lipschitz import Lipschitz
from minmax_agent.bounds.premises import Group, Premises
from minmax_agent.data.batch import Batch
from minmax_agent.geometry.envelope import Sweep, raise_cones
from minmax_agent.geometry.pairs import Stretch, greatest_excess, pairings

CHECK_BUDGET = 2e7  # n²·d of one action, up to which a fit checks the dynamics on all pairs
_SEARCH_BUDGET = 1e9  # the same for `from_batch`
TOLERANCE = 1e-9  # relative, on a constant
ROUNDING = 8 * np.finfo(np.float64).eps  # relative, on a value that the system computed

_checked: WeakKeyDictionary[Batch, Premises] = WeakKeyDictionary()


class _Claim(NamedTuple):
    """One action's claim that |Δ outcome| ≤ constant·(‖Δx‖ + 2·state_error) + 2·error."""

    name: str
    outcomes: str
    group: Group
    state_error: float
    error: float
    excess: Callable[[float], Stretch]  # the greatest |Δ outcome| − slope·‖Δx‖

    def breach(self, constant: float) -> Stretch | None:
        slope = constant * (1 + TOLERANCE)
        worst = self.excess(slope)
        value = worst.value - 2 * slope * self.state_error - 2 * self.error
        return worst._replace(value=value) if value > 0 else None

    def distance(self, pair: Stretch) -> float:
        return math.dist(self.group.states[pair.first], self.group.states[pair.second])

    def least_constant(self, constant: float) -> tuple[float, Stretch | None]:
        """Raise `constant` to what the worst pair needs until none is left (Dinkelbach)."""
        last = None
        while constant < math.inf and (pair := self.breach(constant)):
            last, reach = pair, self.distance(pair) + 2 * self.state_error
            constant = constant * (1 + TOLERANCE) + pair.value / reach if reach else math.inf
        return constant, last


def checked_premises(batch: Batch, lipschitz: Lipschitz) -> Premises:
    """Return the premises, or raise `ValueError` if the data contradict them.

    The last premises of each batch are kept, so that many bounds pay for one check.
    """
    if not isinstance(batch, Batch):
        raise ValueError(f"batch is a {type(batch).__name__}; pass a Batch.")
    premises = _checked.get(batch)
    if premises is None or premises.lipschitz != lipschitz:
        premises = Premises(batch, lipschitz)
        _check_ends(premises)
        _check_range(premises)
        error = premises.state_error + ROUNDING * premises.state_size
        check_continues_in(premises, error)
        _check_constant(premises, _dynamics_claims(premises, CHECK_BUDGET), lipschitz.dynamics)
        _check_constant(premises, _reward_claims(premises), lipschitz.reward)
        check_slopes(premises, error, TOLERANCE, CHECK_BUDGET)
        _checked[batch] = premises
    return premises


def smallest_constants(premises: Premises) -> tuple[float, float]:
    """The least L_f and L_ρ that pass the check."""
    constants = []
    for claims in (_dynamics_claims(premises, _SEARCH_BUDGET), _reward_claims(premises)):
        constant, claim, pair = _least_over_actions(claims, 0.0)
        if pair and claim.distance(pair) == 0:
            raise ValueError(
                f"{_describe(premises, claim, pair)} No constant allows that; "
                "declare the noise with Lipschitz(..., state_error=, reward_error=)."
            )
        constants.append(constant)
    return constants[0], constants[1]


def _dynamics_claims(premises: Premises, budget: float) -> list[_Claim]:
    error = premises.state_error + ROUNDING * premises.state_size

    def claim(group: Group) -> _Claim:
        pairs = pairings(group.tree, budget)
        excess = partial(greatest_excess, group.states, group.next_states, pairs)
        return _Claim("dynamics", "next states", group, error, error, excess)

    return [claim(group) for group in premises.groups]


def _reward_claims(premises: Premises) -> list[_Claim]:
    state_error = premises.state_error + ROUNDING * premises.state_size
    error = premises.reward_error + ROUNDING * premises.reward_size
    return [
        _Claim("reward", "rewards", group, state_error, error, partial(_reward_excess, group))
        for group in premises.groups
    ]


def _reward_excess(group: Group, slope: float) -> Stretch:
    """Exact over all pairs: a pair is too steep when one's cone passes over the other."""
    sweep = Sweep(group.states, np.arange(len(group.rows)))
    values, winners = sweep.over(raise_cones(group.tree, group.rewards), slope)
    worst = int((values - group.rewards).argmax())
    return Stretch(float(values[worst] - group.rewards[worst]), worst, int(winners[worst]))


def _least_over_actions(
    claims: list[_Claim], constant: float
) -> tuple[float, _Claim, Stretch | None]:
    culprit, culprit_pair = claims[0], None
    for claim in claims:
        constant, pair = claim.least_constant(constant)
        if pair:
            culprit, culprit_pair = claim, pair
    return constant, culprit, culprit_pair


def _check_constant(premises: Premises, claims: list[_Claim], constant: float) -> None:
    needed, claim, pair = _least_over_actions(claims, constant)
    if pair is None:
        return
    breach = max(found.value for each in claims if (found := each.breach(constant)))
    if claim.name == "dynamics":
        widened = premises.lipschitz.state_error + breach / (2 + 2 * constant)
        error = f"state_error={rounded_up(widened)}"
    else:
        error = f"reward_error={rounded_up(premises.lipschitz.reward_error + breach / 2)}"
    steeper = f"{claim.name}={rounded_up(needed)} or more, or " if claim.distance(pair) else ""
    raise ValueError(
        f"The data contradict {claim.name}={constant!r}. {_describe(premises, claim, pair)} "
        f"Pass {steeper}{error} if the log is noisy or rounded."
    )


def _describe(premises: Premises, claim: _Claim, pair: Stretch) -> str:
    first, second = sorted(claim.group.rows[[pair.first, pair.second]])
    outcomes = premises.next_states if claim.name == "dynamics" else premises.rewards
    return (
        f"Rows {first} and {second} take the action "
        f"{premises.labels[premises.actions[first]].item()!r} in states "
        f"{claim.distance(pair):.6g} apart, and their {claim.outcomes} are "
        f"{np.linalg.norm(outcomes[first] - outcomes[second]):.6g} apart."
    )


def _check_ends(premises: Premises) -> None:
    if premises.lipschitz.continues_in is None and premises.terminated.any():
        raise ValueError(
            f"Row {premises.terminated.argmax()} is terminated, and constants do not describe "
            "where episodes end. Declare Lipschitz(continues_in=(low, high)) and use "
            'method="feedback", or leave out lipschitz for a policy with no proof.'
        )


def _check_range(premises: Premises) -> None:
    if premises.lipschitz.reward_range is None:
        return
    low, high = premises.lipschitz.reward_range
    excess = np.maximum(low - premises.rewards, premises.rewards - high)
    row = excess.argmax()
    if excess[row] > premises.reward_error + ROUNDING * premises.reward_size:
        raise ValueError(
            f"Row {row} has the reward {premises.rewards[row]}, outside "
            f"reward_range={(low, high)}; widen the range to hold it."
        )
