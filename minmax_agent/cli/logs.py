"""Commands that make and describe logs."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from minmax_agent.cli import claims, options, reading, values
from minmax_agent.cli.options import grouped, option
from minmax_agent.cli.printing import show

if TYPE_CHECKING:
    from minmax_agent.data.batch import Batch

_QUICK_FUNCTIONS, _QUICK_ROWS = 24, 200_000  # up to which `inspect` estimates claims unasked


@grouped(make=options.env_maker)
def collect(
    make: Callable[[], Any],
    output: options.Output,
    steps: Annotated[int, option("How many transitions to log.", "N")] = 10_000,
    policy: options.Behaviour = None,
    explore: Annotated[
        bool, option("Play the explorer of the saved agent in --policy.", None, "--explore")
    ] = False,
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
        chosen: Any = None if policy is None else values.policy(policy)
        if explore:
            if not hasattr(chosen, "explorer"):
                raise ValueError("--explore needs a saved agent, other than FQI, as --policy.")
            chosen = chosen.explorer(seed)
        batch = collecting.collect(
            env, steps, chosen, seed, epsilon=epsilon, deterministic=deterministic
        )
    batch.save(output)
    show({"output": output, "transitions": len(batch)}, f"Saved {batch} in {output}", as_json)


@grouped(read=reading.log_reader)
def inspect(
    read: Callable[[], "Batch"],
    plot: Annotated[str | None, option("Draw the log in this picture.", "FILE")] = None,
    estimate: Annotated[
        bool | None,
        Option("--estimate/--no-estimate", help="Propose claims. By default, if that is quick."),
    ] = None,
    margin: claims.Margin = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Describe a log, find rows that look wrong, and propose claims for a proof.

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
    proposed, text = _proposal(batch, estimate, margin)
    show(asdict(report) | {"estimate": proposed}, f"{report}\n\n{text}".rstrip(), as_json)


def _proposal(batch: "Batch", wanted: bool | None, margin: float | None) -> tuple[Any, str]:
    """The estimated claims, as arguments of `Lipschitz` or None, and as text."""
    if wanted is False:
        return None, ""
    wanted = wanted or margin is not None
    functions = (batch.width + 1) * (1 if batch.continuous else len(batch.labels))
    if not wanted and (functions > _QUICK_FUNCTIONS or len(batch) > _QUICK_ROWS):
        return None, "Pass --estimate for claims that a proof can rest on; that takes longer."
    try:
        found = claims.estimated(batch, margin)
    except ValueError as error:
        if wanted:
            raise
        return None, f"No claims are estimated. {error}"
    return found.claims(), f"{found}\nfit, bound and evaluate take these claims with --estimate."


def least_constants(batch: "Batch", state_error: float, reward_error: float) -> dict[str, Any]:
    """The claims with the smallest constants that the batch allows, given these errors."""
    from minmax_agent.claims.consistency import smallest_constants
    from minmax_agent.claims.lipschitz import Lipschitz
    from minmax_agent.claims.premises import Premises

    errors = Lipschitz(0, 0, state_error=state_error, reward_error=reward_error)
    dynamics, reward = smallest_constants(Premises(batch, errors))
    return errors.claims() | {"dynamics": dynamics, "reward": reward}
