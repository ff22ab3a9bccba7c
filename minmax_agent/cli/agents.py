"""Commands that fit an agent and use it."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from minmax_agent.cli import claims, options, reading, values
from minmax_agent.cli.options import grouped, option
from minmax_agent.cli.printing import facts, show

if TYPE_CHECKING:
    from minmax_agent.agents.agent import Agent
    from minmax_agent.claims.lipschitz import Lipschitz
    from minmax_agent.data.batch import Batch

METHODS = (
    "auto, local-model, ensemble, cgrl, trust-region, lagrangian, exact, feedback, tube or fqi"
)


@grouped(read=reading.log_reader, claims_of=claims.for_log)
def fit(
    read: Callable[[], "Batch"],
    output: options.Output,
    claims_of: claims.ClaimsOf | None,
    add: Annotated[
        list[str] | None, option("A filled-in table of `suggest`. Repeat it for more.", "FILE")
    ] = None,
    method: Annotated[str, option(f"One of {METHODS}.", "NAME")] = "auto",
    horizon: options.Horizon = None,
    gamma: options.Gamma = None,
    replan: Annotated[bool, option("Plan again at every step.", None, "--replan")] = False,
    search_budget: Annotated[int | None, option("The bounds that a search may try.", "N")] = None,
    solver_seconds: Annotated[float | None, option("A solver's time limit.", "S")] = None,
    region: Annotated[
        tuple[str, str] | None,
        option("The box to cut into cells, or of a tube's starts.", "X,X X,X"),
    ] = None,
    memory_budget: Annotated[float | None, option("The bytes for those cells.", "B")] = None,
    confidence: Annotated[
        float | None, option("The chance that a proof under --noise holds; 0.95.", "P")
    ] = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Fit an agent on a log, and save it.

    With claims, declared or from --estimate, its plans come with a proved floor on their return.

    \b
    Example:
      minmax fit batch.npz --output agent.npz
    """
    options.check_outputs(force, output)
    settings = {
        "replan": replan or None,
        "search_budget": search_budget,
        "time_limit": solver_seconds,
        "region": region and [values.vector("--region", corner) for corner in region],
        "memory_budget": memory_budget,
        "confidence": confidence,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    if method == "fqi" and (claims_of or given):
        raise ValueError("FQI takes no constants and makes no plan; leave those options out.")
    batch = _with_tables(read(), add or [])
    start = time.perf_counter()
    lipschitz = claims_of(batch) if claims_of else None
    agent = new_agent(method, horizon, gamma, lipschitz, seed, **given)
    agent.fit(batch)
    seconds = time.perf_counter() - start
    agent.save(output)
    result = {
        "output": output,
        "method": agent.method,
        "horizon": agent.horizon,
        "gamma": agent.gamma,
        "transitions": len(batch),
        "dropped": batch.dropped,
        "fit_seconds": seconds,
        "margin": lipschitz and lipschitz.margin,
        "findings": agent.findings(),
    }
    lines = [f"Fitted {agent.method} on {batch!r} in {seconds:.2f} s; saved {output}"]
    lines += [facts(found.items())] if (found := agent.findings()) else []
    show(result, "\n".join(lines), as_json)


def _with_tables(batch: "Batch", paths: list[str]) -> "Batch":
    from minmax_agent.data.readers import read_batch

    spaces: Any = {name: getattr(batch, name) for name in ("observation_space", "action_space")}
    return sum((read_batch(path, **spaces) for path in paths), batch)


def plan(
    agent: options.AgentFile,
    start: Annotated[str, option("The state to plan from.", "X,X")],
    steps: Annotated[int | None, option("The length of a closed-loop forecast.", "N")] = None,
    upper: Annotated[bool, option("Also prove what no policy can beat.", None, "--upper")] = False,
    sensitivity: Annotated[
        bool, option("Also prove a tube's plan under more curvature.", None, "--sensitivity")
    ] = False,
    plot: Annotated[
        str | None, option("Draw the tube, or its --sensitivity, in this picture.", "FILE")
    ] = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Print an agent's actions from a state, with their bound.

    \b
    Example:
      minmax plan agent.npz --start 0.01,0,0.02,0
    """
    from minmax_agent.agents.saving import load_agent
    from minmax_agent.runtime.digits import rounded_up

    options.check_outputs(force, plot)
    options.check_picture(plot)
    loaded = load_agent(agent)
    state = values.one_start(start, loaded.batch)
    found = loaded.plan(state, steps)
    names = (
        "actions",
        "lower",
        "proved_by",
        "estimate",
        "optimal",
        "transitions",
        "lost",
        "margin",
    )
    result = {name: getattr(found, name) for name in (*names, "checked_all_pairs", "confidence")}
    if found.survival_chance is not None:
        result["survival_chance"] = found.survival_chance
    text = repr(found)
    if upper:
        result["upper"] = loaded.upper_bound(state)
        text += f"\n  upper     {rounded_up(result['upper'])} (no policy earns more)"
    if sensitivity:
        if not hasattr(loaded, "sensitivity"):
            raise ValueError(f"{agent} proves nothing from curvature; leave out --sensitivity.")
        curve = loaded.sensitivity(state)
        result["sensitivity"], text = asdict(curve), f"{text}\n{curve}"
    if plot is not None:
        from minmax_agent.plots.figures import save_figure
        from minmax_agent.plots.tubes import plot_sensitivity, plot_tube

        save_figure(plot_sensitivity(curve) if sensitivity else plot_tube(found), plot)
    show(result, text, as_json)


@grouped(make=options.env_maker)
def run(
    agent: options.AgentFile,
    make: Callable[[], Any],
    episodes: options.Episodes = None,
    starts: options.Starts = None,
    horizon: options.Horizon = None,
    gamma: options.Gamma = None,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Play a saved agent in an environment.

    Returns are plain sums over episodes, or, for an agent with constants, what its bound is about.

    \b
    Example:
      minmax run agent.npz CartPole-v1 --episodes 5
    """
    from minmax_agent.agents.saving import load_agent
    from minmax_agent.arguments import check_count
    from minmax_agent.evaluation.comparison.agents import measured_objective
    from minmax_agent.evaluation.comparison.episodes import Trial
    from minmax_agent.evaluation.comparison.results import mean_interval
    from minmax_agent.runtime.digits import rounded_down

    loaded = load_agent(agent)
    objective = measured_objective([loaded], horizon, gamma)
    trial = Trial.of(make, episodes, values.starts(starts), *objective)
    played = trial.play(loaded, check_count("seed", seed, least=0))
    mean, (low, high) = played.returns.mean(), mean_interval(played.returns)
    result = {
        "mean_return": mean,
        "interval_low": low,
        "interval_high": high,
        "lower": played.lower.mean(),
        "gamma": trial.gamma,
        "returns": played.returns,
        "lengths": played.lengths,
    }
    proof = "proved" if played.lower.min() > -math.inf else "nothing is proved"
    result["confidence"] = confidence = getattr(loaded, "confidence", 1.0)
    proof += f" of the expected return, with confidence {confidence:.12g}" * (confidence < 1)
    lines = [
        ("episodes", f"{trial.episodes:,}, of {played.lengths.mean():.4g} steps on average"),
        ("return", f"{mean:.6g} (gamma {trial.gamma:g}; 95% interval {low:.6g} to {high:.6g})"),
        ("lower", f"{rounded_down(played.lower.mean())} ({proof})"),
    ]
    show(result, facts(lines), as_json)


def new_agent(
    method: str,
    horizon: int | None,
    gamma: float | None,
    lipschitz: "Lipschitz | None",
    seed: int = 0,
    **settings: Any,
) -> "Agent":
    from minmax_agent.agents.fqi import FQIAgent
    from minmax_agent.agents.minmax import MinMaxAgent

    if method == "fqi":
        return FQIAgent(horizon, gamma=gamma, seed=seed)
    return MinMaxAgent(horizon, lipschitz, method=method, gamma=gamma, seed=seed, **settings)
