"""The method "tube": a model proposes a nominal trajectory and gains, and curvature proves them."""

from minmax_agent.planning.tube.planner import TubePlanner

__all__ = ["TubePlanner"]
