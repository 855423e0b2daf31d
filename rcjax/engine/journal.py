"""What a run has computed, under a hash of each cell's inputs. A resumed run replays the estimator
and finds it here."""

import contextlib
import contextvars
import hashlib
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rcjax._errors import Stopped
from rcjax.engine import progress
from rcjax.engine.checkpoints import Checkpoints
from rcjax.engine.outlines import Outline
from rcjax.engine.shelf import Shelf
from rcjax.results import files

SECONDS_BETWEEN_SAVES = 60.0
# On a slow disk the default period stretches to this many times the length of a save.
WORK_PER_SAVE = 30

_current: contextvars.ContextVar["Journal | None"] = contextvars.ContextVar("journal", default=None)


class Journal:
    """`writer` is a name that no other live process has in this folder."""

    def __init__(self, work: Path, writer: str, period: float | None) -> None:
        self.work = work.absolute()  # as orbax requires
        self._scratch = self.work / files.SCRATCH / writer
        shutil.rmtree(self._scratch, ignore_errors=True)
        self.shelf = Shelf(self.work, self._scratch)
        self.checkpoints = Checkpoints(self.work / files.CHECKPOINTS, self._scratch)
        self.period = SECONDS_BETWEEN_SAVES if period is None else period
        self._stretch = WORK_PER_SAVE if period is None else 0
        self._due = time.monotonic() + self.period
        self._signal: int | None = None
        self._outlines: dict[str, list[Outline]] = {}

    def keys(self, job: str, outline: Outline, rows: Sequence[Sequence[np.ndarray]]) -> list[str]:
        text = f"{outline.structure}{outline.shapes}{outline.dtypes}"
        # Two of a user's modules may print alike, so they are told apart by their order.
        alike = self._outlines.setdefault(text, [])
        if outline not in alike:
            alike.append(outline)
        prefix = hashlib.sha256(f"{job}{text}{alike.index(outline)}".encode()).digest()
        return [
            hashlib.sha256(b"".join([prefix, *map(np.ndarray.tobytes, row)])).hexdigest()[:32]
            for row in rows
        ]

    def breathe(self, running: Callable[[], tuple[int, dict[str, bytes]]] | None = None) -> None:
        """Save if it is time, and stop if a signal asked for that. `running` gives the states."""
        stopping = self._signal
        if stopping or time.monotonic() >= self._due:
            self.save(running)
        if stopping:
            raise Stopped(stopping, self.work.parent)

    def save(self, running: Callable[[], tuple[int, dict[str, bytes]]] | None = None) -> None:
        began = time.monotonic()
        with files.saving_in(self.work.parent):
            self.shelf.save()
            self.checkpoints.prune(self.shelf.is_saved)
            if running:
                self.checkpoints.save(*running())
                self.checkpoints.prune(self.shelf.is_saved)
        seconds = time.monotonic() - began
        self._due = time.monotonic() + max(self.period, self._stretch * seconds)

    def hear(self, number: int, frame: Any) -> None:
        if self._signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        if self._signal is None and number == signal.SIGINT:
            progress.announce("Saving; press Ctrl-C again to stop without")
        self._signal = number


def current() -> Journal | None:
    return _current.get()


@contextlib.contextmanager
def kept(journal: Journal) -> Iterator[None]:
    """Sweeps inside use `journal`. SIGTERM and Ctrl-C make it save, and then stop them."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers = {number: signal.signal(number, journal.hear) for number in numbers}
    token = _current.set(journal)
    try:
        yield
    finally:
        _current.reset(token)
        journal.shelf.close()
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
