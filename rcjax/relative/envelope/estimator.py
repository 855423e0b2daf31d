"""From a plan to its `Envelope`: the threshold, and then each policy in turn."""

import contextlib
import dataclasses
import itertools
import math
import shlex
from typing import Any

import numpy as np

from rcjax._errors import InputError, TaskFault
from rcjax.engine import progress, runs
from rcjax.engine.seeds import Seed
from rcjax.experts import given, scales
from rcjax.experts.scales import Return
from rcjax.learning import recording
from rcjax.relative import replays, verdict
from rcjax.relative.envelope import failures, limits, shares
from rcjax.relative.envelope.limits import Limit
from rcjax.relative.envelope.plan import Plan, Player
from rcjax.relative.envelope.shares import Share
from rcjax.relative.summary import known
from rcjax.results.envelope import DRAWN, Envelope
from rcjax.tasks.variation import Point

# The episode to show is the worst of so many, or of fewer if they would hold too many numbers.
RECORDED, RECORDED_NUMBERS = 32, 2**20


@dataclasses.dataclass
class _Found:
    """Of one policy. Without a threshold there are only returns."""

    named: Return
    sampled: list[Return]
    scanned: dict[Point, Return]
    share: Share | None = None
    limits: list[list[Limit]] | None = None
    failure: tuple[Point, Return] | None = None


def estimate(plan: Plan) -> Envelope:
    if not plan.variation.shared:
        progress.announce(
            "The task's code changes with its options, so each variant compiles; to spare that, "
            "keep them in its params"
        )
    named = [plan.judge(each).fully(plan.variation.named, "as named") for each in plan.players]
    for player, earned in zip(plan.players, named, strict=True):
        if math.isnan(earned.mean):
            _check_choices(plan, player)
    grading = _grading(plan, named)
    threshold = math.nan if grading["threshold"] is None else grading["threshold"]
    # One policy at a time, since each has a program of its own, and only so many are kept.
    found = [_explored(plan, *pair, threshold) for pair in zip(plan.players, named, strict=True)]
    return _summary(plan, found, grading)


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


def _margin(plan: Plan, threshold: float) -> float:
    """The return that a policy must lose for `transfer` to see a gap."""
    own = plan.own
    with contextlib.suppress(TaskFault):  # random actions solve the task as named
        scale = scales.fixed(own.name, own.task, threshold, "", lambda: own.play_randomly().mean)
        return verdict.MARGIN * (threshold - scale.floor)
    return 0.0


def _explored(plan: Plan, player: Player, named: Return, threshold: float) -> _Found:
    judge, axes, effort = plan.judge(player, threshold), plan.variation.axes, plan.own.effort
    progress.announce(f"Playing {player.name} at {len(plan.points):,} points")
    found = _Found(named, judge.each(plan.points), limits.scan(judge, axes, effort.envelope_steps))
    if math.isnan(threshold):
        return found
    found.share = shares.share(judge, found.sampled, plan.is_grid)
    if not judge.solves(named.mean):
        found.failure = plan.variation.named, named
        return found
    found.limits = limits.limits(judge, axes, found.scanned)
    found.failure = failures.nearest(
        judge,
        axes,
        found.scanned,
        dict(zip(plan.points, found.sampled, strict=True)),
        margin=_margin(plan, threshold),
        population=effort.envelope_population,
    )
    return found


