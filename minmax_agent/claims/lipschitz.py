"""The claims as users hold them: declared by hand, or proposed from a batch."""

from typing import Self

from numpy.typing import ArrayLike

from minmax_agent.claims.consistency import smallest_constants
from minmax_agent.claims.declared import Claims
from minmax_agent.claims.premises import Premises
from minmax_agent.data.batch import Batch, check_batch


class Lipschitz(Claims):
    __doc__ = Claims.__doc__

    @classmethod
    def from_batch(cls, batch: Batch, *, scale: ArrayLike | None = None) -> Self:
        """The smallest constants that the data allow. The true ones can be larger: no proof."""
        premises = Premises(check_batch(batch), cls(0, 0, scale=scale))
        return cls(*smallest_constants(premises), scale=scale)
