"""Planning for the trust-region, Lagrangian and exact bounds, by a search over sequences."""

from minmax_agent.planning.search.planners import ExactSearch, LagrangianSearch, TrustRegionSearch

__all__ = ["ExactSearch", "LagrangianSearch", "TrustRegionSearch"]
