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
    deterministic: Annotated[
        bool,
        option(
            "Play the policy's likeliest action, or sample one.", None, "--deterministic/--sample"
        ),
    ] = True,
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
        batch = collecting.collect(
            env, steps, chosen, seed, epsilon=epsilon, deterministic=deterministic
        )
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
    from minmax_agent.data.inspection import inspect_batch

    options.check_outputs(force, plot)
    options.check_picture(plot)
    batch = read()
    report = inspect_batch(batch, least_constants)
    if plot is not None:
        from minmax_agent.plots.batches import batch_overview
        from minmax_agent.plots.figures import save_figure

        save_figure(batch_overview(batch, report.missed_ends), plot)
    show(asdict(report), str(report), as_json)


def least_constants(batch: "Batch", state_error: float, reward_error: float) -> dict[str, Any]:
    """The claims with the smallest constants that the batch allows, given these errors."""
    from minmax_agent.claims.consistency import smallest_constants
    from minmax_agent.claims.lipschitz import Lipschitz
    from minmax_agent.claims.premises import Premises

    errors = Lipschitz(0, 0, state_error=state_error, reward_error=reward_error)
    dynamics, reward = smallest_constants(Premises(batch, errors))
    return errors.claims() | {"dynamics": dynamics, "reward": reward}
