"""The checks of where episodes end, and of `reward_range`, against the data."""

import numpy as np

from minmax_agent.claims.declared import Claims
from minmax_agent.claims.premises import Premises
from minmax_agent.claims.step import TOLERATED
from minmax_agent.data.batch import Batch
from minmax_agent.errors import OptionError
from minmax_agent.runtime.digits import rounded_up


def check_ends(batch: Batch, lipschitz: Claims) -> None:
    if lipschitz.continues_in is None and batch.terminated.any():
        raise OptionError(
            f"Row {batch.terminated.argmax()} is terminated, and constants do not describe "
            "where episodes end. Declare Lipschitz(continues_in=(low, high)) and use "
            'method="feedback", or leave out lipschitz for a policy with no proof.',
            "continues_in",
            "method",
        )


def check_reward_range(batch: Batch, premises: Premises) -> None:
    """It is claimed everywhere, so rows outside `holds_in` test it too."""
    if premises.lipschitz.reward_range is None:
        return
    low, high = premises.lipschitz.reward_range
    rewards = batch.rewards.astype(np.float64)
    excess = np.maximum(low - rewards, rewards - high)
    row = excess.argmax()
    rounding = batch.precision[1] * max(abs(rewards[row]) - premises.reward_size, 0)
    if excess[row] > premises.step_with(TOLERATED).reward.error + rounding:
        raise OptionError(
            f"Row {row} has the reward {rewards[row]}, outside "
            f"reward_range={(low, high)}; widen the range to hold it.",
            "reward_range",
        )


def check_continues_in(premises: Premises) -> None:
    """Refuse a row that goes on from outside the box, or that ends inside it."""
    box = premises.lipschitz.continues_in
    if box is None:
        return
    states, ended = premises.next_states, premises.terminated
    low, high = np.array(box) / premises.scale
    beyond = np.maximum(low - states, states - high)  # NaN for a missing state, which passes
    misses = np.where(ended, -beyond.max(axis=1), np.linalg.norm(beyond.clip(min=0), axis=1))
    if not np.isfinite([low, high]).any():
        misses[ended] = np.inf
    if not (misses > premises.step_with(TOLERATED).dynamics.error).any():
        return
    row = int(np.nanargmax(misses))
    needed = premises.lipschitz.state_error + misses[row]
    raise OptionError(
        f"The data contradict continues_in={box}. Row {premises.rows[row]} is "
        f"{'' if ended[row] else 'not '}"
        f"terminated, yet its next state {(states[row] * premises.scale).tolist()} is "
        f"{'inside' if ended[row] else 'outside'} that box. Pass the box that episodes end on "
        "leaving, and mark time limits as truncated"
        + (
            f"; or state_error={rounded_up(needed)} if the log is noisy."
            if needed < np.inf
            else "."
        ),
        "continues_in",
        "state_error",
    )
