"""From a plan to its `Envelope`: the threshold, and then each policy in turn."""

import contextlib
import dataclasses
import itertools
import math
import shlex
from collections.abc import Callable
from typing import Any

import numpy as np

from rcjax._errors import InputError, TaskFault
from rcjax.core.seeds import Seed
from rcjax.engine import progress, runs
from rcjax.estimate.experts import given, scales
from rcjax.estimate.experts.scales import Return
from rcjax.estimate.learning import evaluation
from rcjax.estimate.summary import known
from rcjax.results.wording import exactly
from rcjax.tasks import ranges
from rcjax.tasks.robots.notes import physics_notes
from rcjax.tasks.variation import Point
from rcjax.verbs.envelope import episodes, failures, limits, shares
from rcjax.verbs.envelope.judge import Judge, Outcome
from rcjax.verbs.envelope.limits import Limit
from rcjax.verbs.envelope.plan import Plan, Player
from rcjax.verbs.envelope.result import DRAWN, Envelope
from rcjax.verbs.envelope.shares import Share

# So many points of each policy are held to a plain loop, and the first of them have diverged.
HELD, HELD_DIVERGED = 6, 2

Thresholds = Callable[[Point], float | None]
Metrics = dict[str, float | None]


@dataclasses.dataclass
class _Found:
    """Of one policy. Without a threshold there are only returns."""

    named: Outcome
    sampled: list[Return]
    metrics: list[Metrics]
    episodes: list[int]
    scanned: dict[Point, tuple[float, Metrics]]
    share: Share | None
    lowest: Outcome
    limits: list[list[Limit]] | None = None
    failure: Outcome | None = None
    early_end: Outcome | None = None


def estimate(plan: Plan) -> Envelope:
    if plan.variation.programs > ranges.MAX_PROGRAMS:
        progress.announce(
            "The task's code changes with its options, so it compiles again at each point; to "
            "avoid that, keep those options in its params"
        )
    named = [plan.judge(each).fully(plan.variation.named, "as named") for each in plan.players]
    for player, earned in zip(plan.players, named, strict=True):
        if math.isnan(earned.mean):
            _check_choices(plan, player)
        plan.hold(player, [earned])
    grading = _grading(plan, [Return.of(each.returns) for each in named])
    threshold = math.nan if grading["threshold"] is None else grading["threshold"]
    own, floor, found = _thresholds(plan, grading), _floor(plan, threshold), []
    # One policy at a time, since each has a program of its own, and only so many are kept.
    for player, earned in zip(plan.players, named, strict=True):
        progress.announce(f"Playing {player.name} at {len(plan.points):,} points")
        judge = dataclasses.replace(plan.judge(player, threshold, floor), own=own)
        earned = dataclasses.replace(earned, threshold=threshold)
        found.append(_explored(plan, player, judge, earned, floor))
    return _summary(plan, found, grading, own)


def _check_choices(plan: Plan, player: Player) -> None:
    imported: Any = player.actor.network.space
    if reason := given.stray_choice(imported, plan.own.unscaled, Seed.of(plan.root, "choices")):
        raise InputError(f"the policy {player.name} {reason}")


def _grading(plan: Plan, named: list[Return]) -> dict[str, Any]:
    own = plan.own
    if plan.requirements and plan.threshold is None:
        return {"threshold": None, "threshold_source": "require"}
    if own.task.threshold is not None:
        source = "task" if plan.threshold is None else "given"
        return {"threshold": own.task.threshold, "threshold_source": source}
    best = max(named, key=lambda each: np.nan_to_num(each.mean, nan=-math.inf))
    constant, random, threshold = own.constant_return(), own.play_randomly(), None
    with contextlib.suppress(TaskFault):  # no policy is above the floor
        threshold = scales.measured(own.name, own.task, best, "policy", constant, random).stated
    return {
        "threshold": threshold,
        "threshold_source": "none" if threshold is None else "policy",
        "constant_return": known(constant.mean),
        "random_return": known(random.mean),
    }


def _thresholds(plan: Plan, grading: dict[str, Any]) -> Thresholds:
    """Where the threshold is the task's own, each point that states one is held to that."""

    def at(point: Point) -> float | None:
        is_own = grading["threshold_source"] == "task"
        stated = plan.variation.threshold(point) if is_own else None
        return grading["threshold"] if stated is None else stated

    return at


