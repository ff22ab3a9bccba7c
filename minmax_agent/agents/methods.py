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
    "ensemble": ("continuous", "EnsemblePlanner"),
}
_MOST_CUT = 4  # coordinates, beyond which cells are too coarse to prove as much as a tube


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
            return "ensemble" if batch is not None and batch.continuous else "local-model"
        suited = _suited(horizon, claims, batch)
        met = [
            m for m in suited if (needs := planner_of(m, horizon).claims) and needs.met_by(claims)
        ]
        if claims.margin is None:
            return (met or suited or ["feedback"])[0]  # whose refusal says what is lacking
        # An estimate leaves out what the log refutes, and may leave nothing to prove from.
        unexplained = batch is not None and batch.terminated.any() and not claims.continues_in
        return met[0] if met and not unexplained else chosen_method("auto", horizon, None, batch)
    required = planner_of(method, horizon).claims
    if required is None and claims is not None and claims.margin is None:
        raise ValueError(f'method="{method}" proves nothing from lipschitz; leave one out.')
    if required is not None and claims is None:
        raise OptionError(
            f"method={method!r} proves a bound, so it needs lipschitz="
            f"Lipschitz({', '.join(required.needs)}); with no constants, leave method out.",
            *required.needs,
            "method",
        )
    return method


def _suited(horizon: int | None, claims: Claims, batch: Batch | None) -> list[str]:
    """The methods for these actions and this dimension, those that use the most claims first."""
    table = claims.curvature or claims.slopes or ()
    width = len(table) if batch is None else batch.width
    inputs = len(claims.reward_curvature or ())
    if inputs > width > 0 if batch is None else batch.continuous:
        return ["tube"] if horizon or claims.margin is None else []
    needs_cells = claims.noise or claims.continues_in or (claims.confined and horizon is None)
    methods = ["tube"] if horizon and claims.curvature else []
    if needs_cells or table or claims.reward_curvature:
        from minmax_agent.planning.feedback.resolution import MOST_DIMENSIONS

        if width <= MOST_DIMENSIONS:
            methods.insert(0 if width <= _MOST_CUT else 1, "feedback")
    # The trust region's search keeps inside `holds_in`.
    return methods if needs_cells else [*methods, "trust-region" if claims.confined else "cgrl"]
