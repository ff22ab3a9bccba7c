"""The methods of `MinMaxAgent`, each imported on use, and the choice among them."""

from importlib import import_module

from minmax_agent.arguments import check_choice
from minmax_agent.claims.declared import Claims, check_lipschitz
from minmax_agent.data.batch import Batch
from minmax_agent.errors import OptionError
from minmax_agent.planning.protocol import Planner

# The module under `planning`, its planner, and the planner for no horizon if that is another.
METHODS = {
    "cgrl": ("cgrl", "Cgrl", "EndlessCgrl"),
    "trust-region": ("search", "TrustRegionSearch"),
    "lagrangian": ("search", "LagrangianSearch"),
    "exact": ("search", "ExactSearch"),
    "feedback": ("feedback", "Feedback"),
    "tube": ("tube", "TubePlanner"),
    "local-model": ("local_model", "LocalModel"),
}
_MOST_CUT = 4  # coordinates, beyond which cells are too coarse to prove much


def planner_of(method: str, horizon: int | None) -> type[Planner]:
    module, *names = METHODS[method]
    name = names[-1 if horizon is None else 0]
    planner: type[Planner] = getattr(import_module(f"minmax_agent.planning.{module}"), name)
    return planner


def methods_with(feature: str) -> list[str]:
    return [method for method in METHODS if hasattr(planner_of(method, 1), feature)]


def chosen_method(
    method: str, horizon: int | None, claims: Claims | None, batch: Batch | None = None
) -> str:
    """Settle "auto", and refuse a method that does not go with having claims or having none.

    Without a `batch`, the choice may yet change with the batch's actions and dimension.
    """
    if claims is not None:
        check_lipschitz(claims)
    if check_choice("method", method, ("auto", *METHODS)) == "auto":
        if claims is None:
            return "local-model"
        if batch is not None and batch.continuous:
            return "tube"
        if claims.curvature and claims.reward_curvature:
            cells = planner_of("feedback", horizon).claims
            few = horizon is None or (batch is not None and batch.width <= _MOST_CUT)
            return "feedback" if few and cells and cells.met_by(claims) else "tube"
        if claims.continues_in or (claims.confined and horizon is None):
            return "feedback"
        return "trust-region" if claims.confined else "cgrl"  # its search keeps inside `holds_in`
    required = planner_of(method, horizon).claims
    if required is None and claims is not None:
        raise ValueError(f'method="{method}" proves nothing from lipschitz; leave one out.')
    if required is not None and claims is None:
        raise OptionError(
            f"method={method!r} proves a bound, so it needs lipschitz="
            f'Lipschitz({", ".join(required.needs)}); with no constants, use method="local-model".',
            *required.needs,
            "method",
        )
    return method
