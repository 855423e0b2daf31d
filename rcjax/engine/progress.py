"""Progress and the time left, on standard error or in a notebook."""

import contextlib
import contextvars
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

SECONDS_BETWEEN_LOG_LINES = 5.0

_console: contextvars.ContextVar[Console | None] = contextvars.ContextVar("console", default=None)


@contextlib.contextmanager
def shown(enabled: bool) -> Iterator[None]:
    """Show the progress of every sweep that runs inside."""
    token = _console.set(Console(stderr=True, markup=False, highlight=False) if enabled else None)
    try:
        yield
    finally:
        _console.reset(token)


def announce(stage: str) -> None:
    if console := _console.get():
        console.print(stage, soft_wrap=True)


class Clock:
    """Estimates the time left from the calls after the first, which includes compilation."""

    def __init__(self, calls: int) -> None:
        self.calls = calls
        self.done = 0
        self._first_done_at = 0.0

    def tick(self) -> None:
        self.done += 1
        if self.done == 1:
            self._first_done_at = time.monotonic()

    def time_left(self) -> str:
        if self.done < 2:
            return "starting"
        pace = (time.monotonic() - self._first_done_at) / (self.done - 1)
        minutes, seconds = divmod(round(pace * (self.calls - self.done)), 60)
        return f"{minutes}:{seconds:02d} left"


@contextlib.contextmanager
def track(label: str, calls: int) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each of `calls` equal pieces of work."""
    console = _console.get()
    if console is None:
        yield lambda: None
    elif console.is_terminal or console.is_jupyter:
        yield from _bar(console, label, Clock(calls))
    else:
        yield _log(console, label, Clock(calls))


def _bar(console: Console, label: str, clock: Clock) -> Iterator[Callable[[], None]]:
    columns = (
        TextColumn("  {task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[left]}"),
    )
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=clock.calls, left=clock.time_left())

        def advance() -> None:
            clock.tick()
            bar.update(task, advance=1, left=clock.time_left())

        yield advance


def _log(console: Console, label: str, clock: Clock) -> Callable[[], None]:
    last_line_at = time.monotonic()

    def advance() -> None:
        nonlocal last_line_at
        clock.tick()
        if clock.done > 1 and time.monotonic() - last_line_at > SECONDS_BETWEEN_LOG_LINES:
            last_line_at = time.monotonic()
            console.print(f"  {label}: {clock.done / clock.calls:.0%}, {clock.time_left()}")

    return advance
