"""The `minmax` command. Its modules import the library inside functions, so that help is quick."""

import io
import os
import sys
from collections.abc import Sequence

import typer

from minmax_agent.cli import agents, logs, studies, suggestions
from minmax_agent.cli.options import translating

_COMMANDS = (
    logs.collect,
    logs.inspect,
    agents.fit,
    agents.plan,
    suggestions.suggest,
    studies.bound,
    agents.run,
    studies.evaluate,
    studies.compare,
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with 0, or with 2 and a message if the input is bad."""
    app = typer.Typer(
        help="Offline reinforcement learning with a proved floor on the return.\n\n"
        "`lower` and `upper` are always proofs; `estimate` never is.",
        epilog="Example: minmax fit log.csv --output agent.npz",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for command in _COMMANDS:
        app.command()(translating(command))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # for the user's own `module:function` and `module:Env-v0`
    try:
        app(arguments, prog_name="minmax")
    except (ValueError, OSError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        for note in getattr(error, "__notes__", ()):
            print(note, file=sys.stderr)
        sys.exit(2)
