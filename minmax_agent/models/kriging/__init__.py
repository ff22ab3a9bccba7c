"""The local model: kriging from the nearest transitions."""
