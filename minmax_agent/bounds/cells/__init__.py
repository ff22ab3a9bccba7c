"""Bounds on the return of a feedback policy, over the cells of a grid."""
