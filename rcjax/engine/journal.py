"""What a run has computed, under a hash of each cell's inputs. A resumed run replays the estimator
and finds it here."""

import contextlib
import dataclasses
import hashlib
import json
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rcjax._errors import Stopped
from rcjax.engine import context, devices, progress
from rcjax.engine.blocks import Layout
from rcjax.engine.checkpoints import Arrays, Checkpoints
from rcjax.engine.store import ResultStore
from rcjax.engine.tree_specs import TreeSpec
from rcjax.results import files

SECONDS_BETWEEN_SAVES = 60.0
# On a slow disk the default period stretches to this many times the length of a save.
WORK_PER_SAVE = 30
# No save is faster, so a very large state is not saved early just to learn that it takes long.
BYTES_PER_SECOND = 10**9

# The step that some cells have reached, their keys, and their arrays.
Running = Callable[[], tuple[int, list[str], Arrays]]


class Journal:
    """`writer` is a name that no other live process has in this folder."""

    def __init__(self, work: Path, writer: str, period: float | None) -> None:
        self.work = work.absolute()  # as orbax requires
        self._scratch = self.work / files.SCRATCH / writer
        shutil.rmtree(self._scratch, ignore_errors=True)
        self.store = ResultStore(self.work, self._scratch)
        self.checkpoints = Checkpoints(self.work / files.CHECKPOINTS, self._scratch)
        self.period = SECONDS_BETWEEN_SAVES if period is None else period
        self._stretch = WORK_PER_SAVE if period is None else 0
        self._saved_at, self._seconds_to_save = time.monotonic(), 0.0
        self._signal: int | None = None
        self._specs: dict[str, list[TreeSpec]] = {}

    def keys(self, job: str, spec: TreeSpec, rows: Sequence[Sequence[np.ndarray]]) -> list[str]:
        text = f"{spec.structure}{spec.shapes}{spec.dtypes}"
        # Two of a user's modules may print alike, so they are told apart by their order.
        alike = self._specs.setdefault(text, [])
        if spec not in alike:
            alike.append(spec)
        prefix = hashlib.sha256(f"{job}{text}{alike.index(spec)}".encode()).digest()
        return [
            hashlib.sha256(b"".join([prefix, *map(np.ndarray.tobytes, row)])).hexdigest()[:32]
            for row in rows
        ]

    def layout(self, keys: Sequence[str]) -> Layout | None:
        """That in which these cells were begun on such devices. Another would round differently."""
        recorded = self.store.get(_layout_key(keys))
        return Layout(*json.loads(recorded)) if recorded else None

    def keep_layout(self, keys: Sequence[str], layout: Layout) -> None:
        """The first stays, unless this one is narrower since the device had no room."""
        if (kept := self.layout(keys)) is None or layout.size < kept.size:
            self.store.put(_layout_key(keys), json.dumps(dataclasses.astuple(layout)).encode())

    def save_or_stop(self, running: Running | None = None, size: int = 0) -> None:
        """Save if it is time, and stop if a signal asked for that.

        `running` gives the states, which have about `size` bytes.
        """
        stopping, waited = self._signal, time.monotonic() - self._saved_at
        seconds = max(self._seconds_to_save, size / BYTES_PER_SECOND)
        if stopping or waited >= max(self.period, self._stretch * seconds):
            self.save(running)
        if stopping:
            raise Stopped(stopping, self.work.parent)

    def save(self, running: Running | None = None) -> None:
        began = time.monotonic()
        with files.saving_in(self.work.parent):
            self.store.save()
            self.checkpoints.prune(self.store.is_saved)
            if running:
                self.checkpoints.save(*running())
                self.checkpoints.prune(self.store.is_saved)
        self._saved_at = time.monotonic()
        self._seconds_to_save = self._saved_at - began

    def hear(self, number: int, frame: Any) -> None:
        if self._signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        if self._signal is None and number == signal.SIGINT:
            progress.announce("Saving the run; press Ctrl-C again to stop without saving")
        self._signal = number


def _layout_key(keys: Sequence[str]) -> str:
    text = f"{devices.kind()}{len(devices.local())}{''.join(keys)}"
    return f"layout-{hashlib.sha256(text.encode()).hexdigest()[:32]}"


@contextlib.contextmanager
def kept(journal: Journal) -> Iterator[None]:
    """Stages inside use `journal`. SIGTERM and Ctrl-C make it save, and then stop them."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers = {number: signal.signal(number, journal.hear) for number in numbers}
    try:
        with context.changed(journal=journal):
            yield
    finally:
        journal.store.close()
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
