"""Compiled searches over points. Nothing here knows of reinforcement learning."""
