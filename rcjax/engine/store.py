"""The results of finished cells on disk, in zip files that are written once and never changed."""

import json
import uuid
import zipfile
from pathlib import Path
from typing import Any

from rcjax.engine import progress
from rcjax.results import files


class ResultStore:
    """Any number of processes can share one folder. A damaged result counts as missing."""

    def __init__(self, work: Path, scratch: Path) -> None:
        self._folder, self._notes_folder = work / files.RESULTS, work / files.NOTES
        self._scratch = scratch
        self._places: dict[str, Path] = {}
        self._unsaved: dict[str, bytes] = {}
        self._notes: list[Any] = []
        self._open: zipfile.ZipFile | None = None
        # Shards on unlike devices may round one cell differently. Each keeps to its own result.
        self._writer = f"{scratch.name}-"
        paths = sorted(self._folder.glob("*.zip"))
        for path in sorted(paths, key=lambda path: path.name.startswith(self._writer)):
            try:
                self._places.update(dict.fromkeys(self._archive(path).namelist(), path))
            except files.ZIP_DAMAGE:
                self._discard(path)

    def is_saved(self, key: str) -> bool:
        return key in self._places

    def get(self, key: str) -> bytes | None:
        if key in self._unsaved or key not in self._places:
            return self._unsaved.get(key)
        try:
            return self._archive(self._places[key]).read(key)
        except files.ZIP_DAMAGE:
            self._discard(self._places[key])
            return None

    def put(self, key: str, result: bytes, note: Any = None) -> None:
        """A `note` is for those who read the run without JAX."""
        self._unsaved[key] = result
        if note is not None:
            self._notes.append(note)

    def save(self) -> None:
        name = self._writer + uuid.uuid4().hex
        if self._unsaved:
            path = self._folder / f"{name}.zip"
            with (
                files.replacing(path, self._scratch) as file,
                zipfile.ZipFile(file, "w") as archive,
            ):
                for key, result in self._unsaved.items():
                    archive.writestr(key, result)
            self._places.update(dict.fromkeys(self._unsaved, path))
            self._unsaved.clear()
        if self._notes:
            files.write(self._notes_folder / f"{name}.json", json.dumps(self._notes), self._scratch)
            self._notes.clear()

    def close(self) -> None:
        if self._open is not None:
            self._open.close()
            self._open = None

    def _archive(self, path: Path) -> zipfile.ZipFile:
        """A replay reads results in the order of their writing, so one open file is enough."""
        if self._open is None or self._open.filename != str(path):
            self.close()
            self._open = zipfile.ZipFile(path)
        return self._open

    def _discard(self, path: Path) -> None:
        progress.announce(f"Cannot read {path}; computing its results again")
        self._places = {key: place for key, place in self._places.items() if place != path}
