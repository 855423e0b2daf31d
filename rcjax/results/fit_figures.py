"""The figures of Zhu, Huang and Russell as rcjax measured them."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rcjax.results import files, folder
from rcjax.results.representation import MEASURES, TARGETS, Representation, shown
from rcjax.results.result import Displayed

if TYPE_CHECKING:
    import pandas as pd

FUNCTIONS = TARGETS[:3]


@dataclasses.dataclass(frozen=True)
class Approximation(Displayed):
    """Figure 3. `published` has the authors' own logs, put through the paper's formula."""

    tasks: list[dict[str, Any]]
    published: dict[str, dict[str, float]]
    figure: str = "approximation-error"

    def _write(self, place: Path) -> None:
        tables = [Representation(**t).to_dataframe().assign(task=t["source"]) for t in self.tasks]
        folder.write(place / folder.APPROXIMATION, self.to_dict())
        files.write_table(place / "errors.csv", [r for t in tables for r in t.to_dict("records")])
        self._report(place)

    def __str__(self) -> str:
        import pandas as pd

        rows = []
        for task in self.tasks:
            errors = {measure: task[measure] for measure in MEASURES}
            if task["source"] in self.published:
                errors["relative_error, authors' logs"] = self.published[task["source"]]
            for measure, row in errors.items():
                known = {name: row[name] for name in FUNCTIONS if row[name] is not None}
                rows.append(
                    {
                        "task": task["source"],
                        "return": f"{task['agent_return'] or 0:,.0f}",
                        "failed": task["fits"]["failed"],
                        "measure": measure,
                        **{name: shown(row[name]) for name in FUNCTIONS},
                        "hardest": max(known, key=known.__getitem__, default="–"),
                    }
                )
        return pd.DataFrame(rows).to_string(index=False)


@dataclasses.dataclass(frozen=True)
class Separation(Displayed):
    """A row for each MDP, n and function: its circuit's `size` and `depth`, and its fit."""

    rows: list[dict[str, Any]]
    settings: dict[str, Any]
    machine: dict[str, Any]
    figure: str = "circuit-separation"

    def _table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows).astype(
            dict.fromkeys(("size", "depth", "unexplained"), float)
        )

    def _write(self, place: Path) -> None:
        folder.write(place / folder.SEPARATION, self.to_dict())
        files.write_table(place / "errors.csv", self.rows)
        self._report(place)

    def __str__(self) -> str:
        return self._table().to_string(index=False, na_rep="–", float_format="{:.5g}".format)
