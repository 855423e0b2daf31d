"""The right to write in a run folder."""

import contextlib
import dataclasses
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from rcjax._errors import InputError, user_path
from rcjax.results import files, folder, locks
from rcjax.results.manifest import Manifest

R = TypeVar("R", bound=folder.Result)


class Claim:
    """On some parts of a run that can be resumed."""

    def __init__(self, place: Path, wanted: Manifest, parts: Sequence[int]) -> None:
        self.place = place
        folder.check_free(place, or_run=True)
        self._made = _missing(place)
        with files.saving_in(place), contextlib.ExitStack() as undo:
            place.mkdir(parents=True, exist_ok=True)
            with locks.alone_in(place):
                folder.check_free(place, or_run=True)  # another may have just finished here
                self.is_new = not (place / folder.MANIFEST).exists()
                before = None if self.is_new else Manifest.read(place)
                self.manifest = before.continued_as(wanted, place) if before else wanted
                self._hold = locks.Hold(place, parts)
                undo.callback(self.close)
                if self.manifest != before:
                    self.manifest.write(place)
            undo.pop_all()

    def write(self, result: folder.Result) -> None:
        """The result, and a list of its files for `restore`."""
        result._write(self.place)
        self._list(self.place)

    def restore(self, result: folder.Result) -> None:
        """Write again those files of a finished run that are gone, and touch no other."""
        with contextlib.suppress(OSError, ValueError):  # without the list, any may be gone
            names = json.loads((self.place / files.WORK / files.WRITTEN).read_bytes())
            if all((self.place / name).exists() for name in names):
                return
        with _drafted(result, self.place) as draft:
            self._list(draft)

    def _list(self, place: Path) -> None:
        names = sorted(each.name for each in place.iterdir() if not each.name.startswith("."))
        files.write(self.place / files.WORK / files.WRITTEN, json.dumps(names))

    def finish(self) -> None:
        """Mark the run as finished, and drop what only an unfinished one needs."""
        with files.saving_in(self.place), locks.alone_in(self.place):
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
                (self.place / folder.MANIFEST).unlink()
            self.close()
            _vacate(self.place, self._made)

    def close(self) -> None:
        self._hold.release()


def claim(out: folder.Location, wanted: Manifest, parts: Sequence[int]) -> Claim:
    """A `DefaultPath` becomes the newest unfinished run that `wanted` can take up, if any."""
    if isinstance(out, folder.DefaultPath):
        for place in out.namesakes():
            with contextlib.suppress(InputError):
                if not Manifest.read(place).finished:
                    taken = Claim(place, wanted, parts)
                    out.path = place
                    return taken
    return Claim(user_path(out), wanted, parts)


def saved(out: folder.Location | None, compute: Callable[[], R]) -> R:
    """The result of `compute`, saved in a new or empty folder that no other process may use.

    A failure leaves the folder free, so that the command can be repeated.
    """
    if out is None:
        return compute()
    place = user_path(out)
    folder.check_free(place)
    with contextlib.ExitStack() as stack:
        stack.callback(_vacate, place, _missing(place))
        try:
            with files.saving_in(place):
                place.mkdir(parents=True, exist_ok=True)
                with contextlib.suppress(locks.NoLocks), locks.alone_in(place):
                    folder.check_free(place)  # another may have just finished here
                    stack.callback(locks.Hold(place, None).release)
        except files.Unsaved as error:
            error.result = compute()
            raise
        result = compute()
        with files.saving_in(place, result), _drafted(result, place):
            folder.check_free(place)  # where there are no locks, only this keeps two apart
    return result


@contextlib.contextmanager
def _drafted(result: folder.Result, place: Path) -> Iterator[Path]:
    """A folder with the result's files. Those that `place` lacks then move there."""
    with tempfile.TemporaryDirectory(prefix=files.DRAFT, dir=place) as draft:
        result._write(Path(draft))
        yield Path(draft)
        for path in [*Path(draft).iterdir()]:
            if not (place / path.name).exists():
                path.replace(place / path.name)


def _missing(place: Path) -> list[Path]:
    return [each for each in (place, *place.parents) if not each.exists()]


def _vacate(place: Path, made: list[Path]) -> None:
    """Remove what was made for a run, if nothing has been saved and nobody else is there."""
    with contextlib.suppress(OSError):
        if {each.name for each in place.iterdir()} <= {files.LOCK}:
            (place / files.LOCK).unlink(missing_ok=True)
            for each in made:
                each.rmdir()
