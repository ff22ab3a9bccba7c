"""Estimating and ranking policies from a batch alone."""
