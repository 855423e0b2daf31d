"""The smallest solvers of some tasks."""

import dataclasses
from typing import Annotated, Any

from rcjax._errors import InputError, suggest
from rcjax.results import files, wording
from rcjax.results.recordings import Episodes
from rcjax.results.result import Displayed, Saved
from rcjax.results.stored_policy import IN_NPZ, Keeping, StoredPolicy

# Stands in the place of a rung's name for the solver with the fewest actions.
FEWEST = "actions"
WHAT_IS_SURE = (
    "A policy that solves a task proves that its size is enough. A smaller one may exist that the "
    "search missed. The intervals cover only the noise of episodes."
)
_COLUMNS = ("space", "actions", "score", "return", "episodes", "solves", "starts", "failed")

Entry = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Classification(Displayed, Saved, Keeping):
    """The smallest policy that solves each task. `classify` and `load` make these.

    With one task, other functions take the result as a policy, which is the smallest solver.
    `to_dataframe` has a row for each function space and each number of actions that was searched.

    Example:
        >>> result = rcjax.classify("cartpole-down", preset="quick", progress=False)
        >>> result.tasks[0]["smallest"]
        'constant'

    Attributes:
        tasks: a dictionary for each task. It has the task's `name`, the `smallest` function space
            that holds a solver, and the fewest `actions` of a solver; both are None if no solver
            was found. Its `ladder` has the `space`, `score`, `interval` and `return` of each rung's
            best policy, and whether that policy `solves` the task. Its `action_ladder` has the same
            for each number of `actions`. Its `threshold`, `floor` and `budget` say what the answer
            rests on.
        tolerance: how far below 1 a solver's score may be.
        experts: as in `Comparison`, and so are `expert_runs` and `notes`.
    """

    _document = "classification.json"
    _adapted = False

    tasks: list[Entry]
    tolerance: float
    experts: list[Entry]
    expert_runs: dict[str, int]
    notes: list[str]
    preset: str
    seed: int
    seconds: float
    machine: dict[str, str | int]
    _policies: Annotated[StoredPolicy, IN_NPZ] = dataclasses.field(compare=False)
    _episodes: Episodes = dataclasses.field(default_factory=list, compare=False)

    def _kept(self) -> StoredPolicy:
        if len(self.tasks) > 1:
            raise InputError("this run classifies many tasks; export the solver of one of them")
        return self._solver(0, None)

    def _solver(self, place: int, rung: str | None) -> StoredPolicy:
        task, prefix = self.tasks[place], f"{place}-"
        kept = [x.removeprefix(prefix) for x in self._policies.description if x.startswith(prefix)]
        if rung is None and (rung := task["smallest"]) is None:
            raise InputError(
                f"no solver of {task['name']!r} was found; name a rung to get its best policy"
            )
        if rung not in kept:
            raise InputError(f"{task['name']!r} has no rung {rung!r}; {suggest(str(rung), kept)}")
        return self._policies.member(prefix + rung)

    def _tables(self) -> dict[str, files.Rows]:
        rows: files.Rows = [["task", *_COLUMNS, "low", "high"]]
        for task in self.tasks:
            for rung in _searched(task):
                ends = rung["interval"] or (None, None)
                rows.append([task["name"], *(rung[key] for key in _COLUMNS), *ends])
        return {"ladder": rows}

    def _findings(self) -> list[str]:
        return [*map(finding, self.tasks)]

    def __repr__(self) -> str:
        lines = self._findings()
        for task in self.tasks:
            lines += ["", heading(task), *wording.aligned(table(task))]
        return "\n".join([*lines, "", WHAT_IS_SURE, *self.notes])


def finding(task: Entry) -> str:
    name, smallest = task["name"], task["smallest"]
    if task["threshold"] is None:
        return (
            f"Nothing that was measured on {name} clearly beats a constant action, so it has no "
            "class; give it a --threshold."
        )
    if smallest is None:
        scored = [each for each in task["ladder"] if each["score"] is not None]
        if not scored:
            return f"Every policy diverged on {name}; run `rcjax check` on it."
        best = max(scored, key=lambda each: each["score"])
        score = wording.share(best["score"])
        return f"No solver of {name} was found; the best policy, {best['space']}, scores {score}."
    if smallest == "constant":
        return f"A constant action solves {name}."
    place = [each["space"] for each in task["ladder"]].index(smallest)
    solver, below = task["ladder"][place], task["ladder"][:place]
    policy = "An affine policy" if smallest == "affine" else f"A policy in {smallest}"
    found = f"{policy} solves {name}"
    if below:
        lacks_memory = solver["memory"] and not any(each["memory"] for each in below)
        found += f", and none {'without memory' if lacks_memory else 'smaller'} was found"
    return f"{found}. {_on_actions(task)}".rstrip()


def _on_actions(task: Entry) -> str:
    fewest, count = task["actions"], task["all_actions"]
    actions = "actions" if task["discrete"] else "directions of action"
    if fewest < count:
        return f"It can be solved with {fewest} of its {count} {actions}."
    was_searched = len(task["action_ladder"]) > 1
    return f"No solver was found with fewer than its {count} {actions}." if was_searched else ""


def heading(task: Entry) -> str:
    threshold = wording.threshold(task["threshold"], task["threshold_source"])
    floor = wording.floor(task["floor"], task["floor_source"])
    return f"{task['name']}: threshold {threshold}, floor {floor}"


def table(task: Entry) -> wording.Table:
    rows = [["policy", "actions", "score", "95% interval", "return", "searches", ""]]
    for rung in _searched(task):
        failed = f" ({rung['failed']} diverged)" if rung["failed"] else ""
        rows.append(
            [
                rung["space"],
                str(rung["actions"]),
                wording.share(rung["score"]),
                wording.shares_between(rung["interval"]),
                wording.amount(rung["return"]),
                f"{rung['starts']}{failed}",
                "solves" if rung["solves"] else "",
            ]
        )
    return rows


def _searched(task: Entry) -> list[Entry]:
    """The last of the `action_ladder` is the smallest solver, which the `ladder` has too."""
    return task["ladder"] + task["action_ladder"][-2::-1]
