"""The plainest model of a batch: each step goes as its action's nearest transition did."""

import numpy as np

from minmax_agent.arrays import Floats, Ints
from minmax_agent.claims.premises import Premises
from minmax_agent.data.grouping import by_action
from minmax_agent.geometry.envelope import envelope


def nearest_step(premises: Premises, states: Floats, actions: Ints) -> tuple[Floats, Floats]:
    """Estimated next states and rewards of scaled (n, d) states. A state's offset carries over."""
    next_states, rewards = states.copy(), np.empty(len(states))
    kept = min(premises.step.dynamics.slope, 1.0)
    for action, playing in by_action(actions):
        group = premises.groups[action]
        _, found = envelope(premises.flat_cones[action], 1.0, states[playing])
        ends = group.next_states[found] + kept * (states[playing] - group.states[found])
        next_states[playing] = np.where(np.isnan(ends), states[playing], ends)
        rewards[playing] = group.rewards[found]
    return next_states, rewards


def estimate_sequences(premises: Premises, starts: Floats, actions: Ints, gamma: float) -> Floats:
    """(n,) estimated returns of (n, T) actions from starts in the user's units. No proof."""
    states, totals = premises.scaled(starts), np.zeros(len(starts))
    for step, column in enumerate(actions.T):
        states, rewards = nearest_step(premises, states, column)
        totals += gamma**step * rewards
    return totals
