"""Commands that make and describe logs."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from minmax_agent.cli import options, reading, values
from minmax_agent.cli.options import grouped, option
from minmax_agent.cli.printing import show

if TYPE_CHECKING:
    from minmax_agent.data.batch import Batch


@grouped(make=options.env_maker)
def collect(
    make: Callable[[], Any],
    output: options.Output,
    steps: Annotated[int, option("How many transitions to log.", "N")] = 10_000,
    policy: options.Behaviour = None,
    epsilon: options.Epsilon = 0.0,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Log transitions of an environment.

    \b
    Example:
      minmax collect CartPole-v1 --steps 2000 --output batch.npz
    """
    from minmax_agent.data import collecting
    from minmax_agent.data.batch import check_batch_path

    options.check_outputs(force, output)
    check_batch_path(output)
    with make() as env:
        chosen = None if policy is None else values.policy(policy)
        batch = collecting.collect(env, steps, chosen, seed, epsilon=epsilon)
    batch.save(output)
    show({"output": output, "transitions": len(batch)}, f"Saved {batch} in {output}", as_json)


@grouped(read=reading.log_reader)
def inspect(
    read: Callable[[], "Batch"],
    plot: Annotated[str | None, option("Draw the log in this picture.", "FILE")] = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Describe a log, and find rows that look wrong.

    \b
    Example:
      minmax inspect batch.npz --plot batch.png
    """
    from minmax_agent.evaluation.inspection import inspect_batch

    options.check_outputs(force, plot)
    options.check_picture(plot)
    batch = read()
    report = inspect_batch(batch)
    if plot is not None:
        from minmax_agent.plots.batches import batch_overview
        from minmax_agent.plots.figures import save_figure

        save_figure(batch_overview(batch, report.missed_ends), plot)
    show(asdict(report), str(report), as_json)
