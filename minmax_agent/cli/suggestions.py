"""The command that says what to log next."""

from typing import Annotated, Any

from minmax_agent.cli import options, values
from minmax_agent.cli.options import option
from minmax_agent.cli.printing import show


def suggest(
    agent: options.AgentFile,
    starts: Annotated[list[str], option("A start state. Repeat it for more.", "X,X", "--start")],
    output: Annotated[str, option("The .csv file to write.", "FILE", "--output", "-o")],
    count: Annotated[int, option("How many transitions to suggest.", "N")] = 100,
    allowed: Annotated[
        tuple[str, str] | None,
        option("The box of states, or of states and Box actions, to keep to.", "X,X X,X"),
    ] = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Write the states and actions to try next, as a table whose outcomes you fill in.

    `minmax fit LOG --add TABLE` then learns from both.

    \b
    Example:
      minmax suggest agent.npz --start 0.01,0,0.02,0 --count 50 --output next.csv
    """
    import numpy as np

    from minmax_agent.agents.saving import load_agent
    from minmax_agent.data.worksheet import write_worksheet

    if not output.lower().endswith(".csv"):
        raise ValueError(f"--output is {output!r}, but the table is CSV; end its name with .csv.")
    options.check_outputs(force, output)
    loaded = load_agent(agent)
    if not hasattr(loaded, "suggest"):
        raise ValueError(f"{agent} holds a baseline, which suggests nothing; fit another method.")
    origins = np.array([values.one_start(start, loaded.batch) for start in starts])
    box: Any = allowed and [values.vector("--allowed", corner) for corner in allowed]
    write_worksheet(output, loaded.batch, *loaded.suggest(origins, count, box))
    text = (
        f"Wrote {count:,} transitions to try in {output}. Fill in each reward and next state, and "
        "set terminated to true where the episode ended."
    )
    show({"output": output, "transitions": count}, text, as_json)
