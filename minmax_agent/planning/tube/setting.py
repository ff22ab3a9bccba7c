"""What the searches for a tube share: the limits, the room kept from them, and when to stop."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from minmax_agent.arrays import Flags, Floats
from minmax_agent.bounds.tubes.proof import Tube
from minmax_agent.claims.smooth import SmoothSystem
from minmax_agent.planning.tube.beam import Found, beam_search
from minmax_agent.planning.tube.sketch import Sketch
from minmax_agent.planning.tube.trajectory import WALL

CAUTIONS = (0.0, 3e-4, 1.5e-3, 7e-3, 3e-2)  # reward given up per squared unit of rarity
FIRST_RESERVE = 0.03  # of each half-range, until a tube has shown its width
_ENOUGH = 3e-4  # of the rewards' half-range per step: a smaller gain is not worth another round


class Setting(NamedTuple):
    """One search: for a tube from the (2, d) box of first observations `starts`."""

    system: SmoothSystem
    sketch: Sketch
    starts: Floats
    horizon: int
    gamma: float

    @property
    def start(self) -> Floats:
        """(d,) in the sketch's units, as are the limits."""
        return self.sketch.units.inward(self.starts.mean(axis=0))

    @property
    def discounts(self) -> Floats:
        """(T,) γ^t. The last steps keep some weight, so that their actions stay determined."""
        return np.asarray(np.maximum(self.gamma ** np.arange(self.horizon), 1e-4))

    @property
    def enough(self) -> float:
        """A gain in the bound that is too small to work for."""
        return float(_ENOUGH * self.discounts.sum() * self.sketch.units.output_half[-1])

    def limits(self, reserves: Floats | float) -> Floats:
        """(2, T, p) corners for the state and the action, drawn in by (T, p) `reserves`."""
        low, high = self.sketch.units.inward(
            np.hstack([self.system.allowed, self.system.action_box])
        )
        reserves = np.minimum(reserves + np.zeros((self.horizon, 1)), (high - low) / 2)
        return np.array([low + reserves, high - reserves])

    def gains_on(self, old: Tube, new: Tube) -> bool:
        """Whether `new` is so much better that another attempt is worth its time."""
        return new.lower > old.lower + self.enough or bool(old.lost and new.held > 1.1 * old.held)

    def is_poor(self, tube: Tube) -> bool:
        """Whether the tube is lost, or so wide that another route may prove more."""
        return bool(tube.lost) or tube.upper - tube.lower > 100 * self.enough

    def strays(self, tube: Tube) -> bool:
        """Whether the nominal path runs where rows are rare, so that caution would move it."""
        states, choices = tube.policy.states[:-1], tube.policy.actions
        points = np.hstack([states, choices]) if self.system.continuous else states
        points = self.sketch.units.inward(points)
        rarity = np.max([each.rarity(points)[0] for each in self.sketch.densities.values()], axis=0)
        return bool(np.mean(np.maximum(rarity, 0) ** 2) > 0.5)

    def most_proved(self, attempt: Callable[[float], Tube]) -> Tube:
        """The best tube of `attempt(caution)`, keeping ever nearer to the data while that pays."""
        best = attempt(CAUTIONS[0])
        for caution in CAUTIONS[1:]:
            tight = best.upper - best.lower < 20 * self.enough and not best.lost
            if tight or not self.strays(best):
                break
            previous, best = best, max(best, attempt(caution), key=merit)
            if not (self.is_poor(best) or self.gains_on(previous, best)):
                break
        return best

    def beam(
        self,
        moves: Sequence[tuple[int, Floats]],
        limits: Floats,
        caution: float,
        children: int,
        crowd: int,
    ) -> list[Found]:
        """Search over `moves`, each a group of samples and a (p − d,) action, `children` a step."""
        sketch, units, discounts = self.sketch, self.sketch.units, self.discounts
        low, high = limits[..., : self.system.width]
        going = units.inward(self.system.continues_in)
        # Against an episode that ends, rewards count from their true zero.
        zero = units.output_middle[-1] / units.output_half[-1]

        def expand(t: int, states: Floats) -> tuple[Floats, Floats, Flags]:
            outcomes = []
            for group, action in moves:
                points = np.hstack([states, np.broadcast_to(action, (len(states), len(action)))])
                outcomes.append(values := sketch.surrogates[group].values(points))
                if caution:
                    rarity = sketch.densities[group].rarity(points)[0]
                    values[:, -1] -= caution * np.maximum(rarity, 0) ** 2
            stacked = np.array(outcomes)
            following = np.clip(stacked[..., :-1], -1e4, 1e4)
            beyond = ((states - np.clip(states, low[t], high[t])) ** 2).sum(axis=1)
            ends = ((following < going[0]) | (following > going[1])).any(axis=-1)
            return following, discounts[t] * (stacked[..., -1] + zero) - WALL * beyond, ends

        return beam_search(expand, self.start, self.horizon, children // len(moves) + 1, crowd)


def merit(tube: Tube) -> tuple[float, int]:
    """The better proof wins, and then the tube that is held longer."""
    return tube.lower, tube.held


def reserves_for(widths: Floats, width: int) -> Floats:
    """The room to keep from each limit, given the last tube's (T, p) half-widths.

    The first `width` columns are the state. A tube that crosses a state's limit is lost, where an
    action is only clipped, so states get more.
    """
    edged = np.pad(widths, ((1, 1), (0, 0)), mode="edge")
    widths = np.maximum(np.maximum(edged[2:], edged[:-2]), widths)  # the next path will differ
    reserves = 1.2 * widths + 0.004
    reserves[:, :width] += np.minimum(4 * widths[:, :width], 0.02)
    return np.minimum(reserves, 0.4)
