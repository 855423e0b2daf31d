"""What the terminal and the page say of an envelope."""

import itertools
from typing import TYPE_CHECKING

from rcjax.results import wording
from rcjax.results.wording import Table, amount, exactly

if TYPE_CHECKING:
    from rcjax.results.envelope import Envelope

_SOURCES = {"given": "as given", "task": "the task's own", "policy": "set by the best policy"}
# A policy that misses the threshold by less than this share of it may be good enough.
NEARLY = 0.02
# A limit is shown with its interval if that is wider than this share of the range.
VAGUE = 0.02


def text(result: "Envelope") -> str:
    lines = [title(result), *wording.aligned(ranking(result)), *findings(result)]
    for policy in result.ranking or ():
        lines += ["", summary(result, policy), *wording.aligned(limits(result, policy))]
        lines.append(f"  {failure(result, policy)}")
        if repair := result.repairs[policy]:
            lines.append(f"  To try a repair: {repair}")
    return "\n".join([*lines, "", spent(result), *notes(result)])


def title(result: "Envelope") -> str:
    if result.threshold is None:
        return (
            f"No policy clearly beats a constant action on {result.task}, so there is no "
            "threshold, ranking or limit; give the return that counts as success with --threshold."
        )
    if result._thresholds_move:
        return (
            f"Ranking on {result.task}, by the share of variants that reach their own threshold "
            f"({amount(result.threshold)} as named)"
        )
    return (
        f"Ranking on {result.task}, by the share of variants with a return of at least "
        f"{amount(result.threshold)} ({_SOURCES[result.threshold_source]})"
    )


def ranking(result: "Envelope") -> Table:
    graded = result.ranking is not None
    table = [["policy", *["solved", "95% interval"] * graded, "return as named", "mean return"]]
    for rank, policy in enumerate(result._order, 1):
        finite = [each for each in result.returns[policy] if each is not None]
        mean = sum(finite) / len(finite) if finite else None
        row = [f"{rank}. " * graded + result.policies[policy]]
        row += _share(result, policy) if graded else []
        table.append([*row, _earned(result.named_returns[policy]), _earned(mean)])
    return table


def findings(result: "Envelope") -> list[str]:
    if result.ranking is None:
        return [
            f"The best constant action returns {amount(result.constant_return)}, and random "
            f"actions {amount(result.random_return)}."
        ]
    return [
        f"{result.policies[first]} and {result.policies[second]} cannot be told apart."
        for first, second in itertools.pairwise(result.ranking)
        if [first, second] in result.ties
    ]


def summary(result: "Envelope", policy: int) -> str:
    share, interval = _share(result, policy)
    count = result.diverged[policy]
    diverged = f" It diverged at {count:,} of the points, which count as failed." * bool(count)
    return f"{result.policies[policy]} solves {share} (95% interval {interval}).{diverged}"


def limits(result: "Envelope", policy: int) -> Table:
    """Empty for a policy that fails as named."""
    if _fails_as_named(result, policy):
        return []
    table = [["option alone", "lowest", "as named", "highest"]]
    for key, option in result.options.items():
        low, high = (_limit(result, policy, key, side) for side in (0, 1))
        table.append([key, low, exactly(option["named"]), high])
    return table


def _limit(result: "Envelope", policy: int, key: str, side: int) -> str:
    option, remarks = result.options[key], []
    if not result.limits_reached[policy][key][side]:
        remarks.append("no effect" if key in result.inert else "not reached")
    ends = result.limit_intervals and result.limit_intervals[policy][key][side]
    if ends and ends[1] - ends[0] > VAGUE * (option["high"] - option["low"]):
        remarks.append(f"95% interval {exactly(ends[0])} to {exactly(ends[1])}")
    value = exactly(result.limits[policy][key][side])
    return f"{value} ({'; '.join(remarks)})" if remarks else value


def failure(result: "Envelope", policy: int) -> str:
    earned = result.failure_returns[policy]
    outcome = "diverges" if earned is None else f"returns {amount(earned)}"
    if _fails_as_named(result, policy):
        return f"It fails on the task as named, where it {outcome}, so it has no limits."
    if name := result.failures[policy]:
        return f"Nearest failure: {name}, where it {outcome}."
    if result.shares[policy] == 1:
        return "No failure was found."
    return "No failure was confirmed on new episodes; its lowest returns are near the threshold."


def spent(result: "Envelope") -> str:
    kind = "the whole grid" if result.grid else "a sample of the ranges"
    line = f"Budget: {len(result.points):,} points, {kind}, with {result.episodes:,} episodes each"
    most = max(map(max, result.point_episodes))
    return f"{line}, and up to {most:,} where in doubt." if most > result.episodes else f"{line}."


def notes(result: "Envelope") -> list[str]:
    threshold = result.threshold or 0.0
    found = [
        f"{key} has no effect: no step of any episode changed with it, so this envelope says "
        "nothing about it. Check that the task uses it."
        for key in result.inert
    ]
    for policy in result.ranking or ():
        earned = result.named_returns[policy]
        close = earned is not None and threshold - earned < NEARLY * abs(threshold)
        if close and _fails_as_named(result, policy):
            found.append(
                f"{result.policies[policy]} only just misses the threshold as named; if "
                f"{amount(earned)} is good enough, give a lower --threshold."
            )
    if any(result.diverged):
        found.append(
            "Where an episode diverged, `rcjax check` on that variant tells if it is sound."
        )
    return found + result.physics_notes


def _fails_as_named(result: "Envelope", policy: int) -> bool:
    return None in next(iter(result.limits[policy].values()))


def _share(result: "Envelope", policy: int) -> list[str]:
    low, high = wording.outward(result.share_intervals[policy] or (0, 1), 3)
    return [f"{result.shares[policy]:.1%}", f"{low:.1%} to {high:.1%}"]


def _earned(value: float | None) -> str:
    return "diverged" if value is None else amount(value)
