"""Where some policies solve the variants of a task."""

import dataclasses
import itertools
from typing import Any

from rcjax.results import codec, files, wording
from rcjax.results.result import Displayed, Saved
from rcjax.results.wording import Table, amount, exactly

_SOURCES = {"given": "as given", "task": "the task's own", "policy": "set by the best policy"}
# A policy that misses the threshold by less than this share of it may be good enough.
NEARLY = 0.02
# A limit is shown with its interval if that is wider than this share of the range.
VAGUE = 0.02
# So many policies, the best first, have their regions and their episodes drawn.
DRAWN = 6


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Envelope(Displayed, Saved):
    """How far a task's options can move before each policy fails. `envelope` makes these.

    Lists follow the order of `policies`. A return is None where an episode diverged. Without a
    threshold there are only returns, and the ranking, shares, limits and failures are None.

    `to_dataframe` has one row for each policy and point: its options, `return`, `error` and
    `episodes`. An option that has the name of another column gets `option.` in front.

    Example:
        >>> push = lambda seen: jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)
        >>> options = {"vary": "force=0,10", "preset": "quick", "progress": False}
        >>> found = rcjax.envelope("cartpole-up", policies=push, **options)
        >>> found.shares, found.failures
        ([0.5], ['cartpole-up,force=0.0'])

    Attributes:
        options: for each one that was varied, its `low` and `high` ends and its value as `named`.
        threshold: of the task as named. `thresholds` has that of each of the `points`, which
            differs where an option moves the task's own.
        threshold_source: `"given"`, `"task"`, `"policy"` if the best one set it, or `"none"`.
        constant_return: that of the best constant action, beside the `random_return`. They are
            measured only if no threshold is stated.
        ranking: indices into `policies`, from the largest share down.
        ties: the pairs of policies whose shares cannot be told apart.
        shares: of the `points` that each policy solves, with 95% `share_intervals`.
        named_returns: on the task as named.
        limits: for each policy `{option: [low, high]}`: how far that option alone can move. Both
            are None for a policy that fails as named.
        limits_reached: likewise, whether a failure lies beyond. If not, the range ended.
        limit_intervals: likewise, a 95% interval for each limit.
        inert: the options that changed no step of any episode, and so have no effect.
        failures: the name of the nearest task on which each policy fails, if one was found. It
            has the `failure_points` as its options, and earns the `failure_returns`.
        repairs: the `transfer` command for each failure, if its policy and task have names.
        points: each is `{option: value}`. They are a whole `grid`, or else a sample.
        returns: `[policy][point]`: the mean over so many `point_episodes`, with its standard
            error in `return_errors`. Every point plays at least `episodes`.
        diverged: at how many points each policy or its task did. Those count as failed.
        physics_notes: where the engine only approximates MuJoCo on a task's model.
        curves: for each option alone, its `values`, the `thresholds` there, and the `returns`
            as `[policy][value]`.
    """

    _document = "envelope.json"

    task: str
    policies: list[str]
    options: dict[str, dict[str, float]]
    threshold: float | None
    threshold_source: str
    constant_return: float | None = None
    random_return: float | None = None
    ranking: list[int] | None
    ties: list[list[int]]
    shares: list[float | None]
    share_intervals: list[list[float] | None]
    named_returns: list[float | None]
    limits: list[dict[str, list[float | None]]]
    limits_reached: list[dict[str, list[bool | None]]]
    limit_intervals: list[dict[str, list[list[float] | None]]] | None
    inert: list[str]
    failures: list[str | None]
    failure_points: list[dict[str, float] | None]
    failure_returns: list[float | None]
    repairs: list[str | None]
    points: list[dict[str, float]]
    thresholds: list[float | None]
    point_episodes: list[list[int]]
    returns: list[list[float | None]]
    return_errors: list[list[float | None]]
    diverged: list[int]
    curves: dict[str, dict[str, list]]
    physics_notes: list[str] = dataclasses.field(default_factory=list)
    grid: bool
    episodes: int
    preset: str
    seed: int
    machine: dict[str, str | int]
    seconds: float = 0.0
    # Under `policy/role/series`, for the roles `sound` and `failed`.
    _episodes: codec.Episodes = dataclasses.field(compare=False)
    _section = "envelope"

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "notes": notes(self)}

    def __repr__(self) -> str:
        lines = [title(self), *wording.aligned(ranking(self)), *findings(self)]
        for policy in self.ranking or ():
            lines += ["", summary(self, policy), *wording.aligned(limits(self, policy))]
            lines.append(f"  {failure(self, policy)}")
            if repair := self.repairs[policy]:
                lines.append(f"  To try a repair: {repair}")
        return "\n".join([*lines, "", spent(self), *notes(self)])

    @property
    def _order(self) -> list[int]:
        return self.ranking or [*range(len(self.policies))]

    def _tables(self) -> dict[str, files.Rows]:
        numbers: dict[str, list[Any]] = {
            "return": self.returns,
            "error": self.return_errors,
            "episodes": self.point_episodes,
        }
        if self._thresholds_move:
            numbers["threshold"] = [self.thresholds] * len(self.policies)
        rows = (
            [policy, *point.values(), *earned]
            for policy, *own in zip(self.policies, *numbers.values(), strict=True)
            for point, *earned in zip(self.points, *own, strict=True)
        )
        options = [f"option.{key}" if key in ("policy", *numbers) else key for key in self.options]
        return {"points": [["policy", *options, *numbers], *rows]}

    @property
    def _thresholds_move(self) -> bool:
        return any(each != self.threshold for each in self.thresholds)


