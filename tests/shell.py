"""The `minmax` command, run in this process."""

import shlex

import pytest

from minmax_agent.cli import main


def minmax(arguments):
    """Return the exit code of `minmax` with these arguments, written as in a shell."""
    with pytest.raises(SystemExit) as ending:
        main(shlex.split(arguments, comments=True))
    return ending.value.code
