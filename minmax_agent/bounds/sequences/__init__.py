"""Bounds on the return of an action sequence, and of every policy at once."""
