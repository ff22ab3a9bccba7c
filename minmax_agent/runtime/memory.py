"""Refusing work that would not fit in memory, before it starts."""

_NEGLIGIBLE = 2**26  # bytes; not worth asking the system


def require_memory(needed: float, work: str, fix: str) -> None:
    """Raise `ValueError` if `work` needs more bytes than are free."""
    if needed < _NEGLIGIBLE:
        return
    import psutil

    free = psutil.virtual_memory().available
    if needed > free:
        raise ValueError(
            f"{work} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"is free; {fix}."
        )
