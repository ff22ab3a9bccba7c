"""Options that several commands share, in groups that each build one value."""

import inspect
import os
from collections.abc import Callable
from functools import partial, wraps
from typing import Annotated, Any

from typer import Argument, Option, Typer
from typer.main import get_command

from minmax_agent.cli import values
from minmax_agent.errors import OptionError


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


def grouped(**builders: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Replace each named parameter of a command by those of the function that builds its value."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        groups = {name: inspect.signature(build).parameters for name, build in builders.items()}

        @wraps(command)
        def expanded(**given: Any) -> Any:
            for name, build in builders.items():
                given[name] = build(**{key: given.pop(key) for key in groups[name]})
            return command(**given)

        parameters = [
            part.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, parameter in inspect.signature(command).parameters.items()
            for part in groups.get(name, {name: parameter}).values()
        ]
        expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        expanded.__annotations__ = {part.name: part.annotation for part in parameters}
        expanded.groups = groups  # type: ignore[attr-defined]
        return expanded

    return decorate


def translating(command: Callable[..., None]) -> Callable[..., None]:
    """Have an `OptionError` say which of this command's options stand for its Python arguments."""

    @wraps(command)
    def translated(**given: Any) -> None:
        try:
            command(**given)
        except OptionError as error:
            offered = flags(command)
            if found := [offered[name] for name in error.options if name in offered]:
                error.add_note(f"On the command line: {', '.join(found)}")
            raise

    return translated


def flags(command: Callable[..., None]) -> dict[str, str]:
    """How a command's options are written, by the name of their parameter or of their group."""
    app = Typer(add_completion=False)
    app.command()(command)
    written = {
        str(part.name): f"{part.opts[0]} {part.metavar or ''}".rstrip()
        for part in get_command(app).params
        if part.param_type_name == "option"
    }
    groups = {
        name: ", ".join(written[member].split()[0] for member in members if member in written)
        for name, members in getattr(command, "groups", {}).items()
    }
    return groups | written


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


def env_maker(
    env: Annotated[str, Argument(metavar="ENV", help="An id, such as minmax/PuddleWorld-v0.")],
    env_arg: Annotated[
        list[str] | None, option("An argument of the environment. Repeat it.", "NAME=VALUE")
    ] = None,
) -> Callable[[], Any]:
    from minmax_agent.data.collecting import make_env

    named = values.assignments("--env-arg", env_arg)
    return partial(make_env, env, **{name: values.json_or_text(named[name]) for name in named})
