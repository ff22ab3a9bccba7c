"""The method that needs no constants: plan in a local model of the batch, and distrust the rest."""

from minmax_agent.planning.local_model.planner import LocalModel

__all__ = ["LocalModel"]
