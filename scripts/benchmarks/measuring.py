"""Timing and printing, the same way in every section."""

import os
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least wall time of `repeats` calls."""
    return min(timeit.repeat(work, number=1, repeat=repeats))


def python(*arguments: str, folder: Path | None = None, **variables: str) -> None:
    """Run a process of its own, as a user would."""
    command, env = [sys.executable, *arguments], os.environ | variables
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
