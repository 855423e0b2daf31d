"""Progress and the time left, on standard error or in a notebook."""

import contextlib
import contextvars
import datetime
import math
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

SECONDS_BETWEEN_LOG_LINES = 5.0

_console: contextvars.ContextVar[Console | None] = contextvars.ContextVar("console", default=None)


@contextlib.contextmanager
def shown(enabled: bool) -> Iterator[None]:
    """Show the progress of every stage that runs inside."""
    token = _console.set(Console(stderr=True, markup=False, highlight=False) if enabled else None)
    try:
        yield
    finally:
        _console.reset(token)


def is_shown() -> bool:
    return _console.get() is not None


def announce(stage: str) -> None:
    if console := _console.get():
        console.print(stage, soft_wrap=True)


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class Clock:
    """Estimates the time left from the work after the first piece, which includes compilation."""

    def __init__(self, total: int, show: Callable[["Clock"], None] = lambda clock: None) -> None:
        self.total, self.done = total, 0
        self._show = show
        self._timed, self._since = 0, math.nan

    def skip(self, amount: int) -> None:
        """Count work that was done before."""
        self.done += amount

    def tick(self, amount: int = 1) -> None:
        self.done += amount
        if math.isnan(self._since):
            self._since = time.monotonic()
        else:
            self._timed += amount
        self._show(self)

    def time_left(self) -> str:
        if not self._timed:
            return "starting"
        pace = (time.monotonic() - self._since) / self._timed
        minutes, seconds = divmod(round(pace * (self.total - self.done)), 60)
        return f"{minutes}:{seconds:02d} left"


@contextlib.contextmanager
def track(label: str, total: int) -> Iterator[Clock]:
    """A clock for so many equal pieces of work."""
    console = _console.get()
    if console is None:
        yield Clock(total)
    elif find_spec("ipywidgets") if console.is_jupyter else console.is_terminal:
        yield from _bar(console, label, total)
    else:
        yield Clock(total, _log(console, label))


def _bar(console: Console, label: str, total: int) -> Iterator[Clock]:
    columns = (
        TextColumn("  {task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[left]}"),
    )
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=total, left="starting")
        yield Clock(total, lambda now: bar.update(task, completed=now.done, left=now.time_left()))


def _log(console: Console, label: str) -> Callable[[Clock], None]:
    last_line_at = time.monotonic()

    def show(clock: Clock) -> None:
        nonlocal last_line_at
        if time.monotonic() - last_line_at > SECONDS_BETWEEN_LOG_LINES:
            last_line_at = time.monotonic()
            console.print(f"  {label}: {clock.done / clock.total:.0%}, {clock.time_left()}")

    return show
