"""Progress and notes, on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import Progress


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def working(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal, or one line in a log. Yields a function that advances the bar."""
    if not sys.stderr.isatty():
        note(f"{description} ...")
        yield lambda _amount: None
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda amount: bar.advance(task, amount)


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with working(description, total) as advance:
        for item in items:
            yield item
            advance(1)
