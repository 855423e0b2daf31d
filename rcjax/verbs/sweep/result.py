"""The state of a run of many cells, read from its folder at any moment."""

import collections
import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Any, Self

from rcjax._errors import InputError
from rcjax.results import codec, files, folder, wording
from rcjax.results.manifest import FAILURE, Manifest
from rcjax.results.result import Displayed
from rcjax.verbs.compare.result import CELL_COLUMNS, Comparison

NAMES = ("task1", "task2", "encoder", "decoder")
_FATES = {
    "admissible": "found a solver of task 2",
    "inadmissible": "ended without a solver",
    "failed": "failed",
    "played": "await their scores",
    "missing": "are still to be played",
}
STATUSES = (*_FATES,)
_ANSWER = (
    *("complexity", "interval", "verdict", "basis", "reason", "thresholds", "floors"),
    *("threshold_sources", "floor_sources", "bounds", "exhaustive"),
    *("cause", "ordinary_gap", "trivial", "affine", "search_noise"),
    *("budget", "experts", "returns", "notes"),
)
_COLUMNS = ("comparison", *NAMES, *CELL_COLUMNS)
# So many cells of a comparison are named in the text. The table has them all.
_LISTED = 6


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Sweep(Displayed):
    """A sweep, or any run that has no result yet. `sweep` and `load` make these.

    A cell is one game, at one seed and one alpha. `to_dataframe` has one row for each cell, missing
    ones included.

    Example:
        >>> text = 'task1 = "cartpole-up"\\ntask2 = "cartpole-down"\\npreset = "quick"'
        >>> _ = Path("sweep.toml").write_text(text)
        >>> rcjax.sweep("sweep.toml", out="run", progress=False).finished
        True

    Attributes:
        finished: whether no comparison is `unfinished`.
        cells: the number of cells in `total` and with each status. A `played` cell has ended its
            game and awaits its scores; a `failed` one diverged; a `missing` one is still to come.
        comparisons: for each comparison, its tasks and settings, its `status` (`finished`, `failed`
            or `unfinished`), its `cells`, its `folder`, and its `complexity`, `interval`,
            `verdict`, `basis`, `reason`, `cause`, `ordinary_gap`, `trivial`, `affine`,
            `search_noise`, `bounds`, `exhaustive`, `thresholds`, `floors`, their sources,
            `returns`, `experts`, `budget` and `notes`, as in `Comparison`. Those are None until it
            is finished.
        versions: the versions of the libraries.
        machines: the devices and precision of every process that has worked on the run.
    """

    command: str
    finished: bool
    cells: dict[str, int]
    comparisons: list[dict[str, Any]]
    versions: dict[str, str]
    machines: list[dict[str, Any]]
    _cells: list[dict[str, Any]]

    @classmethod
    def read(cls, place: Path) -> Self:
        manifest, played = Manifest.read(place), _played(place)
        comparisons, cells = [], []
        for index, entry in enumerate(manifest.comparisons):
            with folder.blamed_on(place):
                try:
                    comparison, rows = _comparison(place, entry, played)
                except InputError as damage:  # the run writes it again
                    comparison, rows = _comparison(place, {**entry, "folder": None}, played)
                    comparison.update(folder=entry["folder"], reason=str(damage))
            comparisons.append(comparison)
            cells += [{"comparison": index, **{k: entry[k] for k in NAMES}, **row} for row in rows]
        statuses = {each["status"] for each in comparisons}
        return cls(
            command=manifest.command,
            finished=manifest.finished or (bool(comparisons) and "unfinished" not in statuses),
            cells=_counts(cells),
            comparisons=comparisons,
            versions=manifest.versions,
            machines=manifest.machines,
            _cells=cells,
        )

    def _tables(self) -> dict[str, files.Rows]:
        return {"cells": files.tabled(self._cells, _COLUMNS)}

    def _write(self, place: Path) -> None:
        """Its table, plot and page follow from the other files, so anyone may write them."""
        self._report(place)

    def _gaps(self) -> dict[int, list[str]]:
        """For each comparison, in words, which cells failed and which are missing."""
        rows = collections.defaultdict(list)
        for row in self._cells:
            rows[row["comparison"], row["status"]].append(row)
        return {
            index: [
                f"{status}: {_named(rows[index, status], comparison['cells']['total'])}"
                for status in ("failed", "missing")
                if rows[index, status]
            ]
            for index, comparison in enumerate(self.comparisons)
        }

    def _state(self) -> str:
        counts = "; ".join(f"{self.cells[x]:,} {_FATES[x]}" for x in STATUSES if self.cells[x])
        tally = f" It has {self.cells['total']:,} games: {counts}." if self.comparisons else ""
        return f"`{self.command}` is {'finished' if self.finished else 'unfinished'}.{tally}"

    def __repr__(self) -> str:
        lines, gaps = [self._state()], self._gaps()
        for index, each in enumerate(self.comparisons):
            title = "{:>3} C({task1} / {task2}) in {encoder} and {decoder}".format(index, **each)
            if each["status"] == "finished":
                lines.append(f"{title} {wording.answer(each)}: {each['verdict']}")
                lines += [f"      {line}" for line in _details(each)]
            else:
                lines.append(": ".join(filter(None, [title, each["status"], each["reason"]])))
            lines += [f"      {gap}" for gap in gaps[index]]
        return "\n".join(lines)