def title(result: Envelope) -> str:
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


def ranking(result: Envelope) -> Table:
    graded = result.ranking is not None
    solved = ["solved", "95% interval"] if graded else []
    table = [["policy", *solved, "return as named", "mean return"]]
    for rank, policy in enumerate(result._order, 1):
        finite = [each for each in result.returns[policy] if each is not None]
        mean = sum(finite) / len(finite) if finite else None
        name = result.policies[policy]
        row = [f"{rank}. {name}", *_share(result, policy)] if graded else [name]
        table.append([*row, _earned(result.named_returns[policy]), _earned(mean)])
    return table


def findings(result: Envelope) -> list[str]:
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


def summary(result: Envelope, policy: int) -> str:
    share, interval = _share(result, policy)
    line = f"{result.policies[policy]} solves {share} (95% interval {interval})."
    if count := result.diverged[policy]:
        line += f" It diverged at {count:,} of the points, which count as failed."
    return line


def limits(result: Envelope, policy: int) -> Table:
    """Empty for a policy that fails as named."""
    if _fails_as_named(result, policy):
        return []
    table = [["option alone", "lowest", "as named", "highest"]]
    for key, option in result.options.items():
        low, high = (_limit(result, policy, key, side) for side in (0, 1))
        table.append([key, low, exactly(option["named"]), high])
    return table


def _limit(result: Envelope, policy: int, key: str, side: int) -> str:
    option, remarks = result.options[key], []
    if not result.limits_reached[policy][key][side]:
        remarks.append("no effect" if key in result.inert else "not reached")
    ends = result.limit_intervals and result.limit_intervals[policy][key][side]
    if ends and ends[1] - ends[0] > VAGUE * (option["high"] - option["low"]):
        remarks.append(f"95% interval {exactly(ends[0])} to {exactly(ends[1])}")
    value = exactly(result.limits[policy][key][side])
    return f"{value} ({'; '.join(remarks)})" if remarks else value


def failure(result: Envelope, policy: int) -> str:
    earned = result.failure_returns[policy]
    outcome = "diverges" if earned is None else f"returns {amount(earned)}"
    if _fails_as_named(result, policy):
        return f"It fails on the task as named, where it {outcome}, so it has no limits."
    if name := result.failures[policy]:
        return f"Nearest failure: {name}, where it {outcome}."
    if result.shares[policy] == 1:
        return "No failure was found."
    return "No failure was confirmed on new episodes; its lowest returns are near the threshold."


def spent(result: Envelope) -> str:
    kind = "the whole grid" if result.grid else "a sample of the ranges"
    line = f"Budget: {len(result.points):,} points, {kind}, with {result.episodes:,} episodes each"
    most = max(map(max, result.point_episodes))
    return f"{line}, and up to {most:,} where in doubt." if most > result.episodes else f"{line}."


def notes(result: Envelope) -> list[str]:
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


def _fails_as_named(result: Envelope, policy: int) -> bool:
    return None in next(iter(result.limits[policy].values()))


def _share(result: Envelope, policy: int) -> list[str]:
    low, high = wording.outward(result.share_intervals[policy] or (0, 1), 3)
    return [f"{result.shares[policy]:.1%}", f"{low:.1%} to {high:.1%}"]


def _earned(value: float | None) -> str:
    return "diverged" if value is None else amount(value)
