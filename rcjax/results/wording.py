"""The words and small tables that the terminal and the pages share.

`found` is a result's fields by name. A stored run may lack the newer ones.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Found = Mapping[str, Any]
Table = list[list[str]]

_THRESHOLDS = {
    "given": "given",
    "expert": "set by its expert",
    "policy": "set by a policy",
    "shared": "one for both tasks",
    "none": "none found",
}
_FLOORS = {"given": "given", "default": "the default", "random": "random actions"}
_CAUSES = {
    "constant": "{0} needs a policy that reacts, and a constant action solves {1}.",
    "actions": "{0} needs more actions than a policy that solves {1} has.",
    "nonlinearity": "{0} needs a nonlinear policy, and an affine one solves {1}.",
    "memory": "{0} needs memory, and a policy without it solves {1}.",
    "detection": "Only a policy that is built to tell {1} from {0} loses this much.",
}
SCALE = ["threshold (score 1)", "floor (score 0)", "expert's return"]
EPISODES_ONLY = (
    "C is a lower bound: every adapter was tried, but a harder policy may exist. The interval "
    "covers only the noise of episodes."
)
LOWER_BOUNDS = (
    "≥ marks a lower bound: a harder policy may exist, and the interval covers only the noise of "
    "episodes."
)


def share(value: float | None) -> str:
    """A score or a gap."""
    return "–" if value is None else f"{value:.3f}"


def amount(value: float | None) -> str:
    """A return, in the task's units."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value + 0:,.5g}"


def metric(name: str, value: float | None) -> str:
    """A metric's mean."""
    if value is None:
        return "–"
    return f"{100 * value:.3g}%" if name == "terminated" else f"{value + 0:,.4g}"


def metrics_table(columns: Mapping[str, Mapping[str, float | None]]) -> Table:
    """Each column has its title, and the means by their names."""
    names = dict.fromkeys(name for each in columns.values() for name in each)
    rows = [[name, *(metric(name, each.get(name)) for each in columns.values())] for name in names]
    return [["metric", *columns], *rows] if rows else []


def exactly(value: Any) -> str:
    """With all the digits that it takes to read the number back."""
    return repr(value).removesuffix(".0")


def outward(interval: Sequence[float], digits: int) -> tuple[float, float]:
    """Rounded so that it still holds all that it held, but for the dust of arithmetic."""
    low, high = (round(end * 10.0**digits, 6) for end in interval)
    return math.floor(low) / 10.0**digits, math.ceil(high) / 10.0**digits


def shares_between(interval: Sequence[float] | None) -> str:
    """An interval of a score or a gap."""
    return " to ".join(map(share, outward(interval, 3))) if interval else "–"


def amounts_between(interval: Sequence[float]) -> str:
    """An interval of a return, to five digits or to whole numbers."""
    size = max(map(abs, interval)) or 1.0
    digits = max(0, 4 - math.floor(math.log10(size)))
    return " to ".join(f"{end + 0:,.15g}" for end in outward(interval, digits))


def stated(value: float | None, interval: Sequence[float] | None, sign: str = "=") -> str:
    if value is None or interval is None:
        return "is unknown"
    return f"{sign} {value:.3f}, 95% interval {shares_between(interval)}"


def with_return(score: float | None, earned: float | None) -> str:
    """A score or a gap, and the return behind it."""
    return share(score) if earned is None else f"{share(score)} (return {amount(earned)})"


def some(names: Sequence[str], most: int, separator: str = ", ") -> str:
    """The first ones, and the number of the others."""
    first = separator.join(names[:most])
    return f"{first} and {len(names) - most:,} more" if len(names) > most else first


def no_threshold(tasks: Sequence[str], flags: str = "") -> str:
    """`flags` take a policy that solves them, if the command has such."""
    own = f", or a policy that solves it with {flags}" if flags else ""
    return (
        f"Nothing that was measured on {' or '.join(tasks)} clearly beats a constant action, so "
        f"there is no gap and no verdict; give the task a threshold={own}."
    )