def _floor(plan: Plan, threshold: float) -> float:
    """Infinite if there is none, as where random actions solve the nominal task."""
    own = plan.own
    if math.isfinite(threshold):
        with contextlib.suppress(TaskFault):
            random = own.play_randomly
            return scales.fixed(own.name, own.task, threshold, "", lambda: random().mean).floor
    return math.inf


def _explored(plan: Plan, player: Player, judge: Judge, named: Outcome, floor: float) -> _Found:
    axes, effort = plan.variation.axes, plan.own.effort
    judge = judge.having_seen([named])
    if not judge.grades:
        share, sampled = None, judge.each(plan.points, "point")
    else:
        share, sampled = shares.share(judge, plan.points, plan.is_grid, effort.envelope_budget)
    judge = judge.having_seen(sampled)
    scanned = limits.scan(judge, axes, effort.envelope_steps)
    found = _Found(
        named,
        [Return.of(each.returns) for each in sampled],
        [_metrics(plan, each) for each in sampled],
        [len(each.returns) for each in sampled],
        {point: (each.mean, _metrics(plan, each)) for point, each in scanned.items()},
        share,
        min(sampled, key=lambda each: np.nan_to_num(each.mean, nan=math.inf)),
    )
    if named.solved:
        found.limits = limits.limits(judge, axes, scanned, effort.envelope_halvings)
        by_point = {each.point: each for each in sampled}
        found.failure = failures.nearest(
            judge, axes, scanned, by_point, floor=floor, population=effort.envelope_population
        )
        if found.failure:
            tried = [*sampled, *scanned.values()]
            found.early_end = failures.early_end(axes, named, found.failure, tried)
    elif share:
        found.failure = named
    plan.hold(player, _decisive(plan, found, sampled, [*scanned.values()]))
    return found


def _metrics(plan: Plan, outcome: Outcome) -> Metrics:
    return evaluation.mean_metrics(plan.own.unscaled, outcome.measures)


def _decisive(
    plan: Plan, found: _Found, sampled: list[Outcome], scanned: list[Outcome]
) -> list[Outcome]:
    """The points on which the answer rests most, besides the nominal task."""
    axes = plan.variation.axes
    widths = np.array([axis.width for axis in axes])

    def scanned_near(point: Point) -> Outcome:
        return min(scanned, key=lambda each: np.abs(np.subtract(each.point, point) / widths).sum())

    diverged = [each for each in (*sampled, *scanned) if math.isnan(each.mean)]
    ends = [
        scanned_near(limits.alone(axes, index, limit.value))
        for index, pair in enumerate(found.limits or [])
        for limit in pair
    ]
    decisive = [*diverged[:HELD_DIVERGED], found.failure, found.lowest, *ends]
    return [each for each in dict.fromkeys(decisive) if each and each is not found.named][:HELD]


