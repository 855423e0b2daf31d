"""From a run folder back to the result that it holds."""

import importlib
from pathlib import Path
from typing import Any

from rcjax._errors import user_path
from rcjax.results import codec, folder
from rcjax.results.manifest import Manifest


def load(path: folder.Location) -> Any:
    """Load the result that was saved in the folder at `path`, such as a `Comparison`.

    An unfinished run gives a `Sweep`, which says what is missing. Loading does not import JAX.

    Example:
        >>> trained = rcjax.train("cartpole-up", out="run", preset="quick", progress=False)
        >>> rcjax.load("run") == trained
        True
    """
    place = user_path(path)
    if (place / folder.MANIFEST).is_file():
        manifest = Manifest.read(place)
        if manifest.command == "sweep" or not manifest.finished:
            return importlib.import_module("rcjax.verbs.sweep.result").Sweep.read(place)
    return load_result(place)


def load_result(place: Path) -> Any:
    kind = folder.kind_in(place)
    with folder.reading(place / kind._document) as document:
        return codec.read(kind, place, document)
