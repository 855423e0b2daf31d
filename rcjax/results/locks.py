"""Locks on parts of a folder's work. The system releases them when their process ends."""

import contextlib
import math
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import portalocker
from portalocker import portalocker as lockers

from rcjax._errors import InputError
from rcjax.results.files import LOCK

# The default, flock, holds only within one node on GPFS.
_lock = portalocker.lock if os.name == "nt" else lockers.LockfLocker().lock
# Such a lock belongs to the whole process, so threads are kept apart by these.
_turn = threading.Lock()
_held: dict[Path, BinaryIO] = {}


class NoLocks(InputError):
    """The file system has none."""


@contextlib.contextmanager
def alone_in(place: Path) -> Iterator[None]:
    """Wait for the folder's one brief lock. It guards the manifest and the other locks."""
    with _turn, (place / LOCK).open("ab") as file:
        while not _locked(file, portalocker.LOCK_EX):  # Windows gives up after ten seconds
            pass
        yield


class Hold:
    """A lock on some parts of a run, or with None on all. Take it while `alone_in` the folder.

    It is one locked file whose name lists the parts, since a file for each of a sweep's parts could
    be more than a process may open.
    """

    def __init__(self, place: Path, parts: Sequence[int] | None) -> None:
        span = range(2**31) if parts is None else _span(parts)
        for path in place.resolve().glob(f"{LOCK}-*-*-*"):
            theirs = range(*map(int, path.name.split("-")[1:]))
            shorter, longer = sorted((span, theirs), key=len)
            if not _is_held(path):
                path.unlink()
            elif any(part in longer for part in shorter):
                raise InputError(
                    f"another process is doing this work in {place}; wait for it or stop it"
                )
        self._path = place.resolve() / f"{LOCK}-{span.start}-{span.stop}-{span.step}"
        self._file = self._path.open("ab")
        _locked(self._file)
        _held[self._path] = self._file

    def release(self) -> None:
        if not self._file.closed:
            # A file that is left does no harm, and the next holder removes it.
            with contextlib.suppress(OSError), alone_in(self._path.parent):
                self._file.close()
                _held.pop(self._path, None)
                self._path.unlink()
            self._file.close()


def _span(parts: Sequence[int]) -> range:
    """The shortest range that has them all. A shard's parts are exactly that."""
    first = min(parts, default=0)
    return range(first, max(parts, default=-1) + 1, math.gcd(*(p - first for p in parts)) or 1)


def _is_held(path: Path) -> bool:
    if path in _held and not _held[path].closed:
        return True
    with path.open("ab") as file:
        return not _locked(file)


def _locked(
    file: BinaryIO, flags: portalocker.LockFlags = portalocker.LOCK_EX | portalocker.LOCK_NB
) -> bool:
    """Whether the lock was got. It lasts until the file is closed."""
    try:
        _lock(file, flags)
    except portalocker.AlreadyLocked:
        return False
    except portalocker.LockException as error:
        raise NoLocks(
            f"the file system of {Path(file.name).parent} refuses locks ({error.strerror}); "
            "choose a folder on another"
        ) from error
    return True
