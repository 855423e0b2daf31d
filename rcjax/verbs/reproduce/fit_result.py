"""The figures of Zhu, Huang and Russell as rcjax measured them."""

import dataclasses
from typing import Any

from rcjax.results import files, wording
from rcjax.results.result import Displayed, Saved
from rcjax.verbs.represent.result import MEASURES, TARGETS, Representation, shown

FUNCTIONS = TARGETS[:3]


@dataclasses.dataclass(frozen=True)
class Approximation(Displayed, Saved):
    """Figure 3. `published` has the authors' own logs, put through the paper's formula."""

    _document = "approximation.json"

    tasks: list[dict[str, Any]]
    published: dict[str, dict[str, float]]
    figure: str = "approximation-error"

    def _tables(self) -> dict[str, files.Rows]:
        results = [Representation(**each) for each in self.tasks]
        rows = [{**row, "task": each.source} for each in results for row in each._errors()]
        return {"errors": files.tabled(rows)}

    def __str__(self) -> str:
        table = [["task", "return", "failed", "measure", *FUNCTIONS, "hardest"]]
        for task in self.tasks:
            agent = task["source"], f"{task['agent_return'] or 0:,.0f}", str(task["fits"]["failed"])
            errors = {measure: task[measure] for measure in MEASURES}
            if task["source"] in self.published:
                errors["relative_error, authors' logs"] = self.published[task["source"]]
            for measure, row in errors.items():
                known = [name for name in FUNCTIONS if row[name] is not None]
                hardest = max(known, key=row.__getitem__, default="–")
                table.append([*agent, measure, *(shown(row[name]) for name in FUNCTIONS), hardest])
        return "\n".join(wording.aligned(table))


@dataclasses.dataclass(frozen=True)
class Separation(Displayed, Saved):
    """A row for each MDP, n and function: its circuit's `size` and `depth`, and its fit."""

    _document = "separation.json"

    rows: list[dict[str, Any]]
    settings: dict[str, Any]
    machine: dict[str, Any]
    figure: str = "circuit-separation"

    def _tables(self) -> dict[str, files.Rows]:
        return {"errors": files.tabled(self.rows)}

    def __str__(self) -> str:
        return "\n".join(wording.listed(self.rows, wording.amount, first="mdp"))
