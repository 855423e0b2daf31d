"""The map of a family of tasks."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np

from rcjax._errors import InputError, one_of, whole_number
from rcjax.results import codec, files, wording
from rcjax.results.recordings import Episodes
from rcjax.results.result import Displayed, Saved
from rcjax.results.stored_policy import IN_NPZ, StoredPolicy
from rcjax.verbs.distance import coverage

if TYPE_CHECKING:
    import pandas as pd

# A larger family is summarised, and a longer list is cut short.
LARGEST_PRINTED, LISTED = 16, 5
# The adapter does the solver's work if it takes away this share of an untrained policy's gap.
TOO_HELPFUL = 0.5


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Distance(Displayed, Saved):
    """How far each task's solvers are from solving each other task. `distance` makes these.

    A solver is a policy that solves the task it was trained on, its source. Its gap on a target is
    the share of success that it loses there. Matrices are NumPy arrays with a row for each target
    and a column for each source. An entry is NaN if the source has no solver, or if a solver
    diverged on the target.

    Example:
        >>> options = {"solvers": 2, "zero_shot": True, "preset": "quick", "progress": False}
        >>> len(rcjax.distance("cartpole-up", vary="force=5,10", **options).choose(1).chosen)
        1

    Attributes:
        gaps: an array `[target, source, radius]` of the gap with the best adapter within that
            radius of the identity. Each is the interquartile mean over the source's solvers.
        random_gaps: the same array for untrained policies.
        intervals: the 95% intervals of `distance`, over solvers and episodes. It is None for a
            zero-shot map.
        solvers: for each task, how many training runs there were in `total`, how many gave a solver
            (`admissible`), and how many `failed` by diverging.
        searches: how many searches for an adapter there were in `total`, and how many `failed`.
        faults: for each task, None or the reason why it has no threshold, and so no row or column.
        experts: each task's own best `return`, as in `Comparison`.
        physics_notes: warnings that the physics engine only approximates MuJoCo on a task's model.
        chosen: the indices of the tasks to train on, if you asked for a choice.
        coverage: the family's mean score with no adapter, when each task that has a threshold gets
            its best chosen source.
    """

    _document = "distance.json"

    tasks: list[str]
    radii: list[float]
    gaps: np.ndarray
    random_gaps: np.ndarray
    intervals: np.ndarray | None = None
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
    _policies: Annotated[StoredPolicy, IN_NPZ]
    _episodes: Episodes = dataclasses.field(default_factory=list)
    _section = "distance"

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
        """The tasks that have no solver."""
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
        derived = ("zero_shot", "distance", "lower_bounds", "unsolved")
        found = codec.public(self) | {name: getattr(self, name) for name in derived}
        return {key: _listed(value) for key, value in found.items()} | {"notes": notes(self)}

    def to_dataframe(self, matrix: str | None = None) -> "pd.DataFrame":
        """One row for each pair; or the `matrix` named `"zero_shot"` or `"distance"`, labelled."""
        import pandas as pd

        if matrix is not None:
            values = getattr(self, one_of("matrix", matrix, ("zero_shot", "distance")))
            if values is None:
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
        small = len(self.tasks) <= LARGEST_PRINTED
        lines = [*ungraded(self), *choice(self), f"{title(self)}:"]
        lines += wording.aligned(_matrix(self)) if small else _spread(self)
        return "\n".join([*lines, _meaning(self), *findings(self), *notes(self)])

    @property
    def _shown(self) -> np.ndarray:
        return self.zero_shot if self.distance is None else self.distance

    def _tables(self) -> dict[str, files.Rows]:
        tables, corner = {"tasks": files.tabled(task_rows(self))}, "target"
        while corner in self.tasks:
            corner += "_"
        for name in ("zero_shot", "distance"):
            if (matrix := getattr(self, name)) is not None:
                rows = zip(self.tasks, matrix.round(6).tolist(), strict=True)
                tables[name] = [[corner, *self.tasks], *([task, *row] for task, row in rows)]
        return tables


def _listed(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return [np.where(row == row, row, np.array(None)).tolist() for row in value]


def ungraded(result: Distance) -> list[str]:
    sources = zip(result.tasks, result.threshold_sources, strict=True)
    lacking = [name for name, source in sources if source == "none"]
    return [wording.no_threshold([wording.some(lacking, LISTED, " or ")])] if lacking else []


def title(result: Distance) -> str:
    name = "Zero-shot gap" if result.distance is None else "Distance"
    return f"{name} from the column's solvers to the row's task"


def _meaning(result: Distance) -> str:
    solver = "A solver is a policy that solves the task it was trained on."
    if result.distance is None:
        return f"{solver} Its gap is the share of success that it loses, with no adapter."
    return f"{solver} The distance is 0 if it needs no adapter, and grows with the adapter needed."


def choice(result: Distance) -> list[str]:
    if result.chosen is None:
        return []
    if not result.chosen:
        return ["There is no task to train on, since none was solved."]
    names = " and ".join(result.tasks[index] for index in result.chosen)
    return [
        f"Train on {names}.",
        f"Policies that are trained there score {result.coverage:.3f} out of 1 on the whole "
        "family, with no adapter.",
    ]


def findings(result: Distance) -> list[str]:
    found = []
    if result.lower_bounds is not None and (count := result.lower_bounds.sum()):
        found.append(
            f"≥ marks {count:,} lower bounds, where even an adapter of radius "
            f"{result.radii[-1]:g} does not solve the task."
        )
    runs = {key: sum(each[key] for each in result.solvers) for key in result.solvers[0]}
    counts = "Of {total:,} training runs, {admissible:,} are kept as solvers".format(**runs)
    found.append(f"{counts}, and {runs['failed']:,} diverged." if runs["failed"] else f"{counts}.")
    return found


def notes(result: Distance) -> list[str]:
    def named(indices: Any) -> str:
        return wording.some([result.tasks[index] for index in indices], LISTED, "; ")

    admissible = np.array([each["admissible"] for each in result.solvers])
    graded = np.array([fault is None for fault in result.faults])
    pairs = zip(result.faults, result.threshold_sources, strict=True)
    found = [f"{x[0].upper()}{x[1:]}." for x, source in pairs if x and source != "none"][:LISTED]
    if len(unsolved := np.flatnonzero(graded & (admissible == 0))):
        found.append(
            f"No policy reached the threshold of {named(unsolved)}, so there is no distance from "
            "there. If it can be reached, train longer with --expert-steps."
        )
    diverged = np.isnan(result.zero_shot) & graded[:, None] & (admissible > 0)
    if diverged.any():
        found.append(
            f"{diverged.sum():,} pairs have no value, since a solver diverged on "
            f"{named(np.flatnonzero(diverged.any(1)))}; run `rcjax check` there."
        )
    if failed := result.searches["failed"]:
        found.append(
            f"{failed:,} of {result.searches['total']:,} searches for an adapter diverged."
        )
    if len(lone := np.flatnonzero(admissible == 1)) and result.budget["solvers"] > 1:
        found.append(
            f"One solver alone stands for {named(lone)}, which may not be typical; add --solvers."
        )
    sets_own = [source == "expert" for source in result.threshold_sources]
    rising = [
        e["still_improving"] and own for e, own in zip(result.experts, sets_own, strict=False)
    ]
    if any(rising):
        found.append(
            f"The solvers that set the threshold of {named(np.flatnonzero(rising))} were still "
            "improving; train longer with --expert-steps."
        )
    if count := _too_helpful(result).sum():
        found.append(
            f"For {count:,} pairs, an adapter that is large enough for the solvers also halves "
            "the gap of untrained policies, so the adapter may do the solver's work; see "
            "random_gaps."
        )
    return found + result.physics_notes


def task_rows(result: Distance) -> list[dict[str, Any]]:
    """Each task's own numbers, and the chosen source that does best on it."""
    scores, rows = np.nan_to_num(1 - result.zero_shot[:, result.chosen or []]), []
    for index, name in enumerate(result.tasks):
        row = {
            "task": name,
            "best_return": result.experts[index]["return"],
            "threshold": result.thresholds[index],
            "floor": result.floors[index],
            **{f"{key}_runs": count for key, count in result.solvers[index].items()},
        }
        if result.chosen and not result.faults[index]:
            row["covered_by"] = result.tasks[result.chosen[scores[index].argmax()]]
            row["score"] = round(float(scores[index].max()), 6)
        rows.append(row)
    return rows


