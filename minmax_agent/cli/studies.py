"""Commands that judge action sequences, policies and methods."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from minmax_agent.cli import claims, options, reading, values
from minmax_agent.cli.agents import METHODS, new_agent
from minmax_agent.cli.options import grouped, option
from minmax_agent.cli.printing import show

if TYPE_CHECKING:
    from minmax_agent.claims.lipschitz import Lipschitz
    from minmax_agent.data.batch import Batch


@grouped(read=reading.log_reader, claims_of=claims.for_log)
def bound(
    read: Callable[[], "Batch"],
    start: Annotated[str, option("The state to play from.", "X,X")],
    actions: Annotated[
        str, option("The sequence: the log's labels, or vectors as 'X,X;X,X'.", "A,A")
    ],
    claims_of: claims.ClaimsOf | None,
    method: Annotated[
        str, option("auto, trust-region, cgrl, lagrangian, exact or tube.", "NAME")
    ] = "auto",
    gamma: options.Gamma = None,
    solver_seconds: Annotated[float | None, option("A solver's time limit.", "S")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Prove a floor and a ceiling on the return of an action sequence.

    \b
    Example:
      minmax bound linear.npz --start 0.5772,0.5772 --actions 1,0 --dynamics 1 --reward 1.42
    """
    from minmax_agent.bounds.sequences.returns import bound_return

    if claims_of is None:
        raise ValueError(
            "A proof needs both constants; pass --dynamics and --reward, or --estimate."
        )
    batch = read()
    state, sequence = values.one_start(start, batch), values.actions(actions, batch)
    lipschitz = claims_of(batch)
    bounds = bound_return(
        batch, state, sequence, lipschitz, method, gamma=gamma, time_limit=solver_seconds
    )
    declared = "" if bounds.margin else f"\n  assuming    {lipschitz.summary}"
    show(asdict(bounds), f"{bounds}{declared}", as_json)


