"""The claims as users hold them: declared by hand, or proposed from a batch."""

from typing import Self

from numpy.typing import ArrayLike

from minmax_agent.claims.consistency import smallest_constants
from minmax_agent.claims.declared import Claims, check_margin
from minmax_agent.claims.estimation.proposal import Proposal
from minmax_agent.claims.premises import Premises
from minmax_agent.data.batch import Batch, check_batch


class Lipschitz(Claims):
    __doc__ = Claims.__doc__

    @classmethod
    def from_batch(cls, batch: Batch, *, scale: ArrayLike | None = None) -> Self:
        """The smallest constants that the data allow. The true ones can be larger: no proof."""
        premises = Premises(check_batch(batch), cls(0, 0, scale=scale))
        return cls(*smallest_constants(premises), scale=scale)

    @classmethod
    def estimate(cls, batch: Batch, margin: float = 2.0) -> Self:
        """Propose every claim that a proof needs, from the log alone. Print the result to read it.

        The proposal is that, over the logged states, the system is at most `margin` times as steep,
        as curved and as noisy as anything in the log. That is yours to believe: the log can refute
        it and never confirm it. Claims that a jump or a kink breaks are left out, and `remarks`
        says where.
        """
        return Proposal(check_batch(batch), check_margin(margin)).tested(cls)
