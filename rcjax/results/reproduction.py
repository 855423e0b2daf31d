"""A paper's figure as rcjax measured it."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rcjax.results import files, folder
from rcjax.results.comparison import CELL_NUMBERS
from rcjax.results.result import Displayed

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True)
class Panel:
    """Gaps along one axis.

    Attributes:
        published: what the paper's text says of this panel.
        known: for each place on the axis, C where bounds settle it.
        rows: one for each cell, with its `place` and whether it is `shown`.
    """

    title: str
    axis: str
    published: str
    known: dict[str, float | None]
    rows: list[dict[str, Any]]

    def cells(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows).astype(dict.fromkeys(CELL_NUMBERS, float))

    def means(self) -> "pd.DataFrame":
        import pandas as pd

        cells = self.cells()
        shown = cells[cells["shown"]].groupby("place")
        statuses = cells.groupby("place")["status"]
        columns = {
            "cells": statuses.size(),
            "admissible": statuses.agg(lambda each: (each == "admissible").sum()),
            "failed": statuses.agg(lambda each: (each == "failed").sum()),
            "threshold": cells.groupby("place")["threshold1"].first(),
            "paper": shown["game_gap"].mean(),
            "audited": shown["audited_gap"].mean(),
            "known": pd.Series(self.known, dtype=float),
        }
        return pd.DataFrame(columns).reindex(self.known).rename_axis("place").reset_index()


@dataclasses.dataclass(frozen=True)
class Reproduction(Displayed):
    figure: str
    panels: list[Panel]
    settings: dict[str, Any]
    machine: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        panels = [
            {
                "title": panel.title,
                "axis": panel.axis,
                "published": panel.published,
                "points": json.loads(panel.means().to_json(orient="records")),
            }
            for panel in self.panels
        ]
        return {"figure": self.figure, **self.settings, "machine": self.machine, "panels": panels}

    def _write(self, place: Path) -> None:
        cells = [{"known": each.known, "rows": each.rows} for each in self.panels]
        folder.write(place / folder.FIGURE, {**self.to_dict(), "cells": cells})
        rows = [
            {**row, "tasks": panel.title, "axis": panel.axis}
            for panel in self.panels
            for row in panel.rows
        ]
        files.write_table(place / folder.CELLS, rows)
        self._report(place)

    @classmethod
    def _read(cls, place: Path, document: dict[str, Any]) -> Self:
        figure, machine = document.pop("figure"), document.pop("machine")
        panels = [
            Panel(panel["title"], panel["axis"], panel["published"], **cells)
            for panel, cells in zip(document.pop("panels"), document.pop("cells"), strict=True)
        ]
        return cls(figure, panels, document, machine)

    def __str__(self) -> str:
        return "\n\n".join(
            f"{panel.title}. The paper reports: {panel.published}.\n"
            + panel.means()
            .rename(columns={"place": panel.axis})
            .to_string(index=False, na_rep="–", float_format="{:.3f}".format)
            for panel in self.panels
        )
