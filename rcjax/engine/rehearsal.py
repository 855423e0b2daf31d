"""Compiling the programs of later stages in the background, while earlier stages run.

A rehearsal is the stage's own call, made with stand-ins for what is not known yet. It runs in
another thread, and ends at its first stage, once that has compiled. So it cannot describe the
program otherwise than the stage does, and it computes and stores nothing.
"""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from rcjax.engine import devices, hosts, journal, limits, memory

MAX_THREADS = 8

_thread = threading.local()


class Compiled(BaseException):
    """Ends a rehearsal."""


def under_way() -> bool:
    return hasattr(_thread, "processes")


def processes() -> int:
    """How many share a stage's cells. A rehearsal knows that, but has no part in their exchange."""
    return _thread.processes if under_way() else hosts.count()


def saving() -> bool:
    """Whether the run keeps checkpoints, for which the host needs room."""
    return _thread.saving if under_way() else journal.current() is not None


@contextlib.contextmanager
def ahead(stages: Iterable[Callable[[], object]]) -> Iterator[None]:
    """Rehearse these, in their order, while the code inside runs."""
    # Each compilation holds some hundred megabytes, for which a low limit has no room.
    tight = devices.on_cpu() and memory.limit() < memory.ROOM_TO_REHEARSE
    pool = ThreadPoolExecutor(min(max(1, limits.cores() - 1), MAX_THREADS), "rcjax-compiler")
    for stage in () if tight else stages:
        pool.submit(_rehearse, stage, memory.limit(), hosts.count(), saving())
    try:
        yield
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown(cancel_futures=True)


def _rehearse(stage: Callable[[], object], limit: int, processes: int, saves: bool) -> None:
    """An error stays in its future: the stage itself will meet it too, and report it."""
    _thread.processes, _thread.saving = processes, saves
    with memory.limited(limit), contextlib.suppress(Compiled):
        stage()
