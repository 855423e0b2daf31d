"""Writing that a kill or a full disk cannot leave half done."""

import contextlib
import csv
import io
import itertools
import math
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

# The folder of a run's unfinished and reusable work, and the folders inside it.
WORK = "work"
RESULTS, CHECKPOINTS, NOTES, SCRATCH = "results", "checkpoints", "played", "scratch"
# In that folder, the names of a finished run's files.
WRITTEN = "written.json"
# Names that begin so are no part of a run.
DRAFT, LOCK = ".draft-", ".lock"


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


def write_table(path: Path, rows: Sequence[Mapping[Any, Any]], columns: Sequence[str] = ()) -> None:
    columns = columns or [*{key: None for row in rows for key in row}]
    write_rows(path, columns, ([row.get(column) for column in columns] for row in rows))


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """As CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def shown(cell: Any) -> Any:
        if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
            return f"'{cell}"
        return None if isinstance(cell, float) and math.isnan(cell) else cell

    text, lines = io.StringIO(), itertools.chain([header], rows)
    csv.writer(text, lineterminator="\n").writerows(map(shown, line) for line in lines)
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
