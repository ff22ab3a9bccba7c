"""What the later stages of any sequence can add to its trust-region bound, at most.

Let each stage choose the actions that lead to it for itself. With S_n = L_ρ·L_f^n,

    O_0(k) = r_k − the reward's offset
    O_{n+1}(k) = max_j [ O_n(j) − S_n·‖y_k − x_j‖ ] − S_n·the next state's offset,

and the floor on the reward n stages after stage t is at most max_k [O_n(k) − S_n·D_t(k)].
"""

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.claims.premises import Premises
from minmax_agent.geometry.envelope import drop, raise_cones
from minmax_agent.geometry.sweep import Sweep
from minmax_agent.geometry.tree import build_tree
from minmax_agent.runtime.progress import track


def optimistic_slopes(premises: Premises, steps: int) -> Floats:
    """(steps,) S_n, which may overflow to inf."""
    with np.errstate(over="ignore"):
        growth = np.full(steps, premises.step.dynamics.slope) ** np.arange(steps)
    return drop(premises.step.reward.slope, growth)


def optimistic_heights(premises: Premises, steps: int) -> Floats:
    """(steps, n) O, by the batch's rows."""
    tree, sweep = build_tree(premises.states), Sweep(premises.next_states)
    heights = np.empty((steps, len(premises.rewards)))
    heights[0] = premises.rewards - premises.step.reward.offset()
    slopes = optimistic_slopes(premises, steps - 1).tolist()
    for ahead, slope in enumerate(track(slopes, "Preparing the search")):
        values, _ = sweep.over(raise_cones(tree, heights[ahead][tree.order]), slope)
        with np.errstate(over="ignore"):
            heights[ahead + 1] = values - drop(slope, premises.step.dynamics.offset())
    return heights
