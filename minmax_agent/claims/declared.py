"""All that the user claims about the system."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import as_numbers, check_box, check_size
from minmax_agent.errors import OptionError

Vector = tuple[float, ...]


@dataclass(frozen=True, init=False, repr=False)
class Claims:
    """Claims about a system y = f(x, u), r = ρ(x, u), on which every proof rests.

    Attributes:
        dynamics: ‖f(x, u) − f(x′, u)‖ ≤ dynamics·‖x − x′‖ for each action.
        reward: |ρ(x, u) − ρ(x′, u)| ≤ reward·‖x − x′‖ for each action.
        scale: divides each coordinate before distances are taken. The two constants and
            `state_error` are in those scaled units.
        reward_range: (least, greatest) reward that any step can pay.
        state_error: bounds the error of each logged state, and each disturbance at run time.
        reward_error: the same for rewards.
        continues_in: (low, high), in the user's units. An episode ends exactly when its next
            state leaves this box. Without it, the claim is that no episode ever terminates.
        slopes: `slopes[i][j]` bounds how fast coordinate i of f(x) − x changes with
            coordinate j, in the user's units.
    """

    dynamics: float
    reward: float
    scale: Vector | None
    reward_range: tuple[float, float] | None
    state_error: float
    reward_error: float
    continues_in: tuple[Vector, Vector] | None
    slopes: tuple[Vector, ...] | None

    def __init__(
        self,
        dynamics: float,
        reward: float,
        *,
        scale: ArrayLike | None = None,
        reward_range: tuple[float, float] | None = None,
        state_error: float = 0.0,
        reward_error: float = 0.0,
        continues_in: tuple[ArrayLike, ArrayLike] | None = None,
        slopes: ArrayLike | None = None,
    ) -> None:
        self.__dict__.update(
            dynamics=check_size("dynamics", dynamics),
            reward=check_size("reward", reward),
            scale=None if scale is None else _scale(scale),
            reward_range=None if reward_range is None else _range(reward_range),
            state_error=check_size("state_error", state_error),
            reward_error=check_size("reward_error", reward_error),
            continues_in=None if continues_in is None else _box(continues_in),
            slopes=None if slopes is None else _slopes(slopes),
        )

    def claims(self) -> dict[str, Any]:
        """The arguments that rebuild this object, without those left at their defaults."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value for name, value in values.items() if value or name in ("dynamics", "reward")
        }

    def __repr__(self) -> str:
        return f"Lipschitz({', '.join(f'{k}={v!r}' for k, v in self.claims().items())})"


class Requirements(NamedTuple):
    """The claims that a prover cannot do without, and the others that it uses."""

    needs: tuple[str, ...]
    uses: tuple[str, ...]

    def check(self, claims: Claims, method: str) -> None:
        """Refuse claims that are lacking, and those that a proof would be false to ignore."""
        given = claims.claims()
        if lacking := [name for name in self.needs if name not in given]:
            raise OptionError(
                f"method={method!r} needs the claims {', '.join(self.needs)}; "
                f"add {' and '.join(lacking)} to lipschitz, or choose another method.",
                *lacking,
                "method",
            )
        if "continues_in" in given and "continues_in" not in self.uses:
            raise OptionError(
                f"lipschitz has continues_in, and {method!r} cannot bound episodes that may end; "
                'use MinMaxAgent(method="feedback").',
                "method",
            )


def check_lipschitz(lipschitz: object) -> None:
    if not isinstance(lipschitz, Claims):
        raise ValueError(f"lipschitz is {lipschitz!r}; pass Lipschitz(dynamics=..., reward=...).")


def _scale(scale: ArrayLike) -> Vector:
    values = as_numbers("scale", scale).astype(np.float64).ravel()
    if values.size == 0 or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"scale is {scale!r}; pass one finite, positive number per coordinate.")
    return tuple(values.tolist())


def _range(reward_range: ArrayLike) -> tuple[float, float]:
    ends = as_numbers("reward_range", reward_range).astype(np.float64)
    if ends.shape != (2,) or not (ends[0] <= ends[1] and ends[0] < np.inf and ends[1] > -np.inf):
        raise ValueError(f"reward_range is {reward_range!r}; pass (least, greatest), two numbers.")
    return float(ends[0]), float(ends[1])


def _box(box: object) -> tuple[Vector, Vector]:
    low, high = check_box("continues_in", box)
    return tuple(low.tolist()), tuple(high.tolist())


def _slopes(slopes: ArrayLike) -> tuple[Vector, ...]:
    values = as_numbers("slopes", slopes).astype(np.float64)
    square = values.ndim == 2 and values.shape[0] == values.shape[1] > 0
    if not square or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"slopes is {slopes!r}; pass a d × d table of finite numbers, none below 0."
        )
    return tuple(map(tuple, values.tolist()))
