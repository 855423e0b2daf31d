"""A paper's figure as rcjax measured it."""

import dataclasses
import statistics
from typing import Any, NamedTuple, Self

from rcjax.results import files, wording
from rcjax.results.result import Displayed, Saved


class Panel(NamedTuple):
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

    def point(self, place: str) -> dict[str, Any]:
        cells = [row for row in self.rows if row["place"] == place]
        statuses = [row["status"] for row in cells]

        def mean(key: str) -> float | None:
            gaps = [row[key] for row in cells if row["shown"] and row[key] is not None]
            return statistics.fmean(gaps) if gaps else None

        return {
            "place": place,
            "cells": len(cells),
            "admissible": statuses.count("admissible"),
            "failed": statuses.count("failed"),
            "threshold": cells[0]["threshold1"],
            "paper": mean("game_gap"),
            "audited": mean("audited_gap"),
            **({"affine": mean("affine_gap")} if "affine_gap" in cells[0] else {}),
            "known": self.known[place],
        }


@dataclasses.dataclass(frozen=True)
class Reproduction(Displayed, Saved):
    """Each of `panels` has its `points`, which sum up the `rows` of its `_cells`."""

    _document = "figure.json"

    figure: str
    settings: dict[str, Any]
    machine: dict[str, Any]
    panels: list[dict[str, Any]]
    _cells: list[dict[str, Any]]
    _inline = "settings"

    @classmethod
    def of(cls, figure: str, panels: list[Panel], **fields: Any) -> Self:
        shown = [
            {
                "title": each.title,
                "axis": each.axis,
                "published": each.published,
                "points": [*map(each.point, each.known)],
            }
            for each in panels
        ]
        cells = [{"known": each.known, "rows": each.rows} for each in panels]
        return cls(figure, panels=shown, _cells=cells, **fields)

    def _tables(self) -> dict[str, files.Rows]:
        rows = [
            {**row, "tasks": panel["title"], "axis": panel["axis"]}
            for panel, cells in zip(self.panels, self._cells, strict=True)
            for row in cells["rows"]
        ]
        return {"cells": files.tabled(rows)}

    def __str__(self) -> str:
        lines = []
        for panel in self.panels:
            lines.append(f"{panel['title']}. The paper reports: {panel['published']}.")
            lines += [*wording.listed(panel["points"], wording.share, first=panel["axis"]), ""]
        return "\n".join(lines).rstrip()
