"""Episodes from the same starts at two points: to show a failure, and to tell if an option acts."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rcjax.core.seeds import Seed
from rcjax.estimate import replays
from rcjax.estimate.learning import recording
from rcjax.estimate.learning.plain_loop import Episode
from rcjax.tasks.variation import Point
from rcjax.verbs.envelope import limits
from rcjax.verbs.envelope.judge import Outcome
from rcjax.verbs.envelope.plan import Plan, Player

# So many episodes are recorded at a point, or fewer if they would hold too many numbers.
RECORDED, RECORDED_NUMBERS = 32, 2**20
# An option may act only together with others, so it is also tried at so many of the points.
TOGETHER = 16
# So many of a point's worst episodes are tried, until one shows what went wrong.
TRIED = 6


def shown(
    plan: Plan, player: Player, named: Outcome, others: dict[str, Outcome]
) -> list[dict[str, Any]]:
    """The worst episode of each of the `others`, by role, after one on the nominal task.

    That one has the start of the first of them.
    """

    def replay(outcome: Outcome, index: int, point: Point) -> Episode:
        batch, start = divmod(index, plan.episodes)
        task, seed = plan.variation.task_at(point), outcome.seed.child(batch)
        return player.loop.episode(task, seed, start, keep_states=bool(task._scene))

    def telling(outcome: Outcome, is_paired: bool) -> list[Episode]:
        """Rounding can save an episode that fell side by side, and the named task may fall too."""
        values = np.nan_to_num(outcome.weakest.values, nan=-np.inf)
        tried = []
        for index in np.lexsort((outcome.returns, values))[:TRIED].tolist():
            points = [named.point, outcome.point] if is_paired else [outcome.point]
            *sound, own = pair = [replay(outcome, index, point) for point in points]
            tried.append(pair)
            fell = outcome.measures[1, index] == 1
            if not fell or (own.terminated and not any(each.terminated for each in sound)):
                return pair if fell else tried[0]
        return tried[0]

    outcomes = [*others.values()]
    played = telling(outcomes[0], True) if outcomes else telling(named, False)
    played += [telling(each, False)[0] for each in outcomes[1:]]
    roles = {"sound": named} | others
    return [
        replays.kept(role, plan.variation.name(outcome.point), episode)
        for (role, outcome), episode in zip(roles.items(), played, strict=True)
    ]


def acts(plan: Plan, index: int, failures: Sequence[Point]) -> bool:
    """Whether that option changes any step of any policy.

    Most options show in the returns. The others need the steps, whose program must compile, since
    a robust policy earns the same on tasks that differ.
    """
    axes = plan.variation.axes
    axis = axes[index]
    spread = plan.points[:: max(1, len(plan.points) // TOGETHER)]
    values = axis.low, axis.high, *axis.scan(plan.own.effort.envelope_steps)
    points = [*failures, *spread, *(limits.alone(axes, index, value) for value in values)]
    pairs = [
        (point, (*point[:index], axis.named, *point[index + 1 :]))
        for point in dict.fromkeys(points)
        if point[index] != axis.named
    ]
    tests = itertools.product((_same_returns, _same_steps), plan.players, pairs)
    return not all(are_same(plan, player, pair) for are_same, player, pair in tests)


def _same_returns(plan: Plan, player: Player, pair: Sequence[Point]) -> bool:
    one, other = plan.judge(player).once(pair, "effect")
    return np.array_equal(one.measures, other.measures, equal_nan=True)


def _same_steps(plan: Plan, player: Player, pair: Sequence[Point]) -> bool:
    steps, seed = plan.own.task.horizon, Seed.of(plan.root, "effect", *pair[0])
    fitting = RECORDED_NUMBERS // (steps * plan.own.unscaled.observations.size)
    count = min(plan.episodes, RECORDED, max(1, fitting))
    players = [(plan.environment(point), player.actor) for point in pair]
    one, other = recording.record(players, seed, explores=False, environments=count, steps=steps)
    keys = "features", "reward", "ended"
    return all(np.array_equal(one[key], other[key], equal_nan=True) for key in keys)
