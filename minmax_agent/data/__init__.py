"""Batches of transitions: holding, collecting and reading them."""
