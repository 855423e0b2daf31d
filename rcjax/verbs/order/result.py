"""The order of a family of tasks."""

import collections
import dataclasses
import itertools
import json
from typing import Annotated, Any, Self

from rcjax.results import files, wording
from rcjax.results.recordings import Episodes
from rcjax.results.result import Displayed, Saved
from rcjax.results.stored_policy import IN_NPZ, StoredPolicy

MARKS = {"reduces": "≤", "does-not-reduce": " ", "undecided": "?"}
_MATRICES = {"complexity": "complexity", "intervals": "interval", "verdicts": "verdict"}
_COLUMNS = ("verdict", "basis", "cause", "ordinary_gap", "trivial")


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Order(Displayed, Saved):
    """C for every pair of tasks, and what follows from it. `order` and `load` make these.

    In a matrix, an entry is about the row's task relative to the column's. A task is given by its
    index in `tasks`. `to_dataframe` has one row for each ordered pair.

    Example:
        >>> rcjax.order("cartpole-up", "cartpole-down", preset="quick", progress=False).tasks
        ['cartpole-up', 'cartpole-down']

    Attributes:
        complexity: the matrix of C. An entry is None if no policy solved the column's task.
        intervals: the matrix of 95% intervals.
        verdicts: the matrix of verdicts.
        pairs: the matrix of all else that was found for a pair, such as `cause` and `trivial`.
        classes: the sets of tasks that reduce to each other, directly or through others.
        edges: the edges of the Hasse diagram. In each, the class `lower` reduces to the class
            `upper`. An edge is `strict` if no task of `upper` reduces to a task of `lower`, and no
            such pair is undecided. Its `cause` says why, if those pairs have one cause.
        incomparable: the pairs in which neither task reduces to the other.
        undecided: each [row, column] without a verdict.
        violations: each [i, j, k] that breaks transitivity: i reduces to j and j to k, but i does
            not reduce to k.
        budget: as in `Comparison`, and so are `experts` and `notes`.
        threshold_sources: as in `Comparison`, for each task, and so are `floor_sources`.
    """

    _document = "order.json"

    tasks: list[str]
    complexity: list[list[float | None]]
    intervals: list[list[list[float] | None]]
    verdicts: list[list[str]]
    classes: list[list[int]]
    edges: list[dict[str, Any]]
    incomparable: list[list[int]]
    undecided: list[list[int]]
    violations: list[list[int]]
    encoder: str
    decoder: str
    thresholds: list[float | None]
    floors: list[float]
    tolerance: float
    method: str
    learner: str | None = None
    rule: str | None = None
    preset: str | None = None
    seeds: int | None = None
    seed: int | None = None
    alphas: list[float] | None = None
    iterations: int | None = None
    expert_runs: dict[str, int] | None = None
    seconds: float = 0.0
    machine: dict[str, str | int] | None = None
    budget: dict[str, Any] | None = None
    experts: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    threshold_sources: list[str] | None = None
    floor_sources: list[str] | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    pairs: list[list[dict[str, Any]]]
    _policies: Annotated[StoredPolicy | None, IN_NPZ] = dataclasses.field(
        default=None, compare=False
    )
    _episodes: Episodes = dataclasses.field(default_factory=list, compare=False)

    @classmethod
    def of(cls, pairs: list[list[dict[str, Any]]], **fields: Any) -> Self:
        from rcjax.verbs.order import preorder  # NetworkX is slow to import

        # Through JSON, so that an order equals its saved copy.
        pairs, fields = json.loads(json.dumps([pairs, fields]))
        for name, key in _MATRICES.items():
            fields[name] = [[pair.pop(key) for pair in row] for row in pairs]
        for role in ("encoder", "decoder"):
            fields[role] = " or ".join(dict.fromkeys(pair[role] for row in pairs for pair in row))
        structure = preorder.structure(fields["verdicts"])
        for edge in structure["edges"]:
            uppers, lowers = (structure["classes"][edge[end]] for end in ("upper", "lower"))
            causes = {pairs[i][j].get("cause") for i in uppers for j in lowers} - {None}
            edge["cause"] = causes.pop() if len(causes) == 1 else None
        return cls(pairs=pairs, **fields, **structure)

    def _tables(self) -> dict[str, files.Rows]:
        rows: files.Rows = [["task1", "task2", "complexity", "low", "high", *_COLUMNS]]
        for (i, first), (j, second) in itertools.product(enumerate(self.tasks), repeat=2):
            pair = self._pair(i, j)
            ends = pair["interval"] or (None, None)
            rows.append([first, second, pair["complexity"], *ends, *map(pair.get, _COLUMNS)])
        return {"pairs": rows}

    def _pair(self, row: int, column: int) -> dict[str, Any]:
        """All that was found for a pair."""
        matrices = {key: getattr(self, name)[row][column] for name, key in _MATRICES.items()}
        return {**self.pairs[row][column], **matrices}

    def _scales(self) -> wording.Table:
        scales = wording.scales(vars(self), self.tasks)
        table = [["task", *wording.SCALE], *([str(at), *row] for at, row in enumerate(scales))]
        return table if self.experts else [row[:-1] for row in table]

    def __repr__(self) -> str:
        width, indices = max(map(len, self.tasks)), range(len(self.tasks))
        numbers = "".join(f"{index:>7} " for index in indices)
        lines = [
            *self._ungraded(),
            *self._findings(),
            "",
            "C of the row's task relative to the column's (≤ reduces, ? undecided):",
            f"{'':{width + 3}}{numbers}",
        ]
        for i, name in enumerate(self.tasks):
            pairs = (self._pair(i, j) for j in indices)
            entries = (f"{wording.signed(each):>7}{MARKS[each['verdict']]}" for each in pairs)
            lines.append(f"{i:>2} {name:{width}}{''.join(entries)}")
        if any(wording.is_lower_bound(self._pair(i, j)) for i in indices for j in indices):
            lines.append(wording.LOWER_BOUNDS)
        lines += [wording.conditions(vars(self)), *self.notes]
        return "\n".join(line.rstrip() for line in lines)

    def _ungraded(self) -> list[str]:
        lacking = [name for name, x in zip(self.tasks, self.thresholds, strict=True) if x is None]
        return [wording.no_threshold(lacking)] if lacking else []

    def _reasons(self) -> list[str]:
        """The cause of each step, and what affine adapters make of the trivial reductions."""
        lines = []
        for edge in self.edges:
            uppers, lowers = self.classes[edge["upper"]], self.classes[edge["lower"]]
            for i, j in itertools.product(uppers, lowers):
                if cause := self.pairs[i][j].get("cause"):
                    lines.append(wording.cause(cause, self.tasks[i], self.tasks[j]))
                    break
        every = itertools.permutations(range(len(self.tasks)), 2)
        trivial = [(i, j) for i, j in every if self.pairs[i][j].get("trivial")]
        if trivial:
            listed = "; ".join(f"{self.tasks[i]} to {self.tasks[j]}" for i, j in trivial)
            lines.append(
                f"These reductions are trivial, since an untrained policy would do too: {listed}."
            )
        by_verdict = collections.defaultdict(list)
        for i, j in trivial:
            if affine := self.pairs[i][j]["affine"]:
                said = f"{self._relative(i, j)} (C {wording.signed(affine)})"
                by_verdict[wording.qualified(affine)].append(said)
        return lines + [
            f"With affine adapters, {verdict}: {'; '.join(items)}."
            for verdict, items in by_verdict.items()
        ]

    def _findings(self) -> list[str]:
        names = [" and ".join(self.tasks[at] for at in members) for members in self.classes]
        found = [
            f"{name} are equally hard."
            for name, members in zip(names, self.classes, strict=True)
            if len(members) > 1
        ]
        for edge in self.edges:
            verb = "are" if len(self.classes[edge["lower"]]) > 1 else "is"
            relation = "easier" if edge["strict"] else "no harder"
            found.append(f"{names[edge['lower']]} {verb} {relation} than {names[edge['upper']]}.")
        pairs = [pair for row in self.pairs for pair in row]
        runs = {
            "games": [pair["cells"] for pair in pairs if "cells" in pair],
            "audit runs": [pair["audit_runs"] for pair in pairs if "audit_runs" in pair],
            "expert runs": [self.expert_runs] if self.expert_runs else [],
        }
        failed = {kind: sum(each["failed"] for each in counts) for kind, counts in runs.items()}
        listed = {
            "Neither task reduces to the other": [
                f"{self.tasks[i]} and {self.tasks[j]}" for i, j in self.incomparable
            ],
            "The order is not transitive": [
                f"{i} ≤ {j} ≤ {k} but not {i} ≤ {k}" for i, j, k in self.violations
            ],
            "Some runs diverged": [f"{count} {kind}" for kind, count in failed.items() if count],
        }
        found += [f"{title}: {'; '.join(items)}." for title, items in listed.items() if items]
        by_reason = collections.defaultdict(list)
        for i, j in self.undecided:
            graded = None not in (self.thresholds[i], self.thresholds[j])
            pair, why = self.pairs[i][j], ""
            if graded and "reason" in pair:
                why = wording.reason(pair, self.tasks[i], self.tasks[j])
            by_reason[why].append(self._relative(i, j))
        undecided = (f"Undecided: {'; '.join(x)}. {why}".rstrip() for why, x in by_reason.items())
        return [*found, *self._reasons(), *undecided]

    def _relative(self, row: int, column: int) -> str:
        return f"{self.tasks[row]} relative to {self.tasks[column]}"
