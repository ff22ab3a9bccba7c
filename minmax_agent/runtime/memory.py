"""Refusing work that would not fit in memory, before it starts."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from minmax_agent.errors import OptionError

_NEGLIGIBLE = 2**26  # bytes; not worth asking the system
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name, which is empty in version 2: the limit, the usage, and a prefix of keys.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def require_memory(needed: float, work: str, fix: str, *options: str) -> None:
    """Raise `ValueError` if `work` needs more bytes than are free. `options` are those of `fix`."""
    if needed >= _NEGLIGIBLE and needed > (free := free_memory()):
        raise OptionError(
            f"{work} needs about {min(needed, 1e30) / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:,.1f} GB is free; {fix}.",
            *options,
        )


def free_memory() -> int:
    """The bytes that this process can still take, within its machine, container and `ulimit`."""
    import psutil

    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for limit, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (most := process.rlimit(limit)[0]) != psutil.RLIM_INFINITY:
                free.append(most - taken)
        with suppress(OSError):
            free.extend(_free_in_control_groups())
    return int(max(min(free), 0))


def _free_in_control_groups() -> Iterator[int]:
    """What each group above this process has left. Cached files count as free, as they give way."""
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit, usage, prefix = _GROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):  # a container sees its own group as the root
            folder = _GROUPS / controller / group
            with suppress(OSError, ValueError):  # no such group, or the limit is "max"
                free = int((folder / limit).read_text()) - int((folder / usage).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield free + sum(int(counts.get(f"{prefix}{x}active_file", 0)) for x in ("", "in"))
