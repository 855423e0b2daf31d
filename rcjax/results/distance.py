"""The map of a family of tasks."""

import dataclasses
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rcjax._errors import InputError, one_of, whole_number
from rcjax.results import coverage, distance_wording, files, folder, migration
from rcjax.results.result import Displayed, Saved
from rcjax.results.stored_policy import StoredPolicy

if TYPE_CHECKING:
    import pandas as pd

_STORED = ("gaps", "random_gaps", "intervals")


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Distance(Displayed, Saved):
    """How far each task's solvers are from solving each other task. `distance` makes these.

    Matrices are NumPy arrays, whose row is the target and whose column is the source. An entry is
    NaN if its source has no admissible solver, or if a solver diverged on its target.

    Example:
        >>> options = {"solvers": 2, "zero_shot": True, "preset": "quick", "progress": False}
        >>> len(rcjax.distance("cartpole-up", vary="force=5,10", **options).choose(1).chosen)
        1

    Attributes:
        gaps: `[target, source, radius]`: the interquartile mean over solvers of the share of the
            target's threshold that is lost, with the best adapter within that radius.
        random_gaps: the same around untrained policies.
        intervals: 95% intervals of `distance` over solvers and episodes; None with radius 0 alone.
        solvers: for each task, how many runs there were in `total`, how many are `admissible`,
            and how many `failed` by diverging.
        searches: for adapters: how many in `total`, and how many `failed`.
        faults: for each task None, or why it has no threshold, and so no row or column.
        experts: each task's own best `return`, as in `Comparison`.
        physics_notes: where the engine only approximates MuJoCo on a task's model.
        chosen: the indices of the tasks to train on, if any were asked for.
        coverage: the mean over graded targets of the best zero-shot score of a chosen source.
    """

    tasks: list[str]
    radii: list[float]
    gaps: np.ndarray
    random_gaps: np.ndarray
    intervals: np.ndarray | None
    solvers: list[dict[str, int]]
    searches: dict[str, int]
    faults: list[str | None]
    thresholds: list[float | None]
    floors: list[float | None]
    threshold_sources: list[str | None]
    floor_sources: list[str | None]
    experts: list[dict[str, Any]]
    budget: dict[str, Any]
    physics_notes: list[str] = dataclasses.field(default_factory=list)
    tolerance: float
    preset: str
    seed: int
    machine: dict[str, str | int]
    seconds: float = 0.0
    chosen: list[int] | None = None
    coverage: float | None = None
    _policies: StoredPolicy

    @property
    def zero_shot(self) -> np.ndarray:
        """The gaps with no adapter."""
        return self.gaps[:, :, 0]

    @functools.cached_property
    def distance(self) -> np.ndarray | None:
        """The area under the gap against the radius, or None with radius 0 alone."""
        return np.trapezoid(self.gaps, self.radii) if len(self.radii) > 1 else None

    @functools.cached_property
    def lower_bounds(self) -> np.ndarray | None:
        """Whether each distance is only a lower bound, since its last gap is still open."""
        return self.gaps[:, :, -1] > self.tolerance if len(self.radii) > 1 else None

    @property
    def unsolved(self) -> list[int]:
        """The tasks that have no admissible solver."""
        return [index for index, runs in enumerate(self.solvers) if not runs["admissible"]]

    def choose(self, count: int) -> Self:
        """The same map, with so many tasks `chosen`. Nothing is trained."""
        count = whole_number("choose", count, low=1, high=len(self.tasks))
        sources = sorted({*range(len(self.tasks))} - {*self.unsolved})
        graded = [index for index, fault in enumerate(self.faults) if fault is None]
        chosen, covered = coverage.choose(1 - self.zero_shot, graded, sources, count)
        return dataclasses.replace(self, chosen=chosen, coverage=covered)

    def to_dict(self) -> dict[str, Any]:
        """The attributes, as `--json` prints them: matrices are lists, with None for NaN."""
        names = ("zero_shot", "distance", "lower_bounds", *_STORED)
        matrices = {name: _listed(getattr(self, name)) for name in names}
        notes = distance_wording.notes(self)
        return {**self._plain(), **matrices, "unsolved": self.unsolved, "notes": notes}

    def to_dataframe(self, matrix: str | None = None) -> "pd.DataFrame":
        """One row for each pair; or the `matrix` named `"zero_shot"` or `"distance"`, labelled."""
        import pandas as pd

        if matrix is not None:
            if (
                values := getattr(self, one_of("matrix", matrix, ("zero_shot", "distance")))
            ) is None:
                raise InputError("a zero-shot map has no distances; ask for zero_shot")
            ends = (pd.Index(self.tasks, name=role) for role in ("target", "source"))
            return pd.DataFrame(values, *ends)
        columns: dict[str, Any] = {"zero_shot": self.zero_shot}
        if self.intervals is not None:
            low, high = np.moveaxis(self.intervals, 2, 0)
            columns |= {"distance": self.distance, "low": low, "high": high}
            columns["lower_bound"] = self.lower_bounds
        pairs = pd.MultiIndex.from_product([self.tasks] * 2, names=["target", "source"])
        return pd.DataFrame({k: np.ravel(v) for k, v in columns.items()}, pairs).reset_index()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Distance) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return distance_wording.text(self)

    @property
    def _shown(self) -> np.ndarray:
        return self.zero_shot if self.distance is None else self.distance

    def _plain(self) -> dict[str, Any]:
        names = (field.name for field in dataclasses.fields(self))
        return {k: getattr(self, k) for k in names if k not in _STORED and not k.startswith("_")}

    def _write(self, place: Path) -> None:
        arrays = {name: array for name in _STORED if (array := getattr(self, name)) is not None}
        with files.replacing(place / folder.MATRICES) as file:
            np.savez(file, allow_pickle=False, **arrays)
        policies = self._policies.write(place)
        folder.write(place / folder.DISTANCE, {"distance": self._plain(), "policies": policies})
        corner = "target"
        while corner in self.tasks:
            corner += "_"
        for name in ("zero_shot", "distance"):
            if (matrix := getattr(self, name)) is not None:
                rows = (
                    [task, *row.round(6).tolist()]
                    for task, row in zip(self.tasks, matrix, strict=True)
                )
                files.write_rows(place / f"{name}.csv", [corner, *self.tasks], rows)
        files.write_table(place / "tasks.csv", distance_wording.task_rows(self))
        self._report(place)

    @classmethod
    def _read(cls, place: Path, document: dict[str, Any]) -> Self:
        with np.load(place / folder.MATRICES) as stored:
            arrays: dict[str, Any] = {"intervals": None, **stored}
        policies = StoredPolicy.read(place, document["policies"])
        if document.get("as_vectors"):
            policies = StoredPolicy(*migration.solvers(policies.description, policies.arrays))
        return cls(**document["distance"], **arrays, _policies=policies)


def _listed(matrix: Any) -> list | None:
    return (
        None
        if matrix is None
        else [np.where(row == row, row, np.array(None)).tolist() for row in matrix]
    )
