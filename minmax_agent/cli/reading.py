"""The options that say how to read a log."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from minmax_agent.cli import values
from minmax_agent.cli.options import option

if TYPE_CHECKING:
    from minmax_agent.data.batch import Batch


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
