"""Judging policies, from a batch alone or in an environment."""
