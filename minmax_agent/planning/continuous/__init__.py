"""The default method for `Box` actions: the best policy against the worst of an ensemble."""

from minmax_agent.planning.continuous.planner import EnsemblePlanner

__all__ = ["EnsemblePlanner"]
