"""What results have in common, and the one way from them to their tables, plots and pages."""

import copy
import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

from rcjax._errors import user_path
from rcjax.results import codec, files, folder
from rcjax.results.claim import Claim

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Result:
    """A frozen dataclass. `codec` says what `_section` and `_inline` do."""

    _section: ClassVar[str | None] = None
    _inline: ClassVar[str | None] = None

    def to_dict(self) -> dict[str, Any]:
        """The public attributes, as `--json` prints them."""
        return copy.deepcopy(codec.public(self))


class Displayed(Result):
    """It is drawn by the `page.py` beside its `result.py`."""

    def to_dataframe(self) -> "pd.DataFrame":
        """Its main table, with the rows that its class describes."""
        import pandas as pd

        header, *rows = next(iter(self._tables().values()))
        frame = pd.DataFrame(rows, columns=header)
        return frame.astype({name: float for name in header if frame[name].isna().all()})

    def plot(self) -> "Figure":
        """The main figure of its report."""
        return _page().plot(self)

    def _repr_html_(self) -> str:
        return _page().in_notebook(self)

    def _tables(self) -> dict[str, files.Rows]:
        """By the names of their CSV files, the main one first."""
        raise NotImplementedError

    def _report(self, place: Path) -> None:
        for name, rows in self._tables().items():
            files.write_rows(place / f"{name}.csv", rows)
        _page().write(self, place)


class Saved(Result):
    """Its folder is known by the name of its `_document`."""

    _document: ClassVar[str]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a run folder at `path`, which must be new or empty."""
        with Claim(user_path(path)) as claim, files.saving_in(claim.place, self):
            claim.write(self)

    def _write(self, place: Path) -> None:
        # The report comes last: it marks a whole run, and a fault in drawing must lose no data.
        (place / folder.REPORT).unlink(missing_ok=True)
        codec.write(self, place)
        if isinstance(self, Displayed):
            self._report(place)


def _page() -> ModuleType:
    """It is looked up late: it imports results, and Matplotlib."""
    return importlib.import_module("rcjax.results.report.page")
