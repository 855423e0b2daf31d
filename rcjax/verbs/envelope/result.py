"""Where some policies solve a task, as its options vary."""

import dataclasses
import itertools
import shlex
from typing import Any

from rcjax.results import files, recordings, wording
from rcjax.results.result import Displayed, Saved
from rcjax.results.wording import Table, amount, exactly

_SOURCES = {"given": "as given", "task": "the task's threshold", "policy": "set by the best policy"}
_TERMINATED = "terminated"
# A policy that misses the threshold by less than this share of it may be good enough.
NEARLY = 0.02
# A limit is shown with its interval if that is wider than this share of the range.
VAGUE = 0.02
# So many policies, the best first, have their regions and their episodes drawn.
DRAWN = 6
# Ranges are too wide if no policy solves more than this share of them.
HARDLY_ANY = 0.02


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Envelope(Displayed, Saved):
    """How far a task's options can move before each policy fails. `envelope` makes these.

    A point is one value for each varied option, and the nominal task is the one that you named.
    Lists follow the order of `policies`. A return is None where an episode diverged. Without a
    threshold or a requirement, the ranking, shares, limits and failures are None.

    `to_dataframe` has one row for each policy and point, with the options, `return`, `error`,
    `episodes` and metrics. An option or a metric that has the name of another column gets `option.`
    or `metric.` in front.

    Example:
        >>> push = lambda seen: jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)
        >>> options = {"vary": "force=0,10", "preset": "quick", "progress": False}
        >>> found = rcjax.envelope("cartpole-up", policies=push, **options)
        >>> found.shares, found.failures
        ([0.5], ['cartpole-up,force=0.0'])

    Attributes:
        options: for each varied option, its `low` and `high` ends, and its nominal value as
            `named`.
        threshold: the nominal task's threshold. `thresholds` has one for each of the `points`,
            since an option may move the task's own.
        threshold_source: `"given"`, `"task"`, `"policy"` if the best policy set it, `"require"` if
            the `requirements` took its place, or `"none"`.
        constant_return: the return of the best constant action, and `random_return` that of random
            actions. They are measured only if no threshold is stated.
        ranking: indices into `policies`, from the largest share down.
        ties: the pairs of policies whose shares cannot be told apart.
        shares: the share of the `points` that each policy solves, with 95% `share_intervals`.
        named_returns: each policy's return on the nominal task. `named_metrics` has its metrics
            there, as `{name: [policy]}`.
        limits: for each policy, `{option: [low, high]}`: how far that option alone can move. Both
            are None for a policy that fails on the nominal task.
        limits_reached: for each limit, whether a failure lies beyond it. If not, the range ended
            there.
        limit_intervals: for each limit, its 95% interval.
        inert: the options that changed no step of any episode, and so have no effect.
        failures: for each policy, the name of the nearest task on which it fails, if one was found.
            That task's options are in `failure_points`, and the outcome there in `failure_returns`
            and `failure_metrics`.
        early_ends: if no episode ends early at that failure, the nearest task tried on which most
            do.
        repairs: the `transfer` command for each failure, if its policy and task have names.
        points: the points that were tested, each as `{option: value}`. `grid` says whether they are
            a whole grid or a sample.
        returns: the mean returns as `[policy][point]`, over `point_episodes` episodes, with
            standard errors in `return_errors`. Every point plays at least `episodes` episodes.
        metrics: the metrics' means, as `{name: [policy][point]}`. `solved` says which points pass.
        diverged: for each policy, at how many points it or its task diverged. Those points count as
            failed.
        physics_notes: warnings that the physics engine only approximates MuJoCo on a task's model.
        curves: for each option alone, its `values`, the `thresholds` there, the `returns` as
            `[policy][value]`, and the `metrics` in the same way under their names.
    """

    _document = "envelope.json"

    task: str
    policies: list[str]
    options: dict[str, dict[str, float]]
    threshold: float | None
    threshold_source: str
    constant_return: float | None = None
    random_return: float | None = None
    requirements: list[str] = dataclasses.field(default_factory=list)
    ranking: list[int] | None
    ties: list[list[int]]
    shares: list[float | None]
    share_intervals: list[list[float] | None]
    named_returns: list[float | None]
    named_metrics: dict[str, list[float | None]] = dataclasses.field(default_factory=dict)
    limits: list[dict[str, list[float | None]]]
    limits_reached: list[dict[str, list[bool | None]]]
    limit_intervals: list[dict[str, list[list[float] | None]]] | None
    inert: list[str]
    failures: list[str | None]
    failure_points: list[dict[str, float] | None]
    failure_returns: list[float | None]
    failure_metrics: dict[str, list[float | None]] = dataclasses.field(default_factory=dict)
    early_ends: list[str | None] | None = None
    repairs: list[str | None]
    points: list[dict[str, float]]
    thresholds: list[float | None]
    point_episodes: list[list[int]]
    returns: list[list[float | None]]
    return_errors: list[list[float | None]]
    metrics: dict[str, list[list[float | None]]] = dataclasses.field(default_factory=dict)
    solved: list[list[bool]] | None = None
    diverged: list[int]
    curves: dict[str, dict[str, Any]]
    physics_notes: list[str] = dataclasses.field(default_factory=list)
    grid: bool
    episodes: int
    preset: str
    seed: int
    machine: dict[str, str | int]
    seconds: float = 0.0
    # Each has the index of its `policy`.
    _episodes: recordings.Episodes = dataclasses.field(compare=False)
    _section = "envelope"

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "notes": notes(self)}

    def __repr__(self) -> str:
        lines = [title(self), *wording.aligned(ranking(self)), *findings(self)]
        for policy in self.ranking or ():
            lines += ["", summary(self, policy), *wording.aligned(limits(self, policy))]
            lines += [f"  {failure(self, policy)}", *wording.aligned(metrics(self, policy))]
            if repair := self.repairs[policy]:
                lines.append(f"  To try a repair: {repair}")
        return "\n".join([*lines, *([""] if notes(self) else []), *notes(self)])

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
        taken = {"policy", *numbers, *self.options}
        numbers |= {f"metric.{x}" if x in taken else x: each for x, each in self.metrics.items()}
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
    ranges = (
        f"{key} from {exactly(x['low'])} to {exactly(x['high'])}"
        for key, x in result.options.items()
    )
    ranked = (
        f"{result.task} was played at {len(result.points):,} points, with {', '.join(ranges)}. "
        "A policy solves the points"
    )
    if result.requirements:
        earns = [] if result.threshold is None else [f"return>={amount(result.threshold)}"]
        conditions = " and ".join([*result.requirements, *earns])
        return f"{ranked} where it has {conditions}."
    if result.threshold is None:
        return (
            f"No policy clearly beats a constant action on {result.task}, so there is no "
            "threshold, ranking or limit; give the return that counts as success with --threshold."
        )
    if result._thresholds_move:
        return f"{ranked} whose own threshold it reaches (nominally {amount(result.threshold)})."
    source = _SOURCES[result.threshold_source]
    return f"{ranked} where it returns at least {amount(result.threshold)} ({source})."


