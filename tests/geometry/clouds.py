"""Random points, and the settings of the property tests that use them."""

from hypothesis import settings

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def cloud(rng, count, width, coarse):
    """Coarse clouds are full of duplicates and of ties."""
    return rng.integers(0, 3, (count, width)) * 1.0 if coarse else rng.normal(size=(count, width))
