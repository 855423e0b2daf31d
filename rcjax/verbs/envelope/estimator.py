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
from rcjax.estimate.summary import known
from rcjax.results.wording import exactly
from rcjax.tasks import ranges
from rcjax.tasks.robots import mjcf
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


@dataclasses.dataclass
class _Found:
    """Of one policy. Without a threshold there are only returns."""

    named: Outcome
    sampled: list[Return]
    episodes: list[int]
    scanned: dict[Point, float]
    share: Share | None
    limits: list[list[Limit]] | None = None
    failure: Outcome | None = None


def estimate(plan: Plan) -> Envelope:
    if plan.variation.programs > ranges.MAX_PROGRAMS:
        progress.announce(
            "The task's code changes with its options, so each variant compiles; to spare that, "
            "keep them in its params"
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
        judge = dataclasses.replace(plan.judge(player, threshold), own=own, lowest=floor)
        earned = dataclasses.replace(earned, threshold=threshold)
        found.append(_explored(plan, player, judge, earned))
    return _summary(plan, found, grading, own)


def _check_choices(plan: Plan, player: Player) -> None:
    imported: Any = player.actor.network.space
    if reason := given.stray_choice(imported, plan.own.unscaled, Seed.of(plan.root, "choices")):
        raise InputError(f"the policy {player.name} {reason}")


def _grading(plan: Plan, named: list[Return]) -> dict[str, Any]:
    own = plan.own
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
    """Where the threshold is the task's own, each variant that states one is held to that."""

    def at(point: Point) -> float | None:
        is_own = grading["threshold_source"] == "task"
        stated = plan.variation.threshold(point) if is_own else None
        return grading["threshold"] if stated is None else stated

    return at


def _floor(plan: Plan, threshold: float) -> float:
    """Infinite if there is none, as where random actions solve the task as named."""
    own = plan.own
    if math.isfinite(threshold):
        with contextlib.suppress(TaskFault):
            random = own.play_randomly
            return scales.fixed(own.name, own.task, threshold, "", lambda: random().mean).floor
    return math.inf


def _explored(plan: Plan, player: Player, judge: Judge, named: Outcome) -> _Found:
    axes, effort, floor = plan.variation.axes, plan.own.effort, judge.lowest
    judge = judge.having_seen([named])
    if math.isnan(judge.threshold):
        share, sampled = None, judge.each(plan.points, "point")
    else:
        share, sampled = shares.share(judge, plan.points, plan.is_grid, effort.envelope_budget)
    judge = judge.having_seen(sampled)
    scanned = limits.scan(judge, axes, effort.envelope_steps)
    found = _Found(
        named,
        [Return.of(each.returns) for each in sampled],
        [len(each.returns) for each in sampled],
        {point: each.mean for point, each in scanned.items()},
        share,
    )
    if named.solved:
        found.limits = limits.limits(judge, axes, scanned)
        by_point = {each.point: each for each in sampled}
        found.failure = failures.nearest(
            judge, axes, scanned, by_point, floor=floor, population=effort.envelope_population
        )
    elif share:
        found.failure = named
    plan.hold(player, _decisive(plan, found, sampled, [*scanned.values()]))
    return found


def _decisive(
    plan: Plan, found: _Found, sampled: list[Outcome], scanned: list[Outcome]
) -> list[Outcome]:
    """The points on which the answer rests most, besides the task as named."""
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
    worst = min(sampled, key=lambda each: np.nan_to_num(each.mean, nan=math.inf))
    decisive = [*diverged[:HELD_DIVERGED], found.failure, worst, *ends]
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

    def curve(at: int) -> dict[str, list]:
        points = line(at)
        return {
            "values": [axes[at].number(point[at]) for point in points],
            "returns": [[known(x.scanned.get(p, x.named.mean)) for p in points] for x in found],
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
        ranking=ranking if graded else None,
        ties=[[a, b] for a, b in ties if not shares.differ(graded[a], graded[b], plan.is_grid)],
        shares=[one.share and float(one.share.solved.mean()) for one in found],
        share_intervals=[one.share and one.share.interval for one in found],
        named_returns=[known(one.named.mean) for one in found],
        limits=[per_option(one, lambda axis, limit: axis.number(limit.value)) for one in found],
        limits_reached=[per_option(one, lambda _, limit: limit.reached) for one in found],
        limit_intervals=[
            per_option(one, lambda axis, x: [*map(axis.number, x.interval)]) for one in found
        ],
        inert=[axis.key for at, axis in enumerate(axes) if is_inert(at)],
        failures=[variation.name(one.failure.point) if one.failure else None for one in found],
        failure_points=[values(one.failure.point) if one.failure else None for one in found],
        failure_returns=[known(one.failure.mean) if one.failure else None for one in found],
        repairs=[
            _repair(plan, plan.players[at], broken[at]) if at in broken else None for at in places
        ],
        points=[*map(values, plan.points)],
        thresholds=[*map(own, plan.points)],
        point_episodes=[one.episodes for one in found],
        returns=[[*map(known, row)] for row in means.tolist()],
        return_errors=[[known(each.error) for each in one.sampled] for one in found],
        diverged=np.isnan(means).sum(1).tolist(),
        curves={axis.key: curve(at) for at, axis in enumerate(axes)},
        physics_notes=mjcf.physics_notes(
            {variation.text: variation.task.params}
            | {variation.name(point): variation.at(point)[1] for point in plan.points}
        ),
        grid=plan.is_grid,
        episodes=plan.episodes,
        preset=plan.preset,
        seed=plan.root,
        machine=runs.machine(),
        _episodes=[
            {"policy": at, **episode}
            for at in ranking[:DRAWN]
            if at in broken
            for episode in episodes.of_failure(plan, plan.players[at], broken[at].point)
        ],
    )


def _repair(plan: Plan, player: Player, failure: Outcome) -> str | None:
    """None if a shell cannot name the policy or the task."""
    variation = plan.variation
    if not (variation.is_named and player.text):
        return None
    names = player.text, variation.text, variation.name(failure.point)
    if any(name.startswith("__main__:") for name in names):
        return None
    paths = [f"./{name}" if name.startswith("-") else name for name in names]
    return shlex.join(["rcjax", "transfer", *paths, f"--threshold={exactly(failure.threshold)}"])
