"""What the terminal and the page say of a family's map."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rcjax.results import wording

if TYPE_CHECKING:
    from rcjax.results.distance import Distance

# A larger family is summarised, and a longer list is cut short.
LARGEST_PRINTED, LISTED = 16, 5
# The adapter does the solver's work if it takes away this share of an untrained policy's gap.
TOO_HELPFUL = 0.5


def text(result: "Distance") -> str:
    small = len(result.tasks) <= LARGEST_PRINTED
    lines = [
        *ungraded(result),
        title(result),
        *(wording.aligned(_matrix(result)) if small else _spread(result)),
    ]
    lines += [*findings(result), *(wording.aligned(scales(result)) if small else [])]
    return "\n".join([*lines, *wording.budget_line(result.budget), *notes(result)])


def ungraded(result: "Distance") -> list[str]:
    sources = zip(result.tasks, result.threshold_sources, strict=True)
    lacking = [name for name, source in sources if source == "none"]
    more = [f"{len(lacking) - LISTED:,} more"] * (len(lacking) > LISTED)
    return [wording.no_threshold(lacking[:LISTED] + more)] * bool(lacking)


def title(result: "Distance") -> str:
    name = "Zero-shot gap" if result.distance is None else "Distance"
    return f"{name} from the column's solvers to the row's task"


def findings(result: "Distance") -> list[str]:
    found = []
    if result.chosen is not None:
        names = "; ".join(f"{index} {result.tasks[index]}" for index in result.chosen)
        found.append(f"Train on: {names or 'none, since no task was solved'}.")
        found.append(f"Their solvers score {result.coverage:.3f} on the family, with no adapter.")
    if result.lower_bounds is not None and (count := result.lower_bounds.sum()):
        found.append(
            f"≥ marks the lower bounds ({count:,}), whose gap is still open at radius "
            f"{result.radii[-1]:g}."
        )
    runs = {key: sum(each[key] for each in result.solvers) for key in result.solvers[0]}
    counts = "Of {total:,} training runs, {admissible:,} are kept as solvers".format(**runs)
    found.append(counts + f", and {runs['failed']:,} diverged" * bool(runs["failed"]) + ".")
    return found


def notes(result: "Distance") -> list[str]:
    def named(indices: Any) -> str:
        names = [result.tasks[index] for index in indices]
        return "; ".join(names[:LISTED]) + f" and {len(names) - LISTED:,} more" * (
            len(names) > LISTED
        )

    admissible = np.array([each["admissible"] for each in result.solvers])
    graded = np.array([fault is None for fault in result.faults])
    pairs = zip(result.faults, result.threshold_sources, strict=True)
    found = [f"{x[0].upper()}{x[1:]}." for x, source in pairs if x and source != "none"][:LISTED]
    if len(unsolved := np.flatnonzero(graded & (admissible == 0))):
        found.append(
            f"No solver reached the threshold of {named(unsolved)}, so there is no distance from "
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
            f"For {count:,} pairs the radius that closes the gap also halves that of untrained "
            "policies, so the adapter may do the solver's work; see random_gaps."
        )
    return found + result.physics_notes


def task_rows(result: "Distance") -> list[dict[str, Any]]:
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


def scales(result: "Distance") -> wording.Table:
    table = [["task", "best return", "threshold", "floor", "solvers"]]
    table[0] += ["best chosen source", "its score"] * bool(result.chosen)
    for index, row in enumerate(task_rows(result)):
        numbers = (wording.amount(row[key]) for key in ("best_return", "threshold", "floor"))
        table.append([str(index), *numbers, f"{row['admissible_runs']} of {row['total_runs']}"])
        if result.chosen:
            source = str(result.tasks.index(row["covered_by"])) if "score" in row else "–"
            table[-1] += [source, wording.share(row.get("score"))]
    return table


def entry(result: "Distance", target: int, source: int) -> str:
    if np.isnan(value := result._shown[target, source]):
        return "NaN" if result.solvers[source]["admissible"] and not result.faults[target] else "–"
    is_bound = result.lower_bounds is not None and result.lower_bounds[target, source]
    return "≥" * bool(is_bound) + wording.share(value)


def _matrix(result: "Distance") -> wording.Table:
    places = range(len(result.tasks))
    rows = [
        [f"{target:>2} {name}", *(entry(result, target, source).rjust(6) for source in places)]
        for target, name in enumerate(result.tasks)
    ]
    return [["", *(f"{source:>6}" for source in places)], *rows]


def _spread(result: "Distance") -> list[str]:
    values = result._shown[~np.eye(len(result.tasks), dtype=bool)]
    known = values[~np.isnan(values)]
    line = (
        f"  {len(result.tasks):,} tasks, and {len(known):,} of {len(values):,} pairs with a value"
    )
    if len(known):
        quartiles = ", ".join(map(wording.share, np.quantile(known, [0.25, 0.5, 0.75])))
        line += f": {(known == 0).mean():.0%} are 0, and the quartiles are {quartiles}"
    return [f"{line}.", "  The report and the CSV files have the matrix and each task's returns."]


def _too_helpful(result: "Distance") -> np.ndarray:
    closed = result.gaps <= result.tolerance
    control = np.take_along_axis(result.random_gaps, closed.argmax(2)[:, :, None], 2)[:, :, 0]
    return control < (1 - TOO_HELPFUL) * result.random_gaps[:, :, 0]