def observed(counts: Found | None) -> list[str]:
    if not counts or not counts["served"]:
        return []
    which = "every one of" if counts["served"] == counts["policies"] else f"{counts['served']} of"
    return [
        f"One adapter serves {which} the {counts['policies']} policies that solve task 2. It is "
        "an observer, which rebuilds the observation that those policies expect."
    ]


def is_lower_bound(found: Found) -> bool:
    settled = found["basis"] in ("bound", "exact")
    return bool(found.get("exhaustive")) and not settled and found["complexity"] is not None


def sign(found: Found) -> str:
    return "≥" if is_lower_bound(found) else "="


def signed(found: Found) -> str:
    """C alone, and marked if it is a lower bound."""
    value = share(found["complexity"])
    return f"≥{value}" if is_lower_bound(found) else value


def answer(found: Found) -> str:
    """What follows the letter C."""
    text = stated(found["complexity"], found["interval"], sign(found))
    if is_lower_bound(found) and found.get("bounds"):
        return f"{text}; at most {share(outward(found['bounds'], 3)[1])}"
    return text


def qualified(found: Found) -> str:
    """The verdict, with a word on why."""
    why = "trivially" if found.get("trivial") else found.get("cause")
    return f"{found['verdict']} ({why})" if why else found["verdict"]


def reason(found: Found, task1: str, task2: str) -> str:
    """With the tasks' names in place of their numbers."""
    names = {"1": task1, "2": task2}
    return re.sub(r"\b[Tt]ask ([12])\b", lambda match: names[match[1]], found["reason"])


def cause(name: str, task1: str, task2: str) -> str:
    return _CAUSES[name].format(task1, task2)


def explanation(found: Found, task1: str, task2: str) -> list[str]:
    """Why the verdict is as it is, in sentences."""
    lines = []
    if found.get("cause"):
        lines.append(cause(found["cause"], task1, task2))
    if found["verdict"] == "does-not-reduce" and (gap := found.get("ordinary_gap")) is not None:
        loss = f"at most {share(outward((gap, gap), 3)[1])}" if gap else "nothing"
        lines.append(f"Policies that are trained on {task2} in the ordinary way lose {loss}.")
    if found.get("trivial"):
        lines.append(
            "This reduction is trivial: even an untrained policy succeeds with such an adapter, so "
            "the adapter may do all the work."
        )
    if affine := found.get("affine"):
        lines.append(f"With affine adapters, C {answer(affine)}: {affine['verdict']}.")
        lines += [affine["reason"]] if affine["verdict"] == "undecided" else []
        lines += [cause(affine["cause"], task1, task2)] if affine["cause"] else []
        lines += ["That reduction is trivial too."] if affine["trivial"] else []
    return lines


def in_returns(found: Found) -> list[str]:
    """What C means in task 1's own units."""
    earned = (found.get("returns") or {}).get("adapted")
    if earned is None or found["complexity"] is None:
        return []
    adapter = "the game's own adapter" if found["method"] == "paper" else "the best adapter found"
    needed = found["thresholds"][0]
    line = (
        f"With {adapter}, the hardest policy for {found['task2']} returns {amount(earned)} on "
        f"{found['task1']}, where success needs {amount(needed)}."
    )
    is_excused = found["verdict"] == "reduces" and earned < needed
    return [f"{line} So small a shortfall still counts as solved." if is_excused else line]


def conditions(found: Found) -> str:
    """C depends on these, so they belong with it."""
    sources = found.get("threshold_sources") or ["given"] * len(found["thresholds"])
    thresholds = [
        threshold(value, None if source == "given" else source)
        for value, source in zip(found["thresholds"], sources, strict=True)
    ]
    return (
        f"The answer is for {found['encoder']} encoders, {found['decoder']} decoders, and the "
        f"thresholds {', '.join(thresholds[:-1])} and {thresholds[-1]}."
    )


def left_out(cells: Mapping[str, int]) -> list[str]:
    """The games that gave no policy to wrap, if any."""
    unsolved = cells["total"] - cells["admissible"] - cells["failed"]
    fates = {"diverged": cells["failed"], "found no policy that solves task 2": unsolved}
    said = " and ".join(f"{count:,} {fate}" for fate, count in fates.items() if count)
    return [f"Of {cells['total']:,} games, {said}. Those are left out."] if said else []


