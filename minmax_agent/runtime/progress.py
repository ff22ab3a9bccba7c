"""A progress bar for long work, on a terminal only."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from itertools import chain
from typing import TypeVar

Item = TypeVar("Item")

PATIENCE = 0.5  # seconds of work before a bar appears
_screen = threading.Lock()  # held by the outermost loop, whose bar is the only one


def on_terminal() -> bool:
    # While a bar shows, standard error is Rich's stand-in for the terminal.
    return _screen.locked() or (sys.stderr is not None and sys.stderr.isatty())


def in_notebook() -> bool:
    from rich.console import Console

    return Console().is_jupyter


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, showing a bar on standard error once they have taken a while."""
    if not on_terminal() or not _screen.acquire(blocking=False):
        yield from items
        return
    try:
        deadline = time.monotonic() + PATIENCE
        rest = iter(items)
        for done, item in enumerate(rest):
            if time.monotonic() >= deadline:
                total = len(items) if isinstance(items, Sized) else total
                yield from _with_bar(chain([item], rest), description, done, total)
                return
            yield item
    finally:
        _screen.release()


def _with_bar(
    items: Iterable[Item], description: str, done: int, total: int | None
) -> Iterator[Item]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)