def _summary(plan: Plan, found: list[_Found], grading: dict[str, Any], own: Thresholds) -> Envelope:
    variation, axes, places = plan.variation, plan.variation.axes, range(len(found))
    means = np.array([[each.mean for each in one.sampled] for one in found])
    graded = [one.share for one in found if one.share]
    # Of equal shares, that with the higher returns comes first. A divergence is the lowest of all.
    overall = np.nan_to_num(means, nan=np.nanmin(means, initial=0)).mean(1)
    ranking = sorted(range(len(graded)), key=lambda at: (-graded[at].solved.sum(), -overall[at]))
    ties = itertools.combinations(ranking, 2)
    broken = {at: x for at in ranking if found[at].limits and (x := found[at].failure)}
    names, nominal = (
        evaluation.metric_names(plan.own.unscaled),
        [_metrics(plan, x.named) for x in found],
    )
    at_failure = [_metrics(plan, one.failure) if one.failure else {} for one in found]

    def values(point: Point) -> dict[str, float]:
        return {axis.key: axis.number(x) for axis, x in zip(axes, point, strict=True)}

    def per_option(one: _Found, part: Any) -> dict[str, list]:
        return {
            axis.key: [part(axis, each) for each in one.limits[at]] if one.limits else [None, None]
            for at, axis in enumerate(axes)
        }

    def line(at: int) -> list[Point]:
        steps = axes[at].scan(plan.own.effort.envelope_steps)
        return [limits.alone(axes, at, value) for value in steps]

    def curve(at: int) -> dict[str, Any]:
        points = line(at)
        rows = [
            [one.scanned.get(point, (one.named.mean, own)) for point in points]
            for one, own in zip(found, nominal, strict=True)
        ]
        return {
            "values": [axes[at].number(point[at]) for point in points],
            "returns": [[known(earned) for earned, _ in row] for row in rows],
            "metrics": {name: [[x[name] for _, x in row] for row in rows] for name in names},
            "thresholds": [*map(own, points)],
        }

    def is_inert(at: int) -> bool:
        if len({own(point) for point in line(at)}) > 1:
            return False
        return not episodes.acts(plan, at, [each.point for each in broken.values()])

    return Envelope(
        task=variation.text,
        policies=[each.name for each in plan.players],
        options={
            x.key: {end: x.number(getattr(x, end)) for end in ("low", "named", "high")}
            for x in axes
        },
        **grading,
        requirements=[*map(str, plan.requirements)],
        ranking=ranking if graded else None,
        ties=[[a, b] for a, b in ties if not shares.differ(graded[a], graded[b], plan.is_grid)],
        shares=[one.share and float(one.share.solved.mean()) for one in found],
        share_intervals=[one.share and one.share.interval for one in found],
        named_returns=[known(one.named.mean) for one in found],
        named_metrics={name: [each[name] for each in nominal] for name in names},
        limits=[per_option(one, lambda axis, limit: axis.number(limit.value)) for one in found],
        limits_reached=[per_option(one, lambda _, limit: limit.reached) for one in found],
        limit_intervals=[
            per_option(one, lambda axis, x: [*map(axis.number, x.interval)]) for one in found
        ],
        inert=[axis.key for at, axis in enumerate(axes) if is_inert(at)],
        failures=[variation.name(one.failure.point) if one.failure else None for one in found],
        failure_points=[values(one.failure.point) if one.failure else None for one in found],
        failure_returns=[known(one.failure.mean) if one.failure else None for one in found],
        failure_metrics={name: [each.get(name) for each in at_failure] for name in names},
        early_ends=[variation.name(x.early_end.point) if x.early_end else None for x in found],
        repairs=[
            _repair(plan, plan.players[at], broken[at]) if at in broken else None for at in places
        ],
        points=[*map(values, plan.points)],
        thresholds=[*map(own, plan.points)],
        point_episodes=[one.episodes for one in found],
        returns=[[*map(known, row)] for row in means.tolist()],
        return_errors=[[known(each.error) for each in one.sampled] for one in found],
        metrics={name: [[x[name] for x in one.metrics] for one in found] for name in names},
        solved=[each.solved.tolist() for each in graded] or None,
        diverged=np.isnan(means).sum(1).tolist(),
        curves={axis.key: curve(at) for at, axis in enumerate(axes)},
        physics_notes=physics_notes(
            {variation.text: variation.task.params}
            | {variation.name(point): variation.at(point)[1] for point in plan.points}
        ),
        grid=plan.is_grid,
        episodes=plan.episodes,
        preset=plan.preset,
        seed=plan.root,
        machine=runs.machine(),
        _episodes=[
            {"policy": at, "row": plan.players[at].name, **episode}
            for at in (ranking or places)[:DRAWN]
            for episode in _shown(plan, plan.players[at], found[at])
        ],
    )


def _shown(plan: Plan, player: Player, found: _Found) -> list[dict[str, Any]]:
    """A failure is always worth its traces. Other episodes are, if the task can be drawn."""
    others = {}
    if found.limits and found.failure:
        others = {"failed": found.failure} | ({"ended": found.early_end} if found.early_end else {})
    elif not plan.own.task._scene:
        return []
    elif not found.failure and found.lowest.point != found.named.point:
        others = {"lowest": found.lowest}
    return episodes.shown(plan, player, found.named, others)


def _repair(plan: Plan, player: Player, failure: Outcome) -> str | None:
    """None if a shell cannot name the policy or the task."""
    variation = plan.variation
    if not (variation.is_named and player.text):
        return None
    names = player.text, variation.text, variation.name(failure.point)
    if any(name.startswith("__main__:") for name in names):
        return None
    paths = [f"./{name}" if name.startswith("-") else name for name in names]
    level = [] if math.isnan(failure.threshold) else [f"--threshold={exactly(failure.threshold)}"]
    return shlex.join(["rcjax", "transfer", *paths, *level])
