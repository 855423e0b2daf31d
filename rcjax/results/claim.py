"""The right to write in a run folder."""

import contextlib
import dataclasses
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from rcjax._errors import InputError, user_path
from rcjax.results import files, folder, locks
from rcjax.results.manifest import Manifest


class Claim(contextlib.AbstractContextManager["Claim"]):
    """The right to write some `parts` of the `wanted` run, or else a new or empty folder.

    A claim that ends with nothing saved leaves no folder, so that the command can be repeated.
    """

    def __init__(
        self, place: Path, wanted: Manifest | None = None, parts: Sequence[int] | None = None
    ) -> None:
        folder.check_free(place, or_run=wanted is not None)
        self.place, self.manifest = place, wanted
        self._made = [each for each in (place, *place.parents) if not each.exists()]
        self._hold: locks.Hold | None = None
        with files.saving_in(place), contextlib.ExitStack() as undo:
            undo.push(self)
            place.mkdir(parents=True, exist_ok=True)
            try:
                with locks.alone_in(place):
                    self._take(parts)
            except locks.NoLocks:
                if wanted:
                    raise
            undo.pop_all()

    def _take(self, parts: Sequence[int] | None) -> None:
        place, wanted = self.place, self.manifest
        folder.check_free(place, or_run=wanted is not None)  # another may have just finished here
        before = Manifest.read(place) if (place / folder.MANIFEST).exists() else None
        self._is_new = before is None
        if before and wanted:
            self.manifest = before.continued_as(wanted, place)
        self._hold = locks.Hold(place, parts)
        if self.manifest and self.manifest != before:
            self.manifest.write(place)

    def write(self, result: folder.Result) -> None:
        """Unless it is a sweep with work left, this finishes the run."""
        if self.manifest is None:
            with self._draft_of(result):
                folder.check_free(self.place)  # where there are no locks, only this keeps two apart
            return
        result._write(self.place)
        self._list(self.place)
        if getattr(result, "finished", True):
            self._finish(self.manifest)

    def restore(self, result: folder.Result) -> None:
        """Write again those files of a finished run that are gone, and touch no other."""
        with contextlib.suppress(OSError, ValueError):  # without the list, any may be gone
            names = json.loads((self.place / files.WORK / files.WRITTEN).read_bytes())
            if all((self.place / name).exists() for name in names):
                return
        with self._draft_of(result) as draft:
            self._list(draft)

    @contextlib.contextmanager
    def _draft_of(self, result: folder.Result) -> Iterator[Path]:
        """On leaving, those of its files move into the folder that are missing there."""
        with tempfile.TemporaryDirectory(prefix=files.DRAFT, dir=self.place) as draft:
            result._write(Path(draft))
            yield Path(draft)
            for path in [*Path(draft).iterdir()]:
                if not (self.place / path.name).exists():
                    path.replace(self.place / path.name)

    def _list(self, place: Path) -> None:
        names = sorted(each.name for each in place.iterdir() if not each.name.startswith("."))
        files.write(self.place / files.WORK / files.WRITTEN, json.dumps(names))

    def _finish(self, own: Manifest) -> None:
        """Mark the run as finished, and drop what only an unfinished one needs."""
        with locks.alone_in(self.place):
            stored = Manifest.read(self.place)
            if stored.parts != own.parts:
                return  # another shard has asked for more
            for name in (files.CHECKPOINTS, files.SCRATCH, files.NOTES):
                shutil.rmtree(self.place / files.WORK / name, ignore_errors=True)
            dataclasses.replace(stored, finished=True).write(self.place)

    def withdraw(self) -> None:
        """Leave no trace of a new run that has saved nothing, so the folder can be used again."""
        work = self.place / files.WORK
        kept = [work / files.RESULTS, work / files.CHECKPOINTS, self.place / folder.COMPARISONS]
        if self.manifest and self._is_new and not any(map(Path.exists, kept)):
            shutil.rmtree(work, ignore_errors=True)
            with contextlib.suppress(OSError):
                (self.place / folder.MANIFEST).unlink()

    def __exit__(self, *error: object) -> None:
        if self._hold:
            self._hold.release()
        with contextlib.suppress(OSError):
            if {each.name for each in self.place.iterdir()} <= {files.LOCK}:
                (self.place / files.LOCK).unlink(missing_ok=True)
                for each in self._made:
                    each.rmdir()


def claim(out: folder.Location, wanted: Manifest | None, parts: Sequence[int] | None) -> Claim:
    """A `DefaultPath` becomes the newest unfinished run that `wanted` can take up, if any."""
    if wanted and isinstance(out, folder.DefaultPath):
        for place in out.namesakes():
            with contextlib.suppress(InputError):
                if not Manifest.read(place).finished:
                    taken = Claim(place, wanted, parts)
                    out.path = place
                    return taken
    return Claim(user_path(out), wanted, parts)
