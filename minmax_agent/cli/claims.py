"""The options that make a `Lipschitz`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from minmax_agent.cli import values
from minmax_agent.cli.options import grouped, option

if TYPE_CHECKING:
    from minmax_agent.claims.lipschitz import Lipschitz
    from minmax_agent.data.batch import Batch

ClaimsOf = Callable[["Batch"], "Lipschitz"]
Margin = Annotated[
    float | None, option("Estimate the claims as this many times what the log shows; 2.", "M")
]


def declared(
    dynamics: Annotated[float | None, option("The dynamics' Lipschitz constant.", "L")] = None,
    reward: Annotated[float | None, option("The reward's Lipschitz constant.", "L")] = None,
    constants_of: Annotated[
        str | None, option("Start from the constants that this environment declares.", "ENV")
    ] = None,
    scale: Annotated[str | None, option("Divides each coordinate in distances.", "S,S")] = None,
    reward_range: Annotated[str | None, option("What one step can pay.", "LOW,HIGH")] = None,
    state_error: Annotated[float | None, option("Bounds the noise on states.", "E")] = None,
    reward_error: Annotated[float | None, option("Bounds the noise on rewards.", "E")] = None,
    noise: Annotated[
        str | None, option("The deviation of Gaussian noise added to next states.", "S,S")
    ] = None,
    noise_tolerance: Annotated[
        float | None, option("The relative error allowed in --noise.", "T")
    ] = None,
    continues_in: Annotated[
        tuple[str, str] | None,
        option("The corners of the box that episodes end outside.", "X,X X,X"),
    ] = None,
    holds_in: Annotated[
        tuple[str, str] | None,
        option("The corners of the box in which the claims are made.", "X,X X,X"),
    ] = None,
    check_all_pairs: Annotated[
        bool, option("Test the claims on every pair of rows.", None, "--check-all-pairs")
    ] = False,
    slopes: Annotated[
        str | None, option("Bounds on the slopes of f(x) - x, row by row.", "'A,B;C,D'")
    ] = None,
    curvature: Annotated[
        str | None, option("Bounds on the second derivatives of f, d x p x p.", "JSON|FILE")
    ] = None,
    reward_curvature: Annotated[
        str | None, option("Bounds on those of the reward, p x p.", "JSON|FILE")
    ] = None,
) -> dict[str, Any]:
    given: dict[str, Any] = {
        "dynamics": dynamics,
        "reward": reward,
        "scale": scale and values.vector("--scale", scale),
        "reward_range": reward_range and values.vector("--reward-range", reward_range),
        "state_error": state_error,
        "reward_error": reward_error,
        "noise": noise and values.vector("--noise", noise),
        "noise_tolerance": noise_tolerance,
        "continues_in": continues_in and [values.vector("--continues-in", x) for x in continues_in],
        "holds_in": holds_in and [values.vector("--holds-in", x) for x in holds_in],
        "check_all_pairs": check_all_pairs or None,
        "slopes": slopes and [values.vector("--slopes", row) for row in slopes.split(";")],
        "curvature": curvature and _nested("--curvature", curvature),
        "reward_curvature": reward_curvature and _nested("--reward-curvature", reward_curvature),
    }
    claims = {} if constants_of is None else _of_environment(constants_of).claims()
    return claims | {name: value for name, value in given.items() if value is not None}


def _complete(claims: dict[str, Any]) -> "Lipschitz | None":
    from minmax_agent.claims.lipschitz import Lipschitz

    kinds = {"dynamics", "slopes", "curvature"}, {"reward", "reward_curvature"}
    if claims and not all(kind & claims.keys() for kind in kinds):
        raise ValueError(
            "A proof needs both constants; pass --estimate, --dynamics and --reward, or "
            "--curvature and --reward-curvature."
        )
    return Lipschitz(**claims) if claims else None


constants = grouped(claims=declared)(_complete)


@grouped(claims=declared)
def for_log(
    claims: dict[str, Any],
    estimate: Annotated[
        bool, option("Estimate the claims from the log. Those given win.", None, "--estimate")
    ] = False,
    margin: Margin = None,
) -> "ClaimsOf | None":
    """What gives the claims for a batch, or None if no option asks for any."""
    from minmax_agent.claims.lipschitz import Lipschitz

    if not estimate and margin is None:
        given = _complete(claims)
        return None if given is None else lambda _: given
    if in_units := sorted(claims.keys() & {"scale", "dynamics", "reward", "state_error"}):
        raise ValueError(
            f"--estimate chooses the scale, and with it the units of {', '.join(in_units)}; "
            "pass one or the other."
        )

    return lambda batch: Lipschitz(**estimated(batch, margin).claims() | claims)


def estimated(batch: "Batch", margin: float | None) -> "Lipschitz":
    from minmax_agent.claims.lipschitz import Lipschitz

    return Lipschitz.estimate(batch) if margin is None else Lipschitz.estimate(batch, margin)


def _nested(flag: str, text: str) -> Any:
    """Nested lists of numbers, from JSON or from a file of it."""
    try:
        return json.loads(text if text.lstrip().startswith("[") else Path(text).read_bytes())
    except (OSError, ValueError) as error:
        raise ValueError(
            f"{flag} cannot be read ({error}); pass JSON like [[1,0],[0,0]], or a file of it."
        ) from None


def _of_environment(name: str) -> "Lipschitz":
    from minmax_agent.data.collecting import make_env

    with make_env(name) as env:
        found: Lipschitz | None = getattr(env.unwrapped, "lipschitz", None)
    if found is None:
        raise ValueError(f"{name} declares no constants; pass --dynamics and --reward, or none.")
    return found
