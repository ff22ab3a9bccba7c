"""Loading what `Agent.save` wrote: settings in JSON, the batch and the planner's arrays."""

from minmax_agent.agents.fqi import FQIAgent
from minmax_agent.agents.minmax import MinMaxAgent
from minmax_agent.agents.table import TableAgent
from minmax_agent.claims.lipschitz import Lipschitz
from minmax_agent.data.batch import Batch
from minmax_agent.runtime.files import PathLike, read_archive

_KINDS = {agent.kind: agent for agent in (MinMaxAgent, FQIAgent, TableAgent)}
_DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def load_agent(path: PathLike) -> MinMaxAgent | FQIAgent | TableAgent:
    """Return the agent saved at `path`, with the same actions and bounds. No code in it can run."""
    header, arrays = read_archive(path, "agent")
    try:
        settings = dict(header["settings"])
        if settings.get("lipschitz"):
            settings["lipschitz"] = Lipschitz(**settings["lipschitz"])
        agent: MinMaxAgent | FQIAgent | TableAgent = _KINDS[header["agent"]](**settings)
        return agent.restore(Batch.from_arrays(arrays), arrays, header.get("method"))
    except _DAMAGE as error:
        raise ValueError(f"{path} holds no usable agent ({error}); save it again.") from error