def certainty(found: Found) -> list[str]:
    """What else is known of C, if anything."""
    if is_lower_bound(found):
        return [EPISODES_ONLY]
    if (bounds := found.get("bounds")) and tuple(bounds) != (0, 1):
        low, high = map(share, outward(bounds, 3))
        return [f"C surely lies between {low} and {high}."]
    return []


def caveat(found: Found) -> list[str]:
    """The `certainty`, where a summary would mislead without it."""
    return certainty(found) if is_lower_bound(found) or found["verdict"] == "undecided" else []


def threshold(value: float | None, source: str | None) -> str:
    return f"{amount(value)} ({_THRESHOLDS[source]})" if source else amount(value)


def floor(value: float | None, source: str | None) -> str:
    return f"{amount(value)} ({_FLOORS[source]})" if source else amount(value)


def scales(found: Found, tasks: Sequence[str]) -> Table:
    """For each task, the entries that `SCALE` names."""
    unknown = [None] * len(tasks)
    thresholds = map(threshold, found["thresholds"], found.get("threshold_sources") or unknown)
    floors = map(floor, found["floors"], found.get("floor_sources") or unknown)
    experts = found.get("experts") or ()
    # Tasks may share a name, so experts go by their places if every task has one.
    if [each["task"] for each in experts] != [*tasks]:
        by_task = {each["task"]: each for each in experts}
        experts = [by_task.get(task) for task in tasks]
    return [[*row] for row in zip(thresholds, floors, map(_expert, experts), strict=True)]


def _expert(expert: Found | None) -> str:
    if expert is None:
        return "–"
    if expert["return"] is None:
        return "none: it diverged"
    earned = amount(expert["return"])
    if expert.get("given"):
        return f"{earned} (given)"
    return f"{earned} (still improving)" if expert["still_improving"] else earned


def returns_table(found: Found, adapter: str = "its best adapter") -> Table:
    """A column for each of two tasks: what was earned there, and the scale of its scores."""

    def scored(role: str, task: int) -> str:
        if (value := (found.get("returns") or {}).get(role)) is None:
            return "–"
        low, high = found["floors"][task], found["thresholds"][task]
        if high is None:
            return amount(value)
        score = min(max((value - low) / (high - low), 0.0), 1.0)
        return f"{amount(value)} (score {share(score)})"

    first, second = scales(found, [found["task1"], found["task2"]])
    rows = [
        ["hardest policy's return", "–", scored("hardest", 1)],
        [f"with {adapter}", scored("adapted", 0), "–"],
        ["best constant action", scored("constant", 0), "–"],
        *map(list, zip(SCALE, first, second, strict=True)),
    ]
    return [["", "task 1", "task 2"], *(row for row in rows if row[1:] != ["–", "–"])]


def listed(records: Sequence[Found], shown: Callable[[float | None], str], first: str) -> list[str]:
    """With a column for each key, of which the `first` is so named. `shown` words the numbers."""
    rows = [
        [shown(x) if x is None or isinstance(x, float) else str(x) for x in each.values()]
        for each in records
    ]
    return aligned([[first, *[*records[0]][1:]], *rows])


def aligned(table: Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in table]


def budget_line(budget: Found | None) -> list[str]:
    """One line, or none. It names only what the command had a use for."""
    if not budget:
        return []
    steps = dict.fromkeys(f"{each:,}" for each in budget.get("expert_steps") or () if each)
    spent = [f"{' and '.join(steps)} expert steps"] if steps else []
    spent += [
        f"{budget[key]:,} {key.removesuffix('s') if budget[key] == 1 else key}"
        for key in ("iterations", "restarts", "episodes")
        if budget.get(key) is not None
    ]
    parts = [", ".join(spent)]
    if variant := budget.get("variant"):
        parts.append(variant + (f", since {budget['why']}" if budget.get("why") else ""))
    return [f"Budget: {'; '.join(filter(None, parts))}."]