@grouped(read=reading.log_reader, claims_of=claims.for_log)
def evaluate(
    read: Callable[[], "Batch"],
    claims_of: claims.ClaimsOf | None,
    policy: Annotated[
        list[str] | None, option("A saved agent, or module:function. Repeat it to rank.", "POLICY")
    ] = None,
    actions: Annotated[list[str] | None, option("An action sequence. Repeat it.", "A,A")] = None,
    method: Annotated[str, option("auto, local-model, monte-carlo or fqe.", "NAME")] = "auto",
    starts: options.Starts = None,
    horizon: options.Horizon = None,
    gamma: options.Gamma = None,
    table: Annotated[
        str | None, option("Save the best policy's table on cells, as an agent.", "FILE")
    ] = None,
    deterministic: Annotated[
        bool | None,
        Option(
            "--deterministic/--stochastic", help="Score the likeliest actions, or sampled ones."
        ),
    ] = None,
    cross_fit: Annotated[
        bool, Option(help="Refit an agent of this log on its halves, to remove its optimism.")
    ] = True,
    plot: Annotated[str | None, option("Draw the intervals in this picture.", "FILE")] = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Estimate policies' returns from a log alone, and rank them.

    With claims, declared or from --estimate, it also proves bounds. A feedback policy that holds
    no proof gets them for its table on cells.

    \b
    Example:
      minmax evaluate batch.npz --policy agent.npz --horizon 20
    """
    from minmax_agent.evaluation.offline.evaluate import rank_offline

    if not policy and not actions:
        raise ValueError("There is nothing to evaluate; pass --policy or --actions.")
    if table is not None and not (claims_of and policy):
        raise ValueError("--table copies a policy, to prove bounds; pass --policy and constants.")
    options.check_outputs(force, table, plot)
    options.check_picture(plot)
    batch = read()
    lipschitz = claims_of(batch) if claims_of else None
    named: dict[str, Any] = {text: values.policy(text) for text in policy or []}
    named |= {text: values.actions(text, batch) for text in actions or []}
    ranking = rank_offline(
        named,
        batch,
        [values.one_start(text, batch) for text in starts] if starts else None,
        horizon=horizon,
        gamma=gamma,
        lipschitz=lipschitz,
        method=method,
        seed=seed,
        deterministic=deterministic,
        cross_fit=cross_fit,
    )
    best = ranking[ranking.best]
    result = {name: getattr(best, name) for name in ("method", "model", "horizon", "gamma")}
    result |= {"logging": ranking.logging._asdict(), "rows": ranking.rows}
    result |= {"margin": lipschitz and lipschitz.margin}
    alone = f"{best}\n  gain      {ranking.from_logging[ranking.best]} over the logging policy"
    show(result, alone if len(named) == 1 else repr(ranking), as_json)
    if plot is not None:
        ranking.plot(plot)
    if table is not None:
        if best.table is None:
            raise ValueError(
                f"{ranking.best} has no table: it holds its own proof, or its action is no "
                "function of the state; leave out --table."
            )
        best.table.save(table)


@grouped(make=options.env_maker, lipschitz=claims.constants)
def compare(
    make: Callable[[], Any],
    sizes: Annotated[str, option("The batch sizes.", "N,N")],
    lipschitz: "Lipschitz | None",
    methods: Annotated[str, option(f"Any of {METHODS}.", "NAME,NAME")] = "auto",
    baselines: Annotated[
        str | None, option("Any of behaviour, fqi and dqn, or none. By default all.", "NAME,NAME")
    ] = None,
    seeds: Annotated[int, option("Batches per size.", "N")] = 5,
    policy: options.Behaviour = None,
    epsilon: options.Epsilon = 0.0,
    horizon: options.Horizon = None,
    gamma: options.Gamma = None,
    episodes: options.Episodes = None,
    starts: options.Starts = None,
    csv: Annotated[str | None, option("Save the table in this file.", "FILE")] = None,
    plot: Annotated[str | None, option("Draw learning curves in this picture.", "FILE")] = None,
    checkpoint: Annotated[
        str | None, option("Keep finished runs here, and resume from them.", "FOLDER")
    ] = None,
    jobs: Annotated[int, option("Workers; -1 is all cores.", "N")] = -1,
    scheduler: Annotated[str | None, option("Run on this Dask cluster.", "ADDRESS")] = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Compare methods on the same batches and starts.

    It exits with 1 if any run failed, after reporting the others.

    \b
    Example:
      minmax compare CartPole-v1 --sizes 200,500 --seeds 2 --baselines behaviour --csv table.csv
    """
    from minmax_agent.evaluation.comparison import study

    options.check_outputs(force, csv, plot)
    options.check_picture(plot)
    agents = [
        new_agent(method, horizon, gamma, None if method == "local-model" else lipschitz)
        for method in values.items(methods)
    ]
    with _cluster(scheduler):
        found = study.compare(
            agents,
            make,
            values.counts("--sizes", sizes),
            seeds,
            policy=None if policy is None else values.policy(policy),
            epsilon=epsilon,
            baselines=None if baselines is None else values.items(baselines.replace("none", "")),
            episodes=episodes,
            starts=values.starts(starts),
            horizon=horizon,
            gamma=gamma,
            checkpoint=checkpoint,
            n_jobs=jobs,
        )
    failures = [
        {name: getattr(run, name) for name in ("agent", "batch_size", "seed", "error")}
        for run in found.failures
    ]
    result = {"horizon": found.horizon, "gamma": found.gamma, "rows": found.rows}
    show(result | {"failures": failures}, repr(found), as_json)
    if csv is not None:
        found.to_csv(csv)
    if plot is not None:
        found.plot(plot)
    if failures:
        raise SystemExit(1)


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs the extra cluster; pip install distributed.") from None
    from joblib import parallel_config

    with Client(address), parallel_config(backend="dask"):
        yield
