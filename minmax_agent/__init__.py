"""Offline reinforcement learning with a proved floor on the return.

`lower` and `upper` are always proofs; `estimate` never is.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from minmax_agent.agents.fqi import FQIAgent as FQIAgent
    from minmax_agent.agents.minmax import MinMaxAgent as MinMaxAgent
    from minmax_agent.agents.plan import Plan as Plan
    from minmax_agent.agents.saving import load_agent as load_agent
    from minmax_agent.bounds.sequences.returns import bound_return as bound_return
    from minmax_agent.claims.lipschitz import Lipschitz as Lipschitz
    from minmax_agent.data.batch import Batch as Batch
    from minmax_agent.data.collecting import collect as collect
    from minmax_agent.data.readers import read_batch as read_batch
    from minmax_agent.data.sampling import grid_states as grid_states
    from minmax_agent.data.sampling import uniform_states as uniform_states
    from minmax_agent.evaluation.comparison.study import compare as compare
    from minmax_agent.evaluation.offline.evaluate import evaluate_offline as evaluate_offline
    from minmax_agent.evaluation.offline.evaluate import rank_offline as rank_offline

# Names load on first use, so that `minmax --help` does not wait for Numba.
_HOMES = {
    "Batch": "data.batch",
    "FQIAgent": "agents.fqi",
    "Lipschitz": "claims.lipschitz",
    "MinMaxAgent": "agents.minmax",
    "Plan": "agents.plan",
    "bound_return": "bounds.sequences.returns",
    "collect": "data.collecting",
    "compare": "evaluation.comparison.study",
    "evaluate_offline": "evaluation.offline.evaluate",
    "grid_states": "data.sampling",
    "load_agent": "agents.saving",
    "rank_offline": "evaluation.offline.evaluate",
    "read_batch": "data.readers",
    "uniform_states": "data.sampling",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
