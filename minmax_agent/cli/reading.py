"""The options that say how to read a log."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from minmax_agent.cli import values
from minmax_agent.cli.options import option

if TYPE_CHECKING:
    from minmax_agent.data.batch import Batch


def log_reader(
    log: Annotated[str, Argument(metavar="LOG", help="A table, an array file or a folder.")],
    time_limit: Annotated[
        int | None, option("The log's episodes were cut off after this many steps.", "N")
    ] = None,
    ends: Annotated[
        str | None, option("How episodes ended, if the log does not say.", "terminated|truncated")
    ] = None,
    columns: Annotated[
        list[str] | None,
        option(
            "Names or positions, such as observations=level,flow. Repeat it.",
            "ROLE=NAME,NAME",
            "--column",
        ),
    ] = None,
    observation_space: Annotated[
        str | None, option("Such as box:0:100, which makes whole numbers quantities.", "SPACE")
    ] = None,
    action_space: Annotated[
        str | None, option("Such as discrete:3 or box:-1,-1:1,1.", "SPACE")
    ] = None,
    exact: Annotated[bool, option("The log's decimals were not rounded.", None, "--exact")] = False,
    previous: Annotated[
        str | None, option("What each row holds of the step before.", "both|action|reward|neither")
    ] = None,
    filler: Annotated[str | None, option("For rows that look like padding.", "drop|keep")] = None,
) -> Callable[[], "Batch"]:
    from minmax_agent.data.readers import read_batch

    named = values.assignments("--column", columns)
    given: dict[str, Any] = {
        "columns": {role: values.items(names) for role, names in named.items()},
        "observation_space": values.space("--observation-space", observation_space),
        "action_space": values.space("--action-space", action_space),
        "ends": ends,
        "previous": previous,
        "filler": filler,
    }
    return partial(read_batch, log, time_limit=time_limit, exact=exact, **given)
