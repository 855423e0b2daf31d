"""Episodes from the same starts at two points: to show a failure, and to tell if an option acts."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rcjax.core.seeds import Seed
from rcjax.estimate import replays
from rcjax.estimate.learning import recording
from rcjax.tasks.variation import Point
from rcjax.verbs.envelope import limits
from rcjax.verbs.envelope.plan import Plan, Player

# So many episodes are recorded at a point, or fewer if they would hold too many numbers.
RECORDED, RECORDED_NUMBERS = 32, 2**20
# An option may act only together with others, so it is also tried at so many of the points.
TOGETHER = 16


def of_failure(plan: Plan, player: Player, failure: Point) -> list[dict[str, Any]]:
    """From one start, as named and at the failure. It is the start at which they differ most."""
    sound, failed = plan.judge(player).once([plan.variation.named, failure], "episode")
    # The failure may be a divergence, which then comes first.
    start, found = int(np.argmax(sound.returns - failed.returns)), []
    for role, each in (("sound", sound), ("failed", failed)):
        task = plan.variation.variant(each.point)
        played = player.loop.episode(task, each.seed.child(0), start)
        unknown = np.full(task.action_space.shape, np.nan)
        actions = [unknown if action is None else action for action in played.actions]
        steps = replays.shown(played.observations, actions, played.rewards, is_whole=True)
        found.append({"role": role, **steps})
    return found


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
    return np.array_equal(one.returns, other.returns, equal_nan=True)


def _same_steps(plan: Plan, player: Player, pair: Sequence[Point]) -> bool:
    steps, seed = plan.own.task.horizon, Seed.of(plan.root, "effect", *pair[0])
    fitting = RECORDED_NUMBERS // (steps * plan.own.unscaled.observations.size)
    count = min(plan.episodes, RECORDED, max(1, fitting))
    players = [(plan.environment(point), player.actor) for point in pair]
    one, other = recording.record(players, seed, explores=False, environments=count, steps=steps)
    keys = "features", "reward", "ended"
    return all(np.array_equal(one[key], other[key], equal_nan=True) for key in keys)
