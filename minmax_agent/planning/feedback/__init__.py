"""Closed-loop policies with proved returns, by min-max dynamic programming over cells."""

from minmax_agent.planning.feedback.certified import Certified, certify
from minmax_agent.planning.feedback.planner import Feedback

__all__ = ["Certified", "Feedback", "certify"]
