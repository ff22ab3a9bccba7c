"""Proofs for smooth systems: a tube around a nominal trajectory that holds every true path."""
