"""Options that several commands share, in groups that each build one value."""

import inspect
import os
from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from minmax_agent.cli import values

if TYPE_CHECKING:
    from minmax_agent.bounds.lipschitz import Lipschitz
    from minmax_agent.data.batch import Batch


def option(text: str, metavar: str | None = None, *names: str) -> Any:
    return Option(*names, help=text, metavar=metavar)


AsJson = Annotated[bool, Option("--json", help="Print strict JSON.")]
Force = Annotated[bool, Option("--force", help="Overwrite files that exist.")]
Output = Annotated[str, option("The .npz file to write.", "FILE", "--output", "-o")]
Seed = Annotated[int, option("Decides all randomness.", "N")]
Horizon = Annotated[int | None, option("The number of steps that count.", "N")]
Gamma = Annotated[float | None, option("The discount.", "G")]
Episodes = Annotated[int | None, option("How many to play: 20, or one from each start.", "N")]
Starts = Annotated[list[str] | None, option("A start state. Repeat it for more.", "X,X", "--start")]
AgentFile = Annotated[str, Argument(metavar="AGENT", help="A file that `minmax fit` wrote.")]
Behaviour = Annotated[
    str | None, option("A saved agent, or module:function. Random by default.", "POLICY")
]
Epsilon = Annotated[float, option("The share of the policy's actions to replace at random.", "E")]


def grouped(**builders: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace each named parameter of a command by those of the function that builds its value."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        groups = {name: inspect.signature(build).parameters for name, build in builders.items()}

        @wraps(command)
        def expanded(**given: Any) -> None:
            for name, build in builders.items():
                given[name] = build(**{key: given.pop(key) for key in groups[name]})
            command(**given)

        parameters = [
            part.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, parameter in inspect.signature(command).parameters.items()
            for part in groups.get(name, {name: parameter}).values()
        ]
        expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        expanded.__annotations__ = {part.name: part.annotation for part in parameters}
        return expanded

    return decorate


def check_outputs(force: bool, *paths: str | None) -> None:
    """Refuse, before any long work, files that cannot be written or would be overwritten."""
    from minmax_agent.runtime.files import writable

    for path in paths:
        if path is not None and os.path.exists(writable(path)) and not force:
            raise ValueError(f"{path} exists; choose another name, or pass --force to replace it.")


def check_picture(path: str | None) -> None:
    if path is not None:
        from minmax_agent.plots.figures import figure_format

        figure_format(path)


def log_reader(
    log: Annotated[str, Argument(metavar="LOG", help="A table, an array file or a Minari folder.")],
    time_limit: Annotated[
        int | None, option("The log's episodes were cut off after this many steps.", "N")
    ] = None,
    ends: Annotated[
        str | None, option("How episodes ended, if the log does not say.", "terminated|truncated")
    ] = None,
    column: Annotated[
        list[str] | None,
        option("Unusual names, such as observations=level,flow. Repeat it.", "ROLE=NAME,NAME"),
    ] = None,
) -> Callable[[], "Batch"]:
    from minmax_agent.data.readers import read_batch

    named = values.assignments("--column", column)
    columns = {role: values.items(names) for role, names in named.items()}
    return partial(read_batch, log, ends=ends, time_limit=time_limit, columns=columns)  # type: ignore[arg-type]


def env_maker(
    env: Annotated[str, Argument(metavar="ENV", help="An id, such as minmax/PuddleWorld-v0.")],
    env_arg: Annotated[
        list[str] | None, option("An argument of the environment. Repeat it.", "NAME=VALUE")
    ] = None,
) -> Callable[[], Any]:
    from minmax_agent.data.collecting import make_env

    named = values.assignments("--env-arg", env_arg)
    return partial(make_env, env, **{name: values.json_or_text(named[name]) for name in named})


def constants(
    dynamics: Annotated[float | None, option("The dynamics' Lipschitz constant.", "L")] = None,
    reward: Annotated[float | None, option("The reward's Lipschitz constant.", "L")] = None,
    constants_of: Annotated[
        str | None, option("Start from the constants that this environment declares.", "ENV")
    ] = None,
    scale: Annotated[str | None, option("Divides each coordinate in distances.", "S,S")] = None,
    reward_range: Annotated[str | None, option("What one step can pay.", "LOW,HIGH")] = None,
    state_error: Annotated[float | None, option("Bounds the noise on states.", "E")] = None,
    reward_error: Annotated[float | None, option("Bounds the noise on rewards.", "E")] = None,
    continues_in: Annotated[
        tuple[str, str] | None,
        option("The corners of the box that episodes end outside.", "X,X X,X"),
    ] = None,
    slopes: Annotated[
        str | None, option("Bounds on the slopes of f(x) - x, row by row.", "'A,B;C,D'")
    ] = None,
) -> "Lipschitz | None":
    from minmax_agent.bounds.lipschitz import Lipschitz

    given: dict[str, Any] = {
        "dynamics": dynamics,
        "reward": reward,
        "scale": scale and values.vector("--scale", scale),
        "reward_range": reward_range and values.vector("--reward-range", reward_range),
        "state_error": state_error,
        "reward_error": reward_error,
        "continues_in": continues_in and [values.vector("--continues-in", x) for x in continues_in],
        "slopes": slopes and [values.vector("--slopes", row) for row in slopes.split(";")],
    }
    claims = {} if constants_of is None else _declared(constants_of).claims()
    claims |= {name: value for name, value in given.items() if value is not None}
    if claims and not {"dynamics", "reward"} <= claims.keys():
        raise ValueError("A proof needs both constants; pass --dynamics and --reward.")
    return Lipschitz(**claims) if claims else None


def _declared(name: str) -> "Lipschitz":
    from minmax_agent.data.collecting import make_env

    with make_env(name) as env:
        found: Lipschitz | None = getattr(env.unwrapped, "lipschitz", None)
    if found is None:
        raise ValueError(f"{name} declares no constants; pass --dynamics and --reward, or none.")
    return found
