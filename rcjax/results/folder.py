"""The run folder: its place, and its versioned documents."""

import contextlib
import importlib
import inspect
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from rcjax._errors import InputError, summarise, user_path
from rcjax.results import files, migration

FORMAT = 2
MANIFEST, REPORT, POLICY = "run.json", "report.html", "policy.npz"
COMPARISONS = "comparisons"
RESULT = "result.json"

Location = str | os.PathLike[str]
_DAMAGE = (*files.ZIP_DAMAGE, TypeError, AttributeError)


class Result(Protocol):
    def _write(self, place: Path) -> None: ...


def slug(*words: str) -> str:
    """A user's words as part of a file name."""
    return "_".join(
        re.sub(r"[^\w=.]+", "-", word, flags=re.ASCII).strip("-.")[-48:] for word in words
    )


class DefaultPath(os.PathLike[str]):
    """A new folder under `runs`, named after the words and the time, unless a run is resumed."""

    def __init__(self, *words: str) -> None:
        self._name = slug(*words)
        self.path = Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}_{self._name}")

    def __fspath__(self) -> str:
        return str(self.path)

    def namesakes(self) -> list[Path]:
        """Earlier runs with these words, newest first."""
        manifests = self.path.parent.glob(f"*_{self._name}/{MANIFEST}")
        return sorted((path.parent for path in manifests), reverse=True)


def check_free(path: Location, *, or_run: bool = False) -> None:
    """Raise, before any work is done, if a run could not be saved at `path`."""
    folder = user_path(path)
    try:
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file; choose a new or empty folder for the run")
        names = [each.name for each in folder.iterdir()] if nearest == folder else []
    except OSError as error:
        raise InputError(f"cannot use {folder} ({error.strerror}); choose another") from error
    is_empty = all(name.startswith((files.LOCK, files.DRAFT)) for name in names)
    if not (is_empty or (or_run and MANIFEST in names)):
        raise InputError(f"{folder} is not empty; choose a new or empty folder for the run")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write in {nearest}; choose another folder for the run")


def write(path: Path, document: dict[str, Any]) -> None:
    files.write(path, json.dumps({"format": FORMAT, **document}, indent=1, allow_nan=False))


@contextlib.contextmanager
def reading(path: Path) -> Iterator[dict[str, Any]]:
    """The document that `write` left at `path`. A fault in using it counts as its damage."""
    with blamed_on(path.parent):
        document = json.loads(path.read_bytes())
        if (version := document.pop("format")) not in (1, FORMAT):
            raise InputError(f"{path.parent} has format {version!r}; upgrade rcjax to read it")
        yield migration.document(path.name, version, document)


@contextlib.contextmanager
def blamed_on(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"the run in {folder} is damaged, or not rcjax's ({summarise(error)})"
        ) from error


def kind_in(folder: Path) -> Any:
    """The class of the result that it holds."""
    kind = next((each for each in _kinds() if (folder / each._document).is_file()), None)
    if kind is None:
        raise InputError(f"{folder} has no {RESULT} or {MANIFEST}; name a folder that rcjax wrote")
    return kind


def _kinds() -> Iterator[Any]:
    """The verbs' results that have a document. They are looked up late, since they import this."""
    for place in importlib.import_module("rcjax.verbs").__path__:
        for path in sorted(Path(place).glob("*/*result.py")):
            module = importlib.import_module(f"rcjax.verbs.{path.parent.name}.{path.stem}")
            classes = inspect.getmembers(module, inspect.isclass)
            yield from (kind for _, kind in classes if "_document" in vars(kind))