def _summary(plan: Plan, found: list[_Found], grading: dict[str, Any]) -> Envelope:
    variation, axes, places = plan.variation, plan.variation.axes, range(len(found))
    means = np.array([[each.mean for each in one.sampled] for one in found])
    graded = [one.share for one in found if one.share]
    # Of equal shares, that with the higher returns comes first. A divergence is the lowest of all.
    overall = np.nan_to_num(means, nan=np.nanmin(means, initial=0)).mean(1)
    ranking = sorted(range(len(graded)), key=lambda at: (-graded[at].solved.sum(), -overall[at]))
    ties = itertools.combinations(ranking, 2)
    broken = {at: one.failure[0] for at, one in enumerate(found) if one.failure and one.limits}

    def values(point: Point) -> dict[str, float]:
        return {axis.key: axis.number(x) for axis, x in zip(axes, point, strict=True)}

    def per_option(one: _Found, part: Any) -> dict[str, list]:
        return {
            axis.key: [part(axis, each) for each in one.limits[at]] if one.limits else [None, None]
            for at, axis in enumerate(axes)
        }

    def curve(at: int) -> dict[str, list]:
        line = axes[at].scan(plan.own.effort.envelope_steps)
        points = [limits.alone(axes, at, value) for value in line]
        returns = [[known(one.scanned.get(x, one.named).mean) for x in points] for one in found]
        return {"values": [*map(axes[at].number, line)], "returns": returns}

    def repair(at: int) -> str | None:
        if not (at in broken and variation.is_named and (policy := plan.players[at].text)):
            return None
        tasks = variation.text, variation.name(broken[at])
        level = f"--threshold={grading['threshold']:.6g}"
        return shlex.join(["rcjax", "transfer", policy, *tasks, level])

    return Envelope(
        task=variation.text,
        policies=[each.name for each in plan.players],
        options={
            x.key: {end: x.number(getattr(x, end)) for end in ("low", "named", "high")}
            for x in axes
        },
        **grading,
        ranking=ranking if graded else None,
        ties=[[a, b] for a, b in ties if not shares.differ(graded[a], graded[b])],
        shares=[one.share and float(one.share.solved.mean()) for one in found],
        share_intervals=[one.share and one.share.interval for one in found],
        named_returns=[known(one.named.mean) for one in found],
        limits=[per_option(one, lambda axis, limit: axis.number(limit.value)) for one in found],
        limits_reached=[per_option(one, lambda _, limit: limit.reached) for one in found],
        failures=[variation.name(one.failure[0]) if one.failure else None for one in found],
        failure_points=[values(one.failure[0]) if one.failure else None for one in found],
        failure_returns=[known(one.failure[1].mean) if one.failure else None for one in found],
        repairs=[*map(repair, places)],
        points=[*map(values, plan.points)],
        returns=[[*map(known, row)] for row in means.tolist()],
        return_errors=[[known(each.error) for each in one.sampled] for one in found],
        diverged=np.isnan(means).sum(1).tolist(),
        curves={axis.key: curve(at) for at, axis in enumerate(axes)},
        grid=plan.is_grid,
        episodes=plan.episodes,
        preset=plan.preset,
        seed=plan.root,
        machine=runs.machine(),
        _episodes={
            f"{at}/{name}": numbers
            for at in ranking[:DRAWN]
            if at in broken
            for name, numbers in _episodes(plan, plan.players[at], broken[at]).items()
        },
    )


def _episodes(plan: Plan, player: Player, failure: Point) -> dict[str, np.ndarray]:
    """From one start, as named and at the failure. It is the start at which they differ most."""
    task = plan.own.unscaled
    steps = min(task.dynamics.horizon, replays.MAX_STEPS)
    count = min(plan.episodes, RECORDED, RECORDED_NUMBERS // (steps * task.observations.size) or 1)
    players = [(plan.environment(point), player.actor) for point in (plan.variation.named, failure)]
    both = recording.record(
        players, Seed.of(plan.root, "episode"), explores=False, environments=count, steps=steps
    )
    running = [each["ended"].cumsum(0) - each["ended"] == 0 for each in both]
    with np.errstate(all="ignore"):  # the failure may be a divergence, which then comes first
        sound, failed = (x["reward"].sum(0, where=on) for x, on in zip(both, running, strict=True))
        start = np.argmax(sound - failed)
        return {
            f"{role}/{name}": numbers.astype(np.float32)
            for role, each, on in zip(("sound", "failed"), both, running, strict=True)
            for name, numbers in replays.in_own_units(
                task, {key: x[on[:, start], ..., start] for key, x in each.items() if x is not None}
            ).items()
        }