def scales(result: Distance) -> wording.Table:
    table = [["task", "best return", "threshold", "floor", "solvers"]]
    if result.chosen:
        table[0] += ["best chosen source", "its score"]
    for index, row in enumerate(task_rows(result)):
        numbers = (wording.amount(row[key]) for key in ("best_return", "threshold", "floor"))
        table.append([str(index), *numbers, f"{row['admissible_runs']} of {row['total_runs']}"])
        if result.chosen:
            source = str(result.tasks.index(row["covered_by"])) if "score" in row else "–"
            table[-1] += [source, wording.share(row.get("score"))]
    return table


def entry(result: Distance, target: int, source: int) -> str:
    if np.isnan(value := result._shown[target, source]):
        return "NaN" if result.solvers[source]["admissible"] and not result.faults[target] else "–"
    is_bound = result.lower_bounds is not None and result.lower_bounds[target, source]
    return f"≥{value:.3f}" if is_bound else wording.share(value)


def _matrix(result: Distance) -> wording.Table:
    places = range(len(result.tasks))
    rows = [
        [f"{target:>2} {name}", *(entry(result, target, source).rjust(6) for source in places)]
        for target, name in enumerate(result.tasks)
    ]
    return [["", *(f"{source:>6}" for source in places)], *rows]


def _spread(result: Distance) -> list[str]:
    values = result._shown[~np.eye(len(result.tasks), dtype=bool)]
    known = values[~np.isnan(values)]
    line = (
        f"  {len(result.tasks):,} tasks, and {len(known):,} of {len(values):,} pairs with a value"
    )
    if len(known):
        quartiles = ", ".join(map(wording.share, np.quantile(known, [0.25, 0.5, 0.75])))
        line += f": {(known == 0).mean():.0%} are 0, and the quartiles are {quartiles}"
    return [f"{line}.", "  The report and the CSV files have the matrix and each task's returns."]


def _too_helpful(result: Distance) -> np.ndarray:
    closed = result.gaps <= result.tolerance
    untrained = np.take_along_axis(result.random_gaps, closed.argmax(2)[:, :, None], 2)[:, :, 0]
    return untrained < (1 - TOO_HELPFUL) * result.random_gaps[:, :, 0]
