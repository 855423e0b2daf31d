"""From a run folder back to the result that it holds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rcjax._errors import user_path
from rcjax.results import folder
from rcjax.results.comparison import Comparison
from rcjax.results.distance import Distance
from rcjax.results.envelope import Envelope
from rcjax.results.exact import ExactComparison
from rcjax.results.fit_figures import Approximation, Separation
from rcjax.results.manifest import Manifest
from rcjax.results.order import Order
from rcjax.results.representation import Representation
from rcjax.results.reproduction import Reproduction
from rcjax.results.sweep import Sweep
from rcjax.results.training import Training
from rcjax.results.transfer import Transfer
from rcjax.results.verification import Verification

Reader = Callable[[Path, dict[str, Any]], Any]


def load(path: folder.Location) -> Any:
    """The result that was saved in the folder at `path`, such as a `Comparison`.

    An unfinished run gives a `Sweep`, which says what is missing. Does not import JAX.

    Example:
        >>> trained = rcjax.train("cartpole-up", out="run", preset="quick", progress=False)
        >>> rcjax.load("run") == trained
        True
    """
    place = user_path(path)
    if (place / folder.MANIFEST).is_file():
        manifest = Manifest.read(place)
        if manifest.command == "sweep" or not manifest.finished:
            return Sweep.read(place)
    return load_result(place)


def load_result(place: Path) -> Any:
    path = folder.result_file(place)
    with folder.reading(path) as document:
        return _READERS[path.name](place, document)


def _plain(kind: type, *tuples: str) -> Reader:
    """The reader of a class whose fields are its document's keys. JSON made lists of `tuples`."""

    def read(place: Path, document: dict[str, Any]) -> Any:
        stored = (key for key in tuples if document.get(key) is not None)
        return kind(**document | {key: tuple(document[key]) for key in stored})

    return read


_READERS: dict[str, Reader] = {
    folder.RESULT: Comparison._read,
    folder.EXACT: _plain(ExactComparison, "thresholds", "floors"),
    folder.VERIFICATION: _plain(Verification, "interval", "thresholds", "floors"),
    folder.TRANSFER: Transfer._read,
    folder.TRAINING: Training._read,
    folder.ORDER: Order._read,
    folder.DISTANCE: Distance._read,
    folder.ENVELOPE: Envelope._read,
    folder.FIGURE: Reproduction._read,
    folder.REPRESENTATION: _plain(Representation),
    folder.APPROXIMATION: _plain(Approximation),
    folder.SEPARATION: _plain(Separation),
}
