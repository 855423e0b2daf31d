"""The right to write in a run folder. The system releases it when its process ends."""

import contextlib
import dataclasses
import errno
import fcntl
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from rcjax._errors import InputError
from rcjax.results import files, folder
from rcjax.results.manifest import Manifest

LOCK = ".lock"


class Claim:
    """Locks byte 0 of the lock file to change the manifest, and byte 1 + i to work on part i."""

    def __init__(self, place: Path, wanted: Manifest, parts: Iterable[int]) -> None:
        self.place = place
        folder.check_free(place, or_run=True, ignoring=(LOCK, files.DRAFT))
        self._made = [each for each in (place, *place.parents) if not each.exists()]
        with files.saving_in(place), contextlib.ExitStack() as undo:
            place.mkdir(parents=True, exist_ok=True)
            self._lock = undo.enter_context((place / LOCK).open("ab"))
            with self._manifest_locked():
                self.is_new = not (place / folder.MANIFEST).exists()
                before = None if self.is_new else Manifest.read(place)
                self.manifest = before.continued_as(wanted, place) if before else wanted
                for part in parts:
                    self._take(part)
                if self.manifest != before:
                    self.manifest.write(place)
            undo.pop_all()

    def finish(self) -> None:
        """Mark the run as finished, and drop what only an unfinished one needs."""
        with files.saving_in(self.place), self._manifest_locked():
            stored = Manifest.read(self.place)
            if stored.parts != self.manifest.parts:
                return  # another shard has asked for more
            for name in (files.CHECKPOINTS, files.SCRATCH, files.NOTES):
                shutil.rmtree(self.place / files.WORK / name, ignore_errors=True)
            dataclasses.replace(stored, finished=True).write(self.place)

    def withdraw(self) -> None:
        """Leave no trace of a new run that has saved nothing, so the folder can be used again."""
        work = self.place / files.WORK
        if self.is_new and not any((work / n).exists() for n in (files.RESULTS, files.CHECKPOINTS)):
            shutil.rmtree(work, ignore_errors=True)
            with contextlib.suppress(OSError):
                for name in (folder.MANIFEST, LOCK):
                    (self.place / name).unlink()
                for made in self._made:
                    made.rmdir()

    def close(self) -> None:
        self._lock.close()

    def _take(self, part: int) -> None:
        try:
            fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 1 + part)
        except (BlockingIOError, PermissionError) as error:
            raise InputError(
                f"another process is doing this work in {self.place}; wait for it or stop it"
            ) from error

    @contextlib.contextmanager
    def _manifest_locked(self) -> Iterator[None]:
        try:
            fcntl.lockf(self._lock, fcntl.LOCK_EX, 1, 0)
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            raise InputError(
                f"the file system of {self.place} has no locks; choose a folder on another"
            ) from error
        try:
            yield
        finally:
            fcntl.lockf(self._lock, fcntl.LOCK_UN, 1, 0)


def claim(out: folder.Location, wanted: Manifest, parts: Iterable[int]) -> Claim:
    """A `DefaultPath` becomes the newest unfinished run that `wanted` can take up, if any."""
    if isinstance(out, folder.DefaultPath):
        for place in out.namesakes():
            with contextlib.suppress(InputError):
                if not Manifest.read(place).finished:
                    taken = Claim(place, wanted, parts)
                    out.path = place
                    return taken
    return Claim(Path(out).expanduser(), wanted, parts)