def _details(found: dict[str, Any]) -> list[str]:
    reason = [found["reason"]] if found["verdict"] == "undecided" else []
    reason += wording.explanation(found, found["task1"], found["task2"])
    return [*reason, *wording.caveat(found), *wording.in_returns(found), *(found["notes"] or ())]


def is_settled(place: Path, entry: dict[str, Any]) -> bool:
    """Whether a sweep has nothing left to do for this comparison. A failed one is tried again."""
    here = place / entry["folder"]
    if (here / folder.REPORT).exists():  # the report is written last
        # A damaged result is written again.
        with contextlib.suppress(ValueError), folder.reading(here / folder.RESULT) as document:
            return _covers(vars(codec.read(Comparison, here, document)), entry)
    return False


def _covers(result: dict[str, Any], entry: dict[str, Any]) -> bool:
    return result["seeds"] == entry["seeds"] and [*result["alphas"]] == entry["alphas"]


def _comparison(
    place: Path, entry: dict[str, Any], played: dict[tuple, str]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    status, answer, scored, default = "unfinished", {}, {}, "missing"
    here = None if entry["folder"] is None else place / entry["folder"]
    if here and (here / FAILURE).exists():
        with folder.reading(here / FAILURE) as answer:
            status = default = "failed"
    elif here and (here / folder.RESULT).exists():
        with folder.reading(here / folder.RESULT) as stored:
            scored = {
                (r["seed"], None if r["adaptive"] else r["alpha"]): r for r in stored["cells"]
            }
            if _covers(stored["comparison"], entry):
                status, answer = "finished", stored["comparison"]

    names = [entry[key] for key in NAMES]
    adaptive = [None] if entry["method"] == "audited" else []
    rows = [
        scored.get((seed, alpha))
        or {
            "seed": seed,
            "alpha": alpha,
            "adaptive": alpha is None,
            "status": played.get((*names, seed, alpha), default),
        }
        for alpha in entry["alphas"] + adaptive
        for seed in range(entry["seeds"])
    ]
    asked = {key: value for key, value in entry.items() if key != "fingerprints"}
    found = {key: answer.get(key, asked.get(key)) for key in _ANSWER}
    return {**asked, "status": status, **found, "cells": _counts(rows)}, rows


def _played(place: Path) -> dict[tuple, str]:
    statuses = {}
    for path in (place / files.WORK / files.NOTES).glob("*.json"):
        # A run removes its notes as it finishes.
        with contextlib.suppress(OSError, ValueError):
            for note in json.loads(path.read_bytes()):
                statuses[tuple(note["cell"])] = "failed" if note["failed"] else "played"
    return statuses


def _counts(rows: list[dict[str, Any]]) -> dict[str, int]:
    tally = collections.Counter(row["status"] for row in rows)
    return {"total": len(rows), **{status: tally[status] for status in STATUSES}}


def _named(rows: list[dict[str, Any]], total: int) -> str:
    if len(rows) == total:
        return f"all {total:,} games"
    names = [
        f"seed {row['seed']} at " + ("adaptive α" if row["adaptive"] else f"α {row['alpha']:g}")
        for row in rows
    ]
    return wording.some(names, _LISTED)
