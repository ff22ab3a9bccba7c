"""All that the user claims about the system."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minmax_agent.arguments import as_numbers, check_box, check_size
from minmax_agent.arrays import Floats
from minmax_agent.claims.printing import describe, summarise
from minmax_agent.errors import OptionError

Vector = tuple[float, ...]
Matrix = tuple[Vector, ...]


@dataclass(frozen=True, init=False, repr=False)
class Claims:
    """Claims about a system y = f(x, u), r = ρ(x, u), on which every proof rests.

    Attributes:
        dynamics: ‖f(x, u) − f(x′, u)‖ ≤ dynamics·‖x − x′‖ for each action.
        reward: |ρ(x, u) − ρ(x′, u)| ≤ reward·‖x − x′‖ for each action.
        scale: divides each coordinate before distances are taken. The two constants and
            `state_error` are in those scaled units.
        reward_range: (least, greatest) reward that any step can pay.
        state_error: bounds the error of each logged state and, at run time, each disturbance and
            the error of each observation.
        reward_error: bounds the error of each logged reward, and of each reward at run time.
        continues_in: (low, high), in the user's units. An episode ends exactly when its next
            state leaves this box. Without it, the claim is that no episode ever terminates.
        slopes: `slopes[i][j]` bounds how fast coordinate i of f(x) − x changes with
            coordinate j, in the user's units.
        curvature: (d, p, p), in the user's units. It bounds each second derivative of each
            coordinate of f. The p inputs are the state, then a `Box` action.
        reward_curvature: (p, p), the same for ρ.
        holds_in: (low, high), the box of states in which the constants, slopes and curvatures are
            claimed, in the user's units. Rows outside it are no evidence.
        noise: the standard deviation of independent Gaussian noise that is added to each next
            state, in the user's units: one number, or one per coordinate, where 0 means none.
            Proofs are then about the expected return, and hold with a stated confidence.
        noise_tolerance: the relative error allowed in `noise`, from 0 to 1.
        check_all_pairs: test the claims on every pair of rows, however long that takes.
        margin: that of `Lipschitz.estimate`, if the claims come from it. Results then say so.
        remarks: what `Lipschitz.estimate` found: the claims that it left out, where and why.
    """

    dynamics: float | None
    reward: float | None
    scale: Vector | None
    reward_range: tuple[float, float] | None
    state_error: float
    reward_error: float
    continues_in: tuple[Vector, Vector] | None
    slopes: Matrix | None
    curvature: tuple[Matrix, ...] | None
    reward_curvature: Matrix | None
    holds_in: tuple[Vector, Vector] | None
    noise: float | Vector | None
    noise_tolerance: float
    check_all_pairs: bool
    margin: float | None
    remarks: tuple[str, ...]

    def __init__(
        self,
        dynamics: float | None = None,
        reward: float | None = None,
        *,
        scale: ArrayLike | None = None,
        reward_range: tuple[float, float] | None = None,
        state_error: float = 0.0,
        reward_error: float = 0.0,
        continues_in: tuple[ArrayLike, ArrayLike] | None = None,
        slopes: ArrayLike | None = None,
        curvature: ArrayLike | None = None,
        reward_curvature: ArrayLike | None = None,
        holds_in: tuple[ArrayLike, ArrayLike] | None = None,
        noise: ArrayLike | None = None,
        noise_tolerance: float = 0.0,
        check_all_pairs: bool = False,
        margin: float | None = None,
        remarks: Sequence[str] = (),
    ) -> None:
        self.__dict__.update(
            dynamics=None if dynamics is None else check_size("dynamics", dynamics),
            reward=None if reward is None else check_size("reward", reward),
            scale=None if scale is None else _scale(scale),
            reward_range=None if reward_range is None else _range(reward_range),
            state_error=check_size("state_error", state_error),
            reward_error=check_size("reward_error", reward_error),
            continues_in=_box("continues_in", continues_in),
            slopes=_table("slopes", slopes, "d × d"),
            curvature=_table("curvature", curvature, "d × p × p"),
            reward_curvature=_table("reward_curvature", reward_curvature, "p × p"),
            holds_in=_box("holds_in", holds_in),
            noise=None if noise is None else _noise(noise),
            noise_tolerance=_tolerance(noise_tolerance, noise),
            check_all_pairs=bool(check_all_pairs),
            margin=None if margin is None else check_margin(margin),
            remarks=(remarks,) if isinstance(remarks, str) else tuple(map(str, remarks)),
        )

    @property
    def confined(self) -> bool:
        """Whether there are states of which the constants say nothing."""
        return self.holds_in is not None and bool(np.isfinite(self.holds_in).any())

    def claims(self) -> dict[str, Any]:
        """The arguments that rebuild this object, without those left at their defaults."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        constants = "dynamics", "reward"  # for which 0 is a claim
        return {k: v for k, v in values.items() if v or (k in constants and v is not None)}

    @property
    def summary(self) -> str:
        """One line, for a result that rests on these claims."""
        return summarise(self.claims())

    def __str__(self) -> str:
        return self.summary if self.margin is None else describe(self.claims())

    def __repr__(self) -> str:
        return f"Lipschitz({', '.join(f'{k}={v!r}' for k, v in self.claims().items())})"


