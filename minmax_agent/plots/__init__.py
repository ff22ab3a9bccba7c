"""Figures, one topic a file. Each is a Matplotlib `Figure` that pyplot knows nothing of."""
