"""The figures of Zhu, Huang and Russell as rcjax measured them."""

import dataclasses
import statistics
from typing import Any

from rcjax.results import files, wording
from rcjax.results.result import Displayed, Saved
from rcjax.verbs.represent.result import MEASURES, TARGETS, Representation, shown

FUNCTIONS = TARGETS[:3]


@dataclasses.dataclass(frozen=True)
class Approximation(Displayed, Saved):
    """Figure 3. `tasks` has a `Representation` for each agent of each robot.

    `published` has the authors' own logs, put through the paper's formula.
    """

    _document = "approximation.json"

    tasks: list[dict[str, Any]]
    published: dict[str, dict[str, float]]
    figure: str = "approximation-error"

    def _tables(self) -> dict[str, files.Rows]:
        rows = [
            {**row, "task": name, "seed": agent.seed}
            for name, agents in self._agents().items()
            for agent in agents
            for row in agent._errors()
        ]
        return {"errors": files.tabled(rows)}

    def _agents(self) -> dict[str, list[Representation]]:
        found: dict[str, list[Representation]] = {}
        for each in self.tasks:
            found.setdefault(each["source"], []).append(Representation(**each))
        return found

    def __str__(self) -> str:
        table = [["task", "measure", *FUNCTIONS, "hardest for each agent"]]
        remarks = ["Each error is the median over a task's agents."]
        for name, agents in self._agents().items():
            errors = {measure: [getattr(each, measure) for each in agents] for measure in MEASURES}
            if name in self.published:
                errors["relative_error, authors' logs"] = [self.published[name]]
            for measure, rows in errors.items():
                medians = (shown(_median([row[each] for row in rows])) for each in FUNCTIONS)
                table.append([name, measure, *medians, ", ".join(map(_hardest, rows))])
            remarks.append(_of_agents(name, agents))
        return "\n".join([*wording.aligned(table), *remarks])


def _median(errors: list[float | None]) -> float | None:
    known = [each for each in errors if each is not None]
    return statistics.median(known) if known else None


def _hardest(errors: dict[str, Any]) -> str:
    known = [name for name in FUNCTIONS if errors[name] is not None]
    return max(known, key=errors.__getitem__, default="–")


def _of_agents(name: str, agents: list[Representation]) -> str:
    returns = ", ".join(f"{each.agent_return or 0:,.0f}" for each in agents)
    failed = sum(each.fits["failed"] for each in agents)
    lengths = [f"{each.agent_length:,.0f}" for each in agents if each.agent_length is not None]
    lasting = f", in episodes of {', '.join(lengths)} steps" if lengths else ""
    return f"The agents of {name} return {returns}{lasting}. {failed} of their fits diverged."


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
