"""Comparing agents in an environment."""
