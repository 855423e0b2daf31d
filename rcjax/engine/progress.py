"""Progress and the time left: on standard error, in a notebook, or to the user's callback."""

import contextlib
import datetime
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import SupportsFloat

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from rcjax._options import Event
from rcjax.engine import context

SECONDS_BETWEEN_LOG_LINES = 5.0

Figures = Mapping[str, SupportsFloat]


def new_console() -> Console:
    return Console(stderr=True, markup=False, highlight=False)


def is_shown() -> bool:
    return context.current().console is not None


def announce(stage: str) -> None:
    if console := context.current().console:
        console.print(stage, soft_wrap=True)


def tell(stage: str, progress: float, cells: Sequence[Figures]) -> None:
    """The user's callback hears of each figure's mean, over the cells in which it is finite."""
    if callback := context.current().callback:
        finite: dict[str, list[float]] = {}
        for name, value in (item for figures in cells for item in figures.items()):
            if math.isfinite(value):
                finite.setdefault(name, []).append(float(value))
        callback(Event(stage, progress, {name: statistics.fmean(x) for name, x in finite.items()}))


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class Clock:
    """Estimates the time left from the work after the first piece, which includes compilation."""

    def __init__(self, label: str, total: int) -> None:
        self.label, self.total, self.done = label, total, 0
        self.show: Callable[[], None] = lambda: None
        self._timed, self._since = 0, math.nan
        self._figures: Sequence[Figures] = ()

    def skip(self, amount: int) -> None:
        """Count work that was done before."""
        self.done += amount

    def tick(self, amount: int = 1, figures: Sequence[Figures] = ()) -> None:
        self.done, self._figures = self.done + amount, figures
        if math.isnan(self._since):
            self._since = time.monotonic()
        else:
            self._timed += amount
        self.show()
        if self.done < self.total:
            tell(self.label, self.done / self.total, figures)

    def finish(self) -> None:
        if self.total:
            tell(self.label, 1.0, self._figures)

    def time_left(self) -> str:
        """Empty until there is a pace to judge by, and once the work is done."""
        if not self._timed or self.done >= self.total:
            return ""
        pace = (time.monotonic() - self._since) / self._timed
        minutes, seconds = divmod(round(pace * (self.total - self.done)), 60)
        return f"{minutes}:{seconds:02d} left"


@contextlib.contextmanager
def track(label: str, total: int) -> Iterator[Clock]:
    """A clock for so many equal pieces of work."""
    console, clock = context.current().console, Clock(label, total)
    with contextlib.ExitStack() as stack:
        if console and (find_spec("ipywidgets") if console.is_jupyter else console.is_terminal):
            clock.show = stack.enter_context(_bar(console, clock))
        elif console:
            clock.show = _log(console, clock)
        yield clock
    clock.finish()


@contextlib.contextmanager
def _bar(console: Console, clock: Clock) -> Iterator[Callable[[], None]]:
    columns = (
        TextColumn("  {task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[left]}"),
    )
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(clock.label, total=clock.total, left="")
        yield lambda: bar.update(task, completed=clock.done, left=clock.time_left())


def _log(console: Console, clock: Clock) -> Callable[[], None]:
    last_line_at = time.monotonic()

    def show() -> None:
        nonlocal last_line_at
        left = clock.time_left()
        if left and time.monotonic() - last_line_at > SECONDS_BETWEEN_LOG_LINES:
            last_line_at = time.monotonic()
            share = 100 * clock.done // clock.total
            console.print(f"  {clock.label} is {share}% done, with {left}.")

    return show