def ranking(result: Envelope) -> Table:
    graded = result.ranking is not None
    solved = ["solved", "95% interval"] if graded else []
    ends = result.metrics.get(_TERMINATED, [])
    ends = ends if any(map(any, ends)) else []
    table = [
        ["policy", *solved, "nominal return", "mean return", *(["terminated"] if ends else [])]
    ]
    for rank, policy in enumerate(result._order, 1):
        name = result.policies[policy]
        row = [f"{rank}. {name}", *_share(result, policy)] if graded else [name]
        row += [_earned(result.named_returns[policy]), _earned(_mean(result.returns[policy]))]
        table.append([*row, wording.metric(_TERMINATED, _mean(ends[policy]))] if ends else row)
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
    line = f"{result.policies[policy]} solves {share} of the points (95% interval {interval})."
    if count := result.diverged[policy]:
        line += f" It diverged at {count:,} of the points, which count as failed."
    return line


def limits(result: Envelope, policy: int) -> Table:
    """Empty for a policy that fails on the nominal task."""
    if _fails_nominally(result, policy):
        return []
    table = [["one option alone", "lowest solved", "nominal", "highest solved"]]
    for key, option in result.options.items():
        low, high = (_limit(result, policy, key, side) for side in (0, 1))
        table.append([key, low, exactly(option["named"]), high])
    return table


def _limit(result: Envelope, policy: int, key: str, side: int) -> str:
    option, remarks = result.options[key], []
    if not result.limits_reached[policy][key][side]:
        remarks.append("no effect" if key in result.inert else "end of range")
    ends = result.limit_intervals and result.limit_intervals[policy][key][side]
    if ends and ends[1] - ends[0] > VAGUE * (option["high"] - option["low"]):
        remarks.append(f"95% interval {exactly(ends[0])} to {exactly(ends[1])}")
    value = exactly(result.limits[policy][key][side])
    return f"{value} ({'; '.join(remarks)})" if remarks else value


