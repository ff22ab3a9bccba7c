"""Who takes part in a comparison: the user's agents by name, and the baselines."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from minmax_agent.agents.agent import Agent
from minmax_agent.agents.fqi import FQIAgent
from minmax_agent.data.spaces import Space, kind
from minmax_agent.errors import OptionError
from minmax_agent.evaluation.dqn import DQNAgent, has_sb3

Agents: TypeAlias = Mapping[str, Any] | Iterable[Any] | Agent

BEHAVIOUR = "behaviour"
BASELINES = (BEHAVIOUR, "fqi", "dqn")


def named(agents: Agents) -> dict[str, Any]:
    """Return the agents by name. Those in a list are named by their method or class."""
    if isinstance(agents, Mapping):
        by_name = {str(name): agent for name, agent in agents.items()}
    else:
        by_name = {}
        for agent in agents if isinstance(agents, list | tuple) else [agents]:
            name = str(getattr(agent, "method", type(agent).__name__))
            by_name[f"{name} {len(by_name) + 1}" if name in by_name else name] = agent
    for name, agent in by_name.items():
        if not (_is_agent(agent) or callable(agent)):
            raise ValueError(
                f"agents holds a {type(agent).__name__} as {name!r}; pass objects with fit and "
                "predict, or functions from a seed to one."
            )
    return by_name


def for_seed(source: Any, seed: int) -> Any:
    """Return the agent for the runs of `seed`. Ours are unfitted, and add it to their own."""
    if source is None:
        return None
    if not _is_agent(source):
        agent = source() if isinstance(source, type) else source(seed)
        if not _is_agent(agent):
            raise ValueError(f"agents holds a function that gave {agent!r}; return an agent.")
        return for_seed(agent, seed) if isinstance(source, type) else agent
    if isinstance(source, Agent | DQNAgent):
        return source.clone(source.seed + seed)
    return source


def baseline_agents(
    baselines: Sequence[str] | None, by_name: dict[str, Any], knows_behaviour: bool, actions: Space
) -> dict[str, Any]:
    """The baselines by name; the behaviour policy, which is not fitted, is None.

    FQI and DQN aim at the return that the first of our agents aims at.
    """
    agents = [for_seed(source, 0) for source in by_name.values()]
    finite = kind(actions) != "Box"
    if baselines is None:
        wanted = {
            BEHAVIOUR: knows_behaviour,
            "fqi": not any(isinstance(agent, FQIAgent) for agent in agents),
            "dqn": has_sb3()
            and finite
            and not any(isinstance(agent, DQNAgent) for agent in agents),
        }
        baselines = [name for name in BASELINES if wanted[name] and name not in by_name]
    if isinstance(baselines, str) or not set(baselines) <= set(BASELINES) - set(by_name):
        raise ValueError(
            f"baselines is {baselines!r}; pass a list from {BASELINES}, without names that "
            "agents already uses."
        )
    if "dqn" in baselines and not finite:
        raise OptionError(
            f'"dqn" needs finitely many actions, and env has {actions}; leave it out of baselines.',
            "baselines",
        )
    first = next((agent for agent in agents if isinstance(agent, Agent)), FQIAgent())
    makers = {
        BEHAVIOUR: lambda: None,
        "fqi": lambda: FQIAgent(first.horizon, gamma=first.gamma),
        "dqn": lambda: DQNAgent(gamma=first.gamma if first.gamma < 1 else 0.99),
    }
    return {name: makers[name]() for name in baselines}  # type: ignore[no-untyped-call]


def measured_objective(
    agents: Iterable[Any], horizon: int | None, gamma: float | None
) -> tuple[int | None, float | None]:
    """Fill in the horizon and the discount from the agents that prove bounds, if they agree."""
    proving = [a for a in agents if isinstance(a, Agent) and a.lipschitz]
    objectives = {(agent.horizon, agent.gamma) for agent in proving}
    steps, discount = objectives.pop() if len(objectives) == 1 else (None, None)
    return steps if horizon is None else horizon, discount if gamma is None else gamma


def _is_agent(candidate: Any) -> bool:
    return not isinstance(candidate, type) and all(
        hasattr(candidate, name) for name in ("fit", "predict")
    )
