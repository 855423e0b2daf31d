"""Writing that a kill or a full disk cannot leave half done."""

import contextlib
import csv
import io
import math
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

# A header, and then the rows.
Rows = list[list[Any]]
# The folder of a run's unfinished and reusable work, and the folders inside it.
WORK = "work"
RESULTS, CHECKPOINTS, NOTES, SCRATCH = "results", "checkpoints", "played", "scratch"
# In that folder, the names of a finished run's files.
WRITTEN = "written.json"
# Names that begin so are no part of a run.
DRAFT, LOCK = ".draft-", ".lock"
# What reading a damaged zip file raises. One wrong bit can mark it as encrypted or compressed.
ZIP_DAMAGE = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


@contextlib.contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. It is drafted in `scratch`."""
    draft = (scratch or path.parent) / f"{DRAFT}{uuid.uuid4().hex}"
    for folder in {path.parent, draft.parent}:
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, content: str | bytes, scratch: Path | None = None) -> None:
    with replacing(path, scratch) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as arrays:
        return dict(arrays)


def tabled(records: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> Rows:
    """With those `columns`, or else with every key."""
    header = [*(columns or {key: None for each in records for key in each})]
    return [header, *([each.get(column) for column in header] for each in records)]


def write_rows(path: Path, rows: Rows) -> None:
    """As CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def shown(cell: Any) -> Any:
        if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
            return f"'{cell}"
        return None if isinstance(cell, float) and math.isnan(cell) else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(shown, line) for line in rows)
    write(path, text.getvalue())


class Unsaved(OSError):
    """The disk refused. `result` is the answer, if the run had got that far."""

    result: object = None


@contextlib.contextmanager
def saving_in(folder: Path, result: object = None) -> Iterator[None]:
    try:
        yield
    except Unsaved as error:
        error.result = result
        raise
    except OSError as error:
        failure = Unsaved(
            f"cannot write in {folder} ({error.strerror or error}); what was saved before is "
            "intact, so make room and repeat the command"
        )
        failure.result = result
        raise failure from error