def failure(result: Envelope, policy: int) -> str:
    earned = result.failure_returns[policy]
    outcome = "diverges" if earned is None else f"returns {amount(earned)}"
    if result.failure_metrics and (ends := result.failure_metrics[_TERMINATED][policy]):
        outcome += f" and {wording.metric(_TERMINATED, ends)} of its episodes end early"
    if _fails_nominally(result, policy):
        return f"It fails on the nominal task, where it {outcome}, so it has no limits."
    if name := result.failures[policy]:
        line = f"Nearest clear failure: {name}, where it {outcome}."
        if further := result.early_ends and result.early_ends[policy]:
            line += f" Episodes end early further out, as most do on {further}."
        return line
    if result.shares[policy] == 1:
        return "No failure was found."
    if result.requirements:
        return "No failure was confirmed on new episodes; its worst points are near the bounds."
    return "No failure was confirmed on new episodes; its lowest returns are near the threshold."


def metrics(result: Envelope, policy: int) -> Table:
    """Empty if the task has none of its own."""
    columns = {"nominal": result.named_metrics}
    if result.failures[policy] and not _fails_nominally(result, policy):
        columns["nearest failure"] = result.failure_metrics
    own = {title: {name: x[policy] for name, x in each.items()} for title, each in columns.items()}
    return wording.metrics_table(own) if len(result.named_metrics) > 1 else []


def spent(result: Envelope) -> str:
    kind = "the whole grid" if result.grid else "a sample of the ranges"
    line = f"The {len(result.points):,} points are {kind}. Each played {result.episodes:,} episodes"
    most = max(map(max, result.point_episodes))
    return f"{line}, and up to {most:,} where in doubt." if most > result.episodes else f"{line}."


def notes(result: Envelope) -> list[str]:
    threshold = result.threshold or 0.0
    found = _too_wide(result) + [
        f"{key} has no effect: no step of any episode changed with it, so this envelope says "
        "nothing about it. Check that the task uses it."
        for key in result.inert
    ]
    for policy in result.ranking or ():
        earned = result.named_returns[policy]
        close = earned is not None and 0 < threshold - earned < NEARLY * abs(threshold)
        if close and _fails_nominally(result, policy):
            found.append(
                f"{result.policies[policy]} only just misses the nominal threshold; if "
                f"{amount(earned)} is good enough, give a lower --threshold."
            )
    if any(result.diverged):
        found.append("Where an episode diverged, `rcjax check` at that point tells if it is sound.")
    return found + result.physics_notes


def _too_wide(result: Envelope) -> list[str]:
    """With ranges that hold the limits of every policy which solves the nominal task."""
    able = [at for at in result.ranking or () if not _fails_nominally(result, at)]
    if not able or (best := max(result.shares[at] or 0 for at in able)) > HARDLY_ANY:
        return []
    whole = {key: (each["low"], each["high"]) for key, each in result.options.items()}
    limits: list[Any] = [result.limits[at] for at in able]
    spans = {k: (min(x[k][0] for x in limits), max(x[k][1] for x in limits)) for k in whole}
    advice = "Try the limits of each option alone:"
    if spans == whole:
        advice = "Options fail only together, so try half of each range:"
        spans = {key: _halved(**option) for key, option in result.options.items()}
    flags = [
        shlex.join(["--vary", f"{key}={exactly(low)}..{exactly(high)}"])
        for key, (low, high) in spans.items()
        if low < high
    ]
    solved = f"Only {round(best * len(result.points)):,}" if best else "None"
    line = f"{solved} of the {len(result.points):,} points passed, so these ranges are too wide."
    return [f"{line} {advice} {' '.join(flags)}" if flags else line]


def _halved(low: float, named: float, high: float) -> tuple[float, float]:
    def nearer(end: float) -> float:
        step = (end - named) / 2
        return named + int(step) if isinstance(named, int) else float(f"{named + step:.12g}")

    return nearer(low), nearer(high)


def _mean(values: list[float | None]) -> float | None:
    finite = [each for each in values if each is not None]
    return sum(finite) / len(finite) if finite else None


def _fails_nominally(result: Envelope, policy: int) -> bool:
    return None in next(iter(result.limits[policy].values()))


def _share(result: Envelope, policy: int) -> list[str]:
    low, high = wording.outward(result.share_intervals[policy] or (0, 1), 3)
    return [f"{result.shares[policy]:.1%}", f"{low:.1%} to {high:.1%}"]


def _earned(value: float | None) -> str:
    return "diverged" if value is None else amount(value)
