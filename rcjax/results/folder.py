"""The run folder: writing it, and reading it back."""

import dataclasses
import json
import os
import re
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from rcjax._errors import InputError, one_of, summarise
from rcjax.results.comparison import Comparison, Replay, StoredPolicy

FORMAT = 1
RESULT = "result.json"
POLICY = "policy.npz"
EXACT = "exact.json"
ORDER = "order.json"
REPORT = "report.html"

Location = str | os.PathLike[str]
_DAMAGE = (OSError, EOFError, ValueError, KeyError, TypeError, AttributeError, zipfile.BadZipFile)


def default_path(*words: str) -> Path:
    """A new folder under `runs`, named after the words and the time."""
    name = "_".join(
        re.sub(r"[^\w=.]+", "-", word, flags=re.ASCII).strip("-.")[-48:] for word in words
    )
    return Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}_{name}")


def check_free(path: Location) -> None:
    """Raise, before any work is done, if a run could not be saved at `path`."""
    folder = Path(path).expanduser()
    try:
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file; choose a new or empty folder for the run")
        if nearest == folder and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; choose a new or empty folder for the run")
    except OSError as error:
        raise InputError(f"cannot use {folder} ({error.strerror}); choose another") from error
    if not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write in {nearest}; choose another folder for the run")


def create(path: Location) -> Path:
    check_free(path)
    folder = Path(path).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write(path: Path, document: dict[str, Any]) -> None:
    path.write_text(json.dumps({"format": FORMAT, **document}, indent=1, allow_nan=False), "utf-8")


def save(comparison: Comparison, path: Location) -> None:
    from rcjax.results import plots, report  # matplotlib is slow to import

    folder, policy = create(path), comparison._policy
    # The data comes first, so that a fault in drawing cannot lose the run.
    if policy:
        np.savez(folder / POLICY, allow_pickle=False, **policy.arrays)
    document = {
        "comparison": comparison.to_dict(),
        "cells": comparison._cell_rows,
        "candidates": comparison._candidate_rows,
        "policy": policy.description if policy else None,
        "replays": [
            {key: value for key, value in vars(replay).items() if key != "page"}
            for replay in comparison._replays
        ],
    }
    write(folder / RESULT, document)
    comparison.to_dataframe().to_csv(folder / "cells.csv", index=False)
    for replay in comparison._replays:
        if replay.page:
            (folder / replay.file).write_text(replay.page, "utf-8")
    pictures = {"alpha": plots.png(plots.alpha_plot(comparison))}
    if comparison.ladder:
        pictures["ladder"] = plots.png(plots.ladder_plot(comparison))
    if comparison._replays:
        pictures["speed"] = plots.png(plots.speed_plot(comparison))
    for name, picture in pictures.items():
        (folder / f"{name}.png").write_bytes(picture)
    page = report.render("comparison.html", pictures, result=comparison)
    (folder / REPORT).write_text(page, "utf-8")


def load(path: Location) -> Any:
    """The `Comparison`, `ExactComparison` or `Order` that was saved in the folder at `path`.

    Does not import JAX.
    """
    folder = Path(path).expanduser()
    readers = {RESULT: _comparison, EXACT: _exact, ORDER: _order}
    name = next((name for name in readers if (folder / name).is_file()), None)
    if name is None:
        raise InputError(f"{folder} has no {RESULT}; name a folder that rcjax wrote")
    try:
        document = json.loads((folder / name).read_bytes())
        if (version := document.pop("format")) == FORMAT:
            return readers[name](folder, document)
    except _DAMAGE as error:
        raise InputError(f"the run in {folder} is damaged ({summarise(error)})") from error
    raise InputError(f"{folder} has format {version!r}; upgrade rcjax to read it")


def _exact(folder: Path, document: dict) -> Any:
    from rcjax.results.exact import ExactComparison  # which saves itself through this module

    document.update({key: tuple(document[key]) for key in ("thresholds", "floors")})
    return ExactComparison(**document)


def _order(folder: Path, document: dict) -> Any:
    from rcjax.results.order import Order

    return Order(**document)


def _comparison(folder: Path, document: dict) -> Comparison:
    policy = None
    if document["policy"]:
        with np.load(folder / POLICY) as arrays:
            policy = StoredPolicy(document["policy"], dict(arrays))
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in document["comparison"].items()
    }
    return Comparison(
        **fields,
        _cell_rows=document["cells"],
        _candidate_rows=document["candidates"],
        _replays=[_with_page(folder, Replay(**each)) for each in document.get("replays", [])],
        _policy=policy,
    )


def _with_page(folder: Path, replay: Replay) -> Replay:
    one_of("replay", replay.role, ("hardest", "adapted"))  # it names a file
    path = folder / replay.file
    return dataclasses.replace(replay, page=path.read_text("utf-8")) if path.is_file() else replay
