"""The whole state of unfinished cells, saved with orbax. Each cell is an array of its own, so a
checkpoint resumes in blocks of any size."""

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


@dataclasses.dataclass(frozen=True)
class _Entry:
    step: int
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

    def save(self, step: int, states: dict[str, bytes]) -> None:
        name = f"{step:09d}-{uuid.uuid4().hex}"
        draft = self._scratch / name
        entry = _Entry(step, {key: zlib.crc32(state) for key, state in states.items()})
        draft.mkdir(parents=True)
        try:
            with _orbax() as (orbax, checkpointer):
                arrays = {key: np.frombuffer(state, np.uint8) for key, state in states.items()}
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

    def restore(self, wanted: Collection[str], most: int) -> tuple[int, dict[str, bytes]] | None:
        """The latest step that any of these cells has reached, with up to `most` states there."""
        for path, entry in self._newest_first():
            keys = [key for key in entry.checksums if key in wanted][:most]
            if not keys:
                continue
            # orbax and tensorstore report damage by many kinds of error.
            with contextlib.suppress(Exception):
                states = _read(path, keys)
                if all(zlib.crc32(states[key]) == entry.checksums[key] for key in keys):
                    return entry.step, states
            self._discard(path)
        return None

    def prune(self, is_finished: Callable[[str], bool]) -> None:
        later: dict[str, int] = {}
        for path, entry in self._newest_first():
            if all(is_finished(key) or later.get(key, 0) >= KEPT for key in entry.checksums):
                self._remove(path)
            later.update({key: later.get(key, 0) + 1 for key in entry.checksums})

    def _newest_first(self) -> list[tuple[Path, _Entry]]:
        return sorted(self._entries.items(), key=lambda item: -item[1].step)

    def _discard(self, path: Path) -> None:
        """It stays on disk until the run ends, since the fault may pass."""
        if path.exists():  # else another process has pruned it
            progress.announce(f"The checkpoint {path} is damaged; going on from before it")
        self._entries.pop(path, None)

    def _remove(self, path: Path) -> None:
        self._entries.pop(path, None)
        with contextlib.suppress(OSError):
            self._scratch.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(path.rename(self._scratch / path.name))  # so none is left half removed


def _read(path: Path, keys: list[str]) -> dict[str, bytes]:
    with _orbax() as (orbax, checkpointer):
        arguments = orbax.args.PyTreeRestore(
            item=dict.fromkeys(keys, 0),
            restore_args=dict.fromkeys(keys, orbax.RestoreArgs(restore_type=np.ndarray)),
            partial_restore=True,
        )
        arrays = checkpointer.restore(path / "cells", args=arguments)
    return {key: arrays[key].tobytes() for key in keys}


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
