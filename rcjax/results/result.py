"""What results have in common, and the one way from them to their plots and pages."""

import copy
import gc
import importlib
import os
import threading
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from rcjax.results import claim

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A report turns the process's garbage collector off, so threads take turns.
_REPORTING = threading.Lock()


class Result:
    def to_dict(self) -> dict[str, Any]:
        """The public attributes, as `--json` prints them."""
        return copy.deepcopy({key: x for key, x in vars(self).items() if not key.startswith("_")})


class Saved(Result):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a run folder at `path`, which must be new or empty."""
        claim.saved(path, lambda: self)

    def _write(self, place: Path) -> None:
        raise NotImplementedError


class Displayed(Result):
    """It is drawn by the module of `rcjax.report` that has its name."""

    def plot(self) -> "Figure":
        """The main figure of its report."""
        return _view(type(self).__name__).plot(self)

    def _repr_html_(self) -> str:
        return _view("page").in_notebook(self)

    def _report(self, place: Path) -> None:
        # Drawing makes many objects, and each full collection that they set off walks all of JAX's.
        with _REPORTING:
            collecting = gc.isenabled()
            gc.disable()
            try:
                _view(type(self).__name__).write(self, place)
            finally:
                if collecting:
                    gc.enable()


def _view(name: str) -> ModuleType:
    """It is looked up late: it imports results, and Matplotlib."""
    return importlib.import_module(f"rcjax.report.{name.lower()}")