class Requirements(NamedTuple):
    """The claims that a prover cannot do without, and the others that it uses.

    Each pair of `stand_ins` is a needed claim, and another that will do in its place.
    """

    needs: tuple[str, ...]
    uses: tuple[str, ...]
    stand_ins: tuple[tuple[str, str], ...] = ()

    def check(self, claims: Claims, method: str) -> None:
        """Refuse claims that are lacking, and those that a proof would be false to ignore."""
        given = claims.claims()
        if "noise" in given and "noise" not in self.uses:
            raise OptionError(
                f"lipschitz has noise, which {method!r} cannot honour; use "
                'MinMaxAgent(method="feedback"), or declare a bound on it as state_error.',
                "method",
                "state_error",
            )
        if lacking := self._lacking(claims):
            others = " or ".join(other for name, other in self.stand_ins if name in lacking)
            raise OptionError(
                f"method={method!r} needs the claims {', '.join(self.needs)}; "
                f"add {' and '.join(lacking)}{others and f' (or {others})'} to lipschitz, "
                "or choose another method.",
                *lacking,
                "method",
            )
        for name in sorted(given.keys() & {"continues_in", "holds_in"} - set(self.uses)):
            raise OptionError(
                f"lipschitz has {name}, which {method!r} cannot honour; "
                'use MinMaxAgent(method="feedback").',
                "method",
            )

    def met_by(self, claims: Claims) -> bool:
        return not self._lacking(claims) and (claims.noise is None or "noise" in self.uses)

    def _lacking(self, claims: Claims) -> list[str]:
        given = claims.claims()
        met = given.keys() | {name for name, other in self.stand_ins if other in given}
        return [name for name in self.needs if name not in met]


def check_lipschitz(lipschitz: object) -> None:
    if not isinstance(lipschitz, Claims):
        raise ValueError(f"lipschitz is {lipschitz!r}; pass Lipschitz(dynamics=..., reward=...).")


def check_margin(margin: float) -> float:
    if not 1 <= check_size("margin", margin) <= 1e6:
        raise OptionError(
            f"margin is {margin!r}; pass a number from 1, which claims just what the log shows, "
            "to 1e6.",
            "margin",
        )
    return float(margin)


def _scale(scale: ArrayLike) -> Vector:
    values = as_numbers("scale", scale).astype(np.float64).ravel()
    if values.size == 0 or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"scale is {scale!r}; pass one finite, positive number per coordinate.")
    return tuple(values.tolist())


def _noise(noise: ArrayLike) -> float | Vector | None:
    values = as_numbers("noise", noise).astype(np.float64)
    if values.ndim > 1 or values.size == 0 or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"noise is {noise!r}; pass a finite standard deviation of at least 0, or one per "
            "coordinate."
        )
    if not values.any():
        return None
    return tuple(values.tolist()) if values.ndim else float(values)


def _tolerance(tolerance: float, noise: ArrayLike | None) -> float:
    if check_size("noise_tolerance", tolerance) > 1:
        raise ValueError(f"noise_tolerance is {tolerance!r}; pass a relative error from 0 to 1.")
    if tolerance and noise is None:
        raise OptionError("noise_tolerance is the error allowed in noise; pass noise.", "noise")
    return float(tolerance) if noise is not None and _noise(noise) else 0.0


def _range(reward_range: ArrayLike) -> tuple[float, float]:
    ends = as_numbers("reward_range", reward_range).astype(np.float64)
    if ends.shape != (2,) or not (ends[0] <= ends[1] and ends[0] < np.inf and ends[1] > -np.inf):
        raise ValueError(f"reward_range is {reward_range!r}; pass (least, greatest), two numbers.")
    return float(ends[0]), float(ends[1])


def _box(name: str, box: object) -> tuple[Vector, Vector] | None:
    if box is None:
        return None
    low, high = check_box(name, box)
    return tuple(low.tolist()), tuple(high.tolist())


def _table(name: str, table: ArrayLike | None, shape: str) -> Any:
    """Nested tuples, of which the last two levels are square."""
    if table is None:
        return None
    values = as_numbers(name, table).astype(np.float64)
    square = values.ndim == shape.count("×") + 1 and values.shape[-2] == values.shape[-1] > 0
    odd = np.argwhere(~(np.isfinite(values) & (values >= 0)))
    if not square or len(odd):
        fault = f"has shape {values.shape}"
        if square:
            fault = f"holds {values[tuple(odd[0])]} at {odd[0].tolist()}"
        raise ValueError(f"{name} {fault}; pass a {shape} table of finite numbers, none below 0.")
    return _nested(values)


def _nested(values: Floats) -> Any:
    return tuple(values.tolist() if values.ndim == 1 else map(_nested, values))
