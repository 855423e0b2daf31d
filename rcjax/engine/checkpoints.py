"""The whole state of unfinished cells, saved with orbax as a tree of named arrays.

Each array has a row for each cell, so a checkpoint resumes in blocks of any size."""

import contextlib
import dataclasses
import json
import logging
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rcjax._errors import summarise
from rcjax.engine import progress

INDEX = "index.json"
# A cell keeps this many checkpoints, in case its newest is damaged.
KEPT = 2
# Its folder and its description take some blocks of the disk.
BYTES_AROUND_ARRAY = 2**15

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class _Entry:
    step: int
    cells: list[str]
    checksums: dict[str, int]


class Checkpoints:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch
        self._entries: dict[Path, _Entry] = {}
        for path in sorted(folder.glob("*")):
            try:
                self._entries[path] = _Entry(**json.loads((path / INDEX).read_bytes()))
            except (OSError, ValueError, TypeError):
                self._discard(path)

    def save(self, step: int, cells: list[str], arrays: Arrays) -> None:
        name = f"{step:09d}-{uuid.uuid4().hex}"
        draft = self._scratch / name
        arrays = {name: array for name, array in arrays.items() if array.size}  # as orbax requires
        entry = _Entry(step, cells, {name: _checksum(array) for name, array in arrays.items()})
        draft.mkdir(parents=True)
        try:
            # Each of orbax's writes that outlives the first failure would print a traceback.
            needed = sum(array.nbytes + BYTES_AROUND_ARRAY for array in arrays.values())
            if shutil.disk_usage(draft).free < needed:
                raise OSError("No space left on device")
            with _orbax() as (orbax, checkpointer):
                checkpointer.save(draft / "cells", args=orbax.args.PyTreeSave(arrays))
            (draft / INDEX).write_text(json.dumps(vars(entry)), "utf-8")
            self._folder.mkdir(exist_ok=True)
            draft.rename(self._folder / name)
        except ValueError as error:  # how tensorstore reports a disk's refusal
            full = "RESOURCE_EXHAUSTED" in str(error)
            raise OSError("No space left on device" if full else summarise(error)) from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self._entries[self._folder / name] = entry

    def restore(self, wanted: Collection[str], most: int) -> tuple[int, list[str], Arrays] | None:
        """The latest step that any of these cells has reached, and up to `most` of them there.

        Empty arrays are left out.
        """
        for path, entry in self._newest_first():
            rows = [row for row, key in enumerate(entry.cells) if key in wanted][:most]
            if not rows:
                continue
            # orbax and tensorstore report damage by many kinds of error.
            with contextlib.suppress(Exception):
                arrays = _read(path, entry.checksums, rows)
                return entry.step, [entry.cells[row] for row in rows], arrays
            self._discard(path)
        return None

    def prune(self, is_finished: Callable[[str], bool]) -> None:
        later: dict[str, int] = {}
        for path, entry in self._newest_first():
            if all(is_finished(key) or later.get(key, 0) >= KEPT for key in entry.cells):
                self._remove(path)
            later.update({key: later.get(key, 0) + 1 for key in entry.cells})

    def _newest_first(self) -> list[tuple[Path, _Entry]]:
        return sorted(self._entries.items(), key=lambda item: -item[1].step)

    def _discard(self, path: Path) -> None:
        """It stays on disk until the run ends, since the fault may pass."""
        if path.exists():  # else another process has pruned it
            progress.announce(f"The checkpoint {path} is damaged; resuming from an earlier point")
        self._entries.pop(path, None)

    def _remove(self, path: Path) -> None:
        self._entries.pop(path, None)
        with contextlib.suppress(OSError):
            self._scratch.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(path.rename(self._scratch / path.name))  # so none is left half removed


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)


def _read(path: Path, checksums: dict[str, int], rows: list[int]) -> Arrays:
    with _orbax() as (orbax, checkpointer):
        as_numpy = dict.fromkeys(checksums, orbax.RestoreArgs(restore_type=np.ndarray))
        arguments = orbax.args.PyTreeRestore(dict.fromkeys(checksums, 0), restore_args=as_numpy)
        arrays = checkpointer.restore(path / "cells", args=arguments)
    if {name: _checksum(array) for name, array in arrays.items()} != checksums:
        raise ValueError("its arrays have changed")
    return {name: arrays.pop(name)[rows] for name in checksums}


@contextlib.contextmanager
def _orbax() -> Iterator[tuple[Any, Any]]:
    import orbax.checkpoint as orbax  # takes seconds, which a short run never spends

    own = jax.process_index()
    alone = orbax.options.MultiprocessingOptions(
        primary_host=own, active_processes={own}, barrier_sync_key_prefix=str(os.getpid())
    )
    # With OCDBT, orbax globs its own folder, and so cannot restore from a path with brackets.
    handler = orbax.PyTreeCheckpointHandler(
        use_ocdbt=False, use_compression=False, multiprocessing_options=alone
    )
    log = logging.getLogger("absl")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        with orbax.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
            yield orbax, checkpointer
    finally:
        log.setLevel(level)
